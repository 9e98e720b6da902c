package frame

import (
	"errors"
	"iter"
	"math"

	"github.com/sparsight/sparsight/pkg/bitstream"
	"github.com/sparsight/sparsight/pkg/profile"
	"github.com/sparsight/sparsight/pkg/raster"
	"github.com/sparsight/sparsight/pkg/sampling"
)

// finestTaught is the finest step of grade 0 that tables are fitted to.
const finestTaught = 12

// FitProfile returns a profile for p whose coder tables suit the images, which it reads once.
// WithGrader adds graded frames; without it, their tables are only copies of the others.
// The same images in the same order give the same profile.
func FitProfile(p *sampling.Projection, images iter.Seq2[*raster.Image, error], options ...EncoderOption) (*profile.Profile, error) {
	if err := p.Validate(); err != nil {
		return nil, err
	}
	fitter, err := bitstream.NewFitter(p.BlockSize, p.Counts())
	if err != nil {
		return nil, err
	}
	encoder, seen := NewEncoder(profile.New(p), options...), 0
	for img, err := range images {
		if err != nil {
			return nil, err
		}
		// Most images are sampled as by default. The rest keep other rates from being a surprise.
		rates := [...]float64{DefaultRate, DefaultRate, 1, DefaultRate, DefaultRate, 0.1, DefaultRate}
		err = encoder.teach(fitter, img, seen, 4, Options{Sampler: sampling.Entropy.String(), Rate: rates[seen%len(rates)], Step: DefaultStep / 2})
		if err == nil && encoder.grader != nil {
			err = encoder.teach(fitter, img, seen, 3, Options{Step: finestTaught})
		}
		if err != nil {
			return nil, err
		}
		seen++
	}
	if seen == 0 {
		return nil, errors.New("there are no images to fit a profile to")
	}
	return profile.WithTables(p, fitter.Tables())
}

// teach shows the fitter each chunk of the n-th image at a step in each of some octaves, from o.Step up.
// The steps shift from image to image.
func (e *Encoder) teach(fitter *bitstream.Fitter, img *raster.Image, n int, octaves coarseness, o Options) error {
	const octave = bitstream.LevelsPerOctave * perLevel
	o.Threads = 1
	j, err := e.begin(plain(img), o)
	if err != nil {
		return err
	}
	defer j.end()
	_, shift := math.Modf(float64(n) * math.Phi)
	finest, w := j.coarseness[0]+coarseness(shift*octave), j.workers[0]
	return j.all(Coding, func(_, chunk int) {
		m := j.measurements(w, chunk)
		for i := range octaves {
			j.coarseness[chunk] = finest + i*octave
			fitter.Add(m, j.layout(w, chunk))
		}
	})
}
