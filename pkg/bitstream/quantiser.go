package bitstream

import (
	"math"
	"slices"

	"github.com/sparsight/sparsight/pkg/kernel"
)

const (
	// Levels is the number of rungs on the ladder of steps.
	Levels = 256
	// LevelsPerOctave is how many rungs double the step in NewTables' ladder.
	LevelsPerOctave = 16
	// RegionSize is the side in pixels of a square that shares one level. A larger block is its own region.
	RegionSize = 32
	// Rounding is added to a measurement's magnitude, in steps, before it is rounded down.
	// Being under a half, it widens the zone that becomes zero. DC rounds to the nearest.
	Rounding = 0.35

	fixedOne = 256
)

// Quantiser turns measurements into integers and back.
type Quantiser struct {
	fixedSteps                [Levels]int64
	steps, inverseSteps       [Levels]float32
	weights, scales, rounding [3][]float32
}

func newQuantiser(t *Tables) Quantiser {
	var q Quantiser
	for level, step := range t.Steps {
		q.fixedSteps[level] = int64(step)
		q.steps[level] = float32(step) / fixedOne
		q.inverseSteps[level] = 1 / q.steps[level]
	}
	for c, weights := range t.Weights {
		padded := wholeEights(len(weights))
		q.weights[c], q.scales[c] = make([]float32, len(weights)), make([]float32, padded)
		for k, weight := range weights {
			q.weights[c][k] = float32(weight) / fixedOne
			q.scales[c][k] = 1 / q.weights[c][k]
		}
		q.rounding[c] = slices.Repeat([]float32{Rounding}, padded)
		q.rounding[c][0] = 0.5
	}
	return q
}

func wholeEights(n int) int { return (n + 7) &^ 7 }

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

// Quantise writes one channel of a block to dst, and returns it without its trailing zeros, though always with DC.
// src is not empty, and the capacities of both reach a multiple of 8.
func (q *Quantiser) Quantise(dst []int16, src []float32, channel int, level uint8) []int16 {
	count := kernel.Best().Quantise(dst[:cap(dst)], src[:cap(src)], q.scales[channel], q.rounding[channel], q.inverseSteps[level], len(src))
	return dst[:max(count, 1)]
}

// Dequantise returns the value that stands for the k-th measurement of a channel.
// Its two products round alike on every processor.
func (q *Quantiser) Dequantise(value int16, channel, k int, level uint8) float32 {
	return float32(value) * (q.steps[level] * q.weights[channel][k])
}
