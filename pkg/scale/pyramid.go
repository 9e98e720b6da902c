package scale

import (
	"image"
	"math"
	"slices"
	"sync"

	"github.com/sparsight/sparsight/pkg/engine"
	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/kernel"
	"github.com/sparsight/sparsight/pkg/sampling"
)

// negligible is the size below which a level's measurement is dropped. A network takes less time over zeros, and
// has been trained on a quantiser that drops far more.
const negligible = 4

// Mirror says which axes are reversed.
type Mirror uint8

// The axes, and the number of their combinations.
const (
	MirrorX Mirror = 1 << iota
	MirrorY

	Mirrors = 4
)

// View is one way to see a frame.
type View struct {
	Level  Level
	Mirror Mirror
}

// Pyramid gives the measurements that an encoder would have made of a resized or mirrored image. Both are linear in
// the pixels, so a small matrix takes each block's measurements to those of the blocks that it falls in.
// It is safe for concurrent use.
type Pyramid struct {
	reads, widths [3]int // widths are reads, padded for the kernel
	maps          [Levels][Mirrors]func() *blockMap
	scratch       sync.Pool
}

// blockMap takes a square of gathers×gathers blocks to one of spreads×spreads. One of the two is 1.
type blockMap struct {
	gathers, spreads int
	// matrices has, for each place in the larger square and each channel, a row for each measurement that has an effect.
	matrices [][3][]float32
}

// NewPyramid serves a network that reads so many of each channel's measurements.
func NewPyramid(projection *sampling.Projection, reads [3]int) *Pyramid {
	p := &Pyramid{reads: reads}
	for c, count := range reads {
		p.widths[c] = (count + kernel.Lanes - 1) / kernel.Lanes * kernel.Lanes
	}
	for level := range All.Each() {
		for mirror := range Mirror(Mirrors) {
			p.maps[level][mirror] = sync.OnceValue(func() *blockMap { return p.newMap(projection, View{level, mirror}) })
		}
	}
	p.scratch.New = func() any { return new(rowScratch) }
	return p
}

// resampler returns the to×from matrix that resizes a line by its cosine series, which neither blurs nor aliases.
func resampler(to, from int, reversed bool) []float64 {
	matrix := make([]float64, to*from)
	wave := func(u, x, length int) float64 { return math.Cos(math.Pi * float64(u*(2*x+1)) / float64(2*length)) }
	for i := range matrix {
		out, in := i/from, i%from
		if reversed {
			in = from - 1 - in
		}
		for u := range min(to, from) {
			matrix[i] += float64(min(u, 1)+1) / float64(from) * wave(u, out, to) * wave(u, in, from)
		}
	}
	return matrix
}

// resized returns a square pattern of from pixels a side, at another size.
func resized(pattern []float32, across, down []float64, to, from int) []float32 {
	wide, result := make([]float64, from*to), make([]float32, to*to)
	for i := range wide {
		for x, weight := range across[i%to*from:][:from] {
			wide[i] += weight * float64(pattern[i/to*from+x])
		}
	}
	for i := range result {
		var sum float64
		for y, weight := range down[i/to*from:][:from] {
			sum += weight * wide[y*to+i%to]
		}
		result[i] = float32(sum)
	}
	return result
}

func (p *Pyramid) newMap(projection *sampling.Projection, v View) *blockMap {
	block := projection.BlockSize
	side := block * 2 >> v.Level // of a block, once resized
	m := &blockMap{gathers: max(block/side, 1), spreads: max(side/block, 1)}
	places, part := m.gathers*m.spreads, min(side, block)
	m.matrices = make([][3][]float32, places*places)
	across, down := resampler(side, block, v.Mirror&MirrorX != 0), resampler(side, block, v.Mirror&MirrorY != 0)
	for c, count := range p.reads {
		var patterns []float32
		for k := range count {
			pattern := resized(projection.Rows[c][k*block*block:], across, down, side, block)
			patterns = append(patterns, pattern...)
		}
		for count > 0 && !slices.ContainsFunc(patterns[(count-1)*side*side:][:side*side], func(v float32) bool { return v*v > 1e-10 }) {
			count-- // too fine to survive
		}
		for place := range m.matrices {
			// The place is that of the part within the resized block, or within the block that measures it.
			corner := image.Pt(place%places, place/places).Mul(part)
			from, to := corner.Y%side*side+corner.X%side, corner.Y%block*block+corner.X%block
			matrix, measurers := make([]float32, count*p.widths[c]), make([]float32, part*p.widths[c])
			for y := range part {
				for i := range part * p.reads[c] {
					measurers[i%part*p.widths[c]+i/part] = projection.Rows[c][i/part*block*block+to+y*block+i%part]
				}
				kernel.Best().Multiply(&kernel.Product{
					M: count, N: p.widths[c], K: part, A: patterns[min(from+y*side, len(patterns)):], ARow: side * side, ACol: 1,
					B: measurers, BRow: p.widths[c], C: matrix, CRow: p.widths[c], Addend: matrix,
				})
			}
			m.matrices[place][c] = matrix
		}
	}
	return m
}

