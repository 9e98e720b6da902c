package main

import "math"

// In these kernels a lane is a block, and a call handles one measurement of each.

const (
	rungs, rungUnit = 8, 16

	gaugeUnit    = 64
	maxQuantised = 16383
	witnesses    = 10

	taps, sizeTaps, leanTaps = 24, 18, 16

	sizeClasses, nearnesses, magnitudes  = 32, 6, 16
	signLeans, signSizes, signMagnitudes = 16, 8, 4
)

// steps declares the parameters that give a measurement in its lane's steps.
func steps(k *kernel) func() float {
	values, inverses, scale := k.floats("values"), k.floats("inverses"), k.factor("scale")
	return func() float {
		return k.sharedFloat(scale, 0).times(k.loadFloat(inverses, at(0))).times(k.loadFloat(values, at(0)))
	}
}

// within declares the parameters that say which lanes have the measurement, and returns their mask.
func within(k *kernel) word {
	counts, index := k.words("counts"), k.pair("index")
	return k.sharedWord(index, 0).below(k.loadWord(counts, at(0)))
}

func census(k *kernel) {
	k.name, k.grouped = "Census", true
	k.doc = "adds to the r-th sum, from sums[r*pitch], about how many octaves |values·inverses·scale| lies above 2^r.\nIt skips lanes whose count is no more than index."
	sums, pitch, value := k.words("sums"), k.number("pitch"), steps(k)
	above := k.top(func() float { return value().abs() }).minus(k.word(int16(math.Float32bits(1) >> 16))).shiftRight(3).and(within(k))
	for r := range rungs {
		above.minus(k.word(int16(r*rungUnit))).max(k.word(0)).upTo(k.loadWord(sums, times(r, pitch))).storeIn(sums, times(r, pitch))
	}
}

func total(k *kernel) {
	k.name, k.doc = "Total", "adds each lane's r-th sum from Census, at sums[r*pitch], to totals[r*Lanes]."
	totals, sums, pitch := k.floats("totals"), k.words("sums"), k.number("pitch")
	for r := range rungs {
		k.loadWordAsFloat(sums, times(r, pitch)).plus(k.loadFloat(totals, at(r*floatLanes))).storeIn(totals, at(r*floatLanes))
	}
}

// gaugeLimit is the most steps that Gauge tells apart.
const gaugeLimit = 8

// leastSent is what a gauged value must exceed to have any hope of paying for its bits.
const leastSent = 39

func gauge(k *kernel) {
	k.name, k.grouped = "Gauge", true
	k.doc = `writes values·inverses·scale in GaugeUnits, up to 8 either way, or zero where the count is no more than index.
Where that is over half a step, it raises ends to index plus one.`
	dst, ends, value := k.words("dst"), k.words("ends"), steps(k)
	counts, index := k.words("counts"), k.pair("index")
	gauged := k.whole(func() float {
		return value().min(k.float(gaugeLimit)).max(k.float(-gaugeLimit)).times(k.float(gaugeUnit))
	}).and(k.sharedWord(index, 0).below(k.loadWord(counts, at(0))))
	gauged.storeIn(dst, at(0))
	k.sharedWord(index, 0).plus(k.word(1)).and(k.word(leastSent).below(gauged.abs())).max(k.loadWord(ends, at(0))).storeIn(ends, at(0))
}

func choose(k *kernel) {
	k.name, k.grouped = "Choose", true
	k.doc = `quantises a measurement, which gauged holds at places[0], and makes it zero unless the error that it saves
pays for its bits. The other places hold its neighbours: the more of them are large, the less it costs.
The costs are: a value's among no neighbours, its least, that of reaching one measurement further, the
share of the neighbours' sum that adds to that, and the least that a neighbour counts as.
Called for each measurement in turn, it leaves in ends the count that pays best, and keeps its running balance.`
	dst, balances, ends := k.words("dst"), k.words("balances"), k.words("ends")
	gauged, places, weights, costs := k.words("gauged"), k.places("places", 1+witnesses), k.pairs("weights", witnesses/2), k.pairs("costs", 5)
	value, rounding, end := steps(k), k.factor("rounding"), k.pair("end")

	// Neighbours that are alike share a weight.
	around := k.word(0)
	for i := 0; i < witnesses; i += 2 {
		size := func(i int) word { return k.loadWord(gauged, listed(places, 1+i)).abs().max(k.sharedWord(costs, 4)) }
		around = around.plus(size(i).plus(size(i + 1)).share(k.sharedWord(weights, i/2)))
	}
	own := k.loadWord(gauged, listed(places, 0))
	// Sending x as 1 and not 0 saves 2x − 1 of squared error, and as 2 saves 4x − 4.
	twice := own.abs().shiftLeft(1)
	saved := twice.minus(k.word(gaugeUnit)).max(twice.shiftLeft(1).minus(k.word(4 * gaugeUnit)))
	profit := saved.minus(k.sharedWord(costs, 0).minus(around).max(k.sharedWord(costs, 1))).max(k.word(0))
	pays := k.word(0).below(profit)

	magnitude := k.whole(func() float { return value().abs().plus(k.sharedFloat(rounding, 0)).min(k.float(maxQuantised)) }).max(k.word(1))
	negative := own.shiftRight(15)
	magnitude.xor(negative).minus(negative).and(pays).storeIn(dst, at(0))

	// The balance is kept in sixteenths, since reaching further costs little each time. A large value always clears it.
	reaching := around.shiftLeft(4).share(k.sharedWord(costs, 3)).plus(k.sharedWord(costs, 2))
	balance := profit.shiftLeft(4).minus(reaching).plus(k.loadWord(balances, at(0)))
	k.word(0).below(balance).and(pays).and(k.sharedWord(end, 0)).max(k.loadWord(ends, at(0))).storeIn(ends, at(0))
	balance.min(k.word(0)).max(k.word(-12*16*gaugeUnit)).storeIn(balances, at(0))
}

