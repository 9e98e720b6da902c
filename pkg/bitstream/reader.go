package bitstream

import (
	"errors"
	"image"
	"math/bits"
	"slices"

	"github.com/sparsight/sparsight/pkg/kernel/lanewise"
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
	sheet
	in source
	// found holds the values that are not zero: each channel's DCs, then its other measurements in order.
	found []laneValue
	dcsAt [3]int
	ends  []uint32
}

type laneValue struct {
	Value
	lane uint16
}

// NewReader returns a Reader that uses c's tables.
func (c *Coder) NewReader() *Reader { return &Reader{sheet: newSheet(c), in: source{coder: c}} }

// Read decodes a chunk with the given columns and rows of blocks, in the memory of another unless that is nil.
func (r *Reader) Read(data []byte, blocks image.Point, chunk *Chunk) (*Chunk, error) {
	if chunk == nil {
		chunk = new(Chunk)
	}
	chunk.Sent, chunk.coder, chunk.layout = 0, r.coder, Layout{Blocks: blocks, Grades: chunk.layout.Grades[:0]}
	regions := r.coder.Regions(blocks)
	r.in.open(data)
	defer r.in.open(nil)
	if !chunk.layout.read(&r.in, regions) {
		return nil, errRange
	}
	chunk.Levels = chunk.layout.appendLevels(chunk.Levels[:0], regions.X*regions.Y)
	r.open(&chunk.layout, chunk.Levels)
	r.found = r.found[:0]
	for channel := range 3 {
		if !r.channel(channel) {
			return nil, r.failure()
		}
		for _, count := range r.counts[channel] {
			chunk.Sent += int(count)
		}
	}
	if r.walk = (dcWalk{in: &r.in}); !r.walkDCs() || r.in.overrun() {
		return nil, r.failure()
	}
	for channel, first := range r.dcsAt {
		for lane, dc := range r.dcLanes[channel].values {
			r.found[first+lane] = laneValue{Value{uint16(channel << indexBits), dc}, uint16(lane)}
		}
	}
	if !r.in.finished() {
		return nil, errLeftOut
	}
	r.sortInto(chunk)
	return chunk, nil
}

func (r *Reader) failure() error {
	if r.in.overrun() {
		return errShort
	}
	return errRange
}

// channel mirrors Writer.channel, and reports whether all that it read was in range.
func (r *Reader) channel(channel int) bool {
	if _, ok := r.walkCounts(channel, &r.in, nil); !ok {
		return false
	}
	r.dcsAt[channel] = len(r.found)
	r.found = slices.Grow(r.found, r.Lanes)[:len(r.found)+r.Lanes]
	for k, depth := 1, r.beginAC(channel); k < depth; k++ {
		p := r.moveTo(channel, k)
		for parity, lanes := range r.active {
			if len(lanes) == 0 {
				continue
			}
			if r.classify(channel, k, p, r.blank()); !r.readAC(&r.active[parity], channel, k) || r.in.overrun() {
				return false
			}
		}
	}
	r.endAC(channel)
	return true
}

// readAC mirrors Writer.writeAC.
func (r *Reader) readAC(active *[]uint16, channel, k int) bool {
	first, lanes := len(r.found), *active
	r.found = slices.Grow(r.found, len(lanes))[:first+len(lanes)]
	found := r.found[first:]
	r.in.magnitudes(found, lanes, r.verdicts)
	plane, counts, kept, going := r.plane(channel, k), r.counts[channel], 0, 0
	for _, f := range found {
		value, lane := int(f.Quantised), f.lane
		if abs(value) == escape {
			magnitude := escape + r.in.number(excessContext(r.sizes[lane]))
			if magnitude > lanewise.MaxQuantised {
				return false
			}
			value = value / escape * magnitude
		}
		// A count runs to the last measurement that is not zero.
		more, signed := int(uint32(k+1-int(counts[lane]))>>31), int(uint32(-abs(value))>>31)
		if more|signed == 0 {
			return false
		}
		limit := int(r.limits[lane])
		plane[lane] = int16(min(max(value, -limit), limit)) * r.ratios[lane]
		found[kept], lanes[going] = laneValue{Value{uint16(channel<<indexBits | k), int16(value)}, lane}, lane
		kept, going = kept+signed, going+more
	}
	r.found, *active = r.found[:first+kept], lanes[:going]
	return true
}

// magnitudes reads a value up to the escape for each lane, given the symbol and the sign that zero would have.
func (s *source) magnitudes(dst []laneValue, lanes []uint16, v *verdicts) {
	c, code, span := s.coder, s.code, s.span
	dst = dst[:len(lanes)]
	for i, lane := range lanes {
		first, sign := v.of(lane)
		shares, unit := (*[lanewise.Magnitudes]share)(c.shares[first:]), span>>stepBits
		magnitude := early((*[likeliest + 1]share)(shares[:]), code>>1, unit<<(tailBits-1))
		class := magnitude
		if magnitude == likeliest {
			magnitude, class = late(shares[:], code, unit), lanewise.SignMagnitudes-1
		}
		symbol := shares[magnitude%lanewise.Magnitudes]
		code, unit = code-unit<<tailBits*symbol.start(), unit*symbol.size()
		// Of each pair of tails, the first agrees with the lean. Zero's sign tells whether that is negative.
		negative := uint64(sign & 1)
		span = unit * c.tails[(uint64(sign&^1)+2*class)%tails].size()
		_, agrees := bits.Sub64(code, span, 0)
		differs := agrees - 1
		code, span, negative = code-span&differs, span+(unit<<tailBits-2*span)&differs, (negative^differs)&1
		dst[i] = laneValue{Value{Quantised: int16(magnitude ^ -negative + negative)}, lane}
		if span < refillBelow {
			// Only in a damaged stream can zero seem to differ, which leaves no range.
			code, span = code<<32|s.word(), max(span, 1)<<32
		}
	}
	s.code, s.span = code, span
}

// sortInto gives a chunk its values, block by block.
func (r *Reader) sortInto(chunk *Chunk) {
	r.ends = resized(r.ends, r.Lanes)
	clear(r.ends)
	kept := 0
	for _, f := range r.found {
		signed := -uint32(uint16(f.Quantised)) >> 31
		r.found[kept] = f
		r.ends[f.lane] += signed
		kept += int(signed)
	}
	chunk.values, chunk.starts = resized(chunk.values, kept), append(slices.Grow(chunk.starts[:0], r.Lanes), 0)
	var start uint32
	for row := range r.Blocks.Y {
		for lane := row * r.Stride; lane < row*r.Stride+r.Blocks.X; lane++ {
			start, r.ends[lane] = start+r.ends[lane], start
			chunk.starts = append(chunk.starts, start)
		}
	}
	for _, f := range r.found[:kept] {
		chunk.values[r.ends[f.lane]] = f.Value
		r.ends[f.lane]++
	}
}
