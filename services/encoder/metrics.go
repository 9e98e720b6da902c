package encoder

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/sparsight/sparsight/pkg/server"
	"github.com/sparsight/sparsight/pkg/spool"
)

type metrics struct {
	encoded, frameBytes, pixels              prometheus.Counter
	delivered, refused, sentBytes            prometheus.Counter
	watchFailures                            prometheus.Counter
	bitsPerPixel                             prometheus.Histogram
	readSeconds, encodeSeconds, spoolSeconds prometheus.Observer
	// fullRefusals also goes to the detector.
	fullRefusals atomic.Uint64
}

func newMetrics(registry prometheus.Registerer, frames *spool.Spool, linkUp func() bool) *metrics {
	factory := promauto.With(prometheus.WrapRegistererWithPrefix("sparsight_encoder_", registry))
	counter := func(name, help string) prometheus.Counter {
		return factory.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	gauge := func(name, help string, value func() float64) {
		factory.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, value)
	}
	gauge("spool_frames", "Frames that await the detector's answer.", func() float64 { return float64(frames.State().Frames) })
	gauge("spool_bytes", "Bytes that await the detector's answer.", func() float64 { return float64(frames.State().Bytes) })
	gauge("spool_fill_ratio", "How full the spool is.", func() float64 { return frames.State().Fill })
	gauge("spool_oldest_frame_age_seconds", "How long the oldest frame has waited.", func() float64 { return frames.State().Oldest.Seconds() })
	gauge("set_aside_frames", "Refused and damaged frames that are kept.", func() float64 { return float64(frames.State().SetAside) })
	gauge("link_up", "1 while the stream to the detector is open.", func() float64 { return server.Truth(linkUp()) })
	stages := factory.NewHistogramVec(prometheus.HistogramOpts{
		Name: "stage_seconds", Help: "Time per image in each stage.", Buckets: prometheus.ExponentialBuckets(0.001, 2, 15),
	}, []string{"stage"})
	m := &metrics{
		encoded:       counter("frames_total", "Frames encoded and spooled."),
		frameBytes:    counter("frame_bytes_total", "Bytes of the frames encoded and spooled."),
		pixels:        counter("pixels_total", "Pixels of the frames encoded and spooled."),
		delivered:     counter("delivered_frames_total", "Frames that the detector acknowledged."),
		refused:       counter("refused_frames_total", "Frames that the detector refused for good."),
		sentBytes:     counter("sent_bytes_total", "Frame bytes handed to the link, resends included."),
		watchFailures: counter("watch_failures_total", "Times that a file in the watched folder was bad or could not be read."),
		bitsPerPixel: factory.NewHistogram(prometheus.HistogramOpts{
			Name: "frame_bits_per_pixel", Help: "What each frame cost.", Buckets: prometheus.ExponentialBuckets(0.00625, 2, 10),
		}),
		readSeconds:   stages.WithLabelValues("read"),
		encodeSeconds: stages.WithLabelValues("encode"),
		spoolSeconds:  stages.WithLabelValues("spool"),
	}
	factory.NewCounterFunc(prometheus.CounterOpts{Name: "full_refusals_total", Help: "Images refused because the spool or its disk was full."},
		func() float64 { return float64(m.fullRefusals.Load()) })
	factory.NewCounterFunc(prometheus.CounterOpts{Name: "spool_damage_total", Help: "Damaged records found, and rebuilds of the spool."},
		func() float64 { return float64(frames.State().Damaged) })
	return m
}
