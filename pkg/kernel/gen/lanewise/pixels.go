package main

import "math"

func mix(a [3]float, b func(i int) float) float {
	return a[0].times(b(0)).plusProduct(a[1], b(1)).plusProduct(a[2], b(2))
}

func grey(k *kernel) {
	k.name, k.doc = "Grey", "writes each pixel's intensity, with BT.601's weights in 256ths."
	dst, rgb := k.bytes("dst"), k.bytes("rgb").spaced(at(3))
	k.storeByte(dst, greyLevel(k, rgb, 0))
}

// greyLevel is a pixel's intensity, as a 32-bit integer.
func greyLevel(k *kernel, rgb *param, first int) *instruction {
	const red, green, blue = 77, 150, 29
	if !k.target.x86() {
		sum := k.float(0.5)
		for c, level := range k.loadPixel(rgb, first) {
			sum = sum.plusProduct(level, k.float([...]float64{red, green, blue}[c]/256))
		}
		return k.apply(truncate, sum.made)
	}
	// x86 weighs pairs of bytes into words, which cannot overflow if green is shared between the two pairs.
	pairs := k.apply(operation{x86: "VPMADDUBSW"}, k.loadChannels(rgb, first, 0, 1, 2, 1), k.constant("", red|(128-red)<<8|blue<<16|(green+red-128)<<24))
	sum := k.apply(operation{x86: "VPADDD"}, k.apply(operation{x86: "VPMADDWD"}, pairs, k.word(1).made), k.constant("", 128))
	return k.shift(operation{x86: "VPSRLD"}, sum, 8)
}

func tally(k *kernel) {
	k.name = "Tally"
	k.doc = `counts the levels that Grey would give a row of Lanes blocks, each Lanes wide: level g of block b in counts[g*Lanes+b].
A lane is a column of every block. It spoils scratch, and asks the cache for as many pixels from next.`
	counts, scratch := k.places("counts", 256*floatLanes), k.buffer("scratch", "int32", 4)
	rgb, next := k.bytes("rgb").spaced(at(3)), k.bytes("next")
	// Neighbouring pixels often share a level, and would wait for each other's counts, so some blocks take turns.
	// Counting is bound by its stores, which leaves time to find the levels of the next blocks.
	const turns, cacheLine = 8, 64
	find := func(block int) {
		if block < 3*floatLanes*floatLanes/cacheLine {
			k.prefetch(next, at(block*cacheLine))
		}
		level := greyLevel(k, rgb, 3*floatLanes*block)
		k.store(scratch, at(block*floatLanes), k.shift(operation{"%s << %d", "VPSLLD", "SHL.4S", 0x4f005400 | (32+4)<<16}, level, 4))
	}
	for block := range turns {
		find(block)
	}
	lanes := max(k.target.width/4, 1)
	for first := 0; first < floatLanes; first += turns {
		for i := range turns * lanes {
			if coming := first + turns + i/lanes; i%lanes == 0 && coming < floatLanes {
				find(coming)
			}
			block := first + i%turns
			k.increment(counts, block, scratch, at(block*floatLanes+i/turns))
		}
	}
}

const bins = 32

func concentration(k *kernel) {
	k.name = "Concentration"
	k.doc = `adds c·log₂c to each lane's sum, for each of its Bins counts, and clears them. The b-th is at counts[b*Lanes].
The logarithm is within 2e-5, and exact for a power of two.`
	sums, counts := k.floats("sums"), k.buffer("counts", "int32", 4)
	sum := k.loadFloat(sums, at(0))
	for b := range bins {
		c := float{k, k.apply(toFloat, k.load(counts, at(b*floatLanes)))}
		k.store(counts, at(b*floatLanes), k.constant("int32(0)", 0))
		// A float's bits are its logarithm, but for a bulge between the powers of two.
		bits := k.bitsOf(c)
		fraction := float{k, k.apply(toFloat, k.apply(and, bits, k.constant("int32(1<<23 - 1)", 1<<23-1)))}.times(k.float(1. / (1 << 23)))
		bulge := k.float(0.4419170)
		bulge = bulge.plusProduct(k.float(-0.2671796).plusProduct(k.float(0.1484264).plusProduct(fraction, k.float(-0.0451490)), fraction), fraction)
		rough := k.float(-127).plusProduct(float{k, k.apply(toFloat, bits)}, k.float(1./(1<<23)))
		sum = sum.plusProduct(c, rough.plusProduct(fraction.times(k.float(1).minus(fraction)), bulge))
	}
	sum.storeIn(sums, at(0))
}

func colour(k *kernel) {
	k.name, k.doc = "Colour", "writes matrix·(RGB−128) for each pixel, with channel c from dst[c*plane]."
	dst, plane, rgb, matrix := k.floats("dst"), k.number("plane"), k.bytes("rgb").spaced(at(3)), k.factors("matrix", 9)
	pixel := k.loadPixel(rgb, 0)
	for c := range pixel {
		pixel[c] = pixel[c].minus(k.float(128))
	}
	for c := range pixel {
		mix(pixel, func(i int) float { return k.sharedFloat(matrix, 3*c+i) }).storeIn(dst, times(c, plane))
	}
}

