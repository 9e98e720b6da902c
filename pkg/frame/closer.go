package frame

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"image"

	"google.golang.org/protobuf/proto"

	"github.com/sparsight/sparsight/pkg/raster"
	"github.com/sparsight/sparsight/pkg/sampling"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

const (
	// CloserStep is a closer look's step, unless it is given another.
	CloserStep = 6
	// MaxCloserPixels limits a closer look, which takes many times the usual bytes.
	MaxCloserPixels = 1 << 22
)

// Closer asks for a closer look: part of an earlier frame's image, with every measurement.
type Closer struct {
	// Parent is the earlier frame. Its chunks, nodata and checksum are not needed.
	Parent *Frame
	// Area is in the parent's pixels, and is cut to them.
	Area image.Rectangle
	// Epoch and Sequence are the new frame's own. Its source, name and time are the parent's.
	Epoch, Sequence uint64
	// Step, MaxBytes and Threads are as in Options.
	Step              float64
	MaxBytes, Threads int
}

// EncodeCloser encodes a closer look. source is the parent's image, opened with the same bands and with Stretch(c.Parent).
func (e *Encoder) EncodeCloser(ctx context.Context, source raster.Source, c Closer) (*Encoded, error) {
	area, place, err := c.locate(source)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrBadOptions, err)
	}
	part, err := raster.Crop(source, area)
	if err != nil {
		return nil, err
	}
	f := e.newFrame(part, Header{Source: c.Parent.Source, Name: c.Parent.Name, Epoch: c.Epoch, Sequence: c.Sequence})
	f.CaptureTime, f.Georeference = proto.CloneOf(c.Parent.CaptureTime), Georeference(place)
	f.Parent = &sparsightv1.Parent{Epoch: c.Parent.Epoch, Sequence: c.Parent.Sequence, X: uint32(area.Min.X), Y: uint32(area.Min.Y)}
	return e.encode(input{ctx: ctx, source: part}, f, Options{
		Sampler: sampling.Uniform.String(), Rate: 1, Step: cmp.Or(c.Step, CloserStep), MaxBytes: c.MaxBytes, Threads: c.Threads,
	})
}

// locate returns the area within the image, and what places it.
func (c Closer) locate(source raster.Source) (area image.Rectangle, place raster.Metadata, err error) {
	size := source.Size()
	switch area = c.Area.Intersect(image.Rectangle{Max: size}); {
	case size != image.Pt(int(c.Parent.GetWidth()), int(c.Parent.GetHeight())):
		err = fmt.Errorf("the image has %d×%d pixels, and its frame %d×%d", size.X, size.Y, c.Parent.GetWidth(), c.Parent.GetHeight())
	case !proto.Equal(stretchMessage(source.Metadata().Stretch), stretchMessage(Stretch(c.Parent))):
		err = errors.New("the image was not opened with its frame's stretch")
	case area.Empty():
		err = fmt.Errorf("the area %v is empty or outside the image's %d×%d pixels", c.Area, size.X, size.Y)
	case area.Dx()*area.Dy() > MaxCloserPixels:
		err = fmt.Errorf("%d×%d pixels is over the limit of %d for a closer look", area.Dx(), area.Dy(), MaxCloserPixels)
	default:
		place, err = placeOf(c.Parent.Georeference)
	}
	return area, place.Crop(size, area), err
}

// AreaInParent returns the pixels of its parent that a closer look shows. It reports false for any other frame.
func AreaInParent(f *Frame) (image.Rectangle, bool) {
	corner := image.Pt(int(f.GetParent().GetX()), int(f.GetParent().GetY()))
	return image.Rect(0, 0, int(f.GetWidth()), int(f.GetHeight())).Add(corner), f.GetParent() != nil
}

func checkParent(f *Frame) error {
	if area, ok := AreaInParent(f); ok && !area.In(image.Rect(0, 0, MaxSide, MaxSide)) {
		return errors.New("the closer look lies outside any frame")
	}
	return nil
}
