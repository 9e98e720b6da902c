package sampling

import (
	"image"

	"github.com/sparsight/sparsight/pkg/kernel/lanewise"
)

// Lattice gives each of a rectangle of blocks a lane, so that a vector can hold the same measurement of many.
// Rows lie an odd Stride apart, with unused lanes between. The parity of a lane is thus its colour on a chessboard.
type Lattice struct {
	Blocks image.Point
	// Lanes counts them all, in whole groups.
	Stride, Lanes int
}

// NewLattice lays out the given columns and rows of blocks.
func NewLattice(blocks image.Point) Lattice {
	stride := (blocks.X + 1) | 1
	return Lattice{blocks, stride, roundUp(stride*blocks.Y, lanewise.GroupLanes)}
}

// Row returns the lanes of a row of blocks.
func (l Lattice) Row[T any](lanes []T, row int) []T { return lanes[row*l.Stride:][:l.Blocks.X] }

// Counter writes how many measurements of a channel to take in each of a row of blocks, from the given one on.
type Counter func(dst []int16, channel int, first image.Point)

// Measurements holds those of a rectangle of blocks, as a plane of lanes for each. Its memory is reused.
type Measurements struct {
	Lattice
	values       []float32
	first, depth [3]int // of each channel's planes
	counts       [3][]int16
}

// pitch leaves room for the vector that holds a plane's last block to run past it.
func (l Lattice) pitch() int { return l.Lanes + lanewise.Lanes }

// Counts returns how many measurements each lane has in a channel, which is how equations 7 and 9 mask them.
// It is zero in unused lanes.
func (m *Measurements) Counts(channel int) []int16 { return m.counts[channel] }

// Depth returns how many planes a channel has. No count is greater.
func (m *Measurements) Depth(channel int) int { return m.depth[channel] }

// Plane returns the k-th measurement of a channel. Lanes whose count does not reach it hold any value.
func (m *Measurements) Plane(channel, k int) []float32 { return m.from(channel, k)[:m.Lanes] }

func (m *Measurements) from(channel, k int) []float32 {
	return m.values[(m.first[channel]+k)*m.pitch():]
}

// Interleave writes, for each block of a row, the first reads[c] measurements of each channel c.
// The blocks must all be measured to the channel's depth, and what lies past that is zero.
func (m *Measurements) Interleave(dst []float32, s *Scratch, row int, reads [3]int) {
	const columns = 8
	depth := reads[0] + reads[1] + reads[2]
	for c, count := range reads {
		known := min(count, m.depth[c])
		width := roundUp(known, lanewise.Lanes)
		s.floats = resized(s.floats, columns*width)
		for first := 0; first < m.Blocks.X; first += columns {
			if known > 0 {
				lanewise.Best().Across(width, s.floats, width, m.from(c, 0)[row*m.Stride+first:], m.pitch())
			}
			for col := first; col < min(first+columns, m.Blocks.X); col++ {
				block := dst[col*depth:][:count]
				if copy(block, s.floats[(col-first)*width:][:known]); known < count {
					clear(block[known:])
				}
			}
		}
		dst = dst[count:]
	}
}

// Recount gives new counts to blocks that were all measured to their depth, which no count then exceeds.
// origin is the first block, as counter knows it.
func (m *Measurements) Recount(origin image.Point, counter Counter) {
	m.count(origin, counter, m.depth)
}

// count returns the greatest count of each channel.
func (m *Measurements) count(origin image.Point, counter Counter, limits [3]int) (most [3]int) {
	for c, limit := range limits {
		m.counts[c] = resized(m.counts[c], m.Lanes)
		clear(m.counts[c])
		greatest := 0
		for row := range m.Blocks.Y {
			counts := m.Row(m.counts[c], row)
			counter(counts, c, origin.Add(image.Pt(0, row)))
			for i, count := range counts {
				limited := min(int(count), limit)
				counts[i], greatest = int16(limited), max(greatest, limited)
			}
		}
		most[c] = greatest
	}
	return most
}

func (m *Measurements) layOut(blocks image.Rectangle, counter Counter, limits [3]int) {
	m.Lattice = NewLattice(blocks.Size())
	m.depth = m.count(blocks.Min, counter, limits)
	m.first = [3]int{0, m.depth[0], m.depth[0] + m.depth[1]}
	// Interleave reads whole vectors of planes.
	planes := 0
	for c, first := range m.first {
		planes = max(planes, first+roundUp(m.depth[c], lanewise.Lanes), 1)
	}
	m.values = resized(m.values, planes*m.pitch())
}
