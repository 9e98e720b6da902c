package train

import (
	"image"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/sparsight/sparsight/pkg/box"
	"github.com/sparsight/sparsight/pkg/dataset"
	"github.com/sparsight/sparsight/pkg/kernel"
	"github.com/sparsight/sparsight/pkg/raster"
)

// A bright rectangle is cropped, and the target must lie where its pixels went.
func TestTargetsFollowThePixels(t *testing.T) {
	img, object := raster.New(600, 600), dataset.Object{Box: box.Box{X0: 280, Y0: 290, X1: 340, Y1: 310}}
	for y := 290; y < 310; y++ {
		for x := 3 * 280; x < 3*340; x++ {
			img.Row(y)[x] = 255
		}
	}
	object.Outline = []box.Point{{X: 280, Y: 290}, {X: 340, Y: 290}, {X: 340, Y: 310}, {X: 280, Y: 310}}
	rng, unchanged := rand.New(rand.NewPCG(1, 2)), kernel.Palette{Tone: tone(1), Mix: [3][3]float32{{1}, {1: 1}, {2: 1}}}
	for range 100 {
		v, crop := randomView(rng, object.Box.Centre(), box.Point{X: 120, Y: 130}, true), raster.New(256, 256)
		v.area = image.Rect(30, 20, 250, 240)
		v.render(crop, img, unchanged)
		var sumX, sumY, mass float64
		for i := 0; i < len(crop.Pix); i += 3 {
			light := float64(crop.Pix[i]) / 255
			sumX, sumY, mass = sumX+light*(float64(i/3%256)+0.5), sumY+light*(float64(i/3/256)+0.5), mass+light
		}
		got := v.appendTargets(nil, []dataset.Object{object})[0]
		centre, area := got.box.Centre(), float64(got.oriented.Length*got.oriented.Width)
		if math.Hypot(sumX/mass-float64(centre.X), sumY/mass-float64(centre.Y)) > 0.25 || mass/area > 1.02 || mass/area < 0.88 { // stretching skews it a little
			t.Fatalf("%.0f pixels about (%.2f, %.2f), but the target is %v with area %.0f", mass, sumX/mass, sumY/mass, got.box, area)
		}
	}
}

func TestMostlyHiddenObjectsAndCrowdsAreIgnored(t *testing.T) {
	v := view{area: image.Rect(0, 0, 100, 100), across: box.Point{X: 1}, down: box.Point{Y: 1}}
	corners := box.Box{X0: 80, X1: 110, Y1: 10}.Corners()
	got := v.appendTargets(nil, []dataset.Object{
		{Box: box.Box{X0: 80, X1: 110, Y1: 10}, Outline: corners[:]}, {Box: box.Box{X0: 90, X1: 130, Y1: 10}},
		{Box: box.Box{X1: 50, Y1: 50}, Crowd: true}, {Box: box.Box{X0: 100, X1: 130, Y1: 10}}, {Box: box.Box{X0: 5, X1: 5, Y1: 9}},
	})
	if len(got) != 3 || got[0].ignored || got[0].box.X1 != 100 || box.OrientedIoU(*got[0].oriented, got[0].box.Oriented()) < 0.999 || !got[1].ignored || !got[2].ignored {
		t.Fatalf("%+v", got)
	}
}

func TestToneIsCloseToAGamma(t *testing.T) {
	for _, gamma := range []float64{0.8, 0.9, 1, 1.1, 1.25} {
		weights := tone(gamma)
		for v := 0.0; v < 256; v++ {
			got := (float64(weights[0])+float64(weights[2])*v)*math.Sqrt(v) + float64(weights[1])*v
			if want := 255 * math.Pow(v/255, gamma); math.Abs(got-want) > 4 {
				t.Fatalf("gamma %v takes level %v to %.1f, not %.1f", gamma, v, got, want)
			}
		}
	}
}

func TestRepaintingKeepsGreyAndTurnsHues(t *testing.T) {
	rng, turned := rand.New(rand.NewPCG(1, 2)), 0
	for range 100 {
		p := kernel.Palette{Mix: [3][3]float32{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}}
		repaint(&p, rng)
		for _, row := range p.Mix {
			if grey := row[0] + row[1] + row[2]; math.Abs(float64(grey-1)) > 1e-5 {
				t.Fatalf("%v changes grey", p.Mix)
			}
		}
		if p.Mix[0][0] < max(p.Mix[1][0], p.Mix[2][0]) { // red has become another colour
			turned++
		}
	}
	if turned < 50 || turned > 85 {
		t.Errorf("%d of 100 turned red by over 60°", turned)
	}
}
