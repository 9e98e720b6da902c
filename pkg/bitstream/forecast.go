package bitstream

import (
	"math"

	"github.com/sparsight/sparsight/pkg/sampling"
)

// A census bins magnitudes by the top bits of their floats: eight bins an octave, from 2⁻⁸ to 2²⁴.
const (
	binShift = 20
	firstBin = (127 - 8) << 3
	bins     = 32 << 3

	// censusPeriod is odd, so that the blocks counted do not line up in a chunk's columns.
	censusPeriod = 3
)

// Census counts a sample of AC measurements by their magnitude over their weight.
type Census struct {
	counts [1 << (31 - binShift)]uint32
	blocks int
}

// Add counts some of a chunk's blocks.
func (c *Census) Add(q *Quantiser, m *sampling.Measurements) {
	for i := 0; i < m.Blocks(); i += censusPeriod {
		c.blocks++
		for channel := range q.scales {
			values := m.Block(i, channel)[1:]
			scales := q.scales[channel][1:][:len(values)]
			for k, v := range values {
				c.counts[math.Float32bits(v*scales[k])<<1>>(binShift+1)]++
			}
		}
	}
}

// Forecast estimates the coded size at any step, without coding. It is a guide for a search, not a promise.
type Forecast [bins]float64

// NewForecast extends censuses to an image of the given number of blocks.
func NewForecast(censuses []Census, blocks int) *Forecast {
	// Bits follow the number of values that are not zero, and the octaves by which they clear the dead zone.
	const bitsPerValue, bitsPerOctave, bitsPerBlock = 4.6, 0.4, 2.0
	counted := 0
	for i := range censuses {
		counted += censuses[i].blocks
	}
	var f Forecast
	var values, octaves float64
	for bin := bins - 1; bin >= 0; bin-- {
		for i := range censuses {
			values += float64(censuses[i].counts[firstBin+bin])
		}
		octaves += values / 8
		// The share of each block's own cost fades as the step grows, which keeps the curve falling to its end.
		perBlock := (bitsPerValue*values+bitsPerOctave*octaves)/float64(counted) + bitsPerBlock*math.Exp2(float64(104-bin)/8*0.7)
		f[bin] = perBlock * float64(blocks) / 8
	}
	return &f
}

// Bytes returns the expected size of all chunks at a step. It is positive, and falls as the step grows.
func (f *Forecast) Bytes(step float64) float64 {
	place := float64(math.Float32bits(float32(step*(1-Rounding))))/(1<<binShift) - firstBin
	bin, fraction := math.Modf(min(max(place, 0), bins-2))
	return f[int(bin)]*(1-fraction) + f[int(bin)+1]*fraction
}
