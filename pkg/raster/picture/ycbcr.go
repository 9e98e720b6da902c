package picture

import (
	"image"

	"github.com/sparsight/sparsight/pkg/raster/band"
)

// converter turns BT.601 Y'CbCr into RGB by tables. The three colours share a word, so one sum gives them all.
type converter struct {
	luma, cb, cr [256]uint64
	clamp        [1024]byte
}

// A word holds red, green and blue in fields of 10 whole and 11 fractional bits. Biases keep every term positive.
const (
	fractionBits = 11
	fieldBits    = 21
	lumaBias     = 24
	chromaBias   = 272
)

// newConverter is for JPEG's full range, or for the studio range of video and WebP.
func newConverter(studioRange bool) *converter {
	black, lumaGain, chromaGain := 0.0, 1.0, 1.0
	if studioRange {
		black, lumaGain, chromaGain = 16, 255.0/219, 255.0/224
	}
	word := func(r, g, b float64) uint64 {
		const one = 1 << fractionBits
		return uint64(r*one+0.5) | uint64(g*one+0.5)<<fieldBits | uint64(b*one+0.5)<<(2*fieldBits)
	}
	c := new(converter)
	for i := range 256 {
		y, chroma := (float64(i)-black)*lumaGain+lumaBias+0.5, float64(i-128)*chromaGain
		c.luma[i] = word(y, y, y)
		c.cb[i] = word(0, chromaBias/2-0.344136*chroma, chromaBias+1.772*chroma)
		c.cr[i] = word(chromaBias+1.402*chroma, chromaBias/2-0.714136*chroma, 0)
	}
	for i := range c.clamp {
		c.clamp[i] = byte(max(0, min(i-lumaBias-chromaBias, 255)))
	}
	return c
}

// row converts pixels, of which 1<<shift share each chroma sample.
func (c *converter) row(dst, luma, cb, cr []byte, shift uint) {
	for x, y := range luma {
		at := x >> (shift & 3)
		sum := c.luma[y] + c.cb[cb[at]] + c.cr[cr[at]]
		pixel := dst[3*x : 3*x+3 : 3*x+3]
		pixel[0] = c.clamp[sum>>fractionBits&1023]
		pixel[1] = c.clamp[sum>>(fieldBits+fractionBits)&1023]
		pixel[2] = c.clamp[sum>>(2*fieldBits+fractionBits)&1023]
	}
}

// planes is a band.Scanner that converts to RGB as it goes, so that a picture is held only as it was decoded.
// Its corner is at the origin.
type planes struct {
	*image.YCbCr
	*converter
	shift uint
}

func newPlanes(src *image.YCbCr, studioRange bool) planes {
	p := planes{YCbCr: src, converter: newConverter(studioRange)}
	switch src.SubsampleRatio {
	case image.YCbCrSubsampleRatio422, image.YCbCrSubsampleRatio420:
		p.shift = 1
	case image.YCbCrSubsampleRatio411, image.YCbCrSubsampleRatio410:
		p.shift = 2
	}
	return p
}

// convert fills dst from a pixel that is the first of its chroma sample.
func (p planes) convert(dst []byte, x, y int) {
	chroma := p.COffset(x, y)
	p.row(dst, p.Y[p.YOffset(x, y):][:len(dst)/3], p.Cb[chroma:], p.Cr[chroma:], p.shift)
}

// Scan implements band.Scanner, on one thread.
func (p planes) Scan(window image.Rectangle, bands []int, _ int, visit band.Visit) error {
	left := window.Min.X >> p.shift << p.shift
	row := make([]byte, 3*(window.Max.X-left))
	s := band.Span{X: window.Min.X, Width: window.Dx()}
	for _, b := range bands {
		s.Bands = append(s.Bands, band.Samples{Data: row[3*(s.X-left)+b:], Step: 3})
	}
	for s.Y = window.Min.Y; s.Y < window.Max.Y; s.Y++ {
		p.convert(row, left, s.Y)
		visit(0, s)
	}
	return nil
}

func fromYCbCr(src *image.YCbCr, studioRange bool) *band.Grid {
	width, height, p := src.Rect.Dx(), src.Rect.Dy(), newPlanes(src, studioRange)
	pix := make([]byte, 3*width*height)
	for y := range height {
		p.convert(pix[3*width*y:][:3*width], 0, y)
	}
	return newGrid(src.Rect, band.Uint8, pix, 3*width, 3, 3)
}
