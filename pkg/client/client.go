// Package client calls the encoder and the detector from Go.
package client

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"

	"github.com/sparsight/sparsight/pkg/wire"
)

// Dial prepares a connection that suits a slow and broken link. It connects on first use, and
// again whenever the link fails.
func Dial(address string) (*grpc.ClientConn, error) {
	// gRPC would take a missing port to mean 443, and retry it for ever.
	if _, port, err := net.SplitHostPort(address); err != nil || port == "" || strings.Contains(address, "/") {
		return nil, fmt.Errorf("the address %q is not HOST:PORT", address)
	}
	return grpc.NewClient("dns:///"+address,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDisableServiceConfig(),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(wire.MaxMessageBytes)),
		// A ping waits behind queued data, and Timeout also sets TCP_USER_TIMEOUT.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 30 * time.Second, Timeout: time.Minute}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 3 * time.Second},
			MinConnectTimeout: 20 * time.Second,
		}),
	)
}

// connect dials and waits for the named service to answer, so that a wrong address fails early.
func connect(ctx context.Context, address, service, role string, patience time.Duration) (*grpc.ClientConn, error) {
	conn, err := Dial(address)
	if err != nil {
		return nil, err
	}
	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_, err = grpc_health_v1.NewHealthClient(conn).Check(limited, &grpc_health_v1.HealthCheckRequest{Service: service}, grpc.WaitForReady(true))
	switch code := status.Code(err); {
	case err == nil:
		return conn, nil
	case ctx.Err() != nil:
		err = ctx.Err()
	case code == codes.NotFound || code == codes.Unimplemented:
		err = fmt.Errorf("the service at %s is not a Sparsight %s", address, role)
	default:
		err = fmt.Errorf("no %s answers at %s: %w", role, address, plain(ctx, err))
	}
	return nil, errors.Join(err, conn.Close())
}

// statusError reads as the service's own words. status.Code still gives its code.
type statusError struct{ status *status.Status }

func (e statusError) Error() string              { return e.status.Message() }
func (e statusError) GRPCStatus() *status.Status { return e.status }

// plain drops gRPC's prefix from a call's error, and prefers the context's own.
func plain(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return statusError{status.Convert(err)}
}
