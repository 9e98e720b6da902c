package train

import (
	"errors"
	"image"
	"math"

	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/model"
	"github.com/sparsight/sparsight/pkg/sampler"
	"github.com/sparsight/sparsight/pkg/sampling"
)

// Each crop is quantised with a step drawn from a wide range, so that one model serves every rate.
// Still coarser steps leave labels on objects that are gone, which costs accuracy at fine steps and gains none at coarse ones.
const (
	finestStep, coarsestStep             = 16, 80 // about 0.8 to 0.16 bits per pixel
	finestGradedStep, coarsestGradedStep = 8, 30  // about 0.15 to 0.035
	// ungradedShare of crops take the entropy sampler even when there is a learned one, so that one model serves both.
	ungradedShare = 0.35
)

// grade runs the sampler's network on the crops.
func (t *Trainer) grade(crops []crop) error {
	blocks := crops[0].image.Width / sampler.BlockSize
	if err := t.sampler.Resize(sampler.InputShape(len(crops), blocks, blocks)); err != nil {
		return err
	}
	input := t.sampler.input()
	if err := t.each(crops, func(i int, c *crop) error {
		return errors.Join(t.encoder.Lowest(ofCrop(input, i), &c.image, sampler.Reads()), t.weigh(c))
	}); err != nil {
		return err
	}
	return t.sampler.Run(forward)
}

// joint reports whether the detector sees what the learned sampler chooses.
func (t *Trainer) joint() bool {
	return t.sampler != nil && !t.job.Uncoded && t.job.Codec == nil
}

// measure gives the detector what it would decode of each crop.
func (t *Trainer) measure(crops []crop) error {
	side := crops[0].image.Width
	if err := t.detector.Resize(t.network.Shapes(t.model.InputShape(len(crops), side, side))...); err != nil {
		return err
	}
	input, reads := t.detector.input(), t.model.Architecture.Reads
	return t.each(crops, func(i int, c *crop) error {
		dst, options := ofCrop(input, i), frame.Options{Sampler: t.job.Sampler, Rate: t.job.Rate, Threads: 1}
		c.grades = c.grades[:0]
		switch {
		case t.job.Codec != nil:
			if err := t.job.Codec(&c.image, c.rng); err != nil {
				return err
			}
			return t.encoder.Lowest(dst, &c.image, reads)
		case t.job.Uncoded:
			err := t.encoder.Lowest(dst, &c.image, reads)
			t.soften(dst, c)
			return err
		case t.model.Architecture.Domain == model.ImageDomain: // its frames are all but exact
			return t.encoder.Lowest(dst, &c.image, reads)
		case t.stock != nil && c.rng.Float64() < stockShare:
			return t.measureAsStock(dst, c)
		case t.joint() && c.rng.Float64() >= ungradedShare:
			regions := side / sampler.RegionSize
			c.grades, c.step = append(c.grades, make([]uint8, regions*regions)...), logUniform(c.rng, finestGradedStep, coarsestGradedStep)
			sampler.Round(c.grades, t.sampler.results()[0], i, image.Pt(regions, regions))
			return t.encoder.Trial(dst, make([]float32, len(c.grades)), &c.image, c.grades, t.job.Rate, c.step, reads)
		case t.joint():
			options.Sampler = ""
		}
		options.Step = logUniform(c.rng, finestStep, coarsestStep)
		return t.encoder.Measure(dst, &c.image, options, reads)
	})
}

// soften adds a poor camera's blur and noise, which favour no codec over another.
func (t *Trainer) soften(measurements []float32, c *crop) {
	const widestBlur, loudestNoise = 2.2, 28 // standard deviations: in pixels, and in grey levels
	size, reads := t.model.Profile.Projection.BlockSize, t.model.Architecture.Reads
	blur, noise := widestBlur*math.Pow(c.rng.Float64(), 2), loudestNoise*math.Pow(c.rng.Float64(), 2)
	var gains, noises []float32
	frequencies := sampling.Frequencies(size)
	for channel, count := range reads {
		for _, f := range frequencies[:count] {
			phase := blur * math.Pi * math.Hypot(float64(f.X), float64(f.Y)) / float64(size)
			gain := math.Exp(-phase * phase / 2)
			gains, noises = append(gains, float32(gain)), append(noises, float32(noise*gain*math.Sqrt(3)/float64(1+min(channel, 1))))
		}
	}
	var bits uint64
	for start := 0; start < len(measurements); start += len(gains) {
		for k, gain := range gains {
			if bits >>= 8; k%8 == 0 {
				bits = c.rng.Uint64()
			}
			measurements[start+k] = measurements[start+k]*gain + noises[k]*(float32(int8(bits))+0.5)/128
		}
	}
}
