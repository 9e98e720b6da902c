package cpu

import (
	"github.com/sparsight/sparsight/pkg/kernel"
	"github.com/sparsight/sparsight/pkg/nn"
)

// Winograd's F(4×4, 3×3) turns a convolution into 36 matrix products, one for each point of a transformed 6×6 patch.
const (
	tileSide  = 4
	patchSide = 6
	points    = patchSide * patchSide

	groupTiles = 24  // a worker's tiles at a time: their planes stay in its own cache
	partTiles  = 128 // tiles summed into a filter's gradient at a time
)

func usesWinograd(size, stride int) bool { return size == 3 && stride == 1 }

// planes holds one matrix for each point, with a row for each tile.
type planes struct {
	data          []float32
	stride, width int
}

// planeStride pads a plane to an odd number of cache lines, so that a patch's 36 points fall in different cache sets.
func planeStride(rows, width int) int { return rows*width | kernel.Lanes }

func (m planes) plane(point int) []float32 { return m.data[point*m.stride:] }

func (m planes) square(row int) kernel.Square {
	return kernel.Square{Data: m.data[row*m.width:], Row: patchSide * m.stride, Col: m.stride}
}

// tiling cuts a tensor into 4×4 tiles, in raster order.
type tiling struct {
	nn.Tensor
	rows, cols int
}

func tiled(t nn.Tensor) tiling {
	return tiling{t, (t.Shape[1] + tileSide - 1) / tileSide, (t.Shape[2] + tileSide - 1) / tileSide}
}

func (t *tiling) count() int { return t.Shape[0] * t.rows * t.cols }

func (t *tiling) corner(tile int) corner {
	return corner{tile / t.cols / t.rows, tile / t.cols % t.rows * tileSide, tile % t.cols * tileSide}
}

func (t *tiling) index(at corner) int {
	return ((at.image*t.Shape[1]+at.row)*t.Shape[2] + at.col) * t.Shape[3]
}

// square addresses a tile with a margin. What lies outside its image counts as zero.
func (t *tiling) square(tile, margin int) kernel.Square {
	at := t.corner(tile)
	top, left := max(margin-at.row, 0), max(margin-at.col, 0)
	return kernel.Square{
		Data: t.Data[t.index(corner{at.image, at.row - margin + top, at.col - margin + left}):], Row: t.Shape[2] * t.Shape[3], Col: t.Shape[3],
		Top: uint8(top), Bottom: uint8(max(at.row+tileSide+margin-t.Shape[1], 0)),
		Left: uint8(left), Right: uint8(max(at.col+tileSide+margin-t.Shape[2], 0)),
	}
}

// rowsOf returns the whole rows of pixels that tiles [start, end) lie in, as far as there are any.
func (t *tiling) rowsOf(start, end int) []float32 {
	edge := func(tile int) int { return min(t.index(t.corner(tile)), len(t.Data)) }
	return t.Data[edge(start/t.cols*t.cols):edge(ceilDiv(end, t.cols)*t.cols)]
}

// piece returns the i-th of n equal pieces.
func piece(values []float32, i, n int) []float32 {
	return values[i*len(values)/n : (i+1)*len(values)/n]
}

func denseSquare(data []float32, side, width int) kernel.Square {
	return kernel.Square{Data: data, Row: side * width, Col: width}
}

// filterPlanes lays out a transformed filter, or its gradient: a matrix of inputs × outputs for each point.
func filterPlanes(data []float32, inputs, outputs int) planes {
	return planes{data, planeStride(inputs, outputs), outputs}
}

// taps addresses a filter from one of its input channels on.
func taps(filter nn.Tensor, input int) kernel.Square {
	return denseSquare(filter.Data[input*filter.Shape[3]:], 3, filter.Shape[2]*filter.Shape[3])
}

func (p *plan) winogradFilter(into *buffer, filter nn.Tensor) []float32 {
	inputs, outputs := filter.Shape[2], filter.Shape[3]
	spectrum := filterPlanes(into.sized(points*planeStride(p.words(inputs), outputs)), p.words(inputs), outputs)
	p.team.Spans(inputs, kernel.Lanes, func(_, start, end int) {
		if !p.paired {
			p.kernels.Transform(kernel.WinogradFilter, spectrum.square(start), taps(filter, start), (end-start)*outputs)
			return
		}
		for input := start; input < end; input += 2 {
			p.kernels.TransformPair(kernel.WinogradFilter, spectrum.square(input/2), taps(filter, input), taps(filter, input+1), outputs)
		}
	})
	return spectrum.data
}

