package train

import (
	"bytes"
	"image"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/sparsight/sparsight/pkg/box"
	"github.com/sparsight/sparsight/pkg/dataset"
	"github.com/sparsight/sparsight/pkg/kernel"
	"github.com/sparsight/sparsight/pkg/raster"
)

func unchangedColours() kernel.Palette {
	return kernel.Palette{Tone: tone(1), Mix: [3][3]float32{{1}, {1: 1}, {2: 1}}}
}

// A bright rectangle is cropped, and the target must lie where its pixels went.
func TestTargetsFollowThePixels(t *testing.T) {
	img, object := raster.New(600, 600), dataset.Object{Box: box.Box{X0: 280, Y0: 290, X1: 340, Y1: 310}}
	for y := 290; y < 310; y++ {
		for x := 3 * 280; x < 3*340; x++ {
			img.Row(y)[x] = 255
		}
	}
	object.Outline = []box.Point{{X: 280, Y: 290}, {X: 340, Y: 290}, {X: 340, Y: 310}, {X: 280, Y: 310}}
	rng := rand.New(rand.NewPCG(1, 2))
	for range 100 {
		v, crop := randomView(rng, object.Box.Centre(), box.Point{X: 120, Y: 130}, true), raster.New(256, 256)
		v.area = image.Rect(30, 20, 250, 240)
		v.render(crop, img, unchangedColours())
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

func TestNativeViewsCopyPixelsInAllEightWays(t *testing.T) {
	rng, img, ways := rand.New(rand.NewPCG(1, 2)), raster.New(200, 200), map[[2]box.Point]bool{}
	for i := range img.Pix {
		img.Pix[i] = byte(rng.Uint32())
	}
	for range 100 {
		v, crop := nativeView(rng, box.Point{X: 100.3, Y: 90.8}, box.Point{X: 20.6, Y: 30.5}), raster.New(64, 64)
		v.area, ways[[2]box.Point{v.across, v.down}] = image.Rect(0, 0, 64, 64), true
		v.render(crop, img, unchangedColours())
		x, y := 90+rng.IntN(20), 80+rng.IntN(20)
		at := v.toCrop(box.Point{X: float32(x) + 0.5, Y: float32(y) + 0.5})[0]
		if got, want := crop.Row(int(at.Y))[3*int(at.X):][:3], img.Row(y)[3*x:][:3]; !bytes.Equal(got, want) {
			t.Fatalf("%+v takes %v to %v", v, want, got)
		}
	}
	if len(ways) != 8 {
		t.Errorf("the views lie in %d ways", len(ways))
	}
}

func TestDarkeningScalesEveryLevelAlike(t *testing.T) {
	rng, img := rand.New(rand.NewPCG(1, 2)), raster.New(4, 4)
	copy(img.Pix, []byte{60, 70, 80, 130, 140, 150})
	v := view{area: image.Rect(0, 0, 2, 1), across: box.Point{X: 1}, down: box.Point{Y: 1}}
	for range 100 {
		colours, lit, dark := randomPalette(rng), raster.New(2, 1), raster.New(2, 1)
		v.render(lit, img, colours)
		darken(&colours, rng)
		v.render(dark, img, colours)
		gain := float64(dark.Pix[5]) / float64(lit.Pix[5])
		for i, level := range lit.Pix {
			if gain < 0.19 || gain > 0.71 || math.Abs(gain*float64(level)-float64(dark.Pix[i])) > 1.5 {
				t.Fatalf("%v became %v", lit.Pix, dark.Pix)
			}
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
		p := unchangedColours()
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
