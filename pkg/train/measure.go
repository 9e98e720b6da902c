package train

import (
	"math"

	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/sampler"
	"github.com/sparsight/sparsight/pkg/sampling"
)

// Each crop is quantised with a step from this range, which spans about 0.5 to 0.1 bits per pixel.
const finestStep, coarsestStep = 24, 130

var exact = frame.Options{Sampler: "uniform", Rate: 1, Step: 1, Threads: 1}

// grade runs the sampler's network on the crops.
func (t *Trainer) grade(crops []crop) error {
	blocks := crops[0].image.Width / sampler.BlockSize
	if err := t.sampler.Resize(sampler.InputShape(len(crops), blocks, blocks)); err != nil {
		return err
	}
	input := t.sampler.input()
	if err := t.each(crops, func(i int, c *crop) error {
		return t.encoder.Measure(ofCrop(input, i), &c.image, exact, sampler.Reads())
	}); err != nil {
		return err
	}
	return t.sampler.Run(forward)
}

// measure gives the detector what it would decode of each crop.
func (t *Trainer) measure(crops []crop) error {
	side := crops[0].image.Width
	if err := t.detector.Resize(t.model.InputShape(len(crops), side, side)); err != nil {
		return err
	}
	input, reads := t.detector.input(), t.model.Architecture.Reads
	return t.each(crops, func(i int, c *crop) error {
		if t.job.Uncoded {
			err := t.encoder.Measure(ofCrop(input, i), &c.image, exact, reads)
			t.soften(ofCrop(input, i), c)
			return err
		}
		options := frame.Options{Sampler: t.job.Sampler, Rate: t.job.Rate, Step: logUniform(c.rng, finestStep, coarsestStep), Threads: 1}
		return t.encoder.Measure(ofCrop(input, i), &c.image, options, reads)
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
