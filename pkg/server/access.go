package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"path"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.uber.org/zap"
	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/sparsight/sparsight/pkg/identity"
)

func (c Config) secure() bool { return c.Identity != nil && !c.PlainLocal }

// Check refuses what would open a service of this role to the network without mutual TLS.
func (c Config) Check(role identity.Role) error {
	if c.Listen == "" {
		// net.Listen would take this to mean every interface.
		return errors.New("the address to listen on is empty")
	}
	host, _, err := net.SplitHostPort(c.Listen)
	if err != nil {
		return err
	}
	if !c.secure() && !identity.IsLoopback(host) {
		return needsTLS(c.Listen)
	}
	for _, address := range []string{c.MetricsListen, c.PageListen} {
		if host, _, err := net.SplitHostPort(address); err == nil && c.Identity == nil && !identity.IsLoopback(host) {
			return needsTLS(address)
		}
	}
	if c.Identity != nil && c.Identity.Self().Role != role {
		return fmt.Errorf("the certificate in --tls has the role %q, and this service needs %q", c.Identity.Self().Role, role)
	}
	return nil
}

func needsTLS(address string) error {
	return fmt.Errorf("listening on %s, beyond loopback, needs mutual TLS: give --tls a folder from `sparsight certs issue`", address)
}

func (s *Server) authorise(ctx context.Context, method string) error {
	if !s.config.secure() {
		return nil
	}
	if caller, _ := identity.Caller(ctx); !slices.Contains(s.api.Callers[method], caller.Role) {
		return status.Errorf(codes.PermissionDenied, "the certificate of %q has the role %q, and %s needs one of %q", caller.Name, caller.Role, path.Base(method), s.api.Callers[method])
	}
	return nil
}

func (s *Server) credentials(registry prometheus.Registerer) credentials.TransportCredentials {
	id := s.config.Identity
	if id == nil {
		return insecure.NewCredentials()
	}
	factory := promauto.With(prometheus.WrapRegistererWithPrefix("sparsight_tls_", registry))
	for certificate, expires := range map[string]func() time.Time{"own": func() time.Time { return id.Self().Expires }, "ca": id.AuthorityExpires} {
		factory.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "certificate_expiry_timestamp_seconds", Help: "When each certificate in use expires.", ConstLabels: prometheus.Labels{"certificate": certificate},
		}, func() float64 { return float64(expires().Unix()) })
	}
	factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "reload_successful", Help: "1 while the files in --tls are the ones in use."},
		func() float64 { return Truth(id.ReloadError() == nil) })
	failures := factory.NewCounter(prometheus.CounterOpts{Name: "handshake_failures_total", Help: "Connections that failed to show a valid certificate."})
	if !s.config.secure() {
		return insecure.NewCredentials()
	}
	sometimes := &rate.Sometimes{First: 10, Interval: 10 * time.Second}
	return handshakes{id.Credentials(), func(peer net.Addr, err error) {
		failures.Inc()
		sometimes.Do(func() {
			s.log.Warn("refused a connection", zap.Stringer("peer", peer), zap.Error(err), zap.NamedError("reload_error", id.ReloadError()))
		})
	}}
}

func (s *Server) metered(security credentials.TransportCredentials, registry prometheus.Registerer) *unfinished {
	closed := promauto.With(registry).NewCounter(prometheus.CounterOpts{
		Name: "sparsight_connections_shed_total", Help: "Connections closed because unfinished messages took too much memory.",
	})
	return &unfinished{TransportCredentials: security, limit: s.api.UnfinishedBytes, held: map[*meteredConn]int64{}, closed: func(peer net.Addr, bytes int64) {
		closed.Inc()
		s.log.Warn("unfinished messages take too much memory: closing the connection with most", zap.Stringer("peer", peer), zap.Int64("bytes", bytes))
	}}
}

// handshakes reports the failures that gRPC would keep to itself.
type handshakes struct {
	credentials.TransportCredentials
	failed func(peer net.Addr, err error)
}

func (h handshakes) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, info, err := h.TransportCredentials.ServerHandshake(raw)
	// A probe opens a connection and says nothing.
	if err != nil && !errors.Is(err, io.EOF) {
		h.failed(raw.RemoteAddr(), err)
	}
	return conn, info, err
}
