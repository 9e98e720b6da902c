package bitstream

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/sparsight/sparsight/pkg/kernel"
)

// The writer and the reader choose each number's context with the code in this file. Any change to it changes the format.

const (
	parents = 4

	// An AC measurement's context is its band, how near the block's count it lies, and how large
	// the same measurement is in neighbouring blocks and earlier ones are in its own.
	bands       = 7
	nearnesses  = 4
	sizeClasses = 8
	activities  = 16
	acContexts  = bands * nearnesses * activities
	maxCount    = 4096

	countClasses  = 24
	countKinds    = 6
	firstCount    = acContexts
	firstDC       = firstCount + 3*countKinds*countClasses
	firstLevel    = firstDC + 3*sizeClasses*sizeClasses
	levelContexts = 3
	contexts      = firstLevel + levelContexts

	// Magnitudes are remembered up to this, so that a weighted sum of eight fits a byte.
	maxMagnitude = 12
)

// classes returns a table of how many of the bounds each byte reaches.
func classes(bounds ...int) (table [256]uint8) {
	for v := range table {
		class, _ := slices.BinarySearch(bounds, v+1)
		table[v] = uint8(class)
	}
	return table
}

var (
	activityClass = classes(1, 3, 4, 6, 8, 11, 14, 18, 24, 32, 44, 60, 84, 120, 170)
	lumaBand      = classes(3, 6, 15, 35)
	nearnessClass = classes(1, 4, 10)
	residualClass = classes(1, 2, 3, 5, 8, 13, 22)
	busyClass     = classes(1, 2, 4, 8, 16, 32, 64)
	energyClass   = classes(3, 8, 16, 32, 64)
)

// octaves is about 8·log₂ n, for n from 1.
func octaves(n int) int { return int(math.Float32bits(float32(n))>>20) - 127<<3 }

// position is what the context model knows about the k-th measurement of a channel.
type position struct {
	parents [parents]uint16
	base    uint16 // its band's first context
	octaves uint8
}

func newPositions(channel, count int, families [][parents]uint16) []position {
	positions := make([]position, count)
	for k := range positions {
		band := int(lumaBand[min(k, 255)])
		if channel > 0 {
			band = bands - 2 + min(band, 1)
		}
		positions[k] = position{families[k], uint16(band * nearnesses * activities), uint8(octaves(k + 1))}
	}
	return positions
}

// lowest is how many measurements after DC help to predict it.
const lowest = 5

// magnitudes has room for any count, so that a masked index needs no check.
type magnitudes [maxCount]uint8

// cell is what later blocks may know about one channel of a block.
type cell struct {
	magnitudes *magnitudes // zero at DC, and from count on
	count      int
	octaves    int   // of count
	energy     int   // the sum of magnitudes
	residual   int   // the magnitude of DC's error of prediction, in steps
	step, dc   int64 // in 256ths
	low        [lowest]int16
}

// neighbourhood walks a chunk's blocks in raster order, and remembers two rows of them.
type neighbourhood struct {
	cols   int
	cells  [][3]cell // two rows, then a blank
	around []uint8

	own, left, above, aboveLeft, aboveRight *[3]cell
}

// start begins a chunk.
func (n *neighbourhood) start(c *Coder, cols int) {
	n.cols = cols
	if len(n.cells) > 2*cols {
		return
	}
	widths := [3]int{wholeEights(c.counts[0]), wholeEights(c.counts[1]), wholeEights(c.counts[2])}
	n.cells, n.around = make([][3]cell, 2*cols+1), make([]uint8, slices.Max(widths[:]))
	memory := make([]uint8, len(n.cells)*(widths[0]+widths[1]+widths[2])+maxCount)
	for i := range n.cells {
		for channel, width := range widths {
			n.cells[i][channel].magnitudes, memory = (*magnitudes)(memory), memory[width:]
		}
	}
}

// moveTo finds a block's neighbours. At the chunk's edges, those that exist stand in for the rest.
func (n *neighbourhood) moveTo(col, row int) {
	here, before := n.cells[row%2*n.cols:], n.cells[(row+1)%2*n.cols:]
	n.own = &here[col]
	switch {
	case col > 0:
		n.left = &here[col-1]
	case row > 0:
		n.left = &before[0]
	default:
		n.left = &n.cells[len(n.cells)-1]
	}
	n.above, n.aboveLeft, n.aboveRight = n.left, n.left, n.left
	if row > 0 {
		n.above, n.aboveLeft, n.aboveRight = &before[col], &before[max(col-1, 0)], &before[min(col+1, n.cols-1)]
	}
}

func (n *neighbourhood) countContext(channel int) int {
	left, above := &n.left[channel], &n.above[channel]
	sum := 3*(left.octaves+above.octaves) + n.aboveLeft[channel].octaves + n.aboveRight[channel].octaves
	var class, kind int
	if channel == 0 {
		class, kind = (sum+19)/20, min(max(left.octaves-above.octaves, above.octaves-left.octaves)/6, countKinds-1)
	} else {
		class = min((sum+23)/24, 7)*3 + min(n.own[channel-1].count-1, 2)
		kind = int(energyClass[min(n.own[0].energy/2, 255)])
	}
	return firstCount + (channel*countKinds+kind)*countClasses + min(class, countClasses-1)
}

