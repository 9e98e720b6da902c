package sampler

import (
	"math"

	"github.com/sparsight/sparsight/pkg/sampling"
)

// TypicalSpreads returns roughly the size of a block's cosine coefficients in aerial images, lowest first.
// Dividing by them evens out a network's inputs.
func TypicalSpreads(blockSize, channel int) []float32 {
	mean, firstWave := 100., 15.
	if channel > 0 {
		mean, firstWave = 15, 3.125
	}
	spreads := []float32{float32(mean * float64(blockSize))}
	for _, f := range sampling.Frequencies(blockSize)[1:] {
		spreads = append(spreads, float32(firstWave*float64(blockSize)/math.Hypot(float64(f.X), float64(f.Y))))
	}
	return spreads
}
