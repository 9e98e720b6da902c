package bitstream

import (
	"math"

	"github.com/sparsight/sparsight/pkg/sampling"
)

// A census bins magnitudes by the top bits of their floats: eight bins an octave.
const (
	binShift = 20
	bins     = 1 << (31 - binShift)

	// censusPeriod is odd, so that the blocks counted do not line up in a chunk's columns.
	censusPeriod = 5

	// deadZone is the magnitude, in steps, below which a value is taken to vanish. The writer drops some that rounding keeps.
	deadZone = 0.72
)

func binOf(v float32) uint32 { return math.Float32bits(v) << 1 >> (binShift + 1) }

// Census counts, for every step at once, what a sample of blocks would have to code.
// Each thing is binned by the magnitude that the dead zone must reach to remove it.
type Census struct {
	values  [bins]uint32 // AC measurements that are not zero
	sent    [bins]uint32 // AC measurements up to the last such
	busy    [bins]uint32 // channels with any such
	changes [bins]uint32 // DCs that differ from the last block's
	blocks  int
}

// Add counts some of a chunk's blocks.
func (c *Census) Add(q *Coder, m *sampling.Measurements, l Layout) {
	for i := 0; i < m.Blocks(); i += censusPeriod {
		c.blocks++
		shrink := 64 / float32(stepRatios[Grades-1+l.grade(q.Region(l.Blocks, i%l.Blocks.X, i/l.Blocks.X))])
		for channel := range q.scales {
			values := m.Block(i, channel)
			scales := q.scales[channel][:len(values)]
			// Those sent are counted by runs, as adding to one bin again and again would wait on memory.
			largest, end := uint32(0), len(values)-1
			for k := len(values) - 1; k > 0; k-- {
				bin := binOf(values[k] * scales[k] * shrink)
				if c.values[bin]++; bin > largest {
					c.sent[largest%bins] += uint32(end - k)
					largest, end = bin, k
				}
			}
			c.sent[largest%bins] += uint32(end)
			c.busy[largest%bins]++
			c.changes[binOf((values[0]-m.Block(max(i-1, 0), channel)[0])*scales[0]*shrink)]++
		}
	}
}

// Forecast estimates the coded size at any step, without coding. It guides a search, and promises nothing.
type Forecast [bins]float64

// NewForecast extends censuses to an image of the given number of blocks.
func NewForecast(censuses []Census, blocks int) *Forecast {
	// Bits for each thing, fitted by least squares to aerial images under the default profile.
	const perValue, perOctave, perSent, perBusy, perChange, perBlock = 2.3, 1.42, 0.17, 1.45, 2.67, 0.65
	var counted float64
	for i := range censuses {
		counted += float64(censuses[i].blocks)
	}
	var f Forecast
	bits, values := perBlock*counted, 0.0
	for bin := bins - 1; bin >= 0; bin-- {
		for i := range censuses {
			c := &censuses[i]
			values += float64(c.values[bin])
			bits += perValue*float64(c.values[bin]) + perSent*float64(c.sent[bin]) + perBusy*float64(c.busy[bin]) + perChange*float64(c.changes[bin])
		}
		bits += perOctave * values / 8 // each value so far clears the dead zone by one more bin
		f[bin] = bits / 8 * float64(blocks) / counted
	}
	return &f
}

// Bytes returns the expected size of all chunks at a step. It is positive, and never grows with the step.
func (f *Forecast) Bytes(step float64) float64 {
	bin, fraction := math.Modf(float64(math.Float32bits(float32(step*deadZone))) / (1 << binShift))
	return f[int(bin)]*(1-fraction) + f[int(bin)+1]*fraction
}
