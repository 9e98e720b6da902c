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

	countClasses = 24
	countKinds   = 6
	firstCount   = acContexts
	firstDC      = firstCount + 3*countKinds*countClasses

	// Where DC's classes of size are both calm, it also matters how near its prediction came to another value.
	calmClasses = 3
	doubts      = 4
	dcContexts  = sizeClasses*sizeClasses + calmClasses*calmClasses*doubts

	// All those exist once for each tier: for chunks without grades, then for fine, middling and coarse grades.
	tierContexts = firstDC + 3*dcContexts
	tiers        = 4

	trends         = 3
	firstGrade     = tiers * tierContexts
	kindContext    = firstGrade + Grades*Grades*trends
	baseContext    = kindContext + 1
	raisedContext  = kindContext + 2
	openingContext = kindContext + 3
	contexts       = kindContext + 4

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

	gradeTier = [Grades]int{1, 1, 1, 2, 2, 3, 3, 3}
	// stepRatios holds, in 64ths, a neighbour's step over a block's own, from seven grades finer to seven coarser.
	stepRatios = [2*Grades - 1]int{3, 5, 7, 11, 17, 27, 41, 64, 99, 152, 235, 362, 558, 861, 1328}
)

// octaves is about 8·log₂ n, for n from 1.
func octaves(n int) int { return int(math.Float32bits(float32(n))>>20) - 127<<3 }

// position is what the context model knows about the k-th measurement of a channel.
type position struct {
	parents [parents]uint16
	base    uint16 // its band's first context
	octaves uint8
}