type rowScratch struct{ in, out []float32 }

// Append adds the entries of some of a level's blocks, whose corners must be even. A mirror acts within those blocks.
func (p *Pyramid) Append(entries []engine.Entry, from *frame.Decoded, v View, blocks image.Rectangle) []engine.Entry {
	if v == (View{Level: Native}) {
		for i, value := range from.NonZero(blocks.Min.X, blocks.Min.Y, blocks.Dx(), blocks.Dy(), p.reads) {
			entries = append(entries, engine.Entry{Index: uint32(i), Value: value})
		}
		return entries
	}
	s := p.scratch.Get().(*rowScratch)
	defer p.scratch.Put(s)
	m, source := p.maps[v.Level][v.Mirror](), v.Level.ToFrame(blocks)
	depth, width, places := p.reads[0]+p.reads[1]+p.reads[2], p.widths[0]+p.widths[1]+p.widths[2], m.gathers*m.spreads
	for row := range blocks.Dy() {
		s.out = cleared(s.out, blocks.Dx()*width)
		for y := range m.gathers {
			lengths := p.readRow(s, from, source, row/m.spreads*m.gathers+y, v.Mirror)
			for x := range places {
				in, out := s.in[x%m.gathers*depth:], s.out[x%m.spreads*width:]
				for c, matrix := range m.matrices[(y+row%m.spreads)*places+x] {
					if k := min(lengths[c], len(matrix)/max(p.widths[c], 1)); k > 0 {
						kernel.Best().Multiply(&kernel.Product{
							M: blocks.Dx() / m.spreads, N: p.widths[c], K: k, A: in, ARow: m.gathers * depth, ACol: 1,
							B: matrix, BRow: p.widths[c], C: out, CRow: m.spreads * width, Addend: out,
						})
					}
					in, out = in[p.reads[c]:], out[p.widths[c]:]
				}
			}
		}
		entries = p.appendRow(entries, s.out, row*blocks.Dx()*depth)
	}
	return entries
}

// readRow makes a row of the source's blocks dense, and returns how many of each channel's measurements any of them uses.
func (p *Pyramid) readRow(s *rowScratch, from *frame.Decoded, source image.Rectangle, row int, mirror Mirror) (lengths [3]int) {
	depth := p.reads[0] + p.reads[1] + p.reads[2]
	if mirror&MirrorY != 0 {
		row = source.Dy() - 1 - row
	}
	s.in = cleared(s.in, source.Dx()*depth)
	for i, value := range from.NonZero(source.Min.X, source.Min.Y+row, source.Dx(), 1, p.reads) {
		col, k, c := i/depth, i%depth, 0
		if mirror&MirrorX != 0 {
			col = source.Dx() - 1 - col
		}
		for s.in[col*depth+k] = value; k >= p.reads[c]; c++ {
			k -= p.reads[c]
		}
		lengths[c] = max(lengths[c], k+1)
	}
	return lengths
}

func (p *Pyramid) appendRow(entries []engine.Entry, values []float32, index int) []engine.Entry {
	n := len(entries)
	entries = slices.Grow(entries, len(values))[:n+len(values)]
	for len(values) > 0 {
		for c, count := range p.reads {
			for k, v := range values[:count] {
				// Written before it is judged, which leaves no branch to mispredict.
				if entries[n] = (engine.Entry{Index: uint32(index + k), Value: v}); math.Float32bits(v)<<1 >= math.Float32bits(negligible)<<1 {
					n++
				}
			}
			values, index = values[p.widths[c]:], index+count
		}
	}
	return entries[:n]
}
