package server

import (
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/zap"

	"github.com/sparsight/sparsight/pkg/identity"
)

// MetricsOff, as Config.MetricsListen, serves no metrics.
const MetricsOff = "off"

// NewRegistry returns a registry with the process, runtime and build metrics.
func NewRegistry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		collectors.NewBuildInfoCollector(),
	)
	return registry
}

// Truth is a boolean as a gauge's value.
func Truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

type metricsServer struct {
	listener net.Listener
	http     *http.Server
}

func listenForMetrics(config Config, log *zap.Logger, registry *prometheus.Registry) (*metricsServer, error) {
	var listener net.Listener
	var err error
	switch config.MetricsListen {
	case MetricsOff:
		return nil, nil
	case "":
		listener, err = listenPreferring(config.DefaultMetricsListen, log)
	default:
		listener, err = net.Listen("tcp", config.MetricsListen)
	}
	if err != nil {
		return nil, err
	}
	if config.secure() || !listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
		if config.Identity == nil {
			return nil, errors.Join(needsTLS(listener.Addr().String()), listener.Close())
		}
		listener = tls.NewListener(listener, config.Identity.ServerConfig(identity.Monitor, identity.Operator))
	}
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 8}))
	return &metricsServer{listener, &http.Server{
		Handler: routes, ErrorLog: zap.NewStdLog(zap.NewNop()), ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 5 * time.Minute,
	}}, nil
}

// listenPreferring takes address, or a free port on its host if it is in use.
func listenPreferring(address string, log *zap.Logger) (net.Listener, error) {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		log.Warn("the usual metrics port is taken: using a free one", zap.String("taken", address))
		return net.Listen("tcp", net.JoinHostPort(host, "0"))
	}
	return listener, err
}

func (m *metricsServer) serve() error { return m.http.Serve(m.listener) }

func (m *metricsServer) close() { _ = m.http.Close() }