func across(k *kernel) {
	k.name, k.doc = "Across", "transposes eight columns: dst[x*row+i] = src[i*apart+x]."
	dst, row, src, apart := k.floats("dst"), k.number("row"), k.floats("src"), k.number("apart")
	src.spaced(times(1, apart))
	for first := 0; first < 8; first += 4 {
		for x, v := range k.loadFour(src, first) {
			v.storeIn(dst, times(first+x, row))
		}
	}
}

const waveSide, waveBlocks = 16, 16

// transform gives emit the orthonormal DCT-II of some values less middle, from the lowest frequency up to wanted.
// Waves of odd frequency are odd about the centre and the others even, so folding the values halves each product, again and again.
func transform(k *kernel, wanted *param, middle float64, value func(x int) float, emit func(frequency int, wave float)) {
	var differences [][]float // for the frequencies with no factor of two, then one, and so on
	for n := waveSide; n > 1; n /= 2 {
		var sums, odd []float
		for x := range n / 2 {
			a, b := value(x), value(n-1-x)
			sums, odd = append(sums, a.plus(b)), append(odd, a.minus(b))
		}
		differences, value = append(differences, odd), func(x int) float { return sums[x] }
	}
	total := value(0)
	if middle != 0 {
		total = total.minus(k.float(middle * waveSide))
	}
	emit(0, total.times(k.float(math.Sqrt(1./waveSide))))
	for frequency := 1; frequency < waveSide; frequency++ {
		k.stopAt(wanted, frequency)
		twos := 0
		for frequency>>twos%2 == 0 {
			twos++
		}
		var wave float
		for x, difference := range differences[twos] {
			weight := math.Sqrt(2./waveSide) * math.Cos(math.Pi*float64(frequency*(2*x+1))/(2*waveSide))
			if x == 0 {
				wave = difference.times(k.float(weight))
			} else {
				wave = wave.plusProduct(difference, k.float(weight))
			}
		}
		emit(frequency, wave)
	}
}

func columnWaves(k *kernel) {
	k.name, k.doc = "ColumnWaves", "transforms each column of WaveSide bytes, less 128, and writes its lowest waves.\nWave v starts at dst[v*3*WaveSide*WaveBlocks]. Row y starts at src[y*stride]."
	dst, src, stride, waves := k.floats("dst"), k.bytes("src"), k.number("stride"), k.number("waves")
	transform(k, waves, 128,
		func(y int) float { return k.loadByte(src, times(y, stride)) },
		func(v int, wave float) { wave.storeIn(dst, at(v*3*waveSide*waveBlocks)) })
}

// spread transforms a value for each x, and writes the lowest waves to their places.
func spread(k *kernel, value func(x int) float) {
	dst, places, waves := k.floats("dst"), k.places("places", waveSide), k.number("waves")
	places.bounded = true
	transform(k, waves, 0, value, func(u int, wave float) {
		wave.storeIn(dst, listed(places, u))
		// There are too many planes for the processor to foresee where the next call will write.
		k.prefetch(dst, offset{table: places, entry: u, fixed: 2 * waveBlocks})
	})
}

func rowWaves(k *kernel) {
	k.name, k.doc = "RowWaves", "transforms WaveSide values for each lane, the x-th from src[x*WaveBlocks].\nIt writes the lowest waves, wave u from dst[places[u]]."
	src := k.floats("src")
	spread(k, func(x int) float { return k.loadFloat(src, at(x*waveBlocks)) })
}

func lumaWaves(k *kernel) {
	k.name = "LumaWaves"
	k.doc = `takes WaveSide RGB triples for each lane, and applies a matrix to each. It does with the first channel
what RowWaves would, and leaves the others for it, from chroma[0] and chroma[WaveSide*WaveBlocks].`
	mixedWaves(k, k.floats("chroma"))
}

func loneLumaWaves(k *kernel) {
	k.name, k.doc = "LoneLumaWaves", "is LumaWaves without the other channels."
	mixedWaves(k, nil)
}

func mixedWaves(k *kernel, chroma *param) {
	src, matrix := k.floats("src").spaced(at(3*waveSide)), k.factors("matrix", 9)
	luma := map[int]float{}
	spread(k, func(x int) float {
		if _, done := luma[x]; done {
			return luma[x]
		}
		first := x &^ 3
		var values []float
		for i := range 3 {
			four := k.loadFour(src, 3*first+4*i)
			values = append(values, four[:]...)
		}
		for i := range 4 {
			channel := func(c int) float {
				return mix([3]float(values[3*i:]), func(j int) float { return k.sharedFloat(matrix, 3*c+j) })
			}
			if chroma != nil {
				channel(1).storeIn(chroma, at((first+i)*waveBlocks))
				channel(2).storeIn(chroma, at((waveSide+first+i)*waveBlocks))
			}
			luma[first+i] = channel(0)
		}
		return luma[x]
	})
}

func fetch(k *kernel) {
	k.name, k.doc = "Fetch", "asks the cache for four bytes a lane, and does not wait for them."
	src := k.bytes("src").spaced(at(4))
	k.prefetch(src, at(0))
	src.reach(at(0), 1)
}
