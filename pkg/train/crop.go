package train

import (
	"image"
	"math"
	"math/rand/v2"

	"github.com/sparsight/sparsight/pkg/box"
	"github.com/sparsight/sparsight/pkg/dataset"
	"github.com/sparsight/sparsight/pkg/raster"
)

const (
	minZoom, maxZoom = 0.6, 1.6
	// minVisible is the share of an object that must be in view for it to be a target. Less is neither right nor wrong to find.
	minVisible = 0.5
)

// target is an object as it lies in a crop.
type target struct {
	class   int
	box     box.Box
	ignored bool
	// oriented is set if the object has an outline and is wholly in view.
	oriented *box.Oriented
}

// view fills an area of a crop from an image: image position = origin + x·across + y·down, for crop position (x, y).
// Across and down are at right angles.
type view struct {
	area                 image.Rectangle
	origin, across, down box.Point
}

// randomView puts an image's point from at a crop's point to, seen from a random heading and height.
// Without outlines a box cannot be refitted after a free rotation, so only quarter turns are made.
func randomView(rng *rand.Rand, from, to box.Point, anyAngle bool) view {
	angle := float64(rng.IntN(4)) * math.Pi / 2
	if anyAngle && rng.Float64() < 0.8 {
		angle = rng.Float64() * 2 * math.Pi
	}
	sin, cos := math.Sincos(angle)
	reach, stretch := 1/logUniform(rng, minZoom, maxZoom), logUniform(rng, 1/1.08, 1.08)
	mirror := float64(1 - 2*rng.IntN(2))
	v := view{
		across: box.Point{X: float32(cos * reach * stretch * mirror), Y: float32(sin * reach * stretch * mirror)},
		down:   box.Point{X: float32(-sin * reach / stretch), Y: float32(cos * reach / stretch)},
	}
	v.origin = box.Point{X: from.X - to.X*v.across.X - to.Y*v.down.X, Y: from.Y - to.X*v.across.Y - to.Y*v.down.Y}
	return v
}

func logUniform(rng *rand.Rand, low, high float64) float64 {
	return low * math.Pow(high/low, rng.Float64())
}

func boxOf(r image.Rectangle) box.Box {
	return box.Box{X0: float32(r.Min.X), Y0: float32(r.Min.Y), X1: float32(r.Max.X), Y1: float32(r.Max.Y)}
}

func (v view) toCrop(points ...box.Point) []box.Point {
	moved := make([]box.Point, len(points))
	for i, p := range points {
		along := func(axis box.Point) float32 {
			return ((p.X-v.origin.X)*axis.X + (p.Y-v.origin.Y)*axis.Y) / (axis.X*axis.X + axis.Y*axis.Y)
		}
		moved[i] = box.Point{X: along(v.across), Y: along(v.down)}
	}
	return moved
}

// around returns a box in the crop that holds a box of the image.
func (v view) around(b box.Box) box.Box {
	return box.Around(v.toCrop(box.Point{X: b.X0, Y: b.Y0}, box.Point{X: b.X1, Y: b.Y0}, box.Point{X: b.X1, Y: b.Y1}, box.Point{X: b.X0, Y: b.Y1}))
}

// appendTargets adds the objects that reach into the view's area.
func (v view) appendTargets(targets []target, objects []dataset.Object) []target {
	bounds, upright := boxOf(v.area), math.Abs(float64(v.across.X*v.across.Y)) < 1e-6
	for _, object := range objects {
		whole := v.around(object.Box)
		if whole.Intersect(bounds).Area() <= 0 {
			continue
		}
		outline := v.toCrop(object.Outline...)
		if len(outline) > 0 && !upright {
			whole = box.Around(outline)
		}
		t := target{class: object.Class, box: whole.Intersect(bounds)}
		t.ignored = object.Crowd || t.box.Area() < minVisible*whole.Area()
		if len(outline) > 0 && t.box == whole {
			oriented := box.SmallestAround(outline)
			t.oriented = &oriented
		}
		if t.box.Area() > 0 {
			targets = append(targets, t)
		}
	}
	return targets
}

// The three colours of a pixel ride in one integer, a lane each, so that one multiplication serves them all.
const (
	laneBits = 21
	laneOnes = 1 | 1<<laneBits | 1<<(2*laneBits)
)

func lanes(pixel []byte) uint64 {
	return uint64(pixel[0]) | uint64(pixel[1])<<laneBits | uint64(pixel[2])<<(2*laneBits)
}

// render resamples img into crop. What lies outside is mid-grey, which measures as zero, like the detector's padding.
func (v view) render(crop, img *raster.Image, colours *palette) {
	const point, weightBits = 20, 6 // binary places of positions and of bilinear weights
	const one = 1 << weightBits
	fixed := func(f float32) int { return int(math.Round(float64(f) * (1 << point))) }
	stepX, stepY := fixed(v.across.X), fixed(v.across.Y)
	firstCol := float32(v.area.Min.X) + 0.5
	for row := v.area.Min.Y; row < v.area.Max.Y; row++ {
		line := crop.Row(row)[3*v.area.Min.X : 3*v.area.Max.X]
		x := fixed(v.origin.X + firstCol*v.across.X + (float32(row)+0.5)*v.down.X - 0.5)
		y := fixed(v.origin.Y + firstCol*v.across.Y + (float32(row)+0.5)*v.down.Y - 0.5)
		for ; len(line) >= 3; line, x, y = line[3:], x+stepX, y+stepY {
			left, top := x>>point, y>>point
			if left < 0 || top < 0 || left >= img.Width-1 || top >= img.Height-1 {
				line[0], line[1], line[2] = 128, 128, 128
				continue
			}
			at := top*img.Stride + 3*left
			upper, lower := img.Pix[at:at+6], img.Pix[at+img.Stride:at+img.Stride+6]
			fx, fy := uint64(x>>(point-weightBits))%one, uint64(y>>(point-weightBits))%one
			mixed := (lanes(upper)*(one-fx)+lanes(upper[3:])*fx)*(one-fy) + (lanes(lower)*(one-fx)+lanes(lower[3:])*fx)*fy
			line[0], line[1], line[2] = colours.apply((mixed + laneOnes*one*one/2) >> (2 * weightBits))
		}
	}
}
