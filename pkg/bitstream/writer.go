package bitstream

import (
	"image"
	"slices"

	"github.com/sparsight/sparsight/pkg/sampling"
)

// Writer codes chunks, reusing its memory. It is not safe for concurrent use.
type Writer struct {
	coder *Coder
	neighbourhood
	values []int16
	tokens []token
	words  []uint32
	// watchDC, if set, is called after each channel of each block.
	watchDC func(channel int)
}

// NewWriter returns a Writer that uses c's tables.
func (c *Coder) NewWriter() *Writer {
	return &Writer{coder: c, values: make([]int16, wholeEights(slices.Max(c.counts[:])))}
}

// Append quantises and codes a chunk with the given columns and rows of blocks.
// levels has an entry for each of its Regions, in raster order.
func (w *Writer) Append(dst []byte, m *sampling.Measurements, blocks image.Point, levels []uint8) []byte {
	w.tokenise(m, blocks, levels)
	return appendTokens(dst, w.tokens, w.coder.distributions, &w.words)
}

func (w *Writer) tokenise(m *sampling.Measurements, blocks image.Point, levels []uint8) {
	c := w.coder
	w.tokens = w.tokens[:0]
	regionCols := c.Regions(blocks).X
	for i, level := range levels {
		context, prediction := levelContext(levels, i, regionCols)
		w.tokens = append(w.tokens, numberToken(context, zigzag(int(level)-prediction)))
	}
	w.start(c, blocks.X)
	for row := range blocks.Y {
		for col := range blocks.X {
			w.moveTo(col, row)
			level := levels[c.Region(blocks, col, row)]
			for channel := range 3 {
				w.channel(channel, c.Quantise(w.values, m.Block(row*blocks.X+col, channel), channel, level), level)
			}
		}
	}
}

// channel writes the count, then the AC measurements, then DC, which they help to predict.
func (w *Writer) channel(channel int, values []int16, level uint8) {
	count, first := len(values), len(w.tokens)
	w.tokens = slices.Grow(w.tokens, count+1)[:first+count+1]
	tokens := w.tokens[first:]
	tokens[0] = numberToken(w.countContext(channel), uint32(count-1))

	own, around := w.begin(channel, count, w.coder.fixedSteps[level])
	if count > 1 {
		own.low = [lowest]int16(values[1 : 1+lowest])
		own.energy = tokeniseAC(tokens, values, w.coder.positions[channel], own.magnitudes, around)
	}

	prediction, side := w.predictDC(channel, &w.coder.taps[channel])
	residual := int(values[0]) - prediction
	tokens[count] = numberToken(w.dcContext(channel), zigzag(side*residual))
	own.setDC(int(values[0]), residual)
	if w.watchDC != nil {
		w.watchDC(channel)
	}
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
