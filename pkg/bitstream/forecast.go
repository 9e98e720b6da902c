package bitstream

import (
	"math"

	"github.com/sparsight/sparsight/pkg/kernel/lanewise"
	"github.com/sparsight/sparsight/pkg/sampling"
)

// lowestRung is the share of the finest step at which a census starts.
const lowestRung = 0.5

// A census counts three kinds of value: the lowest AC measurements, the changes of DC from block to block, and a third of those from sparseFrom on.
const kinds, sparseFrom = 3, 16

// Census tells how much some blocks would have to code at any step. For each of some rungs an octave apart, it holds
// how many octaves their values lie above it in all.
type Census struct {
	above  [kinds][lanewise.Rungs]float64
	blocks float64
}

// Add includes another census that started from the same step.
func (c *Census) Add(other *Census) {
	c.blocks += other.blocks
	for kind := range c.above {
		for r, octaves := range other.above[kind] {
			c.above[kind][r] += octaves
		}
	}
}

// Survey takes the census of a chunk, for steps from that of l.Base up.
func (w *Writer) Survey(m *sampling.Measurements, l Layout) Census {
	c, set := w.coder, lanewise.Best()
	w.open(&l, nil)
	w.findInverseSteps()
	sums := lanewise.Rungs * w.Lanes
	w.values, w.changes = resized(w.values, kinds*sums), resized(w.changes, w.Lanes)
	clear(w.values)
	for channel := range 3 {
		counts, dcs := m.Counts(channel), m.Plane(channel, 0)
		depth := w.reach(counts)
		for row := range w.Blocks.Y {
			changes, last := w.Row(w.changes, row), dcs[max(row-1, 0)*w.Stride]
			for col, dc := range w.Row(dcs, row) {
				changes[col], last = dc-last, dc
			}
		}
		set.Census(w.groups, w.values[sums:], w.Lanes, w.changes, w.inverseSteps, c.scales[channel][0]/lowestRung, counts, lanewise.Both(0))
		for k := 1; k < depth; k++ {
			if k >= sparseFrom && k%3 != 0 {
				continue
			}
			w.narrow(k)
			set.Census(w.groups, w.values[min(k/sparseFrom, 1)*2*sums:], w.Lanes, m.Plane(channel, k), w.inverseSteps, c.scales[channel][k]/lowestRung, counts, lanewise.Both(k))
		}
	}
	census := Census{blocks: float64(l.Blocks.X * l.Blocks.Y)}
	for kind := range kinds {
		var totals [lanewise.Rungs * lanewise.Lanes]float32
		for first := 0; first < w.Lanes; first += lanewise.Lanes {
			set.Total(lanewise.Lanes, totals[:], w.values[kind*sums+first:], w.Lanes)
		}
		for i, total := range totals {
			census.above[kind][i/lanewise.Lanes] += float64(total) / lanewise.RungUnit
		}
	}
	return census
}

// at returns the octaves above any rung. Past the last, they fall away as they did before it.
func (c *Census) at(kind int, rung float64) float64 {
	r := min(int(rung), lanewise.Rungs-2)
	low, high := c.above[kind][r]+1, c.above[kind][r+1]+1
	return low * math.Pow(high/low, rung-float64(r))
}

// BytesPerBlock estimates the coded size at a step that is some octaves above the census's. It guides a search, and
// promises nothing. It is positive.
func (c *Census) BytesPerBlock(octaves float64) float64 {
	// Bits for each thing, fitted by least squares to aerial images under the default profile.
	const perBlock = 0.41
	perFirstOctave, perOtherOctave := [kinds]float64{3.32, 4.3, 10.3}, [kinds]float64{1.6, 0, 4.86}
	bits := perBlock * c.blocks
	for kind := range kinds {
		all, others := c.at(kind, octaves), c.at(kind, octaves+1)
		bits += perFirstOctave[kind]*(all-others) + perOtherOctave[kind]*others
	}
	return bits / 8 / c.blocks
}
