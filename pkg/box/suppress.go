package box

import (
	"cmp"
	"math"
	"slices"
)

// VoterShare is the least that a dropped detection may score, as a share of the kept one's, to have a say in Merge.
const VoterShare = 0.5

// Merger merges overlapping detections, and keeps its memory for the next time. It is not safe for concurrent use.
type Merger struct {
	order   []ranked
	kept    []Detection
	tallies []tally // for each that is kept
	classes map[int]pyramid
}

type ranked struct {
	score float32
	index int
}

type tally struct {
	shift  Box
	weight float32
}

// Merge is greedy non-maximum suppression within each class: going from the best score down, it drops a detection
// whose IoU with one already kept is above maxIoU (taken as 0 if negative). Equal scores keep their order in d.
// Each kept box then moves to the mean of itself and the strong ones that it dropped, weighted by score, since
// neighbouring predictions err independently.
// The result is best first, of any length, and lasts until the next call. Time is near-linear in len(d).
func (m *Merger) Merge(d []Detection, maxIoU float32) []Detection {
	m.suppress(d, maxIoU)
	for i, t := range m.tallies {
		m.kept[i].Box = m.kept[i].Box.plus(t.shift, 1/(1+t.weight))
	}
	return m.kept
}

func (b Box) plus(other Box, times float32) Box {
	return Box{b.X0 + times*other.X0, b.Y0 + times*other.Y0, b.X1 + times*other.X1, b.Y1 + times*other.Y1}
}

func (t *tally) vote(winner, dropped Detection) {
	if dropped.Score >= VoterShare*winner.Score && winner.Score > 0 {
		weight := dropped.Score / winner.Score
		t.shift, t.weight = t.shift.plus(dropped.Box.plus(winner.Box, -1), weight), t.weight+weight
	}
}

func (m *Merger) suppress(d []Detection, maxIoU float32) {
	m.order, m.kept, m.tallies = slices.Grow(m.order[:0], len(d)), m.kept[:0], m.tallies[:0]
	for i := range d {
		m.order = append(m.order, ranked{d[i].Score, i})
	}
	slices.SortFunc(m.order, func(a, b ranked) int {
		return cmp.Or(cmp.Compare(b.score, a.score), a.index-b.index)
	})
	if m.classes == nil {
		m.classes = map[int]pyramid{}
	}
	for class, grids := range m.classes {
		m.classes[class] = grids[:0]
	}
	for _, r := range m.order {
		candidate := d[r.index]
		// A box without a finite area overlaps nothing, and has no place in a grid.
		if area := candidate.Box.Area(); area > 0 && area <= math.MaxFloat32 {
			grids := m.classes[candidate.Class]
			if index := grids.overlapping(candidate.Box, max(maxIoU, 0)); index >= 0 {
				m.tallies[index].vote(m.kept[index], candidate)
				continue
			}
			m.classes[candidate.Class] = grids.add(candidate.Box, len(m.kept))
		}
		m.kept, m.tallies = append(m.kept, candidate), append(m.tallies, tally{})
	}
}

// pyramid holds boxes in one grid per octave of size, so that a cell has few boxes however much sizes differ.
type pyramid []*grid

// grid holds boxes whose longer side is in [side/2, side), each in the cell of its top left corner.
type grid struct {
	side   float64
	boxes  []Box
	owners []int // each box's index among the kept detections
	// A cell is a chain of positions in boxes, counted from 1 and ended by 0.
	last     map[uint64]int32
	previous []int32
}

func longerSide(b Box) float64 { return float64(max(b.Width(), b.Height())) }

// cellKey may be shared by cells that are very far apart, which costs only a comparison.
func cellKey(x, y int64) uint64 { return uint64(x)<<32 | uint64(uint32(y)) }

func (g *grid) cell(coordinate float32) float64 { return math.Floor(float64(coordinate) / g.side) }

func (p pyramid) add(b Box, owner int) pyramid {
	_, exponent := math.Frexp(longerSide(b))
	side := math.Ldexp(1, exponent)
	at := slices.IndexFunc(p, func(g *grid) bool { return g.side == side })
	if at < 0 {
		if at, p = len(p), slices.Grow(p, 1)[:len(p)+1]; p[at] == nil { // or else it is left from an earlier call
			p[at] = &grid{last: map[uint64]int32{}}
		}
		clear(p[at].last)
		*p[at] = grid{side, p[at].boxes[:0], p[at].owners[:0], p[at].last, p[at].previous[:0]}
	}
	g := p[at]
	key := cellKey(int64(g.cell(b.X0)), int64(g.cell(b.Y0)))
	g.boxes, g.previous = append(g.boxes, b), append(g.previous, g.last[key])
	g.owners = append(g.owners, owner)
	g.last[key] = int32(len(g.boxes))
	return p
}

// overlapping returns the owner of a box whose IoU with b is above maxIoU, or -1.
func (p pyramid) overlapping(b Box, maxIoU float32) int {
	// IoU is at most the ratio of two boxes' longer sides, which rules most grids out. The margin covers rounding.
	side, ratio := longerSide(b), 0.999*float64(maxIoU)
	for _, g := range p {
		if g.side >= ratio*side && side >= ratio*g.side/2 {
			if at := g.overlapping(b, maxIoU); at >= 0 {
				return g.owners[at]
			}
		}
	}
	return -1
}

// overlapping returns a position in boxes, or -1.
func (g *grid) overlapping(b Box, maxIoU float32) int {
	x0, y0, x1, y1 := g.cell(b.X0)-1, g.cell(b.Y0)-1, g.cell(b.X1), g.cell(b.Y1)
	if (x1-x0+1)*(y1-y0+1) > float64(len(g.boxes)) {
		return slices.IndexFunc(g.boxes, func(other Box) bool { return IoU(b, other) > maxIoU })
	}
	for y := int64(y0); y <= int64(y1); y++ {
		for x := int64(x0); x <= int64(x1); x++ {
			for at := g.last[cellKey(x, y)]; at != 0; at = g.previous[at-1] {
				if IoU(b, g.boxes[at-1]) > maxIoU {
					return int(at - 1)
				}
			}
		}
	}
	return -1
}
