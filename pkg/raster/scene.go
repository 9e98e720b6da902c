package raster

import (
	"context"
	"errors"
	"fmt"
	"image"
	"io"

	"github.com/sparsight/sparsight/pkg/parallel"
	"github.com/sparsight/sparsight/pkg/raster/band"
	"github.com/sparsight/sparsight/pkg/raster/exif"
	"github.com/sparsight/sparsight/pkg/raster/picture"
	"github.com/sparsight/sparsight/pkg/raster/tiff"
)

// scene is the Source for a file: stored samples, and how to paint them.
type scene struct {
	layout   band.Layout
	samples  band.Scanner
	mask     *tiff.Image // May be nil.
	painter  *painter
	threads  int
	metadata Metadata

	path string
	file io.Closer // May be nil.
}

func newScene(r io.ReaderAt, size int64, o Options, maxPixels int) (*scene, error) {
	if err := o.Validate(); err != nil {
		return nil, err
	}
	// The first bytes come alone, so that a large file of another kind is never loaded.
	first, err := readStart(r, min(size, picture.SniffSize))
	if err != nil {
		return nil, err
	}
	s := &scene{threads: parallel.Threads(o.Threads)}
	if tiff.Recognise(first) {
		err = s.openTIFF(r, size, maxPixels)
	} else {
		err = s.openPicture(r, size, first)
	}
	if err != nil {
		return nil, err
	}
	if err := o.choose(&s.layout); err != nil {
		return nil, err
	}
	if s.metadata.Stretch, err = s.chooseStretch(o); err != nil {
		return nil, err
	}
	s.painter = newPainter(s.layout, s.metadata.Stretch)
	return s, nil
}

func (s *scene) openTIFF(r io.ReaderAt, size int64, maxPixels int) error {
	root, err := tiff.First(r, size)
	if err != nil {
		return err
	}
	img, err := root.Image(maxPixels)
	if err != nil {
		return err
	}
	if s.mask, err = root.Mask(); err != nil {
		return err
	}
	s.layout, s.samples = img.Layout, img
	m := &s.metadata
	if m.Grid, m.Unplaced = root.Grid(); m.Grid == nil && m.Unplaced == nil {
		m.Camera, m.Unplaced = exif.FromTIFF(root).Camera(s.Size())
	}
	return nil
}

func (s *scene) openPicture(r io.ReaderAt, size int64, first []byte) error {
	format, err := picture.Recognise(first)
	if err != nil {
		return err
	}
	if size > MaxFileBytes {
		return errFileTooLarge()
	}
	data, err := readStart(r, size)
	if err != nil {
		return err
	}
	decoded, raw, err := format.Decode(data, MaxPixels)
	if errors.Is(err, ErrTooLarge) {
		return fmt.Errorf("%w; a larger scene can be read as TIFF", err)
	} else if err != nil {
		return err
	}
	tags := exif.Parse(raw.EXIF, raw.XMP)
	var stored band.Layout
	if isTurned(tags.Orientation) {
		grid := decoded.Grid()
		turned := upright(grid, tags.Orientation)
		stored, s.layout, s.samples = grid.Layout, turned.Layout, turned
	} else {
		s.layout, s.samples = decoded.Scanner()
		stored = s.layout
	}
	s.metadata.Camera, s.metadata.Unplaced = tags.Camera(image.Pt(stored.Width, stored.Height))
	return nil
}

func (s *scene) chooseStretch(o Options) (*Stretch, error) {
	switch l := s.layout; {
	case l.Palette != nil || len(l.Colour) == 4:
		return nil, nil
	case o.Stretch != nil:
		return new(*o.Stretch), nil
	case 0 < l.Bits && l.Bits < 8:
		return &Stretch{High: float64(int(1)<<l.Bits - 1), Gamma: 1}, nil
	case l.Type == band.Uint8:
		return nil, nil
	}
	ctx := o.Context
	if ctx == nil {
		ctx = context.Background()
	}
	return s.surveyStretch(ctx)
}

func (s *scene) Size() image.Point { return image.Pt(s.layout.Width, s.layout.Height) }

func (s *scene) Metadata() Metadata { return s.metadata }

func (s *scene) Read(dst *Window, r image.Rectangle) error {
	if err := checkWindow(r, s.Size()); err != nil {
		return named(s.path, err)
	}
	if g, ok := s.samples.(*band.Grid); ok && s.painter.isCopy && g.Step == 3 {
		return (&Image{Pix: g.Pix, Width: g.Width, Height: g.Height, Stride: g.Stride}).Read(dst, r)
	}
	dst.reset(r, s.mask != nil || s.painter.canMiss)
	err := s.samples.Scan(r, s.painter.bands, s.threads, func(_ int, span band.Span) { s.painter.paint(dst, span) })
	if err == nil && s.mask != nil {
		err = s.mask.Scan(r, []int{0}, s.threads, func(_ int, span band.Span) { applyMask(dst, span) })
	}
	return named(s.path, err)
}

func (s *scene) Close() error {
	if s.file == nil {
		return nil
	}
	return s.file.Close()
}