func newPositions(tier, channel, count int, families [][parents]uint16) []position {
	positions := make([]position, count)
	for k := range positions {
		band := int(lumaBand[min(k, 255)])
		if channel > 0 {
			band = bands - 2 + min(band, 1)
		}
		positions[k] = position{families[k], uint16(tier*tierContexts + band*nearnesses*activities), uint8(octaves(k + 1))}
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
	grade      uint8
}

// peer is a neighbour whose sizes help to choose contexts.
type peer struct {
	cells   *[3]cell
	coarser int // by how many grades
}

func (p peer) ratio() int { return stepRatios[p.coarser+Grades-1] }

// octaves guesses those of the count that the peer would have at the current block's step.
func (p peer) octaves(channel int) int {
	return max(p.cells[channel].octaves+5*min(p.coarser, 0), 0)
}

// residual is the peer's in the current block's steps, with the error that a coarser step leaves.
func (p peer) residual(channel int) int {
	return (p.cells[channel].residual*p.ratio() + max(p.ratio()-64, 0)/2 + 32) >> 6
}

// neighbourhood walks a chunk's blocks in raster order, and remembers two rows of them.
type neighbourhood struct {
	cols   int
	cells  [][3]cell // two rows, then a blank
	around []uint8

	own, left, above, aboveLeft, aboveRight *[3]cell

	graded bool
	tier   int
	step   int64
	even   bool    // whether the neighbours all have the current block's grade
	peers  [4]peer // left, above, above left and above right; set only if not even
}

// start begins a chunk.
func (n *neighbourhood) start(c *Coder, l *Layout) {
	cols := l.Blocks.X
	n.cols, n.graded, n.tier, n.even = cols, len(l.Grades) > 0, 0, true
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
func (n *neighbourhood) moveTo(col, row int, grade uint8, step int64) {
	here, before := n.cells[row%2*n.cols:], n.cells[(row+1)%2*n.cols:]
	n.own, n.step = &here[col], step
	switch {
	case col > 0:
		n.left = &here[col-1]
	case row > 0:
		n.left = &before[0]
	default:
		n.left = &n.cells[len(n.cells)-1]
		n.left[0].grade = grade
	}
	n.above, n.aboveLeft, n.aboveRight = n.left, n.left, n.left
	if row > 0 {
		n.above, n.aboveLeft, n.aboveRight = &before[col], &before[max(col-1, 0)], &before[min(col+1, n.cols-1)]
	}
	if n.graded {
		n.own[0].grade, n.tier = grade, gradeTier[grade]
		if n.even = (n.left[0].grade^grade)|(n.above[0].grade^grade)|(n.aboveLeft[0].grade^grade)|(n.aboveRight[0].grade^grade) == 0; !n.even {
			n.findPeers(grade)
		}
	}
}

func (n *neighbourhood) findPeers(grade uint8) {
	for i, cells := range [...]*[3]cell{n.left, n.above, n.aboveLeft, n.aboveRight} {
		n.peers[i] = peer{cells, int(cells[0].grade) - int(grade)}
	}
}

func (n *neighbourhood) countContext(channel int) int {
	left, above, corners := n.left[channel].octaves, n.above[channel].octaves, n.aboveLeft[channel].octaves+n.aboveRight[channel].octaves
	if !n.even {
		left, above, corners = n.peers[0].octaves(channel), n.peers[1].octaves(channel), n.peers[2].octaves(channel)+n.peers[3].octaves(channel)
	}
	sum := 3*(left+above) + corners
	var class, kind int
	if channel == 0 {
		class, kind = (sum+19)/20, min(max(left-above, above-left)/6, countKinds-1)
	} else {
		class = min((sum+23)/24, 7)*3 + min(n.own[channel-1].count-1, 2)
		kind = int(energyClass[min(n.own[0].energy/2, 255)])
	}
	return n.tier*tierContexts + firstCount + (channel*countKinds+kind)*countClasses + min(class, countClasses-1)
}

// begin readies a channel of the current block, and returns the weighted sums of its neighbours' magnitudes.
func (n *neighbourhood) begin(channel, count int) (own *cell, around []uint8) {
	own = &n.own[channel]
	if own.count > 1 {
		clear(own.magnitudes[:own.count])
	}
	own.count, own.octaves, own.step, own.energy, own.low = count, octaves(count), n.step, 0, [lowest]int16{}
	if count > 1 && !n.even {
		n.rescaleAround(channel, count)
	} else if count > 1 {
		eight := func(c *[3]cell, k int) uint64 {
			return binary.LittleEndian.Uint64(c[channel].magnitudes[k%maxCount&^7:][:8])
		}
		for k := 0; k < count; k += 8 {
			binary.LittleEndian.PutUint64(n.around[k:], 3*(eight(n.left, k)+eight(n.above, k))+eight(n.aboveLeft, k)+eight(n.aboveRight, k))
		}
	}
	return own, n.around[:count]
}

// rescaled holds the weighted magnitudes of a peer at a side and at a corner, for each of stepRatios.
var rescaled = func() (table [2][len(stepRatios)][16]uint8) {
	for corner, weight := range [...]int{3, 1} {
		for i, ratio := range stepRatios {
			for magnitude := range maxMagnitude + 1 {
				table[corner][i][magnitude] = uint8(min((weight*magnitude*ratio+32)>>6, weight*maxMagnitude))
			}
		}
	}
	return table
}()

// rescaleAround sums the peers' magnitudes in the current block's steps.
func (n *neighbourhood) rescaleAround(channel, count int) {
	around := n.around[:count]
	clear(around)
	for i, p := range &n.peers {
		c, table := &p.cells[channel], &rescaled[i/2][p.coarser+Grades-1]
		for k, magnitude := range c.magnitudes[:min(c.count, count)] {
			around[k] += table[magnitude%16]
		}
	}
}

// acContext chooses the context of an AC measurement. end is the octaves of the block's count, plus one before the last.
func (p *position) acContext(magnitudes *magnitudes, end uint8, around uint8) int {
	family := magnitudes[p.parents[0]%maxCount] + magnitudes[p.parents[1]%maxCount] + magnitudes[p.parents[2]%maxCount] + magnitudes[p.parents[3]%maxCount]
	return int(p.base) + int(nearnessClass[end-p.octaves])*activities + int(activityClass[around+3*family])
}

func (n *neighbourhood) dcContext(channel, doubt int) int {
	around := n.left[channel].residual + n.above[channel].residual
	if !n.even {
		around = n.peers[0].residual(channel) + n.peers[1].residual(channel)
	}
	busy := n.own[channel].energy
	if channel > 0 {
		busy = 4*busy + n.own[0].energy/8 + 2*n.own[channel-1].residual
	}
	first, far, rough := n.tier*tierContexts+firstDC+channel*dcContexts, int(residualClass[min(around, 255)]), int(busyClass[min(busy, 255)])
	if max(far, rough) < calmClasses {
		return first + sizeClasses*sizeClasses + (far*calmClasses+rough)*doubts + doubt
	}
	return first + far*sizeClasses + rough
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

// predictDC returns the likeliest quantised DC, the side (1 or −1) on which the next likeliest lies,
// and how far towards that side the prediction fell, in eighths of a step.
func (n *neighbourhood) predictDC(channel int, t *[taps]int32) (prediction, side, doubt int) {
	const limit = 8 * kernel.MaxQuantised
	scaled := 8*n.left[channel].dc + n.dcOffset(channel, t)>>(tapBits-3)
	eighths := int(uint64(min(max(scaled, -limit*n.step), limit*n.step)+limit*n.step)/uint64(n.step)) - limit
	up := eighths >> 2 & 1
	return (eighths + 4) >> 3, 1 - 2*up, (eighths ^ -up) & (doubts - 1)
}

func (c *cell) setDC(dc, residual int) {
	c.dc, c.residual = int64(dc)*c.step, max(residual, -residual)
}

// priorMean is a rough guess at the mean of the numbers coded in a context.
func priorMean(context int) float64 {
	if context >= kindContext {
		return [...]float64{2, 32, 128, 8}[context-kindContext]
	}
	switch context %= tierContexts; {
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
	}
	class := (context - firstDC) % dcContexts
	sizes := class%sizeClasses + class/sizeClasses
	if calm := (class - sizeClasses*sizeClasses) / doubts; class >= sizeClasses*sizeClasses {
		sizes = calm%calmClasses + calm/calmClasses
	}
	return 0.4 * math.Exp2(0.4*float64(sizes))
}
