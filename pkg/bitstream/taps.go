package bitstream

import (
	"cmp"
	"image"
	"slices"

	"github.com/sparsight/sparsight/pkg/kernel/lanewise"
	"github.com/sparsight/sparsight/pkg/sampling"
)

// This file says which measurements foretell which. Any change to that changes the format.

// tap is a measurement of a block nearby. DC stands for none.
type tap struct {
	channel, k uint16
	dx, dy     int8
}

const (
	// The taps are: the block's nearest earlier frequencies; the same measurement in four neighbours, which only odd
	// lanes know; the same in earlier channels; then lower frequencies across and down, in the neighbours that way.
	ownTaps, sameTaps = 8, 4

	// A measurement has a weight for each tap of its size, for its lean, and a constant; then for each tap of its lean.
	sizeWeights = lanewise.SizeTaps + 2
	leanWeights = lanewise.LeanTaps
	tapWeights  = 2 * (sizeWeights + leanWeights)
	weightOne   = 1 << 15
)

// position is what the coder knows about the k-th measurement of a channel.
type position struct {
	taps        [lanewise.Taps]tap
	sizeWeights [sizeWeights]lanewise.Pair
	leanWeights [leanWeights]lanewise.Pair
	// bounds are the counts past which the measurement is further from its block's last.
	bounds [lanewise.Nearnesses - 1]lanewise.Pair
	// Only the writer needs these: the measurement itself and its neighbours, and what it is taken to cost.
	witnesses [1 + lanewise.Witnesses]tap
	costs     [5]lanewise.Pair
}

// spectrum finds a channel's measurements by frequency. A learned projection's k-th row counts as the DCT's k-th.
type spectrum struct {
	side        int
	counts      [3]int
	frequencies []image.Point
	ranks       []uint16
}

func newSpectrum(side int, counts [3]int) *spectrum {
	s := &spectrum{side, counts, sampling.Frequencies(side), make([]uint16, side*side)}
	for k, f := range s.frequencies {
		s.ranks[f.Y*side+f.X] = uint16(k)
	}
	return s
}

// tap returns the one with frequency (u, v) in the block at (dx, dy), if the channel has it.
func (s *spectrum) tap(channel, u, v int, dx, dy int8) tap {
	if channel < 0 || !image.Pt(u, v).In(image.Rect(0, 0, s.side, s.side)) || int(s.ranks[v*s.side+u]) >= s.counts[channel] {
		return tap{}
	}
	return tap{uint16(channel), s.ranks[v*s.side+u], dx, dy}
}

// nearby lists small changes of frequency, the least first.
var nearby = func() (changes []image.Point) {
	const reach = 3
	for i := range (2*reach + 1) * (2*reach + 1) {
		changes = append(changes, image.Pt(i%(2*reach+1)-reach, i/(2*reach+1)-reach))
	}
	slices.SortStableFunc(changes, func(a, b image.Point) int { return cmp.Compare(a.X*a.X+a.Y*a.Y, b.X*b.X+b.Y*b.Y) })
	return changes
}()

