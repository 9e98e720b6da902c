package raster

import (
	"fmt"
	"image"
	"slices"

	"github.com/sparsight/sparsight/pkg/geo"
)

// MissingGrey is the level given to nodata and transparent pixels. It measures as zero.
const MissingGrey = 128

// Source is an image that is read a window at a time. It is not safe for concurrent use.
type Source interface {
	// Size is the upright image's width and height.
	Size() image.Point
	Metadata() Metadata
	// Read fills dst with a rectangle inside the image, reusing its memory. Any order works, any number of times;
	// full-width windows from the top down are the fastest.
	Read(dst *Window, r image.Rectangle) error
	Close() error
}

// Metadata is what a file says besides its pixels.
type Metadata struct {
	// Grid is a GeoTIFF's georeference. Its CRS may be one that package geo cannot convert.
	Grid *geo.Grid
	// Camera is a drone photograph's pose, for the upright image. It is nil where there is a Grid.
	Camera *geo.Camera
	// Unplaced is why a georeference or pose that the file has cannot be used. It wraps geo.ErrUnplaced.
	Unplaced error
	// Stretch is how samples became 8-bit levels; nil if they already were.
	Stretch *Stretch
}

// Locator returns the Locator for an image of this size, or the reason why it cannot be placed.
func (m Metadata) Locator(size image.Point) (*geo.Locator, error) {
	switch {
	case m.Grid != nil:
		return m.Grid.Locator()
	case m.Camera != nil:
		return m.Camera.Locator(size.X, size.Y)
	case m.Unplaced != nil:
		return nil, m.Unplaced
	}
	return nil, fmt.Errorf("%w: it has neither a georeference nor a camera's pose", geo.ErrUnplaced)
}

// Crop returns the metadata of part of an image of this size.
func (m Metadata) Crop(size image.Point, part image.Rectangle) Metadata {
	if m.Grid != nil {
		m.Grid = new(m.Grid.Crop(part.Min))
	}
	if m.Camera != nil {
		m.Camera = new(m.Camera.Crop(size, part))
	}
	return m
}

// Window is part of an image. The zero value is ready to be read into.
type Window struct {
	// Bounds is where it lies in the source.
	Bounds image.Rectangle
	// Image has (0, 0) at Bounds.Min. It may share the source's memory, so do not write to it.
	Image Image
	// Missing[y*Image.Width+x] is set for nodata and transparent pixels. It is empty if the source can have none.
	Missing []bool

	owned []byte
}

// AllMissing reports whether the window has no data within r, which is in the source's coordinates.
func (w *Window) AllMissing(r image.Rectangle) bool {
	r = r.Intersect(w.Bounds).Sub(w.Bounds.Min)
	for y := r.Min.Y; y < r.Max.Y; y++ {
		if len(w.Missing) == 0 || slices.Contains(w.Missing[y*w.Image.Width:][r.Min.X:r.Max.X], false) {
			return false
		}
	}
	return true
}

// reset gives the window memory of its own, with whatever it held.
func (w *Window) reset(r image.Rectangle, masked bool) {
	w.owned = resized(w.owned, 3*r.Dx()*r.Dy())
	w.view(r, w.owned, 3*r.Dx(), masked)
}

func (w *Window) view(r image.Rectangle, pix []byte, stride int, masked bool) {
	w.Bounds, w.Image, w.Missing = r, Image{Pix: pix, Width: r.Dx(), Height: r.Dy(), Stride: stride}, w.Missing[:0]
	if masked {
		w.Missing = resized(w.Missing, r.Dx()*r.Dy())
	}
}

// resized does not append, which would allocate more than was asked for.
func resized[T any](s []T, n int) []T {
	if cap(s) < n {
		return make([]T, n)
	}
	return s[:n]
}

func checkWindow(r image.Rectangle, size image.Point) error {
	if r.Empty() || !r.In(image.Rectangle{Max: size}) {
		return fmt.Errorf("the window %v is empty or not inside the image's %d×%d pixels", r, size.X, size.Y)
	}
	return nil
}

// Size implements Source.
func (m *Image) Size() image.Point { return image.Pt(m.Width, m.Height) }

// Metadata implements Source. Bare pixels have none.
func (m *Image) Metadata() Metadata { return Metadata{} }

// Read implements Source without copying. Unlike that of other sources, it is safe for concurrent use.
func (m *Image) Read(dst *Window, r image.Rectangle) error {
	if err := checkWindow(r, m.Size()); err != nil {
		return err
	}
	dst.view(r, m.Pix[r.Min.Y*m.Stride+3*r.Min.X:(r.Max.Y-1)*m.Stride+3*r.Max.X], m.Stride, false)
	return nil
}

// Close implements Source, and does nothing.
func (m *Image) Close() error { return nil }

// ReadAll returns a source's whole picture, if it has at most MaxPixels.
func ReadAll(s Source) (*Image, error) {
	size := s.Size()
	if err := checkSize(size.X, size.Y); err != nil {
		return nil, err
	}
	var w Window
	if err := s.Read(&w, image.Rectangle{Max: size}); err != nil {
		return nil, err
	}
	img := w.Image // A copy, so that the mask can be freed.
	return &img, nil
}
