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

// FitProfile returns a profile for p whose coder tables suit the images, which it reads once.
// The same images in the same order give the same profile.
func FitProfile(p *sampling.Projection, images iter.Seq2[*raster.Image, error]) (*profile.Profile, error) {
	if err := p.Validate(); err != nil {
		return nil, err
	}
	fitter, err := bitstream.NewFitter(p.BlockSize, p.Counts())
	if err != nil {
		return nil, err
	}
	encoder, seen := NewEncoder(profile.New(p)), 0
	for img, err := range images {
		if err != nil {
			return nil, err
		}
		// Most images are sampled as by default. The rest keep other rates from being a surprise.
		rates := [...]float64{DefaultRate, DefaultRate, 1, DefaultRate, DefaultRate, 0.1, DefaultRate}
		j, err := encoder.begin(img, Options{Rate: rates[seen%len(rates)], Threads: 1})
		if err != nil {
			return nil, err
		}
		j.teach(fitter, seen)
		j.end()
		seen++
	}
	if seen == 0 {
		return nil, errors.New("there are no images to fit a profile to")
	}
	return profile.WithTables(p, fitter.Tables())
}

// teach shows the fitter each chunk at steps from half the default to eight times it, which shift from image to image.
func (j *job) teach(fitter *bitstream.Fitter, image int) {
	const octaves, octave = 4, bitstream.LevelsPerOctave * perLevel
	_, shift := math.Modf(float64(image) * math.Phi)
	finest := j.coarseness[0] - octave + coarseness(shift*octave)
	w := j.workers[0]
	for chunk := range j.chunkCount() {
		m := j.measurements(w, chunk)
		for i := range coarseness(octaves) {
			j.coarseness[chunk] = finest + i*octave
			fitter.Add(m, j.chunk(chunk).Size(), j.levels(w, chunk))
		}
	}
}
