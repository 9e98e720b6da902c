package detector

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sparsight/sparsight/pkg/box"
	"github.com/sparsight/sparsight/pkg/engine"
	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/profile"
	"github.com/sparsight/sparsight/pkg/wire"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
	"github.com/sparsight/sparsight/services/detector/store"
)

type finderFunc func(context.Context) ([]box.Detection, error)

func (f finderFunc) Detect(ctx context.Context, _ *sparsightv1.Frame, _ float32) ([]box.Detection, error) {
	return f(ctx)
}

func finding(found ...box.Detection) func(*rig, *Config) {
	return withFinder("cpu", func(context.Context) ([]box.Detection, error) { return found, nil })
}

func withFinder(device string, f finderFunc) func(*rig, *Config) {
	return func(_ *rig, c *Config) {
		m, _ := c.Models.Load("")
		m.Finder, m.Device = f, device
		c.Models, c.Workers = Fixed(m), 0
	}
}

// onGrid puts the top left corner at 10°E 50°N, with a thousandth of a degree to a pixel.
func onGrid(f *frame.Frame) {
	f.Georeference = &sparsightv1.Georeference{Epsg: 4326, Transform: []float64{10, 0.001, 0, 50, 0, -0.001}}
}

func TestDetectionsArePlacedAndFilteredByArea(t *testing.T) {
	r := newRig(t, finding(box.Detection{Score: 0.9, Box: box.Box{X0: 1, Y0: 2, X1: 3, Y1: 5}}, box.Detection{Score: 0.8, Box: box.Box{X0: 10, Y0: 10, X1: 14, Y1: 14}}))
	all := r.subscribe(&sparsightv1.SubscribeRequest{})
	near := r.subscribe(&sparsightv1.SubscribeRequest{Area: &sparsightv1.Area{West: 10.012, South: 49, East: 11, North: 49.989}})
	r.ingest(r.frame("a", "grid", onGrid), r.frame("a", "plain"), r.frame("a", "camera", func(f *frame.Frame) {
		f.Georeference = &sparsightv1.Georeference{Camera: &sparsightv1.Camera{Longitude: 5, Latitude: 5, Height: 100, Pitch: -90, FieldOfView: 60}}
	}))
	r.expect(near, "grid/1 plain/0 camera/0")
	next := func() *sparsightv1.Result {
		event, err := all.Next()
		r.must(err)
		return event.GetResult()
	}
	grid, plain, camera := next(), next(), next()
	got := grid.GetDetections()[0].GetFootprint()
	if corners := slices.Concat(got.GetRings()[0].GetLongitudes(), got.GetRings()[0].GetLatitudes()); got.GetEstimated() || grid.GetWhyUnplaced() != "" ||
		!slices.EqualFunc(corners, []float64{10.001, 10.001, 10.003, 10.003, 49.998, 49.995, 49.995, 49.998}, func(a, b float64) bool { return math.Abs(a-b) < 1e-9 }) {
		t.Errorf("on a grid: %v", grid)
	}
	if len(plain.GetDetections()) != 2 || plain.GetDetections()[0].GetFootprint() != nil || !strings.Contains(plain.GetWhyUnplaced(), "georeference") {
		t.Errorf("with no georeference: %v", plain)
	}
	if !camera.GetDetections()[0].GetFootprint().GetEstimated() {
		t.Errorf("from a camera: %v", camera)
	}
	if _, err := r.client.Subscribe(t.Context(), &sparsightv1.SubscribeRequest{Area: &sparsightv1.Area{South: 2, North: 1}}); status.Code(err) != codes.InvalidArgument {
		t.Errorf("an area upside down: %v", err)
	}
}

func TestALargeScenesResultArrivesWholeWithItsFootprints(t *testing.T) {
	const count = 80000
	r := newRig(t, finding(slices.Repeat([]box.Detection{{Score: 0.9, Box: box.Box{X0: 1, Y0: 2, X1: 3, Y1: 5}}}, count)...))
	events := r.subscribe(&sparsightv1.SubscribeRequest{})
	r.ingest(r.frame("a", "scene", onGrid))
	event, err := events.Next()
	r.must(err)
	if found := event.GetResult().GetDetections(); len(found) != count || len(found[count-1].GetFootprint().GetRings()[0].GetLongitudes()) != 4 {
		t.Errorf("%d detections came", len(found))
	}
}

func (s *sender) orders() []*sparsightv1.LookOrder {
	for {
		answer, err := s.Recv()
		if s.rig.must(err); len(answer.GetOrders()) > 0 {
			return answer.GetOrders()
		}
	}
}

