package picture

import (
	"image"
	"image/color"
	"image/draw"

	"github.com/sparsight/sparsight/pkg/raster/band"
)

// adopt takes over a decoder's image, and may change its memory.
func adopt(src image.Image, isWebP bool) *band.Grid {
	deep := func(pix []byte, stride, samples, bands int) *band.Grid {
		band.Reverse(pix, 2)
		return newGrid(src.Bounds(), band.Uint16, pix, stride, samples, bands)
	}
	switch src := src.(type) {
	case *image.Gray16:
		return deep(src.Pix, src.Stride, 1, 1)
	case *image.RGBA64: // image/png gives this type only to opaque files.
		return deep(src.Pix, src.Stride, 4, 3)
	case *image.NRGBA64:
		return deep(src.Pix, src.Stride, 4, 4)
	case *image.CMYK:
		g := newGrid(src.Rect, band.Uint8, src.Pix, src.Stride, 4, 4)
		g.Colour, g.Alpha = []int{0, 1, 2, 3}, nil
		return g
	case *image.YCbCr:
		return fromYCbCr(src, isWebP)
	case *image.NYCbCrA:
		rgb, out := fromYCbCr(&src.YCbCr, isWebP), image.NewNRGBA(src.Rect)
		for y := range rgb.Height {
			for x, alpha := range src.A[y*src.AStride:][:rgb.Width] {
				from, to := rgb.Pix[y*rgb.Stride+3*x:], out.Pix[y*out.Stride+4*x:]
				to[0], to[1], to[2], to[3] = from[0], from[1], from[2], alpha
			}
		}
		return Samples(out)
	}
	return Samples(src)
}

// Samples returns any image as 8-bit samples, which may share its memory.
func Samples(src image.Image) *band.Grid {
	bounds := src.Bounds()
	switch src := src.(type) {
	case *image.Gray:
		return newGrid(bounds, band.Uint8, src.Pix, src.Stride, 1, 1)
	case *image.NRGBA:
		return newGrid(bounds, band.Uint8, src.Pix, src.Stride, 4, 4)
	case *image.RGBA:
		if src.Opaque() {
			return newGrid(bounds, band.Uint8, src.Pix, src.Stride, 4, 3)
		}
	case *image.Paletted:
		var palette [256][4]byte
		for i, entry := range src.Palette[:min(len(src.Palette), len(palette))] {
			c := color.NRGBAModel.Convert(entry).(color.NRGBA)
			palette[i] = [4]byte{c.R, c.G, c.B, c.A}
		}
		out := image.NewNRGBA(bounds)
		for y := range bounds.Dy() {
			for x, index := range src.Pix[y*src.Stride:][:bounds.Dx()] {
				copy(out.Pix[y*out.Stride+4*x:], palette[index][:])
			}
		}
		return Samples(out)
	}
	out := image.NewNRGBA(bounds)
	draw.Draw(out, bounds, src, bounds.Min, draw.Src)
	return Samples(out)
}

// newGrid describes grey, RGB or RGBA pixels that take the room of the given number of samples.
func newGrid(bounds image.Rectangle, t band.Type, pix []byte, stride, samples, bands int) *band.Grid {
	layout := band.Layout{Width: bounds.Dx(), Height: bounds.Dy(), Bands: bands, Type: t, Colour: []int{0, 1, 2}[:min(bands, 3)]}
	if bands == 4 {
		layout.Alpha = []int{3}
	}
	return &band.Grid{Layout: layout, Pix: pix, Stride: stride, Step: samples * t.Size()}
}
