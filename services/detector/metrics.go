package detector

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	detected, refused, repeated prometheus.Counter
	frameBytes, missed          prometheus.Counter
	detections                  []prometheus.Counter // by class index
	encoders, subscribers       prometheus.Gauge
	waitSeconds, detectSeconds  prometheus.Observer
}

func newMetrics(registry prometheus.Registerer, classes []string) *metrics {
	factory := promauto.With(prometheus.WrapRegistererWithPrefix("sparsight_detector_", registry))
	frames := factory.NewCounterVec(prometheus.CounterOpts{Name: "frames_total", Help: "Ingested frames, by outcome."}, []string{"outcome"})
	stages := factory.NewHistogramVec(prometheus.HistogramOpts{
		Name: "stage_seconds", Help: "Time per frame in each stage.", Buckets: prometheus.ExponentialBuckets(0.001, 2, 15),
	}, []string{"stage"})
	m := &metrics{
		detected:      frames.WithLabelValues("detected"),
		refused:       frames.WithLabelValues("refused"),
		repeated:      frames.WithLabelValues("repeat"),
		frameBytes:    factory.NewCounter(prometheus.CounterOpts{Name: "frame_bytes_total", Help: "Bytes of the ingested frames."}),
		missed:        factory.NewCounter(prometheus.CounterOpts{Name: "missed_events_total", Help: "Events that left the log before a subscriber got them."}),
		encoders:      factory.NewGauge(prometheus.GaugeOpts{Name: "ingest_streams", Help: "Open Ingest streams."}),
		subscribers:   factory.NewGauge(prometheus.GaugeOpts{Name: "subscribers", Help: "Open Subscribe streams."}),
		waitSeconds:   stages.WithLabelValues("wait"),
		detectSeconds: stages.WithLabelValues("detect"),
	}
	detections := factory.NewCounterVec(prometheus.CounterOpts{
		Name: "detections_total", Help: "Objects in ingested frames at the default minimum score, by class.",
	}, []string{"class"})
	for _, class := range classes {
		m.detections = append(m.detections, detections.WithLabelValues(class))
	}
	return m
}
