package detect

import (
	"errors"
	"image"
	"slices"
	"testing"

	"golang.org/x/image/draw"

	"github.com/sparsight/sparsight/pkg/box"
	"github.com/sparsight/sparsight/pkg/engine"
	"github.com/sparsight/sparsight/pkg/engine/cpu"
	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/geo"
	"github.com/sparsight/sparsight/pkg/raster"
	"github.com/sparsight/sparsight/pkg/scale"
	"github.com/sparsight/sparsight/pkg/scene"
)

func using(t *testing.T, d *Detector, s Scales) *Detector {
	t.Helper()
	if err := d.UseScales(s); err != nil {
		t.Fatal(err)
	}
	return d
}

func zoomed(img *raster.Image, zoom float32) *raster.Image {
	from, to := img.RGBA(), image.NewRGBA(image.Rect(0, 0, int(float32(img.Width)*zoom), int(float32(img.Height)*zoom)))
	draw.ApproxBiLinear.Scale(to, to.Rect, from, from.Rect, draw.Src, nil)
	return raster.FromImage(to)
}

// share returns how many of want are among got, which were found at a zoom.
func share(want, got []box.Detection, zoom float32) (found float64) {
	for _, w := range want {
		b, o := w.Box, w.Oriented
		b = box.Box{X0: b.X0 * zoom, Y0: b.Y0 * zoom, X1: b.X1 * zoom, Y1: b.Y1 * zoom}
		o = box.Oriented{Centre: box.Point{X: o.Centre.X * zoom, Y: o.Centre.Y * zoom}, Length: o.Length * zoom, Width: o.Width * zoom, Angle: o.Angle}
		if slices.ContainsFunc(got, func(g box.Detection) bool {
			return g.Class == w.Class && box.IoU(g.Box, b) > 0.65 && (o.Area() == 0 || box.OrientedIoU(g.Oriented, o) > 0.55)
		}) {
			found++
		}
	}
	return found / float64(len(want))
}

// The GPU's case is the pyramid's own code path for batches, on the CPU.
func TestObjectsAreFoundAtOtherZooms(t *testing.T) {
	img, d, selector := scene.Draw(100, 500, 400).Image, trained(t), must(scale.Default())
	want := must(d.Detect(t.Context(), sampled(t, d, img, "entropy"), 0.6))
	if len(want) < 3 {
		t.Fatalf("the scene has only %v", want)
	}
	floats, gpu := must(NewIn(engine.Float32, d.model, cpu.New(1))), load(t, d.model, new(fakeGPU))
	for _, level := range []scale.Level{scale.Double, scale.Native, scale.Half, scale.Quarter} {
		zoom := 1 / level.Zoom()
		f := must(frame.NewEncoder(d.model.Profile).Encode(zoomed(img, zoom), frame.Header{}, frame.Options{Rate: 0.375, Step: 16})).Frame
		ways := []Scales{{Levels: scale.Only(level)}, {Levels: scale.Only(level), Mirrors: true}, {Selector: selector}}
		for i, runner := range []*Detector{d, floats, gpu} {
			for _, way := range ways {
				got := must(using(t, runner, way).Detect(t.Context(), f, DefaultMinScore))
				if found := share(want, got, zoom); found < 0.7 || len(got) > 3*len(want) {
					t.Errorf("runner %d, zoom %v, levels %q, mirrors %v: %d boxes hold %.0f%% of %d", i, zoom, way.Levels, way.Mirrors, len(got), 100*found, len(want))
				}
			}
		}
	}
}

// Each mirror image must find the objects in their true places, so that they merge.
func TestMirrorsAddVotesAndNotObjects(t *testing.T) {
	d := trained(t)
	f := sampled(t, d, scene.Draw(101, 500, 400).Image, "")
	want := must(d.Detect(t.Context(), f, 0.5))
	votes := func() (n int) {
		for _, found := range everyBox(t, d, f, windowSide) {
			if found.Score > 0.3 && share([]box.Detection{found}, want, 1) > 0 {
				n++
			}
		}
		return n
	}
	plain := votes()
	using(t, d, Scales{Mirrors: true})
	if all := votes(); plain == 0 || all < 3*plain {
		t.Errorf("%d votes became %d", plain, all)
	}
}