func (s *spectrum) position(c, k int) (p position) {
	if k == 0 {
		p.taps = s.dcTaps(c)
		return p
	}
	u, v, own := s.frequencies[k].X, s.frequencies[k].Y, p.taps[:0:ownTaps]
	for _, change := range nearby {
		if t := s.tap(c, u+change.X, v+change.Y, 0, 0); t.k > 0 && int(t.k) < k && len(own) < ownTaps {
			own = append(own, t)
		}
	}
	same := [sameTaps]tap{s.tap(c, u, v, -1, 0), s.tap(c, u, v, 1, 0), s.tap(c, u, v, 0, -1), s.tap(c, u, v, 0, 1)}
	copy(p.taps[ownTaps:], same[:])
	copy(p.taps[ownTaps+sameTaps:], []tap{
		s.tap(c-1, u, v, 0, 0), s.tap(c-2, u, v, 0, 0),
		s.tap(c, u-1, v, -1, 0), s.tap(c, u-1, v, 1, 0), s.tap(c, u, v-1, 0, -1), s.tap(c, u, v-1, 0, 1),
		s.tap(c, u-2, v, -1, 0), s.tap(c, u-2, v, 1, 0), s.tap(c, u, v-2, 0, -1), s.tap(c, u, v-2, 0, 1),
		s.tap(c, u-2, v, 0, 0), s.tap(c, u, v-2, 0, 0),
	})
	bound := k + 1
	for i, tenths := range [...]int{0, 12, 16, 24, 45} {
		p.bounds[i] = lanewise.Both(max(bound, (k+1)*tenths/10))
		bound = int(p.bounds[i][0]) + 1
	}
	p.costs, _ = costsOf(c, k)
	p.witnesses = [...]tap{
		s.tap(c, u, v, 0, 0), same[0], same[1], same[2], same[3],
		s.tap(c, u-1, v, 0, 0), s.tap(c, u, v-1, 0, 0), s.tap(c, u+1, v, 0, 0), s.tap(c, u, v+1, 0, 0),
		s.tap(c, u-1, v-1, 0, 0), s.tap(c, u+1, v+1, 0, 0),
	}
	return p
}

// dcTaps tell how busy a block and its neighbours are, and then how the edges between them meet.
func (s *spectrum) dcTaps(c int) [lanewise.Taps]tap {
	at := func(u, v int, dx, dy int8) tap { return s.tap(c, u, v, dx, dy) }
	busy := [2]tap{at(2, 1, 0, 0), at(1, 2, 0, 0)}
	if c > 0 {
		busy = [2]tap{s.tap(0, 1, 0, 0, 0), s.tap(0, 0, 1, 0, 0)}
	}
	return [...]tap{
		at(1, 1, 0, 0), busy[0], busy[1], at(1, 1, -1, 0), at(1, 1, 0, -1), at(4, 0, 0, 0), at(0, 4, 0, 0), at(0, 1, 0, 1),
		at(1, 0, 0, 0), at(0, 1, 0, 0), at(2, 0, 0, 0), at(0, 2, 0, 0), at(1, 0, -1, 0), at(0, 1, 0, -1), at(2, 0, -1, 0), at(0, 2, 0, -1),
		at(3, 0, 0, 0), at(0, 3, 0, 0), at(3, 0, -1, 0), at(0, 3, 0, -1), at(0, 1, 1, -1), at(1, 0, 1, 0), at(0, 1, -1, 0), at(1, 0, 0, -1),
	}
}

// setWeights takes a measurement's part of Tables.Taps.
func (p *position) setWeights(k int, weights []int32) {
	for i, w := range weights {
		if pair := i / 2; pair < sizeWeights {
			p.sizeWeights[pair][i%2] = int16(w)
		} else {
			p.leanWeights[pair-sizeWeights][i%2] = int16(w)
		}
	}
	// A reader comes to the even lanes first.
	for i := 0; i < sameTaps && k > 0; i++ {
		p.sizeWeights[ownTaps+i][0], p.leanWeights[ownTaps+i-(lanewise.Taps-leanWeights)][0] = 0, 0
	}
}

// priorTaps expects a measurement to be about as large as its taps, and to lean neither way.
func priorTaps(k int) (weights [tapWeights]int32) {
	hundredths := [lanewise.SizeTaps]int32{16, 14, 10, 8, 5, 4, 3, 3, 8, 8, 8, 8, 5, 2, 2, 2, 2, 2}
	for i := range 2 * len(hundredths) {
		weights[i] = hundredths[i/2] * weightOne / 100
	}
	weights[2*sizeWeights-2], weights[2*sizeWeights-1] = sizeOne/4, sizeOne/8
	if k == 0 {
		clear(weights[2*ownTaps : 2*sizeWeights])
	}
	return weights
}
