//go:build linux

package faults

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sparsight/sparsight/pkg/raster"
	"github.com/sparsight/sparsight/pkg/scene"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

// measuring skips a test whose verdict rests on the clock, unless it was asked for.
func measuring(t *testing.T) {
	if !long() {
		t.Skip("this measures speed: set SPARSIGHT_LONG=1")
	}
}

func (s *site) data(names ...string) string {
	if os.Getenv("SPARSIGHT_DATA") == "" {
		s.Skip("SPARSIGHT_DATA is not set")
	}
	return filepath.Join(os.Getenv("SPARSIGHT_DATA"), filepath.Join(names...))
}

func pixels(image *raster.Image) *sparsightv1.EncodeRequest {
	request := &sparsightv1.EncodeRequest{Layout: &sparsightv1.PixelLayout{Width: uint32(image.Width), Height: uint32(image.Height), Format: sparsightv1.PixelFormat_PIXEL_FORMAT_RGB}}
	for y := range image.Height {
		request.Image = append(request.Image, image.Row(y)[:3*image.Width]...)
	}
	return request
}

func TestABacklogDrainsAtTheLinksRate(t *testing.T) {
	measuring(t)
	t.Parallel()
	const bitsPerSecond, upFor, downFor = 64000, time.Minute, 30 * time.Second
	s := newSite(t)
	detector := s.detector()
	l := s.newLink(bitsPerSecond, 600*time.Millisecond, detector.Address)
	l.severed.Store(true)
	camera, seen := s.camera(s.encoder(l.Address).Address), s.subscribe(t.Context(), s.target(detector.Address, "subscriber"))
	var images []*sparsightv1.EncodeRequest
	for seed := range uint64(4) {
		images = append(images, pixels(scene.Draw(100+seed, 640, 640).Image))
	}
	frames, bytes := 0, 0
	for ; bytes < 160*bitsPerSecond/8; frames++ {
		request := images[frames%len(images)]
		request.Name = fmt.Sprint(frames)
		response, err := camera.Encode(t.Context(), request)
		s.must(err)
		bytes += int(response.GetInfo().GetSizeBytes())
	}
	// One outage breaks the connection, and the next only goes silent.
	var up time.Duration
	for outages := range 10 {
		l.severed.Store(false)
		l.stalled.Store(false)
		began := time.Now()
		for time.Since(began) < upFor && seen.count() < frames {
			time.Sleep(20 * time.Millisecond)
		}
		if up += time.Since(began); seen.count() == frames {
			break
		}
		if outages%2 == 0 {
			l.severed.Store(true)
			l.cut()
		} else {
			l.stalled.Store(true)
		}
		time.Sleep(downFor)
	}
	seen.check(s, frames)
	share := 8 * float64(bytes) / up.Seconds() / bitsPerSecond
	upward, downward := l.carried[0].Load(), l.carried[1].Load()
	overhead := float64(upward+downward)/float64(bytes) - 1
	t.Logf("%d frames, %d bytes, in %v of link: %.1f%% of its rate; %d bytes up and %d down, which adds %.1f%%", frames, bytes, up.Round(time.Second/10), 100*share, upward, downward, 100*overhead)
	if share < 0.9 || overhead >= 0.1 {
		t.Error("the backlog must drain at 90% of the rate, and framing add under 10%")
	}
}

// SPARSIGHT_TINY=1 takes the network's time out of it, for a machine that is busy with other work.
func TestLinkRateKeepsLargeFramesFresh(t *testing.T) {
	measuring(t)
	const frames = 36
	s := newSite(t)
	paths, err := filepath.Glob(s.data("airbus-aircraft", "*", "*.jpg"))
	s.must(err)
	var images []*sparsightv1.EncodeRequest
	for _, path := range paths {
		file, err := os.ReadFile(path)
		s.must(err)
		image, err := raster.Decode(file)
		s.must(err)
		images = append(images, pixels(image))
	}
	flags := []string{"--tls", "certs/detector"}
	if os.Getenv("SPARSIGHT_TINY") != "" {
		flags = append(flags, "--model", "tiny.safetensors")
	}
	detector := s.run(s.service("sparsight-detector", flags...))
	l := s.newLink(100000, 600*time.Millisecond, detector.Address)
	encoder := s.encoder(l.Address, "--link-rate", "100k")
	s.eventually("the link", func() bool { return encoder.said("linked to") > 0 })
	camera, seen := s.camera(encoder.Address), s.subscribe(t.Context(), s.target(detector.Address, "subscriber"))
	began := time.Now()
	for i := range frames {
		request, captured := images[i%len(images)], began.Add(time.Duration(i)*time.Second)
		time.Sleep(time.Until(captured))
		request.Name, request.CaptureTime = fmt.Sprint(i), timestamppb.New(captured)
		_, err := camera.Encode(t.Context(), request)
		s.must(err)
	}
	s.eventually("the results", func() bool { return seen.count() == frames })
	seen.check(s, frames)
	slices.Sort(seen.latency)
	slices.Sort(seen.sizes)
	t.Logf("capture to detection: median %v, worst %v; median frame %d bytes; %.0f bit/s on the link", seen.latency[frames/2].Round(time.Millisecond),
		seen.latency[frames-1].Round(time.Millisecond), seen.sizes[frames/2], 8*float64(l.carried[0].Load())/time.Since(began).Seconds())
	if seen.latency[frames-1] >= 10*time.Second {
		t.Error("every frame must be detected within 10 s")
	}
	t.Logf("for the accuracy: sparsight eval --data %s --max-bytes %d", s.data("airbus-aircraft", "labels.json"), seen.sizes[frames/2])
}