func TestEveryLevelCoversAFrameByWindowsAsItDoesWhole(t *testing.T) {
	m := untrained(true)
	m.Flow = must(m.NewFlow(1))
	f := drawn(1, 2600, 200)
	for _, flow := range []bool{false, true} {
		d := using(t, load(t, m, cpu.New(1)), Scales{Levels: scale.All, Flow: flow})
		cells := 0
		for level := range scale.All.Each() {
			for _, stride := range []int{8, 16} {
				cells += frame.Covering(level.FromFrame(image.Rect(0, 0, 2600, 200)), stride).Dx() * frame.Covering(level.FromFrame(image.Rect(0, 0, 2600, 200)), stride).Dy()
			}
		}
		whole, parts := everyBox(t, d, f, 2*windowSide), everyBox(t, d, f, leastWindowSide)
		// A coarse cell on a border belongs to both windows.
		if want := cells * len(m.Classes); len(whole) != want || len(parts) < want || len(parts) > want*101/100 {
			t.Errorf("flow %v: %d boxes whole and %d by windows, not %d", flow, len(whole), len(parts), want)
		}
	}
}

func TestNoLevelFindsAnythingOnNodata(t *testing.T) {
	d := using(t, load(t, untrained(true), cpu.New(1)), Scales{Levels: scale.All, Mirrors: true})
	f := sampled(t, d, masked{scene.Draw(0, 700, 200).Image, func(x, _ int) bool { return x < 320 }}, "entropy")
	found := everyBox(t, d, f, windowSide)
	if len(found) == 0 || slices.ContainsFunc(found, func(d box.Detection) bool { return d.Box.Centre().X < 320 }) {
		t.Errorf("%d boxes, and not all on data", len(found))
	}
}

func TestAModelWithoutFlowUsesThePlainPyramid(t *testing.T) {
	d, f := load(t, untrained(true), cpu.New(1)), drawn(1, 200, 100)
	plain := everyBox(t, using(t, d, Scales{Levels: scale.All}), f, windowSide)
	if !slices.Equal(plain, everyBox(t, using(t, d, Scales{Levels: scale.All, Flow: true}), f, windowSide)) {
		t.Error("the boxes differ")
	}
}

func TestTheGroundSamplingDistanceAddsItsLevel(t *testing.T) {
	d := load(t, untrained(true), cpu.New(1))
	if err := d.UseScales(Scales{GSD: 1}); !errors.Is(err, ErrNoGSD) {
		t.Errorf("a model without a distance gave %v", err)
	}
	d.model.GSD = 0.5
	placed := func(metres float64) *frame.Frame {
		grid := geo.Grid{EPSG: 32633, Transform: [6]float64{500000, metres, 0, 6600000, 0, -metres}}
		return &frame.Frame{Width: 100, Height: 100, Georeference: frame.Georeference(raster.Metadata{Grid: &grid})}
	}
	for _, test := range []struct {
		flag          float64
		f             *frame.Frame
		whole, likely scale.Set
	}{
		{0, new(frame.Frame), 0, 0},
		{0, placed(0.12), scale.Only(scale.Quarter), scale.Only(scale.Quarter)},
		{0, placed(1), 0, scale.Only(scale.Double)},
		{1, placed(0.12), scale.Only(scale.Double), scale.Only(scale.Double)},
	} {
		if p := using(t, d, Scales{GSD: test.flag}).priors(test.f); p.Whole != test.whole || p.Likely != test.likely {
			t.Errorf("%+v: got %+v", test, p)
		}
	}
}
