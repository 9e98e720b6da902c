package bitstream

import (
	"math"

	"github.com/sparsight/sparsight/pkg/kernel/lanewise"
	"github.com/sparsight/sparsight/pkg/sampling"
)

// The writer gives up a little accuracy where that saves enough bits. A reader need know nothing of this.

// The numbers here were tuned on aerial images, for the fewest bits at the same squared error in steps.
const (
	// rounding is added to a magnitude, in steps, before it is rounded down.
	rounding = 0.375
	// bitWorth is the squared error that a bit of a DC is worth, in dcOnes.
	bitWorth = 8

	balanceOne = 16 * lanewise.GaugeUnit
)

func fraction(v, one float64) lanewise.Pair { return lanewise.Both(int(math.Round(v * one))) }

// witnessWeights says how much a measurement's cost falls with those beside it, above and below it, and at lower, higher and diagonal frequencies.
var witnessWeights = [lanewise.Witnesses / 2]lanewise.Pair{
	fraction(0.15, weightOne), fraction(0.15, weightOne), fraction(0.095, weightOne), fraction(0.19, weightOne), fraction(0.05, weightOne),
}

// costsOf returns Choose's costs for the k-th measurement of a channel, and the balance that its first starts from.
func costsOf(channel, k int) (costs [5]lanewise.Pair, opening int16) {
	alone, first := 1.1, 0.125
	if channel > 0 {
		alone, first = 1, 0.19
	}
	return [...]lanewise.Pair{
		fraction(alone+0.035*float64(octaves(k)-octaves(8))/8, lanewise.GaugeUnit), fraction(0.12, lanewise.GaugeUnit),
		fraction(0.05+0.27/float64(k), balanceOne), fraction(0.03, weightOne), fraction(0.325, lanewise.GaugeUnit),
	}, int16(-first * balanceOne)
}

// quantise fills the writer's values and a channel's counts with the AC measurements that are worth their bits.
// It borrows the channel's planes for their unrounded values.
func (w *Writer) quantise(m *sampling.Measurements, channel int) {
	c, set, allowed, counts := w.coder, lanewise.Best(), m.Counts(channel), w.counts[channel]
	depth := w.reach(allowed)
	w.deepen(channel, depth)
	for k := 1; k < depth; k++ {
		w.narrow(k)
		set.Gauge(w.groups, w.plane(channel, k), counts, m.Plane(channel, k), w.inverseSteps, c.scales[channel][k], allowed, lanewise.Both(k))
	}
	depth = max(w.reach(counts), 1)
	w.values, w.balances = resized(w.values, depth*w.Lanes), resized(w.balances, w.Lanes)
	_, opening := costsOf(channel, 1)
	// Every block has DC, and an unused lane nothing.
	for i, count := range allowed {
		counts[i], w.balances[i] = int16(uint16(-count)>>15), opening
	}
	for k := 1; k < depth; k++ {
		var places [1 + lanewise.Witnesses]int32
		w.narrow(k)
		p := &c.positions[channel][k]
		w.locate(places[:], p.witnesses[:])
		set.Choose(w.groups, w.valuesAt(k), w.balances, counts, w.planes, &places, &witnessWeights, &p.costs,
			m.Plane(channel, k), w.inverseSteps, c.scales[channel][k], rounding, lanewise.Both(k+1))
	}
}

// pulls holds a byte for each residual from −4 to 3: how far past the next one nearer to zero an exact value must lie to be
// worth the difference in bits, in dcOnes.
type pulls uint64

const pulled = 4

func newPulls(shares []share) (p pulls) {
	eighths := func(residual int) int { return -octaves(int(shares[zigzag(residual)].size())) }
	for residual := -pulled; residual < pulled; residual++ {
		if residual != 0 {
			saved := eighths(residual) - eighths(residual-residual/abs(residual))
			p |= pulls(min(max(dcOne/2+bitWorth*saved/16, dcOne/2), 2*dcOne)) << (8 * (residual + pulled))
		}
	}
	return p
}

// residual rounds how far a DC lies from its prediction, given in dcOnes, and moves it a step nearer if that pays.
func (p pulls) residual(exact int64) int64 {
	nearest, negative := (exact+dcOne/2)>>dcShift, exact>>63
	// Other residuals shift every byte out, and so stay as they are with no branch to mispredict.
	pull := uint8(p >> uint64(8*(nearest+pulled)))
	past := (exact - nearest*dcOne) ^ negative - negative + dcOne
	return nearest + ((past-int64(pull))>>63 ^ negative - negative)
}
