package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/url"
	"syscall"
	"time"

	"go.uber.org/zap"
	"golang.org/x/net/netutil"

	"github.com/sparsight/sparsight/pkg/identity"
)

const maxWebConnections = 512

// webServer serves metrics or a page.
type webServer struct {
	listener net.Listener
	http     *http.Server
	scheme   string
}

// listenForWeb returns nil if the address is off.
func listenForWeb(config Config, address, usual string, handler http.Handler, log *zap.Logger, roles ...identity.Role) (*webServer, error) {
	var listener net.Listener
	var err error
	switch address {
	case MetricsOff:
		return nil, nil
	case "":
		listener, err = listenPreferring(usual, log)
	default:
		listener, err = net.Listen("tcp", address)
	}
	if err != nil {
		return nil, err
	}
	listener, scheme := netutil.LimitListener(listener, maxWebConnections), "http"
	if config.secure() || !listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
		if config.Identity == nil {
			return nil, errors.Join(needsTLS(listener.Addr().String()), listener.Close())
		}
		listener, scheme = tls.NewListener(listener, config.Identity.ServerConfig(roles...)), "https"
		handler = whileTrusted(config.Identity, handler)
	}
	return &webServer{listener, &http.Server{
		Handler: handler, ErrorLog: zap.NewStdLog(zap.NewNop()), MaxHeaderBytes: maxHeaderBytes,
		ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 5 * time.Minute,
	}, scheme}, nil
}

// whileTrusted stops serving a peer whose certificate is revoked, or expires, after its handshake.
func whileTrusted(id *identity.Identity, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := id.Trusts(*r.TLS); err != nil {
			w.Header().Set("Connection", "close")
			http.Error(w, err.Error(), http.StatusForbidden)
			return
		}
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		go id.Watch(ctx, *r.TLS, cancel)
		next.ServeHTTP(w, r.WithContext(ctx))
	})
}

// listenPreferring takes address, or a free port on its host if it is in use.
func listenPreferring(address string, log *zap.Logger) (net.Listener, error) {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		log.Warn("the usual port is taken: using a free one", zap.String("taken", address))
		return net.Listen("tcp", net.JoinHostPort(host, "0"))
	}
	return listener, err
}

func (w *webServer) serve() error { return w.http.Serve(w.listener) }

func (w *webServer) close() { _ = w.http.Close() }

func (s *Server) listenForPage() (*webServer, error) {
	if s.api.Page == nil || cmp.Or(s.config.PageListen, s.config.DefaultPageListen) == "" {
		return nil, nil
	}
	guarded := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := s.admit(r); err != nil {
			http.Error(w, err.Error(), http.StatusForbidden)
			return
		}
		defer func() {
			value := recover()
			if err, _ := value.(error); value != nil && !errors.Is(err, http.ErrAbortHandler) {
				_ = Panicked(s.log, value)
			}
			if value != nil {
				panic(http.ErrAbortHandler)
			}
		}()
		s.api.Page.ServeHTTP(w, r)
	})
	return listenForWeb(s.config, s.config.PageListen, s.config.DefaultPageListen, guarded, s.log.With(zap.String("for", "page")), s.api.PageCallers...)
}

// admit keeps other sites from using a browser's place on loopback, or its certificate.
func (s *Server) admit(r *http.Request) error {
	host := (&url.URL{Host: r.Host}).Hostname()
	if !identity.IsLoopback(host) && (r.TLS == nil || !s.config.Identity.Serves(host)) {
		return errors.New("this page answers only to a loopback address, or to a host in its certificate")
	}
	if origin := r.Header.Get("Origin"); origin != "" && origin != s.page.scheme+"://"+r.Host {
		return errors.New("the request comes from another origin")
	}
	// A link from elsewhere may open the page itself, and nothing more.
	opening := r.Method == http.MethodGet && r.URL.Path == "/" && r.Header.Get("Sec-Fetch-Dest") == "document"
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" && site != "same-origin" && site != "none" && !opening {
		return errors.New("the request comes from another site")
	}
	return nil
}

// PageURL is where the service's page is, or "off".
func (s *Server) PageURL() string {
	if s.page == nil {
		return MetricsOff
	}
	return s.page.scheme + "://" + s.page.listener.Addr().String() + "/"
}
