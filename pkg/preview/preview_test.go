package preview

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/profile"
	"github.com/sparsight/sparsight/pkg/raster"
	"github.com/sparsight/sparsight/pkg/sampling"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func decoded(img *raster.Image, p *profile.Profile, o frame.Options) *frame.Decoded {
	return must(frame.Decode(must(frame.NewEncoder(p).Encode(img, frame.Header{}, o)).Frame, p, 0))
}

func TestPictureOfAllMeasurementsIsTheImage(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for side, img := range map[int]*raster.Image{8: raster.New(531, 21), 16: raster.New(19, 530), 32: raster.New(1, 1)} {
		for i := range img.Pix {
			img.Pix[i] = byte(rng.Uint32())
		}
		p := profile.New(must(sampling.NewDCT(side, [3]int{side * side, side * side, side * side})))
		got := Picture(decoded(img, p, frame.Options{Rate: 1, Step: 1}), p)
		if got.Width != img.Width || !slices.EqualFunc(got.Pix, img.Pix, func(a, b byte) bool { return max(a, b)-min(a, b) <= 5 }) {
			t.Errorf("block %d: the picture is far from the image", side)
		}
	}
}

func TestBitsIsHotWhereTheDetailIs(t *testing.T) {
	p, img, rng := profile.Default(), raster.New(600, 96), rand.New(rand.NewPCG(2, 2))
	for y := 32; y < 64; y++ {
		for x := 544; x < 576; x++ {
			copy(img.Row(y)[3*x:], slices.Repeat([]byte{byte(rng.Uint32())}, 3))
		}
	}
	got := Bits(decoded(img, p, frame.Options{}), p)
	// The picture is grey, so red minus blue is the tint's alone.
	warmth := func(x, y int) int { return int(got.Row(y)[3*x]) - int(got.Row(y)[3*x+2]) }
	if warmth(560, 48) < 50 || warmth(300, 48) > 0 || warmth(48, 48) > 0 {
		t.Errorf("the detail has warmth %d, and flat ground %d and %d", warmth(560, 48), warmth(300, 48), warmth(48, 48))
	}
	if got.Width != 600 || got.Height != 96+legendHeight || warmth(30, 96+30) >= 0 || warmth(300, 96+30) < 50 {
		t.Errorf("the legend of a %d×%d picture does not run from cold to hot", got.Width, got.Height)
	}
	if tiny := Bits(decoded(raster.New(1, 1), p, frame.Options{}), p); tiny.Width != legendWidth {
		t.Errorf("a tiny frame's legend is %d wide", tiny.Width)
	}
}
