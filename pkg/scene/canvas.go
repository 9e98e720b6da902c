package scene

import (
	"image"
	"image/draw"
	"math"
	"slices"

	"golang.org/x/image/vector"

	"github.com/sparsight/sparsight/pkg/raster"
)

// colour is red, green and blue, nominally from 0 to 255.
type colour [3]float64

func rgb(hex uint32) colour {
	return colour{float64(hex >> 16), float64(hex >> 8 & 0xff), float64(hex & 0xff)}
}

func (c colour) times(gain float64) colour { return colour{c[0] * gain, c[1] * gain, c[2] * gain} }

func toByte(v float32) byte { return byte(min(max(int32(v), 0), 255)) }

// canvas fills anti-aliased polygons.
type canvas struct {
	img        *raster.Image
	rasterizer vector.Rasterizer
	coverage   []byte
}

func (c *canvas) fill(paint colour, shapes ...polygon) { c.wash(paint, 1, shapes...) }

// wash lays paint over the shapes with an opacity from 0 to 1. Shapes that overlap must wind the same way.
func (c *canvas) wash(paint colour, opacity float64, shapes ...polygon) {
	whole := boundsOf(shapes)
	visible := whole.Intersect(image.Rect(0, 0, c.img.Width, c.img.Height))
	if visible.Empty() {
		return
	}
	mask := c.rasterize(shapes, whole)
	r, g, b := int32(toByte(float32(paint[0]))), int32(toByte(float32(paint[1]))), int32(toByte(float32(paint[2])))
	strength := int32(opacity * 257)
	for y := visible.Min.Y; y < visible.Max.Y; y++ {
		row := c.img.Row(y)[3*visible.Min.X:]
		for x, covered := range mask.Pix[mask.PixOffset(visible.Min.X, y):][:visible.Dx()] {
			if covered == 0 {
				continue
			}
			alpha, pixel := int32(covered)*strength, row[3*x:3*x+3]
			pixel[0] += byte(((r-int32(pixel[0]))*alpha + 1<<15) >> 16)
			pixel[1] += byte(((g-int32(pixel[1]))*alpha + 1<<15) >> 16)
			pixel[2] += byte(((b-int32(pixel[2]))*alpha + 1<<15) >> 16)
		}
	}
}

// rasterize returns how much of each pixel the shapes cover. The mask is valid until the next call.
func (c *canvas) rasterize(shapes []polygon, bounds image.Rectangle) image.Alpha {
	width, height := bounds.Dx(), bounds.Dy()
	c.rasterizer.Reset(width, height)
	c.rasterizer.DrawOp = draw.Src
	corner := complex(float64(bounds.Min.X), float64(bounds.Min.Y))
	for _, shape := range shapes {
		start := shape[len(shape)-1] - corner
		c.rasterizer.MoveTo(float32(real(start)), float32(imag(start)))
		for _, v := range shape {
			c.rasterizer.LineTo(float32(real(v-corner)), float32(imag(v-corner)))
		}
	}
	c.coverage = slices.Grow(c.coverage[:0], width*height)[:width*height]
	mask := image.Alpha{Pix: c.coverage, Stride: width, Rect: c.rasterizer.Bounds()}
	c.rasterizer.Draw(&mask, mask.Rect, image.Opaque, image.Point{})
	mask.Rect = bounds
	return mask
}

func boundsOf(shapes []polygon) image.Rectangle {
	if len(shapes) == 0 {
		return image.Rectangle{}
	}
	x0, y0, x1, y1 := math.MaxInt, math.MaxInt, math.MinInt, math.MinInt
	for _, shape := range shapes {
		for _, v := range shape {
			x, y := int(math.Floor(real(v))), int(math.Floor(imag(v)))
			x0, y0, x1, y1 = min(x0, x), min(y0, y), max(x1, x+1), max(y1, y+1)
		}
	}
	return image.Rect(x0, y0, x1, y1)
}
