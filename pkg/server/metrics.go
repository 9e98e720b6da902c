package server

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/zap"

	"github.com/sparsight/sparsight/pkg/identity"
)

// MetricsOff, as Config.MetricsListen or PageListen, serves nothing there.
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

func listenForMetrics(config Config, log *zap.Logger, registry *prometheus.Registry) (*webServer, error) {
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 8}))
	return listenForWeb(config, config.MetricsListen, config.DefaultMetricsListen, routes, log.With(zap.String("for", "metrics")), identity.Monitor, identity.Operator)
}
