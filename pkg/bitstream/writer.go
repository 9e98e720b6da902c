package bitstream

import (
	"math"
	"sync"

	"github.com/sparsight/sparsight/pkg/kernel/lanewise"
	"github.com/sparsight/sparsight/pkg/sampling"
)

// Writer codes chunks, reusing its memory. It is not safe for concurrent use.
type Writer struct {
	sheet
	regionLevels          []uint8
	inverseSteps, changes []float32
	// values holds a plane of lanes for each of the current channel's AC measurements.
	values, balances []int16
	tokens           []token

	sink  sink
	bill  bill
	tutor *Fitter
}

// taker is given a chunk's tokens, a few at a time, and may spoil them.
type taker interface {
	take([]token)
	// takeAC takes the symbol and the sign of some lanes. It moves those that go on to the front, and reports
	// how many do, and whether any symbol was the escape.
	takeAC(lanes []uint16, v *verdicts) (going int, escapes bool)
}

// NewWriter returns a Writer that uses c's tables.
func (c *Coder) NewWriter() *Writer {
	return &Writer{sheet: newSheet(c), sink: sink{coder: c}, bill: bill{coder: c}}
}

// Append quantises and codes a chunk.
func (w *Writer) Append(dst []byte, m *sampling.Measurements, l Layout) []byte {
	w.sink.open()
	w.write(m, l, &w.sink, nil)
	return w.sink.appendTo(dst)
}

// Dense is room for a chunk's blocks: for each, the first Reads[c] measurements of each channel c.
type Dense struct {
	Values []float32
	// Stride is the distance in Values from one row of blocks to the next.
	Stride int
	Reads  [3]int
}

// Block returns the place of the block in the given column and row.
func (d *Dense) Block(col, row int) []float32 {
	depth := d.Reads[0] + d.Reads[1] + d.Reads[2]
	return d.Values[row*d.Stride+col*depth:][:depth]
}

// Prices is room for the ideal code length of each of a chunk's regions, with that of its grade. Rows of regions lie Stride apart.
type Prices struct {
	Bits   []float32
	Stride int
}

// Rehearse makes the choices that Append would, and writes the values that a decoder would find.
// It also writes prices, if there is room for any.
func (w *Writer) Rehearse(dst Dense, prices Prices, m *sampling.Measurements, l Layout) {
	if prices.Bits == nil {
		w.write(m, l, nil, &dst)
		return
	}
	w.bill.open(l)
	w.write(m, l, &w.bill, &dst)
	w.bill.sum(prices)
}

// Price writes the prices of a decoded chunk.
func (w *Writer) Price(prices Prices, c *Chunk) {
	w.bill.open(c.layout)
	w.open(&c.layout, &w.bill)
	for channel, rows := range w.coder.counts {
		w.values = resized(w.values, rows*w.Lanes)
		clear(w.values)
		for row := range w.Blocks.Y {
			for col := range w.Blocks.X {
				lane := row*w.Stride + col
				values, _ := c.Block(col, row)
				w.counts[channel][lane] = 1
				for _, v := range values {
					if v.Channel() == channel {
						w.valuesAt(v.Index())[lane], w.counts[channel][lane] = v.Quantised, int16(v.Index()+1)
					}
				}
			}
		}
		copy(w.dcLanes[channel].values, w.values)
		w.channel(channel, &w.bill)
	}
	w.writeDCs(nil, &w.bill)
	w.bill.sum(prices)
}

func (w *Writer) valuesAt(k int) []int16 { return w.values[k*w.Lanes:][:w.Lanes] }

func (w *Writer) open(l *Layout, t taker) {
	regions := w.coder.Regions(l.Blocks)
	w.regionLevels = l.appendLevels(w.regionLevels[:0], regions.X*regions.Y)
	w.sheet.open(l, w.regionLevels)
	if t != nil {
		w.tokens = l.appendTokens(w.tokens[:0], regions.X, w.Stride, w.coder.regionShift)
		t.take(w.tokens)
	}
}

func (w *Writer) findInverseSteps() {
	w.inverseSteps = resized(w.inverseSteps, w.Lanes)
	for i, level := range w.levels {
		w.inverseSteps[i] = w.coder.inverseSteps[level]
	}
}

// write quantises a chunk. It gives the tokens to t, and the values to dense, unless they are nil.
func (w *Writer) write(m *sampling.Measurements, l Layout, t taker, dense *Dense) {
	w.open(&l, t)
	w.findInverseSteps()
	for channel := range 3 {
		w.quantise(m, channel)
		if w.channel(channel, t); dense != nil {
			w.dequantise(dense, channel, w.values, w.counts[channel])
		}
	}
	w.writeDCs(m, t)
	for channel := 0; channel < 3 && dense != nil; channel++ {
		w.dequantise(dense, channel, w.dcLanes[channel].values, nil)
	}
}

