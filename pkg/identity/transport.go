package identity

import (
	"context"
	"crypto/tls"
	"net"
	"net/netip"
	"strings"
	"time"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
)

// IsLoopback says whether a host, without a port, can only be this machine.
func IsLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && address.IsLoopback()
}

// Caller names the other end of a gRPC call. It is false where there is no TLS.
func Caller(ctx context.Context) (Peer, bool) {
	if caller, ok := peer.FromContext(ctx); ok {
		if info, ok := caller.AuthInfo.(credentials.TLSInfo); ok && len(info.State.VerifiedChains) > 0 {
			return PeerOf(info.State.VerifiedChains[0][0]), true
		}
	}
	return Peer{}, false
}

// ServerConfig is for an HTTP server that peers of the given roles may use.
func (id *Identity) ServerConfig(roles ...Role) *tls.Config {
	return &tls.Config{
		MinVersion:         tls.VersionTLS13,
		GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return id.current().config(roles), nil },
	}
}

// Trusts says why an open connection's peer is no longer trusted, if it has been revoked or has expired.
func (id *Identity) Trusts(connection tls.ConnectionState) error {
	return id.current().trusts(connection)
}

// Watch calls cut once a connection's peer is no longer trusted. It returns then, or when ctx ends.
func (id *Identity) Watch(ctx context.Context, connection tls.ConnectionState, cut func()) {
	for ticks := time.Tick(2 * reloadInterval); id.Trusts(connection) == nil; {
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
	}
	cut()
}

// Serves says whether the certificate is valid for a host.
func (id *Identity) Serves(host string) bool {
	return id.current().own.Leaf.VerifyHostname(host) == nil
}

// Credentials serve either end of a gRPC connection to peers of the given roles, or of any if
// there are none. A connection is closed when its peer's certificate is revoked or expires.
func (id *Identity) Credentials(roles ...Role) credentials.TransportCredentials {
	return transport{credentials.NewTLS(nil), id, roles}
}

type transport struct {
	credentials.TransportCredentials
	id    *Identity
	roles []Role
}

func (t transport) Clone() credentials.TransportCredentials { return t }

func (t transport) ClientHandshake(ctx context.Context, authority string, raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	config := t.id.current().config(t.roles)
	if t.id.Self().Role == Device {
		// The default, a post-quantum hybrid, adds over 2 KB to each of a thin link's many handshakes.
		config.CurvePreferences = []tls.CurveID{tls.X25519}
	}
	return t.watch(credentials.NewTLS(config).ClientHandshake(ctx, authority, raw))
}

func (t transport) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return t.watch(credentials.NewTLS(t.id.current().config(t.roles)).ServerHandshake(raw))
}

func (t transport) watch(conn net.Conn, info credentials.AuthInfo, err error) (net.Conn, credentials.AuthInfo, error) {
	if err != nil {
		return nil, nil, err
	}
	open, cancel := context.WithCancel(context.Background())
	go t.id.Watch(open, info.(credentials.TLSInfo).State, func() { _ = conn.Close() })
	return watchedConn{conn, cancel}, info, nil
}

type watchedConn struct {
	net.Conn
	stopWatching context.CancelFunc
}

func (c watchedConn) Close() error {
	c.stopWatching()
	return c.Conn.Close()
}
