package bitstream

import (
	"errors"
	"image"
	"slices"

	"github.com/sparsight/sparsight/pkg/kernel"
)

var (
	errRange   = errors.New("it holds a number that is out of range")
	errShort   = errors.New("it ends before its last block")
	errLeftOut = errors.New("it does not end with its last block")
)

// Value is a quantised measurement.
type Value struct {
	place     uint16
	Quantised int16
}

const indexBits = 12

// Channel returns the colour channel that v belongs to.
func (v Value) Channel() int { return int(v.place >> indexBits) }

// Index returns v's row in its channel's projection.
func (v Value) Index() int { return int(v.place % (1 << indexBits)) }

// Chunk is a decoded chunk. It keeps only values that are not zero, so its size follows that of the bytes.
type Chunk struct {
	// Levels has an entry for each region, in raster order.
	Levels []uint8
	// Sent is the sum of the blocks' counts.
	Sent int

	values []Value
	starts []uint32
	layout Layout
	coder  *Coder
}

// NonZero returns how many measurements are not zero.
func (c *Chunk) NonZero() int { return len(c.values) }

// Block returns the values that are not zero, and the level, of the block in the given column and row.
func (c *Chunk) Block(col, row int) ([]Value, uint8) {
	i := row*c.layout.Blocks.X + col
	return c.values[c.starts[i]:c.starts[i+1]], c.Levels[c.coder.Region(c.layout.Blocks, col, row)]
}

// Grade returns that of the block in the given column and row. It is zero in a chunk without grades.
func (c *Chunk) Grade(col, row int) uint8 {
	return c.layout.grade(c.coder.Region(c.layout.Blocks, col, row))
}

// Reader decodes chunks, reusing its memory. It is not safe for concurrent use.
type Reader struct {
	coder *Coder
	neighbourhood
	source
	values []Value
	dense  []int16
}

// NewReader returns a Reader that uses c's tables.
func (c *Coder) NewReader() *Reader {
	return &Reader{coder: c, dense: make([]int16, max(slices.Max(c.counts[:]), 1+lowest))}
}

// Read decodes a chunk with the given columns and rows of blocks, in the memory of another unless that is nil.
func (r *Reader) Read(data []byte, blocks image.Point, chunk *Chunk) (*Chunk, error) {
	c := r.coder
	regions := c.Regions(blocks)
	if chunk == nil {
		chunk = new(Chunk)
	}
	*chunk = Chunk{
		Levels: slices.Grow(chunk.Levels[:0], regions.X*regions.Y), values: chunk.values[:0],
		starts: append(slices.Grow(chunk.starts[:0], blocks.X*blocks.Y+1), 0), layout: Layout{Blocks: blocks, Grades: chunk.layout.Grades[:0]}, coder: c,
	}
	r.source = newSource(data)
	r.values = slices.Grow(r.values[:0], min(2*len(data)+3*blocks.X*blocks.Y, 1<<18))
	if !chunk.layout.read(&r.source, c.distributions, regions) {
		return nil, errRange
	}
	chunk.Levels = chunk.layout.appendLevels(chunk.Levels, regions.X*regions.Y)
	r.start(c, &chunk.layout)
	for row := range blocks.Y {
		for col := range blocks.X {
			region := c.Region(blocks, col, row)
			r.moveTo(col, row, chunk.layout.grade(region), c.fixedSteps[chunk.Levels[region]])
			for channel := range 3 {
				if !r.channel(channel) {
					return nil, errRange
				}
				chunk.Sent += r.own[channel].count
			}
			if r.overrun() {
				return nil, errShort
			}
			chunk.starts = append(chunk.starts, uint32(len(r.values)))
		}
	}
	if !r.finished() {
		return nil, errLeftOut
	}
	chunk.values = append(chunk.values, r.values...)
	return chunk, nil
}

// channel mirrors Writer.channel, and reports whether all that it read was in range.
func (r *Reader) channel(channel int) bool {
	c := r.coder
	count := 1 + r.number(&c.distributions[r.countContext(channel)])
	if count > c.counts[channel] {
		return false
	}
	own, around := r.begin(channel, count)
	values := r.dense[:count]
	if count > 1 {
		*(*[lowest]int16)(r.dense[1:]) = [lowest]int16{}
		if own.energy = r.readAC(values, c.positions[r.tier][channel], own.magnitudes, around); own.energy < 0 || values[count-1] == 0 {
			return false
		}
		own.low = [lowest]int16(r.dense[1:])
	}

	prediction, side, doubt := r.predictDC(channel, &c.taps[channel])
	residual := side * unzigzag(r.number(&c.distributions[r.dcContext(channel, doubt)]))
	dc := prediction + residual
	own.setDC(dc, residual)
	values[0] = int16(dc)

	kept := len(r.values)
	all := slices.Grow(r.values, count)[:kept+count]
	for k, v := range values {
		all[kept] = Value{uint16(channel<<indexBits | k), v}
		kept += int(-uint32(uint16(v)) >> 31)
	}
	r.values = all[:kept]
	return max(dc, -dc) <= kernel.MaxQuantised
}

// readAC mirrors tokeniseAC. Its result is negative if a value is out of range.
func (r *Reader) readAC(values []int16, positions []position, magnitudes *magnitudes, around []uint8) (energy int) {
	count, x, distributions := len(values), r.x, r.coder.distributions
	positions, around = positions[:count], around[:count]
	end := uint8(octaves(count) + 1)
	for k := 1; k < count; k++ {
		if k == count-1 {
			end--
		}
		var magnitude uint32
		magnitude, x = distributions[positions[k].acContext(magnitudes, end, around[k])].symbol(x)
		if magnitude >= directSymbols {
			if magnitude, x = refine(magnitude, x); magnitude > kernel.MaxQuantised {
				return -1
			}
		}
		// A sign follows all but zero. Arithmetic does this faster than a branch that cannot be predicted.
		signed := -magnitude >> 31
		negative := uint32(x) & signed
		values[k], x = int16(magnitude^-negative+negative), r.refilled(x>>signed)
		magnitudes[k%maxCount], energy = uint8(min(magnitude, maxMagnitude)), energy+int(magnitude)
	}
	r.x = x
	return energy
}
