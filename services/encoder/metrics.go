package encoder

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	encoded, frameBytes, pixels   prometheus.Counter
	delivered, refused, sentBytes prometheus.Counter
	bitsPerPixel                  prometheus.Histogram
	readSeconds, encodeSeconds    prometheus.Observer
}

func newMetrics(registry prometheus.Registerer, queue *queue, linkUp func() bool) *metrics {
	factory := promauto.With(prometheus.WrapRegistererWithPrefix("sparsight_encoder_", registry))
	counter := func(name, help string) prometheus.Counter {
		return factory.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	gauge := func(name, help string, value func() int) {
		factory.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(value()) })
	}
	gauge("queue_frames", "Frames that await the detector's answer.", func() int { frames, _ := queue.size(); return frames })
	gauge("queue_bytes", "Bytes that await the detector's answer.", func() int { _, bytes := queue.size(); return bytes })
	gauge("link_up", "1 while the stream to the detector is open.", func() int {
		if linkUp() {
			return 1
		}
		return 0
	})
	stages := factory.NewHistogramVec(prometheus.HistogramOpts{
		Name: "stage_seconds", Help: "Time per image in each stage.", Buckets: prometheus.ExponentialBuckets(0.001, 2, 15),
	}, []string{"stage"})
	return &metrics{
		encoded:    counter("frames_total", "Frames encoded and queued."),
		frameBytes: counter("frame_bytes_total", "Bytes of the frames encoded and queued."),
		pixels:     counter("pixels_total", "Pixels of the frames encoded and queued."),
		delivered:  counter("delivered_frames_total", "Frames that the detector acknowledged."),
		refused:    counter("refused_frames_total", "Frames that the detector refused for good."),
		sentBytes:  counter("sent_bytes_total", "Frame bytes handed to the link, resends included."),
		bitsPerPixel: factory.NewHistogram(prometheus.HistogramOpts{
			Name: "frame_bits_per_pixel", Help: "What each frame cost.", Buckets: prometheus.ExponentialBuckets(0.0125, 2, 9),
		}),
		readSeconds:   stages.WithLabelValues("read"),
		encodeSeconds: stages.WithLabelValues("encode"),
	}
}
