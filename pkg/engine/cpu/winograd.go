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

// inPlace addresses a square within the tensor, if all of it lies inside.
func (t *tiling) inPlace(at corner, side int) (kernel.Square, bool) {
	if at.row < 0 || at.col < 0 || at.row+side > t.Shape[1] || at.col+side > t.Shape[2] {
		return kernel.Square{}, false
	}
	return kernel.Square{Data: t.Data[t.index(at):], Row: t.Shape[2] * t.Shape[3], Col: t.Shape[3]}, true
}

// read addresses a tile with a margin, through a padded copy in spare if it crosses the edge.
func (t *tiling) read(tile, margin int, spare []float32) kernel.Square {
	at, side := t.corner(tile), tileSide+2*margin
	at.row, at.col = at.row-margin, at.col-margin
	if square, ok := t.inPlace(at, side); ok {
		return square
	}
	gather(spare, t.Tensor, at, side)
	return denseSquare(spare, side, t.Shape[3])
}

func denseSquare(data []float32, side, width int) kernel.Square {
	return kernel.Square{Data: data, Row: side * width, Col: width}
}

// filterPlanes lays out a transformed filter, or its gradient: a matrix of inputs × outputs for each point.
func filterPlanes(data []float32, inputs, outputs int) planes {
	return planes{data, planeStride(inputs, outputs), outputs}
}

// eachFilterSpan shares out the rows of a filter's matrices, with the squares that hold them before and after the transform.
func (p *plan) eachFilterSpan(filter nn.Tensor, spectrum planes, visit func(taps, spectrum kernel.Square, width int)) {
	inputs, outputs := filter.Shape[2], filter.Shape[3]
	parallel.Spans(p.threads, inputs, 16, func(_, start, end int) {
		visit(denseSquare(filter.Data[start*outputs:], 3, inputs*outputs), spectrum.square(start), (end-start)*outputs)
	})
}

func (p *plan) winogradFilter(into *buffer, filter nn.Tensor) []float32 {
	inputs, outputs := filter.Shape[2], filter.Shape[3]
	spectrum := filterPlanes(into.sized(points*planeStride(inputs, outputs)), inputs, outputs)
	p.eachFilterSpan(filter, spectrum, func(taps, spectrum kernel.Square, width int) {
		p.kernels.Transform(kernel.WinogradFilter, spectrum, taps, width)
	})
	return spectrum.data
}

func (p *plan) winograd(out, x nn.Tensor, spectrum []float32, after epilogue) {
	source, target := tiled(x), tiled(out)
	inputs, outputs := x.Shape.Channels(), out.Shape.Channels()
	filter, finish := filterPlanes(spectrum, inputs, outputs), p.inPlace(out, after)
	widest := max(inputs, outputs)
	group := evenShare(target.count(), groupTiles, p.threads)
	stride := planeStride(group, widest)
	parallel.Spans(p.threads, target.count(), group, func(worker, start, end int) {
		// Each product overwrites the plane that the one before it has finished with.
		scratch := p.workers[worker].sized((points+1)*stride + points*widest)
		products, patches := planes{scratch, stride, outputs}, planes{scratch[stride:], stride, inputs}
		spare := scratch[(points+1)*stride:]
		for tile := start; tile < end; tile++ {
			p.kernels.Transform(kernel.WinogradInput, patches.square(tile-start), source.read(tile, 1, spare), inputs)
		}
		for point := range points {
			p.kernels.Multiply(&kernel.Product{
				M: end - start, N: outputs, K: inputs, A: patches.plane(point), ARow: inputs, ACol: 1,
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
	square, whole := target.inPlace(at, tileSide)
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

func (p *plan) winogradFilterGradient(out, x, grad nn.Tensor) {
	source, gradient := tiled(x), tiled(grad)
	inputs, outputs := x.Shape.Channels(), grad.Shape.Channels()
	pass := evenShare(source.count(), passTiles, 1)
	patchStride, gradStride := planeStride(pass, inputs), planeStride(pass, outputs)
	scratch := p.shared.sized(points * (patchStride + gradStride))
	patches, grads := planes{scratch, patchStride, inputs}, planes{scratch[points*patchStride:], gradStride, outputs}
	sums := filterPlanes(p.spectrum.sized(points*planeStride(inputs, outputs)), inputs, outputs)
	for first := 0; first < source.count(); first += pass {
		tiles := min(pass, source.count()-first)
		parallel.Spans(p.threads, tiles, 16, func(worker, start, end int) {
			spare := p.workers[worker].sized(points * max(inputs, outputs))
			for tile := start; tile < end; tile++ {
				p.kernels.Transform(kernel.WinogradInput, patches.square(tile), source.read(first+tile, 1, spare), inputs)
				p.kernels.Transform(kernel.WinogradOutputGradient, grads.square(tile), gradient.read(first+tile, 0, spare), outputs)
			}
		})
		parallel.For(p.threads, points, func(_, point int) {
			product := kernel.Product{
				M: inputs, N: outputs, K: tiles, A: patches.plane(point), ARow: 1, ACol: inputs,
				B: grads.plane(point), BRow: outputs, C: sums.plane(point), CRow: outputs,
			}
			if first > 0 {
				product.Addend = product.C
			}
			p.kernels.Multiply(&product)
		})
	}
	p.eachFilterSpan(out, sums, func(taps, spectrum kernel.Square, width int) {
		p.kernels.Transform(kernel.WinogradFilterGradient, taps, spectrum, width)
	})
}
