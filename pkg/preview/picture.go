// Package preview draws frames for people to look at. Detection never uses these pictures.
package preview

import (
	"context"
	"errors"
	"fmt"
	"image"

	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/parallel"
	"github.com/sparsight/sparsight/pkg/profile"
	"github.com/sparsight/sparsight/pkg/raster"
)

const (
	// MaxShrink is as far as Part reduces a frame: to a pixel for each chunk.
	MaxShrink = frame.ChunkSize
	// MaxPartPixels limits Part's picture.
	MaxPartPixels = 1 << 24
)

// ErrBadPart is wrapped by Part's refusal of an area or a scale.
var ErrBadPart = errors.New("bad part of a frame")

// Picture returns Φᵀy, which undoes an orthonormal projection but for what was not sent. p is the profile that d was decoded with.
func Picture(d *frame.Decoded, p *profile.Profile) *raster.Image {
	whole := image.Rect(0, 0, d.Width, d.Height)
	c := newCanvas(p.Projection, whole, 1)
	c.paint(d, frame.Covering(whole, frame.ChunkSize))
	return c.img
}

// Part returns an area of Picture, reduced by shrink, which is a power of two. Each pixel is the mean of a square of the
// frame's, on a grid that starts at the frame's corner, so parts fit together: the picture covers
// frame.Covering(area, shrink), once area is cut to the frame. Only one row of the area's chunks is decoded at a time.
func Part(ctx context.Context, decoder *frame.Decoder, area image.Rectangle, shrink int) (*raster.Image, error) {
	if shrink < 1 || shrink > MaxShrink || shrink&(shrink-1) != 0 {
		return nil, fmt.Errorf("%w: it can shrink by a power of two up to %d, not by %d", ErrBadPart, MaxShrink, shrink)
	}
	inside := area.Intersect(decoder.Bounds())
	if inside.Empty() {
		return nil, fmt.Errorf("%w: %v is empty or outside its %d×%d pixels", ErrBadPart, area, decoder.Width, decoder.Height)
	}
	shown := frame.Covering(inside, shrink)
	if shown.Dx()*shown.Dy() > MaxPartPixels {
		return nil, fmt.Errorf("%w: %d×%d pixels is over the limit of %d; shrink it more", ErrBadPart, shown.Dx(), shown.Dy(), MaxPartPixels)
	}
	c, chunks := newCanvas(decoder.Profile.Projection, shown, shrink), frame.Covering(inside, frame.ChunkSize)
	for y := chunks.Min.Y; y < chunks.Max.Y; y++ {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		row := image.Rect(chunks.Min.X, y, chunks.Max.X, y+1)
		d, err := decoder.Decode(scaled(row, frame.ChunkSize), nil, 0)
		if err != nil {
			return nil, err
		}
		c.paint(d, row)
	}
	return c.img, nil
}

func scaled(r image.Rectangle, by int) image.Rectangle {
	return image.Rectangle{Min: r.Min.Mul(by), Max: r.Max.Mul(by)}
}

func (c *canvas) paint(d *frame.Decoded, chunks image.Rectangle) {
	parallel.For(len(c.painters), chunks.Dx()*chunks.Dy(), func(worker, i int) {
		corner := chunks.Min.Add(image.Pt(i%chunks.Dx(), i/chunks.Dx()))
		c.paintChunk(&c.painters[worker], d, scaled(image.Rectangle{Min: corner, Max: corner.Add(image.Pt(1, 1))}, frame.ChunkSize))
	})
}
