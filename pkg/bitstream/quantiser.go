package bitstream

import (
	"math"
	"slices"
)

const (
	// Levels is the number of rungs on the ladder of steps.
	Levels = 256
	// LevelsPerOctave is how many rungs double the step in NewTables' ladder.
	LevelsPerOctave = 16
	// RegionSize is the side in pixels of a square that shares one level. A larger block is its own region.
	RegionSize = 32

	fixedOne = 256
)

// Quantiser holds the step of each measurement at each level.
type Quantiser struct {
	fixedSteps, fixedInverses [Levels]int64
	steps, inverseSteps       [Levels]float32
	weights, scales           [3][]float32
}

func newQuantiser(t *Tables) Quantiser {
	var q Quantiser
	for level, step := range t.Steps {
		q.fixedSteps[level], q.fixedInverses[level] = int64(step), 1<<inverseBits/int64(step)
		q.steps[level] = float32(step) / fixedOne
		q.inverseSteps[level] = 1 / q.steps[level]
	}
	for c, weights := range t.Weights {
		for _, weight := range weights {
			q.weights[c], q.scales[c] = append(q.weights[c], float32(weight)/fixedOne), append(q.scales[c], fixedOne/float32(weight))
		}
	}
	return q
}

// Step returns a level's step, in the units of the measurements.
func (q *Quantiser) Step(level uint8) float64 { return float64(q.steps[level]) }

// Level returns the level whose step is nearest in ratio.
func (q *Quantiser) Level(step float64) uint8 {
	above, _ := slices.BinarySearch(q.steps[:Levels-1], float32(step))
	if above > 0 && step < math.Sqrt(q.Step(uint8(above))*q.Step(uint8(above-1))) {
		above--
	}
	return uint8(above)
}

// Weights returns how much coarser than the level's step each of a channel's measurements is. Do not change them.
func (q *Quantiser) Weights(channel int) []float32 { return q.weights[channel] }

// Dequantise returns the value that stands for the k-th measurement of a channel.
// Its two products round alike on every processor.
func (q *Quantiser) Dequantise(value int16, channel, k int, level uint8) float32 {
	return float32(value) * (q.steps[level] * q.weights[channel][k])
}
