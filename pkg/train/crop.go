package train

import (
	"math"
	"math/rand/v2"

	"github.com/sparsight/sparsight/pkg/box"
	"github.com/sparsight/sparsight/pkg/dataset"
	"github.com/sparsight/sparsight/pkg/raster"
)

const (
	minZoom, maxZoom = 0.65, 1.5
	// minVisible is the share of an object that must be in a crop for it to be a target. Less is neither right nor wrong to find.
	minVisible = 0.5
)

// target is an object as it lies in a crop.
type target struct {
	class   int
	box     box.Box
	ignored bool
}

// view maps a crop's pixels to an image's: image = origin + x·across + y·down. Across and down are at right angles.
type view struct {
	side                 int
	origin, across, down box.Point
}

// randomView looks at centre from a random heading and height. Without outlines a box cannot be refitted after a free
// rotation, so only quarter turns are made.
func randomView(rng *rand.Rand, side int, centre box.Point, anyAngle bool) view {
	angle := float64(rng.IntN(4)) * math.Pi / 2
	if anyAngle && rng.Float64() < 0.8 {
		angle = rng.Float64() * 2 * math.Pi
	}
	sin, cos := math.Sincos(angle)
	reach, stretch := 1/logUniform(rng, minZoom, maxZoom), logUniform(rng, 1/1.06, 1.06)
	mirror := float64(1 - 2*rng.IntN(2))
	v := view{
		side:   side,
		across: box.Point{X: float32(cos * reach * stretch * mirror), Y: float32(sin * reach * stretch * mirror)},
		down:   box.Point{X: float32(-sin * reach / stretch), Y: float32(cos * reach / stretch)},
	}
	x, y := float32(side)*(0.15+0.7*rng.Float32()), float32(side)*(0.15+0.7*rng.Float32())
	v.origin = box.Point{X: centre.X - x*v.across.X - y*v.down.X, Y: centre.Y - x*v.across.Y - y*v.down.Y}
	return v
}

func logUniform(rng *rand.Rand, low, high float64) float64 {
	return low * math.Pow(high/low, rng.Float64())
}

func (v view) toCrop(p box.Point) box.Point {
	along := func(axis box.Point) float32 {
		return ((p.X-v.origin.X)*axis.X + (p.Y-v.origin.Y)*axis.Y) / (axis.X*axis.X + axis.Y*axis.Y)
	}
	return box.Point{X: along(v.across), Y: along(v.down)}
}

// appendTargets adds the objects that reach into the crop.
func (v view) appendTargets(targets []target, objects []dataset.Object) []target {
	bounds := box.Box{X1: float32(v.side), Y1: float32(v.side)}
	var moved []box.Point
	refit := func(points ...box.Point) box.Box {
		moved = moved[:0]
		for _, p := range points {
			moved = append(moved, v.toCrop(p))
		}
		return box.Around(moved)
	}
	for _, object := range objects {
		b := object.Box
		whole := refit(box.Point{X: b.X0, Y: b.Y0}, box.Point{X: b.X1, Y: b.Y0}, box.Point{X: b.X1, Y: b.Y1}, box.Point{X: b.X0, Y: b.Y1})
		if object.Outline != nil && whole.Intersect(bounds).Area() > 0 && !v.upright() {
			whole = refit(object.Outline...)
		}
		if visible := whole.Intersect(bounds); visible.Area() > 0 {
			targets = append(targets, target{object.Class, visible, object.Crowd || visible.Area() < minVisible*whole.Area()})
		}
	}
	return targets
}

func (v view) upright() bool { return math.Abs(float64(v.across.X*v.across.Y)) < 1e-6 }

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
	for row := range v.side {
		line := crop.Pix[row*crop.Stride:][:3*v.side]
		x := fixed(v.origin.X + v.across.X/2 + (float32(row)+0.5)*v.down.X - 0.5)
		y := fixed(v.origin.Y + v.across.Y/2 + (float32(row)+0.5)*v.down.Y - 0.5)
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
