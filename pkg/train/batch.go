package train

import (
	"errors"
	"math/rand/v2"

	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/parallel"
	"github.com/sparsight/sparsight/pkg/raster"
)

const (
	// Small crops hold the most objects for their cost. Large ones show the big classes whole, and show the coarse
	// levels more than their own padding.
	smallCrop, largeCrop = 256, 384
	largeEvery           = 3

	// Each crop is quantised with a step from this range, which spans about 0.5 to 0.1 bits per pixel.
	finestStep, coarsestStep = 24, 130
)

// crop is one training picture.
type crop struct {
	image   raster.Image
	targets []target
}

// fillBatch writes this step's measurements into the plan. A crop depends only on the seed, the step and its place in the batch.
func (t *Trainer) fillBatch() ([]crop, error) {
	side, crops := smallCrop, t.crops
	if t.step%largeEvery == largeEvery-1 {
		side, crops = largeCrop, crops[:max(1, len(crops)*smallCrop*smallCrop/(largeCrop*largeCrop))]
	}
	if err := t.plan.Resize(t.model.InputShape(len(crops), side, side)); err != nil {
		return nil, err
	}
	input, errs := t.plan.Tensor(t.network.Input).Data, make([]error, len(crops))
	size := len(input) / len(crops)
	parallel.For(t.job.Threads, len(crops), func(_, i int) {
		rng := rand.New(rand.NewPCG(scramble(t.job.Seed), scramble(uint64(t.step*len(t.crops)+i))))
		if errs[i] = t.cut(&crops[i], side, rng); errs[i] != nil {
			return
		}
		options := frame.Options{Sampler: t.job.Sampler, Rate: t.job.Rate, Step: logUniform(rng, finestStep, coarsestStep), Threads: 1}
		errs[i] = t.encoder.Measure(input[i*size:][:size], &crops[i].image, options, t.model.Architecture.Reads)
	})
	return crops, errors.Join(errs...)
}

// scramble keeps generators with neighbouring seeds from running in step.
func scramble(n uint64) uint64 { return rand.NewPCG(n, n).Uint64() }

func (t *Trainer) cut(c *crop, side int, rng *rand.Rand) error {
	from := t.real
	if rng.Float64() < t.job.DrawnShare {
		from = t.drawn
	}
	place := from.draw(rng)
	img, err := place.picture.open()
	if err != nil {
		return err
	}
	if c.image.Pix == nil {
		c.image = *raster.New(largeCrop, largeCrop)
	}
	c.image.Width, c.image.Height, c.image.Stride = side, side, 3*side
	v := randomView(rng, side, place.centre, place.picture.outlined)
	v.render(&c.image, img, randomPalette(rng))
	c.targets = v.appendTargets(c.targets[:0], place.picture.Objects)
	return nil
}
