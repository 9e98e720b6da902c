package picture

import (
	"bytes"
	"image"
	"image/color"
	"image/draw"
	"math/rand/v2"
	"testing"

	"github.com/sparsight/sparsight/pkg/raster/band"
)

func noise(r image.Rectangle, ratio image.YCbCrSubsampleRatio) *image.YCbCr {
	img, random := image.NewYCbCr(r, ratio), rand.NewChaCha8([32]byte{})
	for _, plane := range [][]byte{img.Y, img.Cb, img.Cr} {
		_, _ = random.Read(plane)
	}
	return img
}

func TestColourConversionAgreesWithTheStandardLibrary(t *testing.T) {
	for ratio := range image.YCbCrSubsampleRatio410 + 1 {
		src := noise(image.Rect(0, 0, 201, 99), ratio)
		got := fromYCbCr(src, false)
		for i := range 201 * 99 {
			want := color.RGBAModel.Convert(src.At(i%201, i/201)).(color.RGBA)
			for c, level := range []byte{want.R, want.G, want.B} {
				if d := int(got.Pix[3*i+c]) - int(level); d < -1 || d > 1 {
					t.Fatalf("%v: pixel %d is %v, want %v", ratio, i, got.Pix[3*i:][:3], want)
				}
			}
		}
	}
}

func TestAnyWindowOfThePlanesIsThatOfTheWholePicture(t *testing.T) {
	for ratio := range image.YCbCrSubsampleRatio410 + 1 {
		src := noise(image.Rect(0, 0, 21, 9), ratio)
		whole, bands := fromYCbCr(src, false), []int{2, 0}
		for left := range 9 {
			window, pixels := image.Rect(left, left/2, 21-left, 9), 0
			_ = newPlanes(src, false).Scan(window, bands, 1, func(_ int, s band.Span) {
				for x := range s.Width {
					for i, b := range bands {
						if s.Bands[i].From(x)[0] != whole.Pix[s.Y*whole.Stride+3*(s.X+x)+b] {
							t.Fatalf("%v: (%d, %d) of %v differs", ratio, s.X+x, s.Y, window)
						}
					}
					pixels++
				}
			})
			if pixels != window.Dx()*window.Dy() {
				t.Errorf("%v: %d pixels of %v came", ratio, pixels, window)
			}
		}
	}
}

func TestStudioRange(t *testing.T) {
	// BT.601's black, white, red, green and blue, and the corners of the cube of codes.
	got := make([]byte, 21)
	newConverter(true).row(got, []byte{16, 235, 81, 145, 41, 0, 255}, []byte{128, 128, 90, 54, 240, 0, 255}, []byte{128, 128, 240, 34, 110, 0, 255}, 0)
	if want := []byte{0, 0, 0, 255, 255, 255, 254, 0, 0, 0, 255, 1, 0, 0, 255, 0, 136, 0, 255, 125, 255}; !bytes.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func BenchmarkColourConversion(b *testing.B) {
	src := noise(image.Rect(0, 0, 1000, 1000), image.YCbCrSubsampleRatio420)
	for _, plane := range [][]byte{src.Y, src.Cb, src.Cr} { // Photographs seldom clip.
		for i := range plane {
			plane[i] = 112 + plane[i]/8
		}
	}
	b.Run("tables", func(b *testing.B) {
		for b.Loop() {
			fromYCbCr(src, false)
		}
	})
	b.Run("image/draw", func(b *testing.B) {
		for b.Loop() {
			draw.Draw(image.NewRGBA(src.Rect), src.Rect, src, image.Point{}, draw.Src)
		}
	})
}

// FuzzInspectJPEG reaches the segments that the standard decoder would refuse first.
func FuzzInspectJPEG(f *testing.F) {
	f.Add([]byte("\xff\xe1\x00\x0aExif\x00\x00II\xff\xd9"))
	f.Fuzz(func(t *testing.T, data []byte) {
		tags, err := inspectJPEG(append([]byte{0xff, 0xd8}, data...))
		if err == nil && !bytes.Contains(data, []byte{0xff, markerEOI}) || tags.EXIF != nil && !bytes.Contains(data, []byte("Exif")) {
			t.Errorf("got %v, %v", tags, err)
		}
	})
}
