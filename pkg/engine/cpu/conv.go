package cpu

import (
	"github.com/sparsight/sparsight/pkg/kernel"
	"github.com/sparsight/sparsight/pkg/nn"
)

// panelPixels is how many output pixels one product covers: whole kernel tiles, with operands that stay in the cache.
const panelPixels = 96

// convolve takes the filter's Winograd spectrum if it is known already.
func (p *plan) convolve(out, x, filter nn.Tensor, spectrum []float32, stride int, after epilogue) {
	if !usesWinograd(filter.Shape[0], stride) {
		p.convolveDirectly(out, x, filter, stride, after)
		return
	}
	if spectrum == nil {
		spectrum = p.winogradFilter(&p.spectrum, filter)
	}
	p.winograd(out, x, spectrum, after)
}

func (p *plan) convolveDirectly(out, x, filter nn.Tensor, stride int, after epilogue) {
	depth, channels := p.words(filter.Shape.Pixels()), out.Shape.Channels()
	w := windows{x, filter.Shape[0], stride}
	weights := p.rightOperand(&p.pairs, filter.Data, channels)
	p.team.Spans(out.Shape.Pixels(), panelPixels, func(worker, start, end int) {
		p.kernels.Multiply(&kernel.Product{
			Ahead: w.under(end, end+panelPixels),
			M:     end - start, N: channels, K: depth, Paired: p.paired,
			A: p.patchRows(&p.workers[worker], w, start, end), ARow: depth, ACol: 1,
			B: weights, BRow: channels, C: out.Data[start*channels:], CRow: channels,
			Bias: after.bias, Addend: from(after.addend, start*channels), ReLU: after.relu,
		})
	})
}

// windows are the squares of x under a filter, one for each output pixel.
type windows struct {
	x            nn.Tensor
	size, stride int
}

func (w *windows) depth() int { return w.size * w.size * w.x.Shape.Channels() }

// under returns about the part of x that output pixels [start, end) read, as far as there is any.
func (w *windows) under(start, end int) []float32 {
	edge := func(pixel int) int { return min(pixel*w.stride*w.stride*w.x.Shape.Channels(), len(w.x.Data)) }
	return w.x.Data[edge(start):edge(end)]
}

// rows returns a row for each output pixel in [start, end), holding its window. Spare must have room for them.
func (w *windows) rows(spare []float32, start, end int) []float32 {
	depth := w.depth()
	if w.size == 1 && w.stride == 1 {
		return w.x.Data[start*depth : end*depth]
	}
	height, width := w.x.Shape[1]/w.stride, w.x.Shape[2]/w.stride
	for pixel := start; pixel < end; pixel++ {
		at := corner{pixel / width / height, pixel/width%height*w.stride - w.size/2, pixel%width*w.stride - w.size/2}
		gather(spare[(pixel-start)*depth:][:depth], w.x, at, w.size)
	}
	return spare[:(end-start)*depth]
}

// roundedPixels is how many windows are gathered at a time to be rounded, so that they never leave the nearest cache.
const roundedPixels = 4

// patchRows returns the windows of pixels [start, end) as the rows of a left operand.
func (p *plan) patchRows(scratch *buffer, w windows, start, end int) []float32 {
	depth := w.depth()
	if !p.paired {
		return w.rows(scratch.sized((end-start)*depth), start, end)
	}
	memory := scratch.sized((roundedPixels + p.words(end-start)) * depth)
	spare, pairs := memory[:roundedPixels*depth], memory[roundedPixels*depth:]
	for at := start; at < end; at += roundedPixels {
		p.kernels.Narrow(pairs[(at-start)*depth/2:], w.rows(spare, at, min(at+roundedPixels, end)))
	}
	return pairs
}

// overPixels returns the product windowsᵀ·grad over pixels [start, end), without its result.
func (p *plan) overPixels(scratch *buffer, w windows, grad nn.Tensor, start, end int) kernel.Product {
	depth, channels := w.depth(), grad.Shape.Channels()
	product := kernel.Product{
		M: depth, N: channels, K: p.words(end - start), Paired: p.paired, Ahead: w.under(end, 2*end-start),
		ARow: 1, ACol: depth, B: grad.Data[start*channels : end*channels], BRow: channels,
	}
	if !p.paired {
		product.A = p.patchRows(scratch, w, start, end)
		return product
	}
	product.ACol = planeStride(1, depth)
	memory := scratch.sized(roundedPixels*depth + product.K*(channels+product.ACol))
	spare, grads := memory[:roundedPixels*depth], memory[roundedPixels*depth:]
	product.A = grads[product.K*channels:]
	for at := start; at < end; at += roundedPixels {
		p.kernels.PairRows(product.A[(at-start)/2*product.ACol:], product.ACol, w.rows(spare, at, min(at+roundedPixels, end)), depth)
	}
	p.kernels.PairRows(grads, channels, product.B, channels)
	product.B = grads
	return product
}

// corner is the top left of a square of pixels, which may reach outside its image.
type corner struct{ image, row, col int }

// gather copies a square of x into dst, with zeros for what lies outside.
func gather(dst []float32, x nn.Tensor, at corner, side int) { gatherRows(dst, x, at, side, side) }

