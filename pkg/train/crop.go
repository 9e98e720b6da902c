package train

import (
	"image"
	"math"
	"math/rand/v2"
	"runtime"

	"github.com/sparsight/sparsight/pkg/box"
	"github.com/sparsight/sparsight/pkg/dataset"
	"github.com/sparsight/sparsight/pkg/kernel"
	"github.com/sparsight/sparsight/pkg/raster"
)

const (
	// Zooms span the octave between two levels of a pyramid. More variety costs this small network accuracy, except in pretraining.
	minZoom, maxZoom                       = 0.7, 1.4
	minPretrainingZoom, maxPretrainingZoom = 0.6, 1.6
	smallZoom                              = 0.44
	// minVisible is the share of an object that must be in view for it to be a target. Less is neither right nor wrong to find.
	minVisible = 0.5
)

// target is an object as it lies in a crop.
type target struct {
	class   int
	box     box.Box
	whole   box.Box // with what is out of view
	ignored bool
	crowd   bool
	// size is the root of its box's area in its own image, and zoom is the view's.
	size, zoom float32
	// oriented is set if the object has an outline. It is round the part in view, at the whole's angle.
	oriented *box.Oriented
	// polygons are set with it, and are whole.
	polygons [][]box.Point
}

// view fills an area of a crop from an image: image position = origin + x·across + y·down, for crop position (x, y).
// Across and down are at right angles.
type view struct {
	area                 image.Rectangle
	origin, across, down box.Point
}

// zooms is a range, drawn from evenly by octave.
type zooms struct{ least, most float64 }

// randomView puts an image's point from at a crop's point to, seen from a random heading and height.
// Without outlines a box cannot be refitted after a free rotation, so only quarter turns are made.
func randomView(rng *rand.Rand, from, to box.Point, anyAngle bool) view {
	return randomViewAt(rng, zooms{minZoom, maxZoom}, from, to, anyAngle)
}

func randomViewAt(rng *rand.Rand, z zooms, from, to box.Point, anyAngle bool) view {
	angle := float64(rng.IntN(4)) * math.Pi / 2
	if anyAngle && rng.Float64() < 0.8 {
		angle = rng.Float64() * 2 * math.Pi
	}
	sin, cos := math.Sincos(angle)
	reach, stretch := 1/logUniform(rng, z.least, z.most), logUniform(rng, 1/1.08, 1.08)
	mirror := float64(1 - 2*rng.IntN(2))
	return view{
		across: box.Point{X: float32(cos * reach * stretch * mirror), Y: float32(sin * reach * stretch * mirror)},
		down:   box.Point{X: float32(-sin * reach / stretch), Y: float32(cos * reach / stretch)},
	}.moving(from, to)
}

// nativeView only flips and turns by quarters, so its pixels are as sharp as those that the model will meet.
func nativeView(rng *rand.Rand, from, to box.Point) view {
	sign := func() float32 { return float32(1 - 2*rng.IntN(2)) }
	v := view{across: box.Point{X: sign()}, down: box.Point{Y: sign()}}
	if rng.IntN(2) == 0 {
		v.across, v.down = v.down, v.across
	}
	whole := func(p box.Point) box.Point { return box.Point{X: float32(int(p.X)), Y: float32(int(p.Y))} }
	return v.moving(whole(from), whole(to))
}

func (v view) moving(from, to box.Point) view {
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
	zoom := float32(1 / math.Sqrt(math.Abs(float64(v.across.X*v.down.Y-v.across.Y*v.down.X))))
	for _, object := range objects {
		whole := v.around(object.Box)
		if whole.Intersect(bounds).Area() <= 0 {
			continue
		}
		outline := v.toCrop(object.Outline...)
		if len(outline) > 0 && !upright {
			whole = box.Around(outline)
		}
		t := target{class: object.Class, box: whole.Intersect(bounds), whole: whole, crowd: object.Crowd, size: float32(sizeOf(object.Box)), zoom: zoom}
		t.ignored = object.Crowd || t.box.Area() < minVisible*whole.Area()
		if len(outline) > 0 && !t.ignored {
			// A large object is seldom wholly in view, and must teach its heading all the same.
			oriented := box.SmallestAround(outline)
			if t.box != whole {
				oriented = oriented.Within(bounds)
			}
			t.oriented = &oriented
			for _, polygon := range object.Polygons() {
				t.polygons = append(t.polygons, v.toCrop(polygon...))
			}
		}
		if t.box.Area() > 0 {
			targets = append(targets, t)
		}
	}
	return targets
}

// fetch reads the part of img that is in view into the cache, row by row, which is far quicker than along slanting lines.
func (v view) fetch(img *raster.Image) {
	const cacheLine = 64
	var corners []box.Point
	for _, x := range []float32{float32(v.area.Min.X), float32(v.area.Max.X)} {
		for _, y := range []float32{float32(v.area.Min.Y), float32(v.area.Max.Y)} {
			corners = append(corners, box.Point{X: v.origin.X + x*v.across.X + y*v.down.X, Y: v.origin.Y + x*v.across.Y + y*v.down.Y})
		}
	}
	b := box.Around(corners)
	seen := image.Rect(int(b.X0), int(b.Y0), int(b.X1), int(b.Y1)).Intersect(image.Rect(0, 0, img.Width, img.Height))
	var sum byte
	for y := seen.Min.Y; y < seen.Max.Y; y++ {
		for at, row := 3*seen.Min.X, img.Row(y); at < 3*seen.Max.X; at += cacheLine {
			sum += row[at]
		}
	}
	runtime.KeepAlive(sum)
}

// render resamples img into crop. What lies outside is mid-grey, which measures as zero, like the detector's padding.
func (v view) render(crop, img *raster.Image, colours kernel.Palette) {
	line := kernel.Warp{RGB: img.Pix, Width: img.Width, Height: img.Height, Stride: img.Stride, StepX: v.across.X, StepY: v.across.Y, Palette: colours}
	v.fetch(img)
	firstCol := float32(v.area.Min.X) + 0.5
	for row := v.area.Min.Y; row < v.area.Max.Y; row++ {
		line.X = v.origin.X + firstCol*v.across.X + (float32(row)+0.5)*v.down.X - 0.5
		line.Y = v.origin.Y + firstCol*v.across.Y + (float32(row)+0.5)*v.down.Y - 0.5
		kernel.Best().Warp(crop.Row(row)[3*v.area.Min.X:3*v.area.Max.X], &line)
	}
}
