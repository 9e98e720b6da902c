package train

import (
	"errors"
	"image"
	"math/rand/v2"
	"slices"

	"github.com/sparsight/sparsight/pkg/box"
	"github.com/sparsight/sparsight/pkg/engine"
	"github.com/sparsight/sparsight/pkg/parallel"
	"github.com/sparsight/sparsight/pkg/raster"
)

const (
	// Small crops hold the most objects for their cost. Large ones show the big classes whole, and show the coarse
	// levels more than their own padding.
	smallCrop, largeCrop = 256, 384
	largeEvery           = 3

	// Insets put more objects in a crop, and keep the network from knowing an object by its surroundings.
	// Large crops and the end of a run go without them.
	pixelsPerInset, insetAttempts, plainEndPercent = 16000, 4, 5

	// backgroundShare of views come from images without objects, if the job has any.
	backgroundShare = 0.05
	// nativeShare of views are not resampled, and darkShare are underexposed.
	nativeShare, darkShare = 0.3, 0.04
)

// crop is one training picture.
type crop struct {
	image   raster.Image
	targets []target
	scenes  []sceneView // for a classifier
	rng     *rand.Rand

	costs []float32 // of its regions, if there is a learned sampler
	// How it was coded, if by the learned sampler, and room to try other ways.
	grades       []uint8
	step         float64
	exact, trial []float32
	entries      []engine.Entry
}

// cutting says how a course makes its crops.
type cutting struct {
	small, large int // sides
	cut          func(c *crop, side, step int) error
}

// cutBatch makes a step's crops. A crop depends only on the seed, the step and its place in the batch.
func (t *course) cutBatch(step int) batch {
	side, count := t.cutting.small, t.job.Batch
	if t.job.Polish || step%largeEvery == largeEvery-1 {
		side, count = t.cutting.large, max(1, count*side*side/(t.cutting.large*t.cutting.large))
	}
	crops := t.buffer(step, t.job.Batch)[:count]
	return batch{step, crops, t.each(crops, func(i int, c *crop) error {
		c.rng = rand.New(rand.NewPCG(scramble(t.job.Seed), scramble(uint64(step*t.job.Batch+i))))
		return t.cutting.cut(c, side, step)
	})}
}

// each works on all crops at once.
func (t *course) each(crops []crop, work func(i int, c *crop) error) error {
	errs := make([]error, len(crops))
	parallel.For(t.job.Threads, len(crops), func(_, i int) { errs[i] = work(i, &crops[i]) })
	return errors.Join(errs...)
}

// scramble keeps generators with neighbouring seeds from running in step.
func scramble(n uint64) uint64 { return rand.NewPCG(n, n).Uint64() }

func (t *course) drawPlace(rng *rand.Rand) place {
	switch share := rng.Float64(); {
	case share < t.job.DrawnShare:
		return t.drawn.draw(rng)
	case t.backgrounds != nil && share < t.job.DrawnShare+backgroundShare:
		return t.backgrounds.draw(rng)
	case len(t.survey.FalseAlarms) > 0 && share >= 1-t.job.FalseAlarmShare:
		return t.drawFalseAlarm(rng)
	default:
		return t.real.draw(rng)
	}
}

// drawView puts a place at a point of the crop.
func (t *course) drawView(rng *rand.Rand, of place, to box.Point) view {
	z := zooms{minZoom, maxZoom}
	switch share := rng.Float64(); {
	case share < t.job.SmallShare:
		z = zooms{smallZoom, minZoom}
	case t.job.Uncoded:
		z = zooms{minPretrainingZoom, maxPretrainingZoom}
	case share >= 1-nativeShare:
		return nativeView(rng, of.box.Centre(), to)
	}
	return randomViewAt(rng, z, of.box.Centre(), to, of.picture.outlined)
}

// cutAsAsked makes the kind of crop that the recipe asks for.
func (t *course) cutAsAsked(c *crop, side, step int) error {
	if t.job.Mosaic && !t.nearEnd(step) && c.rng.Float64() < mosaicShare {
		return t.cutMosaic(c, side, mosaicZooms)
	}
	return t.cut(c, side, step)
}

func (t *course) nearEnd(step int) bool { return step >= t.job.Steps*(100-plainEndPercent)/100 }

// cut makes a crop: one view over all of it and, if it is small, a few insets in its empty parts.
func (t *course) cut(c *crop, side, step int) error {
	rng := c.rng
	c.blank(side)
	somewhere := func(margin float32) box.Point {
		return box.Point{X: float32(side) * (margin + (1-2*margin)*rng.Float32()), Y: float32(side) * (margin + (1-2*margin)*rng.Float32())}
	}
	whole, place := image.Rect(0, 0, side, side), t.drawPlace(rng)
	v := t.drawView(rng, place, somewhere(0.15))
	v.area = whole
	if err := t.add(c, v, place.picture); err != nil || side > t.cutting.small || t.nearEnd(step) {
		return err
	}
	var taken []image.Rectangle
	for range rng.IntN(1 + side*side/pixelsPerInset) {
		place := t.drawPlace(rng)
		for range insetAttempts {
			v := t.drawView(rng, place, somewhere(0.1))
			b, context := v.around(place.box), func() float32 { return 4 + 28*rng.Float32() }
			v.area = image.Rect(int(b.X0-context()), int(b.Y0-context()), int(b.X1+context()), int(b.Y1+context())).Intersect(whole)
			hides := func(t target) bool { return t.box.Intersect(boxOf(v.area)).Area() > 0 }
			if slices.ContainsFunc(c.targets, hides) || slices.ContainsFunc(taken, v.area.Overlaps) {
				continue
			}
			if err := t.add(c, v, place.picture); err != nil {
				return err
			}
			taken = append(taken, v.area)
			break
		}
	}
	return nil
}

func (t *course) add(c *crop, v view, from *picture) error {
	img, err := from.open()
	if err != nil {
		return err
	}
	colours := randomPalette(c.rng)
	if t.job.RepaintShare > 0 && c.rng.Float64() < t.job.RepaintShare {
		repaint(&colours, c.rng)
	}
	if c.rng.Float64() < darkShare {
		darken(&colours, c.rng)
	}
	v.render(&c.image, img, colours)
	c.targets = v.appendTargets(c.targets, from.Objects)
	return nil
}