func TestARequestForACloserLookStandsUntilItIsAnswered(t *testing.T) {
	folder := inFolder(t.TempDir())
	r := newRig(t, folder)
	request := &sparsightv1.LookCloserRequest{Source: "a", Epoch: 1, Sequence: 2, Box: &sparsightv1.Box{X0: 10.5, Y0: 100, X1: 30, Y1: 120.5}}
	ask := func() *sparsightv1.Look {
		t.Helper()
		response, err := r.raw.LookCloser(t.Context(), request)
		r.must(err)
		return response.GetLook()
	}
	first := ask().GetOrder()
	if got := wire.Rectangle(first.GetRegion()).String(); got != "(0,68)-(62,153)" || ask().GetOrder().GetTicket() != first.GetTicket() {
		t.Errorf("the region is %s, or asking twice made two requests", got)
	}
	r.must(r.stop())
	r = newRig(t, folder)
	events := r.subscribe(&sparsightv1.SubscribeRequest{})
	r.link(1).orders()
	link := r.link(1)
	if got := link.orders(); len(got) != 1 || got[0].GetTicket() != first.GetTicket() {
		t.Fatalf("the second stream after a restart got %v", got)
	}
	gone := &sparsightv1.DeclinedLook{Ticket: first.GetTicket(), Refusal: &sparsightv1.Refusal{Code: uint32(codes.NotFound), Message: "gone"}}
	link.send(&sparsightv1.IngestRequest{Content: &sparsightv1.IngestRequest_Declined{Declined: gone}}).refusals()
	if got := ask(); got.GetRefusal().GetMessage() != "gone" {
		t.Errorf("once declined: %v", got)
	}

	request.Retry = true
	ask()
	answer := r.frame("a", "look", func(f *frame.Frame) {
		f.Epoch, f.Parent = link.orders()[0].GetTicket(), &sparsightv1.Parent{Epoch: 1, Sequence: 2, Y: 68}
	})
	link.send(whole(answer), whole(answer), whole(r.frame("a", "next"))).refusals()
	if got := ask(); !slices.Equal(got.GetFrame(), answer) {
		t.Errorf("once answered: %v", got)
	}
	if r.expect(events, "next/2"); r.finder.calls.Load() != 1 {
		t.Error("the closer look was searched as a scene")
	}

	for range wire.MaxOpenLooks {
		request.Sequence++
		ask()
	}
	request.Sequence++
	for _, refused := range []struct {
		box  *sparsightv1.Box
		code codes.Code
	}{
		{request.GetBox(), codes.ResourceExhausted}, {nil, codes.InvalidArgument},
		{&sparsightv1.Box{X1: 3000, Y1: 3000}, codes.InvalidArgument}, {&sparsightv1.Box{X1: float32(math.NaN()), Y1: 1}, codes.InvalidArgument},
	} {
		request.Box = refused.box
		if _, err := r.raw.LookCloser(t.Context(), request); status.Code(err) != refused.code {
			t.Errorf("%v: %v", refused.box, err)
		}
	}
}

func TestADeviceFaultEndsTheServiceAndCostsNoFrame(t *testing.T) {
	folder := t.TempDir()
	broken := (&fakeFinder{}).model("broken", profile.Default())
	broken.Finder = finderFunc(func(context.Context) ([]box.Detection, error) { return nil, engine.ErrDeviceFault })
	service, err := New(t.Context(), Config{Models: Fixed(broken), Store: store.Config{
		Folder: folder, Limits: store.Limits{QueueBytes: 1 << 26, SourceFrames: 9, SourceBytes: 1 << 24, LogBytes: 1 << 26, LogAge: time.Hour},
	}}, zap.NewNop(), prometheus.NewRegistry())
	maker := &rig{T: t, encoder: frame.NewEncoder(broken.Profile)}
	maker.must(err)
	maker.must(service.store.Enqueue(t.Context(), store.Frame{Key: "k", Info: &sparsightv1.FrameInfo{Name: "x"}, Profile: broken.Profile.ID(), Data: maker.frame("a", "x")}))
	if err := service.Run(t.Context()); !errors.Is(err, engine.ErrDeviceFault) {
		t.Errorf("Run gave %v", err)
	}
	service.Close()
	r := newRig(t, inFolder(folder))
	r.expect(r.subscribe(&sparsightv1.SubscribeRequest{Start: &sparsightv1.SubscribeRequest_FromStart{FromStart: true}}), "x/2")
}

func TestAGPUIsGivenEnoughFramesToBatch(t *testing.T) {
	const frames = 32
	entered := make(chan struct{}, frames)
	r := newRig(t, withFinder("cuda", func(ctx context.Context) ([]box.Detection, error) {
		entered <- struct{}{}
		<-ctx.Done()
		return nil, ctx.Err()
	}))
	for i := range frames {
		r.ingest(r.frame("a", strings.Repeat("x", i)))
		select {
		case <-entered:
		case <-time.After(time.Minute):
			t.Fatalf("only %d frames were searched at once", i)
		}
	}
}
