package wire

import (
	"fmt"
	"image"
	"math"

	"github.com/sparsight/sparsight/pkg/box"
	"github.com/sparsight/sparsight/pkg/frame"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

const (
	// MaxOpenLooks is how many closer looks one source may owe.
	MaxOpenLooks = 64
	// The ground shown on each side of a box is half its longer side, within these bounds.
	leastLookMargin, mostLookMargin = 32, 128
)

// LookRegion is what a closer look at a box shows, before it is cut to the image's right and bottom edges.
func LookRegion(b box.Box) (*sparsightv1.Region, error) {
	if !(0 <= b.X0 && b.X0 < b.X1 && b.X1 <= frame.MaxSide && 0 <= b.Y0 && b.Y0 < b.Y1 && b.Y1 <= frame.MaxSide) {
		return nil, fmt.Errorf("the box (%g, %g) to (%g, %g) is empty, or outside any frame", b.X0, b.Y0, b.X1, b.Y1)
	}
	tight := image.Rect(int(b.X0), int(b.Y0), int(math.Ceil(float64(b.X1))), int(math.Ceil(float64(b.Y1))))
	for margin := min(max(max(tight.Dx(), tight.Dy())/2, leastLookMargin), mostLookMargin); margin >= 0; margin-- {
		if r := tight.Inset(-margin).Intersect(image.Rect(0, 0, frame.MaxSide, frame.MaxSide)); r.Dx()*r.Dy() <= frame.MaxCloserPixels {
			return &sparsightv1.Region{X: uint32(r.Min.X), Y: uint32(r.Min.Y), Width: uint32(r.Dx()), Height: uint32(r.Dy())}, nil
		}
	}
	return nil, fmt.Errorf("%d×%d pixels is over the limit of %d for a closer look", tight.Dx(), tight.Dy(), frame.MaxCloserPixels)
}

// Rectangle converts the message.
func Rectangle(r *sparsightv1.Region) image.Rectangle {
	return image.Rect(0, 0, int(r.GetWidth()), int(r.GetHeight())).Add(image.Pt(int(r.GetX()), int(r.GetY())))
}
