// Package lanewise holds the kernels of the encoder and the entropy coder, which do the same thing to many lanes: to
// pixels, or to one measurement of many blocks. ../gen/lanewise describes each once, and writes all its forms.
//
// A kernel works on its first n lanes, a positive multiple of Lanes, or on the groups that start at some even lanes.
// Kernels check their bounds, and are safe for concurrent use. All sets give the same results, except that plain Go
// may round a sum of products of floats otherwise.
package lanewise

//go:generate go run -C ../gen ./lanewise ../lanewise

import "math"

// Lanes is the floats in the widest vector.
const Lanes = 16

// Set is an instruction set.
type Set uint8

// The instruction sets.
const (
	Portable Set = iota
	AVX2
	AVX512
	NEON
)

func (s Set) String() string { return [...]string{"portable", "avx2", "avx512", "neon"}[s] }

var best = Available()[len(Available())-1]

// Best returns the fastest set that this processor runs.
func Best() Set { return best }

// Pair is a value for even lanes, and one for odd.
type Pair [2]int16

// Both returns the pair that gives all lanes v.
func Both(v int) Pair { return Pair{int16(v), int16(v)} }

func (p Pair) bits() uint32 { return uint32(uint16(p[0])) | uint32(uint16(p[1]))<<16 }

func saturatingSum(a, b int16) int16 {
	return int16(min(max(int32(a)+int32(b), math.MinInt16), math.MaxInt16))
}

func share(a, b int16) int16 { return int16((int32(a)*int32(b) + 1<<14) >> 15) }

// requireSmall keeps the sums in a check from overflowing.
func requireSmall(n int) {
	if n < 0 || n > math.MaxInt32 {
		panic("lanewise: a count or a stride is out of range")
	}
}

func lastLane(n int) int {
	if requireSmall(n); n == 0 || n%Lanes != 0 {
		panic("lanewise: the lanes are not a positive multiple of Lanes")
	}
	return n - 1
}

func lastOfGroups(groups []int32) int { return furthest(groups) + GroupLanes - 1 }

// WavePlaces says where each wave goes. It holds its own bound, since finding that for each call would cost a tenth of the transform.
type WavePlaces struct {
	at       [WaveSide]int32 // first, where the kernels read it
	furthest int
}

// NewWavePlaces sends wave u to at[u].
func NewWavePlaces(at [WaveSide]int32) WavePlaces { return WavePlaces{at, furthest(at[:])} }

// furthest returns the largest of some places. A negative one counts as huge, and so fails its check.
func furthest(places []int32) int {
	var largest uint32
	for ; len(places) >= 4; places = places[4:] {
		largest = max(largest, max(max(uint32(places[0]), uint32(places[1])), max(uint32(places[2]), uint32(places[3]))))
	}
	for _, place := range places {
		largest = max(largest, uint32(place))
	}
	return int(min(largest, math.MaxInt32))
}