// dequantise writes a channel's planes of values up to each lane's count, and then zeros. Without counts, it writes the first plane alone.
func (w *Writer) dequantise(dense *Dense, channel int, values, counts []int16) {
	first, reads := [...]int{0, dense.Reads[0], dense.Reads[0] + dense.Reads[1]}[channel], dense.Reads[channel]
	for row := range w.Blocks.Y {
		for col := range w.Blocks.X {
			dst, lane, count := dense.Block(col, row)[first:][:reads], row*w.Stride+col, 1
			if counts != nil {
				count = int(counts[lane])
				clear(dst)
			}
			for k := range min(reads, count) {
				dst[k] = w.coder.Dequantise(values[k*w.Lanes+lane], channel, k, w.levels[lane])
			}
		}
	}
}

// channel writes the counts, then the AC measurements.
func (w *Writer) channel(channel int, t taker) {
	if t != nil {
		w.tokens, _ = w.walkCounts(channel, nil, w.tokens[:0])
		t.take(w.tokens)
	}
	for k, depth := 1, w.beginAC(channel); k < depth; k++ {
		p, values := w.moveTo(channel, k), w.valuesAt(k)
		lanewise.Best().Rescale(w.groups, w.plane(channel, k), values, w.limits, w.ratios, w.counts[channel], lanewise.Both(k))
		if t == nil {
			continue
		}
		if w.classify(channel, k, p, values); w.tutor != nil {
			w.tutor.watchAC(channel, k, values)
		}
		for parity, lanes := range w.active {
			going, escapes := t.takeAC(lanes, w.verdicts)
			if escapes {
				w.writeExcess(channel, k, parity, t)
			}
			w.active[parity] = lanes[:going]
		}
	}
	if w.endAC(channel); w.tutor != nil {
		w.tutor.dcPlaces[channel] = w.places
	}
}

// writeExcess writes what the current measurement has over the escape, in the lanes of one parity.
func (w *Writer) writeExcess(channel, k, parity int, t taker) {
	values, counts := w.valuesAt(k), w.counts[channel]
	w.tokens = w.tokens[:0]
	for _, first := range w.groups {
		for lane := int(first) + parity; lane < int(first)+lanewise.GroupLanes; lane += 2 {
			if excess := abs(int(values[lane])) - escape; excess >= 0 && int(counts[lane]) > k {
				w.tokens = appendNumber(w.tokens, excessContext(w.sizes[lane]), uint32(excess), lane)
			}
		}
	}
	t.take(w.tokens)
}

// writeDCs comes last, since the other measurements help to predict them. Given exact ones, it quantises them as it goes.
func (w *Writer) writeDCs(exact *sampling.Measurements, t taker) {
	w.walk = dcWalk{out: w.tokens[:0], tutor: w.tutor}
	for channel := 0; channel < 3 && exact != nil; channel++ {
		w.walk.exact[channel] = exact.Plane(channel, 0)
	}
	w.walkDCs()
	if w.tokens = w.walk.out; t != nil {
		t.take(w.tokens)
	}
}

// takeOneByOne is takeAC for a taker that is in no hurry.
func takeOneByOne(take func(token), lanes []uint16, v *verdicts) (going int, escapes bool) {
	for _, lane := range lanes {
		symbol, sign := v.of(lane)
		take(token{uint32(symbol), sign % tails, lane})
		lanes[going], escapes = lane, escapes || symbol%lanewise.Magnitudes == escape
		going += goesOn(sign)
	}
	return going, escapes
}

// goesOn is 1 if a sign from Classify is not its block's last.
func goesOn(sign uint16) int { return int(sign) >> 15 }

// bill adds up the ideal code length of each lane.
type bill struct {
	coder *Coder
	sampling.Lattice
	bits      []float32
	surprises *[probabilityOne + 1]float32
}

// surprises holds the bits that a symbol of each frequency takes.
var surprises = sync.OnceValue(func() *[probabilityOne + 1]float32 {
	var table [probabilityOne + 1]float32
	for f := 1; f < probabilityOne; f++ {
		table[f] = float32(probabilityBits - math.Log2(float64(f)))
	}
	return &table
})

func (b *bill) open(l Layout) {
	b.Lattice = sampling.NewLattice(l.Blocks)
	b.bits, b.surprises = resized(b.bits, b.Lanes), surprises()
	clear(b.bits)
}

func (b *bill) add(t token) {
	b.bits[t.lane] += b.surprises[b.coder.shares[t.symbol].size()] + b.surprises[b.coder.tails[t.tail].size()*(probabilityOne/tailOne)]
}

func (b *bill) take(tokens []token) {
	for _, t := range tokens {
		b.add(t)
	}
}

func (b *bill) takeAC(lanes []uint16, v *verdicts) (going int, escapes bool) {
	return takeOneByOne(b.add, lanes, v)
}

func (b *bill) sum(dst Prices) {
	regions, shift := b.coder.Regions(b.Blocks), b.coder.regionShift
	for row := range regions.Y {
		clear(dst.Bits[row*dst.Stride:][:regions.X])
	}
	for row := range b.Blocks.Y {
		for col, bits := range b.Row(b.bits, row) {
			dst.Bits[row>>shift*dst.Stride+col>>shift] += bits
		}
	}
}