func rescale(k *kernel) {
	k.name, k.grouped = "Rescale", true
	k.doc = "writes values, kept within ±limits, times ratios, or zero where the count is no more than index."
	dst, values, limits, ratios := k.words("dst"), k.words("values"), k.words("limits"), k.words("ratios")
	limit := k.loadWord(limits, at(0))
	k.word(0).minus(limit).max(k.loadWord(values, at(0))).min(limit).times(k.loadWord(ratios, at(0))).and(within(k)).storeIn(dst, at(0))
}

func weigh(k *kernel) {
	k.name, k.grouped = "Weigh", true
	k.doc = `foretells a measurement from those at some places. Its lean is a weighted sum of their values, and its size one
of their magnitudes and the lean's. Both are then scaled by inverses, and the size gets the last of its weights added.
Weights and inverses are in 32768ths, and never −1. Each product is rounded, and each sum saturates.`
	sizes, leans, planes, places := k.words("sizes"), k.words("leans"), k.words("planes"), k.places("places", taps)
	sizeWeights, leanWeights, inverses := k.pairs("sizeWeights", sizeTaps+2), k.pairs("leanWeights", leanTaps), k.words("inverses")
	size, lean := k.word(0), k.word(0)
	for i := range taps {
		v := k.loadWord(planes, listed(places, i))
		if i < sizeTaps {
			size = size.upTo(v.abs().share(k.sharedWord(sizeWeights, i)))
		}
		if i >= taps-leanTaps {
			lean = lean.upTo(v.share(k.sharedWord(leanWeights, i-(taps-leanTaps))))
		}
	}
	lean = lean.max(k.word(-math.MaxInt16))
	inverse := k.loadWord(inverses, at(0))
	size.upTo(lean.abs().share(k.sharedWord(sizeWeights, sizeTaps))).share(inverse).upTo(k.sharedWord(sizeWeights, sizeTaps+1)).storeIn(sizes, at(0))
	lean.share(inverse).storeIn(leans, at(0))
}

// class rises by one in four up to 32, then by four an octave up to 512, and then more slowly.
func class(size word) word {
	class := size.word(sizeClasses - 1)
	for _, piece := range [][2]int16{{2, 0}, {3, 4}, {4, 8}, {5, 12}, {6, 16}, {8, 22}, {10, 25}} {
		class = class.min(size.shiftRight(uint32(piece[0])).plus(size.word(piece[1])))
	}
	return class
}

func classify(k *kernel) {
	k.name, k.grouped = "Classify", true
	k.doc = `finds the symbols of quantised values, given sizes that are not negative.
That of a magnitude is firsts[0] plus the index of [nearness][size][magnitude], where nearness is how many bounds the count exceeds.
That of a sign is firsts[1] plus the index of [lean][size][magnitude][whether the signs of value and lean differ],
and has its top bit set unless nearness is zero.`
	symbols, signs, values, sizes, leans := k.words("symbols"), k.words("signs"), k.words("values"), k.words("sizes"), k.words("leans")
	counts, bounds, firsts := k.words("counts"), k.pairs("bounds", nearnesses-1), k.pairs("firsts", 2)
	count := k.loadWord(counts, at(0))
	goesOn := k.sharedWord(bounds, 0).below(count)
	nearness := k.word(0).minus(goesOn)
	for i := 1; i < nearnesses-1; i++ {
		nearness = nearness.minus(k.sharedWord(bounds, i).below(count))
	}
	value, lean, size := k.loadWord(values, at(0)), k.loadWord(leans, at(0)), class(k.loadWord(sizes, at(0)))
	magnitude := value.abs()
	index := func(outer word, n int16, inner word) word { return outer.times(k.word(n)).plus(inner) }
	index(index(nearness, sizeClasses, size), magnitudes, magnitude.min(k.word(magnitudes-1))).plus(k.sharedWord(firsts, 0)).storeIn(symbols, at(0))
	context := index(index(class(lean.abs()).shiftRight(1), signSizes, size.shiftRight(2)), signMagnitudes, magnitude.min(k.word(signMagnitudes-1)))
	context.shiftLeft(1).minus(value.xor(lean).shiftRight(15)).plus(k.sharedWord(firsts, 1)).plus(goesOn.shiftLeft(15)).storeIn(signs, at(0))
}