// begin readies a channel of the current block, and returns the weighted sums of its neighbours' magnitudes.
func (n *neighbourhood) begin(channel, count int, step int64) (own *cell, around []uint8) {
	own = &n.own[channel]
	if own.count > 1 {
		clear(own.magnitudes[:own.count])
	}
	own.count, own.octaves, own.step, own.energy, own.low = count, octaves(count), step, 0, [lowest]int16{}
	if count > 1 {
		eight := func(c *[3]cell, k int) uint64 {
			return binary.LittleEndian.Uint64(c[channel].magnitudes[k%maxCount&^7:][:8])
		}
		for k := 0; k < count; k += 8 {
			binary.LittleEndian.PutUint64(n.around[k:], 3*(eight(n.left, k)+eight(n.above, k))+eight(n.aboveLeft, k)+eight(n.aboveRight, k))
		}
	}
	return own, n.around[:count]
}

// acContext chooses the context of an AC measurement. end is the octaves of the block's count, plus one before the last.
func (p *position) acContext(magnitudes *magnitudes, end uint8, around uint8) int {
	family := magnitudes[p.parents[0]%maxCount] + magnitudes[p.parents[1]%maxCount] + magnitudes[p.parents[2]%maxCount] + magnitudes[p.parents[3]%maxCount]
	return int(p.base) + int(nearnessClass[end-p.octaves])*activities + int(activityClass[around+3*family])
}

func (n *neighbourhood) dcContext(channel int) int {
	around := n.left[channel].residual + n.above[channel].residual
	busy := n.own[channel].energy
	if channel > 0 {
		busy = 4*busy + n.own[0].energy/8 + 2*n.own[channel-1].residual
	}
	return firstDC + (channel*sizeClasses+int(residualClass[min(around, 255)]))*sizeClasses + int(busyClass[min(busy, 255)])
}

// The DC predictor weighs three differences between the neighbours' DCs, then the lowest
// AC measurements of this block, the left one and the one above, which tell how their edges meet.
const (
	taps    = 3 + 3*lowest
	tapBits = 12
	maxTap  = 8 << tapBits
)

var priorTaps = [taps]int32{5 << tapBits / 8, -2 << tapBits / 8, 1 << tapBits / 8}

// dcOffset is how far the current DC is expected to lie from the left block's, in 256ths scaled by the taps.
func (n *neighbourhood) dcOffset(channel int, t *[taps]int32) int64 {
	own, left, above := &n.own[channel], &n.left[channel], &n.above[channel]
	sum := int64(t[0])*(above.dc-left.dc) + int64(t[1])*(n.aboveLeft[channel].dc-left.dc) + int64(t[2])*(n.aboveRight[channel].dc-left.dc)
	if own.count|left.count|above.count > 1 {
		sum += own.slope((*[lowest]int32)(t[3:])) + left.slope((*[lowest]int32)(t[3+lowest:])) + above.slope((*[lowest]int32)(t[3+2*lowest:]))
	}
	return sum
}

func (c *cell) slope(t *[lowest]int32) int64 {
	return c.step * (int64(t[0])*int64(c.low[0]) + int64(t[1])*int64(c.low[1]) + int64(t[2])*int64(c.low[2]) +
		int64(t[3])*int64(c.low[3]) + int64(t[4])*int64(c.low[4]))
}

// predictDC returns the likeliest quantised DC, and the side (1 or −1) on which the next likeliest lies.
func (n *neighbourhood) predictDC(channel int, t *[taps]int32) (prediction, side int) {
	const limit = 2 * kernel.MaxQuantised
	step := n.own[channel].step
	twice := 2*n.left[channel].dc + n.dcOffset(channel, t)>>(tapBits-1)
	halves := int(uint64(min(max(twice, -limit*step), limit*step)+limit*step)/uint64(step)) - limit
	return (halves + 1) >> 1, 1 - halves&1*2
}

func (c *cell) setDC(dc, residual int) {
	c.dc, c.residual = int64(dc)*c.step, max(residual, -residual)
}

// levelContext predicts the i-th region's level from those before it.
func levelContext(levels []uint8, i, cols int) (context, prediction int) {
	switch {
	case i == 0:
		return firstLevel, Levels / 2
	case i < cols || levels[i-cols] == levels[i-1]:
		return firstLevel + 1, int(levels[i-1])
	default:
		return firstLevel + 2, int(levels[i-1])
	}
}

// priorMean is a rough guess at the mean of the numbers coded in a context.
func priorMean(context int) float64 {
	switch {
	case context < firstCount:
		mean := 0.1 * math.Exp2(0.45*float64(context%activities))
		if context/activities%nearnesses == 0 {
			mean++
		}
		return mean
	case context < firstCount+countKinds*countClasses:
		return math.Exp2(float64((context-firstCount)%countClasses) * 0.31)
	case context < firstDC:
		return 0.3 * math.Exp2(float64((context-firstCount)%countClasses)*0.2)
	case context < firstLevel:
		return 0.4 * math.Exp2(0.4*float64((context-firstDC)%sizeClasses+(context-firstDC)/sizeClasses%sizeClasses))
	default:
		return [levelContexts]float64{100, 0.01, 0.1}[context-firstLevel]
	}
}
