package preview

import (
	"errors"
	"image"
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

func TestPartIsThePictureReduced(t *testing.T) {
	rng, img := rand.New(rand.NewPCG(3, 3)), raster.New(1088, 576)
	for i := range img.Pix {
		img.Pix[i] = byte(60 + i%img.Stride/50 + i/img.Stride/9 + 20*(i%3) + rng.IntN(20))
	}
	for _, side := range []int{8, 16, 32} {
		p := profile.New(must(sampling.NewDCT(side, sampling.DefaultCounts(side))))
		f := must(frame.NewEncoder(p).Encode(img, frame.Header{}, frame.Options{Step: 10})).Frame
		decoder, whole := must(frame.NewDecoder(f, p)), Picture(must(frame.Decode(f, p, 0)), p)
		for shrink := 1; shrink <= MaxShrink; shrink *= 2 {
			area := image.Rect(rng.IntN(600)-50, rng.IntN(520), 1000+rng.IntN(200), 530+rng.IntN(90))
			got, shown := must(Part(t.Context(), decoder, area, shrink)), frame.Covering(area.Intersect(decoder.Bounds()), shrink)
			if got.Size() != shown.Size() {
				t.Fatalf("%v by %d is %v", area, shrink, got.Size())
			}
			for i, level := range got.Pix {
				square := scaled(image.Rect(0, 0, 1, 1).Add(shown.Min).Add(image.Pt(i%got.Stride/3, i/got.Stride)), shrink).Intersect(decoder.Bounds())
				sum, n := 0, square.Dx()*square.Dy()
				for k := range n {
					sum += int(whole.Row(square.Min.Y + k/square.Dx())[3*(square.Min.X+k%square.Dx())+i%3])
				}
				if off := sum - n*int(level); max(off, -off) > n {
					t.Fatalf("block %d, %v by %d: %v is %d, want %d", side, area, shrink, square, level, sum/n)
				}
			}
		}
	}
}

func TestPartRefusesWhatItCannotDraw(t *testing.T) {
	p := profile.Default()
	f := &frame.Frame{Version: frame.Version, Width: 5120, Height: 5120, ProfileId: p.ID(), Chunks: slices.Repeat([][]byte{{1}}, 100)}
	if err := frame.Seal(f); err != nil {
		t.Fatal(err)
	}
	decoder := must(frame.NewDecoder(f, p))
	for shrink, area := range map[int]image.Rectangle{0: decoder.Bounds(), 1: decoder.Bounds(), 2: image.Rect(-9, 0, 0, 9), 3: decoder.Bounds(), 1024: decoder.Bounds()} {
		if _, err := Part(t.Context(), decoder, area, shrink); !errors.Is(err, ErrBadPart) {
			t.Errorf("%v by %d: got %v", area, shrink, err)
		}
	}
	if _, err := Part(t.Context(), decoder, decoder.Bounds(), 8); !errors.Is(err, frame.ErrMalformed) {
		t.Errorf("damaged chunks: got %v", err)
	}
}
