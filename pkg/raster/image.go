// Package raster turns image files and camera buffers into pixels.
package raster

import (
	"image"

	"github.com/sparsight/sparsight/pkg/raster/band"
	"github.com/sparsight/sparsight/pkg/raster/picture"
)

// The largest images that are accepted.
const (
	MaxSide = band.MaxSide
	// MaxPixels limits what is held in memory whole.
	MaxPixels = 1 << 28
	// MaxScenePixels limits a TIFF file that is read by window.
	MaxScenePixels = 1 << 30
	// MaxFileBytes limits a file that is held in memory whole, as all but TIFF files are.
	MaxFileBytes = 1 << 30
)

// Every refusal of a file's or a buffer's content wraps one of these.
var (
	ErrMalformed   = band.ErrMalformed
	ErrUnsupported = band.ErrUnsupported
	ErrTooLarge    = band.ErrTooLarge
)

// Image is 8-bit RGB. Pixel (x, y) starts at Pix[y*Stride+3*x].
type Image struct {
	Pix           []byte
	Width, Height int
	Stride        int
}

// New returns a black image.
func New(width, height int) *Image {
	return &Image{Pix: make([]byte, 3*width*height), Width: width, Height: height, Stride: 3 * width}
}

// Row returns row y's pixels, without padding.
func (m *Image) Row(y int) []byte {
	return m.Pix[y*m.Stride:][:3*m.Width]
}

// RGBA returns an opaque copy in the standard library's layout.
func (m *Image) RGBA() *image.RGBA {
	out := image.NewRGBA(image.Rect(0, 0, m.Width, m.Height))
	for y := range m.Height {
		dst := out.Pix[y*out.Stride:]
		for src := m.Row(y); len(src) >= 3 && len(dst) >= 4; src, dst = src[3:], dst[4:] {
			dst[0], dst[1], dst[2], dst[3] = src[0], src[1], src[2], 0xff
		}
	}
	return out
}

// FromImage copies a standard library image. Transparent pixels become MissingGrey.
func FromImage(src image.Image) *Image {
	grid := picture.Samples(src)
	var w Window
	w.reset(image.Rect(0, 0, grid.Width, grid.Height), true)
	painter := newPainter(grid.Layout, nil)
	// Samples in memory cannot fail to be read.
	_ = grid.Scan(w.Bounds, painter.bands, 1, func(_ int, s band.Span) { painter.paint(&w, s) })
	return &w.Image
}

func checkSize(width, height int) error { return band.CheckSize(width, height, MaxPixels) }
