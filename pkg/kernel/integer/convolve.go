package integer

import (
	"encoding/binary"
	"unsafe"
)

// Convolution is a run of pixels along one row of a result, or along two with a paired filter.
// It holds scratch memory, so keep one for each goroutine.
type Convolution struct {
	Filter *Filter
	Finish *Finish
	Pixels int
	// X starts at the first pixel's top left tap, and its borders hold zeros' bytes.
	X           []byte
	XStep, XRow int
	// Rows[1] is empty unless the filter is paired, and may be then too.
	Rows [2]Row

	combined []byte
}

// Row is where a run's results go: to Floats if there are any, and else to Bytes. Neither overlaps what is read.
type Row struct {
	Bytes  []byte
	Floats []float32
	Addend []byte // or nil
}

func (r *Row) empty() bool { return r.Bytes == nil && r.Floats == nil }

// addresses returns those of a value and its addend, each nil if absent.
func (r *Row) addresses(at int) (out, addend *byte) {
	if r.Addend != nil {
		addend = &r.Addend[at]
	}
	switch {
	case r.Floats != nil:
		out = (*byte)(unsafe.Pointer(&r.Floats[at]))
	case r.Bytes != nil:
		out = &r.Bytes[at]
	}
	return out, addend
}

// pairedPixels keeps the combined rows in the first cache.
const pairedPixels = 48

// Convolve computes c.
func (s *Set) Convolve(c *Convolution) {
	f, upper, lower := c.Filter, &c.Rows[0], &c.Rows[1]
	unlike := !lower.empty() && ((upper.Floats == nil) != (lower.Floats == nil) || (upper.Addend == nil) != (lower.Addend == nil))
	if c.Pixels < 1 || min(c.XStep, c.XRow) < 0 || len(f.Steps) != c.Finish.channels() || upper.empty() || unlike || f.paired && c.XStep != f.inputs {
		panic("integer: bad convolution")
	}
	upper.addresses(c.Pixels*len(f.Steps) - 1)
	lower.addresses(c.Pixels*len(f.Steps) - 1)
	if !f.paired {
		xRow := c.XRow
		if f.fine {
			xRow = 0
		}
		_ = c.X[(f.rows-1)*xRow+(c.Pixels-1)*c.XStep+f.depth-1]
		s.strips(c, c.X, xRow, 0, c.Pixels)
		return
	}
	lastRow := 3 * c.XRow
	if lower.empty() {
		lastRow = 0 // any row will do
	}
	if most := 4 * (2*pairedPixels + 2) * f.inputs; len(c.combined) < most {
		c.combined = make([]byte, most)
	}
	for start := 0; start < c.Pixels; {
		pixels := c.Pixels - start
		if pixels >= 2*pairedPixels {
			pixels = pairedPixels
		}
		x, length := c.X[start*f.inputs:], (pixels+2)*f.inputs
		_ = x[max(lastRow, 2*c.XRow)+length-1]
		if s.combine == nil {
			combine(c.combined, x, length, c.XRow, lastRow)
		} else {
			s.combine(&c.combined[0], &x[0], length, c.XRow, lastRow)
		}
		s.strips(c, c.combined, length, start, pixels)
		start += pixels
	}
}

// combine makes d1 + d2, d1 − d2, d0 − d2 and d3 − d1 of four rows, with 128 added to the differences.
// Eight bytes ride in a word, since 7 bits never carry.
func combine(dst, x []byte, length, xRow, lastRow int) {
	const half = 0x8080808080808080
	load, store := binary.LittleEndian.Uint64, binary.LittleEndian.PutUint64
	for i := 0; i < length; i += 8 {
		d0, d1, d2, d3 := load(x[i:]), load(x[xRow+i:]), load(x[2*xRow+i:]), load(x[lastRow+i:])
		store(dst[i:], d1+d2)
		store(dst[length+i:], d1+half-d2)
		store(dst[2*length+i:], d0+half-d2)
		store(dst[3*length+i:], d3+half-d1)
	}
}