// gatherRows is gather for a rectangle.
func gatherRows(dst []float32, x nn.Tensor, at corner, rows, cols int) {
	height, width, channels := x.Shape[1], x.Shape[2], x.Shape[3]
	left, right := max(at.col, 0), min(at.col+cols, width)
	for i := range rows {
		line, row := dst[i*cols*channels:][:cols*channels], at.row+i
		if row < 0 || row >= height {
			clear(line)
			continue
		}
		first := (at.image*height + row) * width
		clear(line[:(left-at.col)*channels])
		copy(line[(left-at.col)*channels:], x.Data[(first+left)*channels:(first+right)*channels])
		clear(line[(right-at.col)*channels:])
	}
}

func (p *plan) inputGradient(out, grad, filter nn.Tensor, stride int, after epilogue) {
	// Turned half way round and with its channels swapped, the filter carries the gradient backwards.
	size, inputs, outputs := filter.Shape[0], filter.Shape[2], filter.Shape[3]
	reversed := nn.Tensor{Shape: nn.Shape{size, size, outputs, inputs}, Data: p.filter.sized(len(filter.Data))}
	p.team.For(size*size, func(_, tap int) {
		kernel.Transpose(reversed.Data[(size*size-1-tap)*inputs*outputs:], filter.Data[tap*inputs*outputs:], inputs, outputs)
	})
	if stride == 1 {
		p.convolve(out, grad, reversed, nil, 1, after)
	} else {
		p.spread(out, grad, reversed, stride, after)
	}
}

// spread computes a strided convolution's input gradient.
func (p *plan) spread(out, grad, reversed nn.Tensor, stride int, after epilogue) {
	inputs := out.Shape.Channels()
	grad.Data, reversed.Data = p.leftOperand(&p.shared, grad.Data), p.rightOperand(&p.pairs, reversed.Data, inputs)
	finish, rowValues := p.inPlace(out, after), out.Shape[2]*inputs
	p.team.For(out.Shape[0]*out.Shape[1], func(_, line int) {
		p.spreadRow(out.Data[line*rowValues:][:rowValues], grad, reversed, line/out.Shape[1], line%out.Shape[1], stride)
		if !after.empty() {
			p.blendSpan(finish, line*rowValues, (line+1)*rowValues)
		}
	})
}

// spreadRow computes one row of it, from operands in the plan's form. Each tap reaches every stride-th pixel of it.
func (p *plan) spreadRow(dst []float32, grad, reversed nn.Tensor, image, row, stride int) {
	size, outputs, inputs := reversed.Shape[0], p.words(reversed.Shape[2]), reversed.Shape[3]
	height, width := grad.Shape[1], grad.Shape[2]
	clear(dst)
	for i := range size {
		reach := row + i - size/2
		if reach < 0 || reach%stride != 0 || reach/stride >= height {
			continue
		}
		for j := range size {
			shift := size/2 - j // gradient column c feeds column c·stride + shift
			first, end := max(0, (stride-1-shift)/stride), min(width, (width*stride-shift+stride-1)/stride)
			if first >= end {
				continue
			}
			target := dst[(first*stride+shift)*inputs:]
			p.kernels.Multiply(&kernel.Product{
				M: end - first, N: inputs, K: outputs, Paired: p.paired,
				A: grad.Data[((image*height+reach/stride)*width+first)*outputs:], ARow: outputs, ACol: 1,
				B: reversed.Data[(i*size+j)*outputs*inputs:], BRow: inputs, C: target, CRow: stride * inputs, Addend: target,
			})
		}
	}
}

func (p *plan) filterGradient(out, x, grad nn.Tensor, stride int) {
	if usesWinograd(out.Shape[0], stride) {
		p.winogradFilterGradient(out, x, grad)
		return
	}
	// The parts depend on the shape alone, so the order of summing does not depend on the threads.
	const maxParts, minPartPixels = 8, 6 * panelPixels
	pixels, panel := grad.Shape.Pixels(), panelPixels
	if p.paired {
		panel *= 2
	}
	partPixels := evenShare(pixels, max(minPartPixels, (pixels+maxParts-1)/maxParts), 1)
	partials := p.partials(out, ceilDiv(pixels, partPixels))
	p.team.Spans(pixels, partPixels, func(worker, first, last int) {
		sum := partials[first/partPixels*len(out.Data):]
		var sofar []float32
		for start := first; start < last; start += panel {
			product := p.overPixels(&p.workers[worker], windows{x, out.Shape[0], stride}, grad, start, min(start+panel, last))
			product.C, product.CRow, product.Addend = sum, product.N, sofar
			p.kernels.Multiply(&product)
			sofar = sum
		}
	})
	p.addUp(out, partials)
}

// partials returns room for tensors of out's shape, end to end, for addUp. If there is but one, it is out itself.
func (p *plan) partials(out nn.Tensor, count int) []float32 {
	if count == 1 {
		return out.Data
	}
	return p.shared.sized(count * len(out.Data))
}

// addUp sums partials in order.
func (p *plan) addUp(out nn.Tensor, partials []float32) {
	const span = 256 * kernel.Lanes
	sum := p.withDefaults(kernel.Blend{Out: out.Data, X: partials}, kernel.Lanes)
	p.team.Spans(len(out.Data), span, func(_, start, end int) {
		for b, at := sum, len(out.Data); at < len(partials); b.X, at = out.Data, at+len(out.Data) {
			b.Y = partials[at:]
			p.blendSpan(b, start, end)
		}
	})
}
