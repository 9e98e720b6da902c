package raster

import (
	"image"
	"image/color"
	"image/draw"
)

// FromImage copies a standard library image, laying transparent pixels over black.
func FromImage(src image.Image) *Image {
	bounds := src.Bounds()
	out := New(bounds.Dx(), bounds.Dy())
	fill := rowConverter(src)
	for y := range out.Height {
		fill(out.Row(y), bounds.Min.Y+y)
	}
	return out
}

// rowConverter returns a function that fills dst with src's row y.
func rowConverter(src image.Image) func(dst []byte, y int) {
	bounds := src.Bounds()
	left := bounds.Min.X
	rgba := layout{4, 0, 1, 2}
	switch src := src.(type) {
	case *image.RGBA:
		return func(dst []byte, y int) { rgba.pack(dst, src.Pix[src.PixOffset(left, y):]) }
	case *image.RGBA64:
		return func(dst []byte, y int) { layout{8, 0, 2, 4}.pack(dst, src.Pix[src.PixOffset(left, y):]) }
	case *image.Gray:
		return func(dst []byte, y int) { layout{size: 1}.pack(dst, src.Pix[src.PixOffset(left, y):]) }
	case *image.Gray16:
		return func(dst []byte, y int) { layout{size: 2}.pack(dst, src.Pix[src.PixOffset(left, y):]) }
	case *image.Paletted:
		var palette [256]color.RGBA
		for i, c := range src.Palette[:min(len(src.Palette), len(palette))] {
			palette[i] = color.RGBAModel.Convert(c).(color.RGBA)
		}
		return func(dst []byte, y int) {
			for x, index := range src.Pix[src.PixOffset(left, y):][:bounds.Dx()] {
				c := palette[index]
				dst[3*x], dst[3*x+1], dst[3*x+2] = c.R, c.G, c.B
			}
		}
	}
	// image/draw has tight loops for YCbCr, CMYK and NRGBA, and one row of its output stays in cache.
	row := image.NewRGBA(image.Rect(0, 0, bounds.Dx(), 1))
	return func(dst []byte, y int) {
		draw.Draw(row, row.Rect, src, image.Pt(left, y), draw.Src)
		rgba.pack(dst, row.Pix)
	}
}
