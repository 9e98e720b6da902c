//go:build linux

package faults

import (
	"fmt"
	"image"
	"testing"

	"github.com/sparsight/sparsight/pkg/raster"
	"github.com/sparsight/sparsight/pkg/scene"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

func TestACloserLookOutlivesKillsAndOvertakesTheBacklog(t *testing.T) {
	t.Parallel()
	const backlog = 20
	s := newSite(t)
	detector := s.detector()
	radio := s.newLink(64e3, 0, detector.Address)
	radio.severed.Store(true)
	encoder := s.encoder(radio.Address, "--originals-mib", "64", "--spool-frames", fmt.Sprint(backlog+1))
	camera, seen := s.camera(encoder.Address), s.subscribe(t.Context(), s.target(detector.Address, "subscriber"))
	original := scene.Draw(3, 256, 256).Image
	file, err := original.PNG()
	s.must(err)
	response, err := camera.Encode(t.Context(), &sparsightv1.EncodeRequest{Name: "port", Image: file})
	s.must(err)
	for i := range backlog { // Minutes of the link.
		_, err := camera.Encode(t.Context(), noise(fmt.Sprint(i), 320))
		s.must(err)
	}

	info := response.GetInfo()
	closer := s.run(&process{program: "sparsight", ready: "waiting", args: []string{
		"closer", info.GetSource(), fmt.Sprint(info.GetEpoch()), fmt.Sprint(info.GetSequence()), "--box", "200,100,240,130", "-o", "look.png",
		"--tls", "certs/subscriber", "--detector", detector.Address,
	}})
	detector.restart()
	encoder.restart()
	radio.severed.Store(false)
	s.eventually("the closer look", func() bool { return !closer.alive() })
	if delivered := seen.count(); delivered > backlog/2 {
		t.Errorf("%d frames came before the closer look", delivered)
	}
	look, err := raster.Open(s.path("look.png"))
	s.must(err)
	area := image.Rect(168, 68, 256, 162)
	if look.Size() != area.Size() {
		t.Fatalf("it has %v pixels", look.Size())
	}
	var squares int
	for y := range look.Height {
		for i, level := range look.Row(y) {
			difference := int(level) - int(original.Row(area.Min.Y + y)[3*area.Min.X+i])
			squares += difference * difference
		}
	}
	if mean := squares / (3 * area.Dx() * area.Dy()); mean > 25 {
		t.Errorf("its mean squared error is %d", mean)
	}
}
