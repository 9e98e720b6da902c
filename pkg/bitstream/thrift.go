package bitstream

import (
	"math"
	"sync"
)

// The writer gives up a little accuracy where that saves enough bits. A reader need know nothing of this.
// Explicit conversions keep products from being fused with sums, so that every processor chooses alike.

const (
	// bitWorth is the squared error, in steps, that a bit is worth.
	bitWorth = 0.125
	// A trailing ±1 costs about oneBits, and each zero before it zeroBits.
	oneBits, zeroBits = 4, 0.5
)

// unrounded is one channel of a block before quantisation.
type unrounded struct {
	values, scales []float32
	inverseStep    float32
}

// at returns the k-th measurement, in its own steps.
func (u *unrounded) at(k int) float32 { return float32(u.values[k] * (u.scales[k] * u.inverseStep)) }

// trim zeroes as many trailing ±1s as it pays to, and returns what is left.
func (u *unrounded) trim(values []int16, counts *distribution) []int16 {
	// The search ends once it is this many bits behind its best.
	const hopeless = 1
	count, last := len(values), len(values)-1
	if v := values[last]; v != 1 && v != -1 {
		return values
	}
	best, loss := counts.roughBits(uint32(last)), float32(0)
	for last > 0 && (values[last] == 1 || values[last] == -1) {
		before := last - 1
		for before > 0 && values[before] == 0 {
			before--
		}
		harm := float32(2*u.at(last)*float32(values[last])) - 1
		loss += float32(harm*(1/bitWorth)) - oneBits - float32(zeroBits*float32(last-before-1))
		total := loss + counts.roughBits(uint32(before))
		if total < best {
			best, count = total, before+1
		} else if total > best+hopeless {
			break
		}
		last = before
	}
	clear(values[count:])
	return values[:count]
}

// pull returns DC's residual, which is not zero, moved one step towards zero if that pays.
func (u *unrounded) pull(prediction, residual, side int, residuals *distribution) int {
	sign := min(max(residual, -1), 1)
	harm := 1 + float32(float32(2*sign)*(u.at(0)-float32(prediction+residual)))
	saved := residuals.roughBits(zigzag(side*residual)) - residuals.roughBits(zigzag(side*(residual-sign)))
	if harm < bitWorth*saved {
		return residual - sign
	}
	return residual
}

// roughBits is a number's cost to within a tenth of a bit: a float's bits are nearly its logarithm.
func (d *distribution) roughBits(n uint32) float32 {
	t := numberToken(0, n)
	return float32(int32(127+probabilityBits+uint32(t.width))<<23-int32(math.Float32bits(float32(d.frequency(t.symbol))))) / (1 << 23)
}

func (d *distribution) frequency(symbol uint8) uint16 {
	return d.starts[symbol%symbols+1] - d.starts[symbol%symbols]
}

// surprises holds the bits that a symbol of each frequency takes.
var surprises = sync.OnceValue(func() *[probabilityOne]float32 {
	var table [probabilityOne]float32
	for f := 1; f < probabilityOne; f++ {
		table[f] = float32(probabilityBits - math.Log2(float64(f)))
	}
	return &table
})

func idealBits(tokens []token, distributions *[contexts]distribution) (bits float32) {
	table := surprises()
	for _, t := range tokens {
		bits += table[distributions[t.context].frequency(t.symbol)%probabilityOne] + float32(t.width)
	}
	return bits
}
