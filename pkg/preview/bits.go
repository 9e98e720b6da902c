package preview

import (
	"image"
	"image/color"
	"math"
	"strconv"

	"golang.org/x/image/font"
	"golang.org/x/image/font/inconsolata"
	"golang.org/x/image/math/fixed"

	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/profile"
	"github.com/sparsight/sparsight/pkg/raster"
)

const (
	// The scale, in bits per pixel, is fixed so that frames can be compared.
	coldest, hottest = 0.003, 1.0

	// The legend is drawn at this size, and magnified for a wide picture.
	legendWidth, legendHeight = 360, 64
)

// Bits returns Picture in grey, tinted by what each region cost, above a legend.
// It is taller than the frame, and wider too if the legend needs the room.
func Bits(d *frame.Decoded, p *profile.Profile) *raster.Image {
	zoom := max(min(d.Width, 2*d.Height)/(2*legendWidth), 1)
	picture, out := Picture(d, p), raster.New(max(d.Width, legendWidth), d.Height+zoom*legendHeight)
	grid, side := d.Regions()
	for i, bits := range d.Bits() {
		region := image.Rect(0, 0, side, side).Add(image.Pt(i%grid.X, i/grid.X).Mul(side)).Intersect(image.Rect(0, 0, d.Width, d.Height))
		tint := heat(place(float64(bits) / float64(region.Dx()*region.Dy())))
		for y := region.Min.Y; y < region.Max.Y; y++ {
			src, dst := picture.Row(y), out.Row(y)
			for x := 3 * region.Min.X; x < 3*region.Max.X; x += 3 {
				blend(dst[x:], tint, (int(src[x])+int(src[x+1])+int(src[x+2]))/3)
			}
		}
	}
	key := legend()
	for y := range zoom * legendHeight {
		for x := range zoom * legendWidth {
			copy(out.Row(d.Height + y)[3*x:][:3], key.Pix[key.PixOffset(x/zoom, y/zoom):])
		}
	}
	return out
}

// place returns where a rate lies on the scale, from 0 to 1.
func place(bitsPerPixel float64) float64 {
	return min(max(math.Log(bitsPerPixel/coldest)/math.Log(hottest/coldest), 0), 1)
}

// heat runs from dark blue through red to yellow, and grows lighter all the way.
func heat(place float64) (tint [3]int) {
	stops := [...][3]float64{{0, 0, 40}, {70, 10, 140}, {200, 40, 90}, {255, 140, 0}, {255, 255, 110}}
	at := place * float64(len(stops)-1)
	stop := min(int(at), len(stops)-2)
	for c, from := range stops[stop] {
		tint[c] = int(from + (at-float64(stop))*(stops[stop+1][c]-from))
	}
	return tint
}

func blend(pixel []byte, tint [3]int, grey int) {
	for c, level := range tint {
		pixel[c] = byte((3*level + 2*grey) / 5)
	}
}

func legend() *image.RGBA {
	const left, length = 28, legendWidth - 56
	key := image.NewRGBA(image.Rect(0, 0, legendWidth, legendHeight))
	for y := 24; y < 38; y++ {
		for x := range length + 1 {
			blend(key.Pix[key.PixOffset(left+x, y):], heat(float64(x)/length), 128)
		}
	}
	pen := font.Drawer{Dst: key, Src: image.White, Face: inconsolata.Regular8x16}
	centre := func(text string, x, y int) {
		pen.Dot = fixed.P(x-pen.MeasureString(text).Round()/2, y)
		pen.DrawString(text)
	}
	centre("bits per pixel", legendWidth/2, 17)
	for _, rate := range []float64{coldest, 0.01, 0.03, 0.1, 0.3, hottest} {
		x := left + int(place(rate)*length)
		for y := 38; y < 42; y++ {
			key.Set(x, y, color.White)
		}
		centre(strconv.FormatFloat(rate, 'g', -1, 64), x, 56)
	}
	return key
}
