//go:build linux

package faults

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sparsight/sparsight/pkg/client"
	"github.com/sparsight/sparsight/pkg/profile"
	"github.com/sparsight/sparsight/pkg/sampler"
	"github.com/sparsight/sparsight/pkg/spool"
	"github.com/sparsight/sparsight/services/encoder"
)

// fleet runs real encoders inside this process, each with its own spool and connection.
func (s *site) fleet(count int, detector string) (encoders []*encoder.Service) {
	var running sync.WaitGroup
	for i := range count {
		name := fmt.Sprint("drone-", i)
		s.must(os.Mkdir(s.path(name), 0o700))
		e, err := encoder.New(encoder.Config{
			Detector: client.Target{Address: detector}, Source: name, Kit: sampler.Kit{Profile: profile.Default()}, Workers: 1,
			Folder: s.path(name), Spool: spool.Limits{Frames: 4, Bytes: 1 << 20},
		}, zap.NewNop(), prometheus.NewRegistry())
		s.must(err)
		encoders = append(encoders, e)
		running.Go(func() { _, _ = e.Run(s.Context()), e.Close() })
	}
	s.Cleanup(running.Wait)
	return encoders
}

func TestLoad(t *testing.T) {
	t.Parallel()
	devices, subscribers, lasts := size(20, 200), size(50, 500), size(5*time.Second, 10*time.Minute)
	const framesPerSecond = 3
	s := newSite(t)
	detector := s.run(s.service("sparsight-detector", "--model", "tiny.safetensors", "--threads", "1", "--source-frames", "2"))
	crowd, dismiss := context.WithCancel(t.Context())
	defer dismiss()
	ledgers := []*ledger{s.subscribe(t.Context(), client.Target{Address: detector.Address})}
	for len(ledgers) < subscribers {
		ledgers = append(ledgers, s.subscribe(crowd, client.Target{Address: detector.Address}))
	}
	encoders := s.fleet(devices, detector.Address)
	connected := func() bool {
		return s.metric(detector, "sparsight_detector_ingest_streams") == float64(devices) && s.metric(detector, "sparsight_detector_subscribers") == float64(subscribers)
	}
	s.eventually("the streams", connected)

	frames := int(lasts.Seconds()) * framesPerSecond
	var resident []float64
	for i, ticks := 0, time.Tick(time.Second/framesPerSecond); i < frames; i++ {
		<-ticks
		_, err := encoders[i%devices].Encode(t.Context(), noise(fmt.Sprint(i), 16))
		if s.must(err); (i+1)%max(1, frames/20) == 0 {
			resident = append(resident, s.metric(detector, "process_resident_memory_bytes")/(1<<20))
			if !connected() {
				t.Errorf("a stream had dropped by frame %d", i)
			}
		}
	}
	for _, l := range ledgers {
		s.eventually("every subscriber's results", func() bool { return l.count() == frames })
		l.check(s, frames)
	}
	t.Logf("%d encoders and %d subscribers, %d frames in %v; the detector's MiB: %.0f", devices, subscribers, frames, lasts, resident)
	if long() && slices.Max(resident[15:]) > 1.1*slices.Max(resident[5:10]) {
		t.Error("memory grew by over a tenth from the second quarter to the last")
	}

	dismiss()
	var accepted, refused atomic.Int64
	var flood sync.WaitGroup
	for device, e := range encoders {
		flood.Go(func() {
			for i := range 500 {
				_, err := e.Encode(t.Context(), noise(fmt.Sprint("flood-", device, "-", i), 16))
				if status.Code(err) == codes.ResourceExhausted {
					refused.Add(1)
					return
				}
				if accepted.Add(1); err != nil {
					t.Error(err)
				}
			}
		})
	}
	flood.Wait()
	frames += int(accepted.Load())
	var heldBack float64
	s.eventually("the flood's results", func() bool {
		heldBack = max(heldBack, s.metric(detector, "sparsight_detector_held_back_streams"))
		time.Sleep(200 * time.Millisecond)
		return ledgers[0].count() == frames
	})
	ledgers[0].check(s, frames)
	t.Logf("overload: %d frames accepted and delivered, %d encoders refused more, up to %.0f streams held back, %.0f MiB",
		accepted.Load(), refused.Load(), heldBack, s.metric(detector, "process_resident_memory_bytes")/(1<<20))
	if refused.Load() == 0 {
		t.Error("nothing pushed back")
	}
}
