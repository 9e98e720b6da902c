package cpu

import (
	"github.com/sparsight/sparsight/pkg/kernel"
	"github.com/sparsight/sparsight/pkg/nn"
	"github.com/sparsight/sparsight/pkg/parallel"
)

// Winograd's F(4×4, 3×3) turns a convolution into 36 matrix products, one for each point of a transformed 6×6 patch.
const (
	tileSide  = 4
	patchSide = 6
	points    = patchSide * patchSide

	groupTiles = 36  // a worker's tiles at a time: their planes stay in its own cache
	passTiles  = 256 // tiles summed into a filter's gradient at a time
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

func (p *plan) winogradFilter(into *buffer, filter nn.Tensor, f form) []float32 {
	inputs, outputs := filter.Shape[2], filter.Shape[3]
	spectrum := filterPlanes(into.sized(points*planeStride(f.words(inputs), outputs)), f.words(inputs), outputs)
	parallel.Spans(p.threads, inputs, kernel.Lanes, func(_, start, end int) {
		if !f.paired {
			p.kernels.Transform(kernel.WinogradFilter, spectrum.square(start), taps(filter, start), (end-start)*outputs)
			return
		}
		for input := start; input < end; input += 2 {
			p.kernels.TransformPair(kernel.WinogradFilter, spectrum.square(input/2), taps(filter, input), taps(filter, input+1), outputs)
		}
	})
	return spectrum.data
}

func (p *plan) winograd(out, x nn.Tensor, spectrum []float32, f form, after epilogue) {
	source, target := tiled(x), tiled(out)
	inputs, outputs := x.Shape.Channels(), out.Shape.Channels()
	depth := f.words(inputs)
	filter, finish := filterPlanes(spectrum, depth, outputs), p.inPlace(out, after)
	group := evenShare(target.count(), groupTiles, p.threads)
	productStride, patchStride := planeStride(group, outputs), planeStride(group, depth)
	// Products overwrite the patches that those before them have finished with.
	firstPatch := productStride + (points-1)*max(productStride-patchStride, 0)
	parallel.Spans(p.threads, target.count(), group, func(worker, start, end int) {
		scratch := p.workers[worker].sized(firstPatch + points*patchStride + tileSide*tileSide*outputs)
		products, patches := planes{scratch, productStride, outputs}, planes{scratch[firstPatch:], patchStride, depth}
		spare := patches.plane(points)
		for tile := start; tile < end; tile++ {
			if f.paired {
				p.kernels.TransformNarrow(patches.square(tile-start), source.square(tile, 1), inputs)
			} else {
				p.kernels.Transform(kernel.WinogradInput, patches.square(tile-start), source.square(tile, 1), inputs)
			}
		}
		for point := range points {
			p.kernels.Multiply(&kernel.Product{
				M: end - start, N: outputs, K: depth, Paired: f.paired, A: patches.plane(point), ARow: depth, ACol: 1,
				B: filter.plane(point), BRow: outputs, C: products.plane(point), CRow: outputs,
			})
		}
		for tile := start; tile < end; tile++ {
			p.writeTile(&target, tile, products.square(tile-start), spare, &finish, !after.empty())
		}
	})
}

// evenShare returns a span of at most limit that leaves every thread the same number of spans.
func evenShare(total, limit, threads int) int {
	spans := (total + limit*threads - 1) / (limit * threads) * threads
	return (total + spans - 1) / spans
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

// transformTiles writes tiles [start, end) as rows of a right operand, in the plan's form.
func (p *plan) transformTiles(t kernel.Transform, dst planes, row int, source *tiling, margin, start, end int) {
	for tile := start; tile < end; tile, row = tile+1, row+1 {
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

func (p *plan) winogradFilterGradient(out, x, grad nn.Tensor) {
	source, gradient := tiled(x), tiled(grad)
	inputs, outputs := x.Shape.Channels(), grad.Shape.Channels()
	pass := evenShare(source.count(), passTiles, 1)
	patchStride, gradStride := planeStride(p.words(pass), inputs), planeStride(p.words(pass), outputs)
	scratch := p.shared.sized(points * (patchStride + gradStride))
	patches, grads := planes{scratch, patchStride, inputs}, planes{scratch[points*patchStride:], gradStride, outputs}
	sums := filterPlanes(p.spectrum.sized(points*planeStride(inputs, outputs)), inputs, outputs)
	for first := 0; first < source.count(); first += pass {
		tiles := min(pass, source.count()-first)
		parallel.Spans(p.threads, tiles, 16, func(_, start, end int) {
			p.transformTiles(kernel.WinogradInput, patches, p.words(start), &source, 1, first+start, first+end)
			p.transformTiles(kernel.WinogradOutputGradient, grads, p.words(start), &gradient, 0, first+start, first+end)
		})
		parallel.For(p.threads, points, func(_, point int) {
			product := kernel.Product{
				M: inputs, N: outputs, K: p.words(tiles), Paired: p.paired, A: patches.plane(point), ARow: 1, ACol: inputs,
				B: grads.plane(point), BRow: outputs, C: sums.plane(point), CRow: outputs,
			}
			if first > 0 {
				product.Addend = product.C
			}
			p.kernels.Multiply(&product)
		})
	}
	parallel.Spans(p.threads, inputs, kernel.Lanes, func(_, start, end int) {
		p.kernels.Transform(kernel.WinogradFilterGradient, taps(out, start), sums.square(start), (end-start)*outputs)
	})
}
