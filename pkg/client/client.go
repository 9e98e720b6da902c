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

	"github.com/sparsight/sparsight/pkg/identity"
	"github.com/sparsight/sparsight/pkg/wire"
)

const (
	// dialTimeout is short, so that a link that comes back is not left waiting for TCP's next try.
	dialTimeout = 5 * time.Second
	// windowBytes is fixed, which stops gRPC from probing the link after each answer.
	windowBytes = 4 << 20
)

// Target is a service to call.
type Target struct {
	Address string
	// Identity is the caller's. Without one there is no TLS, and the address must be on loopback.
	Identity *identity.Identity
}

// Check says what is wrong with a target, without calling it.
func (t Target) Check() error {
	host, port, err := net.SplitHostPort(t.Address)
	if err != nil || port == "" || strings.Contains(t.Address, "/") {
		return fmt.Errorf("the address %q is not HOST:PORT", t.Address)
	}
	if t.Identity == nil && host != "" && !identity.IsLoopback(host) {
		return fmt.Errorf("%s is beyond loopback, which needs mutual TLS: give --tls a folder from `sparsight certs issue`", t.Address)
	}
	return nil
}

// Dial prepares a connection that suits a slow and broken link, to a service whose certificate
// has the given role. It connects on first use, and again whenever the link fails.
func (t Target) Dial(role identity.Role, options ...grpc.DialOption) (*grpc.ClientConn, error) {
	if err := t.Check(); err != nil {
		return nil, err
	}
	security := insecure.NewCredentials()
	if t.Identity != nil {
		security = t.Identity.Credentials(role)
	}
	// Each attempt looks the name up afresh, which gRPC's own resolver does only twice a minute.
	return grpc.NewClient("passthrough:///"+t.Address, append(options,
		grpc.WithContextDialer(dial),
		grpc.WithTransportCredentials(security),
		grpc.WithDisableServiceConfig(),
		grpc.WithStaticStreamWindowSize(windowBytes), grpc.WithStaticConnWindowSize(windowBytes),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(wire.MaxResultBytes)),
		// A ping waits behind queued data, and Timeout also sets TCP_USER_TIMEOUT.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 30 * time.Second, Timeout: time.Minute}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 3 * time.Second},
			MinConnectTimeout: 2 * time.Minute,
		}),
	)...)
}

func dial(ctx context.Context, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	// What a closed connection had yet to send must not take the link from the next one.
	_ = conn.(*net.TCPConn).SetLinger(0)
	return conn, nil
}

// connect dials and waits for the named service to answer, so that a wrong address fails early.
func connect(ctx context.Context, target Target, service, name string, role identity.Role, patience time.Duration, options ...grpc.DialOption) (*grpc.ClientConn, error) {
	conn, err := target.Dial(role, options...)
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
		err = fmt.Errorf("the service at %s is not a Sparsight %s", target.Address, name)
	default:
		err = fmt.Errorf("no %s answers at %s%s: %w", name, target.Address, hint(target, err), plain(ctx, err))
	}
	return nil, errors.Join(err, conn.Close())
}

// hint explains a connection that opened and was then closed without a word.
func hint(target Target, err error) string {
	switch {
	case !strings.Contains(err.Error(), "server preface") && !strings.Contains(err.Error(), "broken pipe"):
		return ""
	case target.Identity == nil:
		return " (does it need --tls?)"
	}
	return " (does it accept this certificate?)"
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

// passing says whether a failure may go away by itself.
func passing(err error) bool {
	return status.Code(err) == codes.Unavailable || status.Code(err) == codes.ResourceExhausted && !strings.Contains(err.Error(), "larger than max")
}
