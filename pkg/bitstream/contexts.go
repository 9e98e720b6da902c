package bitstream

import (
	"math"
	"slices"

	"github.com/sparsight/sparsight/pkg/kernel/lanewise"
)

// An AC measurement's magnitude has a context for each band, nearness to its block's count and expected size,
// once for chunks without grades and once for those with.
const (
	bands             = 5
	bandContexts      = lanewise.Nearnesses * lanewise.SizeClasses
	magnitudeContexts = 2 * bands * bandContexts
	escape            = lanewise.Magnitudes - 1

	// Its sign has one for each lean, size and magnitude, in luma and in chroma.
	channelSigns = lanewise.SignLeans * lanewise.SignSizes * lanewise.SignMagnitudes
	signContexts = 2 * channelSigns
)

// All else is a number. These are their contexts.
const (
	countClasses, countKinds = 24, 6
	firstDC                  = 3 * countKinds * countClasses
	spreadClasses, doubts    = 24, 4

	// Those of counts and DCs exist once for each tier: for chunks without grades, then for fine, middling and coarse grades.
	tierContexts = firstDC + 3*spreadClasses*doubts
	tiers        = 4

	trends         = 3 * 3
	firstGrade     = tiers * tierContexts
	firstExcess    = firstGrade + Grades*Grades*trends
	excessClasses  = 8
	kindContext    = firstExcess + excessClasses
	baseContext    = kindContext + 1
	raisedContext  = kindContext + 2
	openingContext = kindContext + 3
	numberContexts = kindContext + 4
)

// All contexts' symbols lie in one row: magnitudes, then numbers, then one that is certain.
const (
	firstNumber   = magnitudeContexts * lanewise.Magnitudes
	certainSymbol = firstNumber + numberContexts*symbols
)

// symbolsOf returns where the symbols of a context start and end, counting the contexts of magnitudes first.
func symbolsOf(context int) (start, end int) {
	if context < magnitudeContexts {
		return context * lanewise.Magnitudes, (context + 1) * lanewise.Magnitudes
	}
	start = int(numberSymbol(context-magnitudeContexts, 0))
	return start, start + symbols
}

// classes returns a table of how many of the bounds each byte reaches.
func classes(bounds ...int) (table [256]uint8) {
	for v := range table {
		class, _ := slices.BinarySearch(bounds, v+1)
		table[v] = uint8(class)
	}
	return table
}

var (
	lumaBand  = classes(6, 24)
	gradeTier = [Grades]uint8{1, 1, 1, 2, 2, 3, 3, 3}
)

func band(channel, k int) int {
	if channel > 0 {
		return bands - 3 + channel
	}
	return int(lumaBand[min(k, 255)])
}

// excessContext is that of what a magnitude has over the escape.
func excessContext(size int16) int {
	return firstExcess + min(max(octaves(int(size)+1)/8-7, 0), excessClasses-1)
}

// octaves is about 8·log₂ n, for n from 1.
func octaves(n int) int { return int(math.Float32bits(float32(n))>>20) - 127<<3 }

func abs[T int | int64](v T) T {
	negative := T(int64(v) >> 63)
	return v ^ negative - negative
}