func (p *plan) winograd(out, x nn.Tensor, spectrum []float32, after epilogue) {
	source, target := tiled(x), tiled(out)
	inputs, outputs := x.Shape.Channels(), out.Shape.Channels()
	depth := p.words(inputs)
	filter, finish := filterPlanes(spectrum, depth, outputs), p.inPlace(out, after)
	group := evenShare(target.count(), groupTiles, p.threads)
	productStride, patchStride := planeStride(group, outputs), planeStride(group, depth)
	firstPatch := overwritten(productStride, patchStride)
	p.team.Spans(target.count(), group, func(worker, start, end int) {
		scratch := p.workers[worker].sized(firstPatch + points*patchStride + tileSide*tileSide*outputs)
		products, patches := planes{scratch, productStride, outputs}, planes{scratch[firstPatch:], patchStride, depth}
		spare := patches.plane(points)
		for tile := start; tile < end; tile++ {
			if p.paired {
				p.kernels.TransformNarrow(patches.square(tile-start), source.square(tile, 1), inputs)
			} else {
				p.kernels.Transform(kernel.WinogradInput, patches.square(tile-start), source.square(tile, 1), inputs)
			}
		}
		ahead := [2][]float32{target.rowsOf(start, end), source.rowsOf(end, end+group)}
		for point := range points {
			p.kernels.Multiply(&kernel.Product{
				Ahead: piece(ahead[2*point/points], point%(points/2), points/2),
				M:     end - start, N: outputs, K: depth, Paired: p.paired, A: patches.plane(point), ARow: depth, ACol: 1,
				B: filter.plane(point), BRow: outputs, C: products.plane(point), CRow: outputs,
			})
		}
		for tile := start; tile < end; tile++ {
			p.writeTile(&target, tile, products.square(tile-start), spare, &finish, !after.empty())
		}
	})
}

// overwritten returns how far after the first plane of results an operand's planes start,
// if each result is to overwrite only planes that the products before it have finished with.
func overwritten(resultStride, operandStride int) int {
	return resultStride + (points-1)*max(resultStride-operandStride, 0)
}

func ceilDiv(n, d int) int { return (n + d - 1) / d }

// evenShare returns a span of at most limit that leaves every thread the same number of spans.
func evenShare(total, limit, threads int) int {
	return ceilDiv(total, ceilDiv(total, limit*threads)*threads)
}

func (p *plan) writeTile(target *tiling, tile int, products kernel.Square, spare []float32, finish *kernel.Blend, needsFinish bool) {
	at, channels := target.corner(tile), target.Shape[3]
	square := target.square(tile, 0)
	whole := square.Bottom == 0 && square.Right == 0
	if !whole {
		square = denseSquare(spare, tileSide, channels)
	}
	p.kernels.Transform(kernel.WinogradOutput, square, products, channels)
	values := min(tileSide, target.Shape[2]-at.col) * channels
	for i := range min(tileSide, target.Shape[1]-at.row) {
		start := target.index(corner{at.image, at.row + i, at.col})
		if !whole {
			copy(target.Data[start:start+values], spare[i*square.Row:])
		}
		if needsFinish {
			p.blendSpan(*finish, start, start+values)
		}
	}
}

// transformTiles writes tiles [start, end), from one of their channels on, as the rows of a right operand.
func (p *plan) transformTiles(t kernel.Transform, dst planes, source tiling, channel, margin, start, end int) {
	source.Data = source.Data[channel:]
	for row, tile := 0, start; tile < end; row, tile = row+1, tile+1 {
		first := source.square(tile, margin)
		if !p.paired {
			p.kernels.Transform(t, dst.square(row), first, dst.width)
			continue
		}
		second := kernel.Square{Top: patchSide} // all zeros
		if tile++; tile < end {
			second = source.square(tile, margin)
		}
		p.kernels.TransformPair(t, dst.square(row), first, second, dst.width)
	}
}

// winogradFilterGradient gives each worker a part of the tiles or, if there are too few, a slice of a part's input channels.
// Only the parts change the order of summing, and they depend on the shape alone.
func (p *plan) winogradFilterGradient(out, x, grad nn.Tensor) {
	source, gradient := tiled(x), tiled(grad)
	tiles, inputs, outputs := source.count(), x.Shape.Channels(), grad.Shape.Channels()
	part := evenShare(tiles, partTiles, 1)
	parts := ceilDiv(tiles, part)
	slice := kernel.Lanes * ceilDiv(inputs/kernel.Lanes, ceilDiv(p.threads, parts))
	slices, partials := ceilDiv(inputs, slice), p.partials(out, parts)
	p.team.For(parts*slices, func(worker, item int) {
		start, channel := item/slices*part, item%slices*slice
		end, width := min(start+part, tiles), min(slice, inputs-channel)
		rows := p.words(end - start)
		patchStride, gradStride, sumStride := planeStride(rows, width), planeStride(rows, outputs), planeStride(width, outputs)
		firstGrad := overwritten(sumStride, gradStride)
		scratch := p.workers[worker].sized(firstGrad + points*(gradStride+patchStride))
		sums, grads := planes{scratch, sumStride, outputs}, planes{scratch[firstGrad:], gradStride, outputs}
		patches := planes{grads.plane(points), patchStride, width}
		p.transformTiles(kernel.WinogradInput, patches, source, channel, 1, start, end)
		p.transformTiles(kernel.WinogradOutputGradient, grads, gradient, 0, 0, start, end)
		ahead := source.rowsOf(end, end+part)
		for point := range points {
			p.kernels.Multiply(&kernel.Product{
				Ahead: piece(ahead, point, points),
				M:     width, N: outputs, K: rows, Paired: p.paired, A: patches.plane(point), ARow: 1, ACol: width,
				B: grads.plane(point), BRow: outputs, C: sums.plane(point), CRow: outputs,
			})
		}
		partial := nn.Tensor{Shape: out.Shape, Data: partials[item/slices*len(out.Data):]}
		p.kernels.Transform(kernel.WinogradFilterGradient, taps(partial, channel), sums.square(0), width*outputs)
	})
	p.addUp(out, partials)
}