// strips makes the given pixels of c, a few panels at a time. x starts at the first of them.
func (s *Set) strips(c *Convolution, x []byte, xRow, start, pixels int) {
	f := c.Filter
	if s.portable() {
		c.portable(x, xRow, start, pixels)
		return
	}
	rows := f.rows
	if f.paired {
		rows = 1 // for each of the four sums
	}
	for p, panels := 0, 0; p < len(f.offsets); p += panels {
		left := len(f.offsets) - p
		if panels = min(left, len(s.tiles)); left == len(s.tiles)+1 && panels > 1 {
			panels-- // avoids a narrow, slow last strip
		}
		tiles := s.tiles[panels-1]
		for done := 0; done < pixels; {
			t := choose(tiles, pixels-done, pixels)
			done = min(done, pixels-t.pixels) // the last tile may go over some pixels again
			count, at := (pixels-done)/t.pixels, (start+done)*len(f.Steps)+p*Panel
			out, addend := c.Rows[0].addresses(at)
			out2, addend2 := c.Rows[1].addresses(at)
			t.run(&x[done*c.XStep], &f.packed[p*f.panelBytes()], &f.offsets[p][0][0], &c.Finish.panels[p].scale[0], out, out2, addend, addend2,
				count, rows, f.depth, c.XStep, xRow, f.panelBytes(), len(f.Steps), c.Finish.top, f.paired, c.Rows[0].Floats != nil)
			done += count * t.pixels
		}
	}
}

// choose returns the shortest tile that covers what is left of a run, or else the tallest that fits in the run.
func choose(tiles []tile, left, run int) *tile {
	for len(tiles) > 1 && (tiles[0].pixels > run || tiles[1].pixels >= left) {
		tiles = tiles[1:]
	}
	return &tiles[0]
}

func (c *Convolution) portable(x []byte, xRow, start, pixels int) {
	f := c.Filter
	for pixel := range pixels {
		for p := range f.offsets {
			add := func(sums *[Panel]int32, row int) {
				accumulate(sums, x[row*xRow+pixel*c.XStep:][:f.depth], f.packed[(p*f.rows+row)*f.depth*Panel:])
			}
			upper, lower := f.offsets[p][0], f.offsets[p][1]
			if f.paired {
				add(&upper, 0)
				add(&lower, 1)
				for i := range upper {
					upper[i], lower[i] = upper[i]+lower[i], upper[i]-lower[i]
				}
				add(&upper, 2)
				add(&lower, 3)
				c.store(&c.Rows[1], &lower, start+pixel, p)
			} else {
				for row := range f.rows {
					add(&upper, row)
				}
			}
			c.store(&c.Rows[0], &upper, start+pixel, p)
		}
	}
}

func accumulate(sums *[Panel]int32, x []byte, weights []int8) {
	for ; len(x) >= group; x, weights = x[group:], weights[group*Panel:] {
		a, b, c, d, w := int32(x[0]), int32(x[1]), int32(x[2]), int32(x[3]), (*[group * Panel]int8)(weights)
		for i := range sums {
			sums[i] += a*int32(w[group*i]) + b*int32(w[group*i+1]) + c*int32(w[group*i+2]) + d*int32(w[group*i+3])
		}
	}
}

func (c *Convolution) store(r *Row, sums *[Panel]int32, pixel, panel int) {
	for i, sum := range sums {
		channel := panel*Panel + i
		at, addend := pixel*c.Finish.channels()+channel, byte(0)
		if r.Addend != nil {
			addend = r.Addend[at]
		}
		switch v := c.Finish.result(channel, float32(sum), addend); {
		case r.Floats != nil:
			r.Floats[at] = v
		case r.Bytes != nil:
			r.Bytes[at] = c.Finish.narrow(v)
		}
	}
}
