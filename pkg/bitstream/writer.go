package bitstream

import (
	"slices"

	"github.com/sparsight/sparsight/pkg/sampling"
)

// Writer codes chunks, reusing its memory. It is not safe for concurrent use.
type Writer struct {
	coder *Coder
	neighbourhood
	layout Layout
	levels []uint8
	values []int16
	tokens []token
	starts []int // each block's first token
	words  []uint32
	// watchDC, if set, is called after each channel of each block.
	watchDC func(channel int)
}

// NewWriter returns a Writer that uses c's tables.
func (c *Coder) NewWriter() *Writer {
	return &Writer{coder: c, values: make([]int16, wholeEights(slices.Max(c.counts[:])))}
}

// Append quantises and codes a chunk.
func (w *Writer) Append(dst []byte, m *sampling.Measurements, l Layout) []byte {
	w.tokenise(m, l, nil)
	return appendTokens(dst, w.tokens, w.coder.distributions, &w.words)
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

// Rehearse makes the choices that Append would, and writes the values that a decoder would find.
func (w *Writer) Rehearse(dst Dense, m *sampling.Measurements, l Layout) { w.tokenise(m, l, &dst) }

// Replay goes through a decoded chunk, so that Bits can price it.
func (w *Writer) Replay(c *Chunk) {
	w.open(c.layout)
	for row := range c.layout.Blocks.Y {
		for col := range c.layout.Blocks.X {
			w.enter(col, row)
			sparse, _ := c.Block(col, row)
			for channel := range 3 {
				clear(w.values)
				count := 1
				for ; len(sparse) > 0 && sparse[0].Channel() == channel; sparse = sparse[1:] {
					count = sparse[0].Index() + 1
					w.values[count-1] = sparse[0].Quantised
				}
				w.channel(channel, w.values[:count], nil)
			}
		}
	}
}

// Bits writes the ideal code length of each region of the last chunk, with that of its grade. Rows of regions lie stride apart.
func (w *Writer) Bits(dst []float32, stride int) {
	c, blocks := w.coder, w.layout.Blocks
	regions := c.Regions(blocks)
	for row := range regions.Y {
		clear(dst[row*stride:][:regions.X])
	}
	grades := w.tokens[w.starts[0]-len(w.layout.Grades) : w.starts[0]]
	for i := range grades {
		dst[i/regions.X*stride+i%regions.X] = idealBits(grades[i:i+1], c.distributions)
	}
	end := len(w.tokens)
	for i, start := range slices.Backward(w.starts) {
		dst[i/blocks.X>>c.regionShift*stride+i%blocks.X>>c.regionShift] += idealBits(w.tokens[start:end], c.distributions)
		end = start
	}
}

func (w *Writer) open(l Layout) {
	regions := w.coder.Regions(l.Blocks)
	w.layout, w.levels = l, l.appendLevels(w.levels[:0], regions.X*regions.Y)
	w.tokens, w.starts = l.appendTokens(w.tokens[:0], regions.X), w.starts[:0]
	w.start(w.coder, &l)
}

// enter moves to a block, and returns its level.
func (w *Writer) enter(col, row int) uint8 {
	region := w.coder.Region(w.layout.Blocks, col, row)
	w.starts = append(w.starts, len(w.tokens))
	w.moveTo(col, row, w.layout.grade(region), w.coder.fixedSteps[w.levels[region]])
	return w.levels[region]
}

func (w *Writer) tokenise(m *sampling.Measurements, l Layout, dense *Dense) {
	c := w.coder
	w.open(l)
	for row := range l.Blocks.Y {
		for col := range l.Blocks.X {
			level := w.enter(col, row)
			var dst []float32
			if dense != nil {
				dst = dense.Block(col, row)
				clear(dst)
			}
			for channel := range 3 {
				exact := unrounded{m.Block(row*l.Blocks.X+col, channel), c.scales[channel], c.inverseSteps[level]}
				values := w.channel(channel, c.Quantise(w.values, exact.values, channel, level), &exact)
				if dense != nil {
					for k, v := range values[:min(len(values), dense.Reads[channel])] {
						dst[k] = c.Dequantise(v, channel, k, level)
					}
					dst = dst[dense.Reads[channel]:]
				}
			}
		}
	}
}

// channel writes the count, then the AC measurements, then DC, which they help to predict.
// Given the exact values, it may change the quantised ones to save bits. It returns those that it wrote.
func (w *Writer) channel(channel int, values []int16, exact *unrounded) []int16 {
	c, context := w.coder, w.countContext(channel)
	if exact != nil && len(values) > 1 {
		values = exact.trim(values, &c.distributions[context])
	}
	count, first := len(values), len(w.tokens)
	w.tokens = slices.Grow(w.tokens, count+1)[:first+count+1]
	tokens := w.tokens[first:]
	tokens[0] = numberToken(context, uint32(count-1))

	own, around := w.begin(channel, count)
	if count > 1 {
		own.low = [lowest]int16(values[1 : 1+lowest])
		own.energy = tokeniseAC(tokens, values, c.positions[w.tier][channel], own.magnitudes, around)
	}

	prediction, side, doubt := w.predictDC(channel, &c.taps[channel])
	context = w.dcContext(channel, doubt)
	residual := int(values[0]) - prediction
	if exact != nil && residual != 0 {
		residual = exact.pull(prediction, residual, side, &c.distributions[context])
		values[0] = int16(prediction + residual)
	}
	tokens[count] = numberToken(context, zigzag(side*residual))
	own.setDC(int(values[0]), residual)
	if w.watchDC != nil {
		w.watchDC(channel)
	}
	return values
}

func tokeniseAC(tokens []token, values []int16, positions []position, magnitudes *magnitudes, around []uint8) (energy int) {
	count := len(values)
	tokens, positions, around = tokens[:count], positions[:count], around[:count]
	end := uint8(octaves(count) + 1)
	for k := 1; k < count; k++ {
		if k == count-1 {
			end--
		}
		negative := int32(values[k]) >> 31
		magnitude := uint32(int32(values[k]) ^ negative - negative)
		t := numberToken(positions[k].acContext(magnitudes, end, around[k]), magnitude)
		t.raw |= uint16(negative&1) << (t.width & 15)
		t.width += uint8(-magnitude >> 31)
		tokens[k] = t
		magnitudes[k%maxCount], energy = uint8(min(magnitude, maxMagnitude)), energy+int(magnitude)
	}
	return energy
}
