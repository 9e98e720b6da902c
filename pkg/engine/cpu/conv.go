package cpu

import (
	"github.com/sparsight/sparsight/pkg/kernel"
	"github.com/sparsight/sparsight/pkg/nn"
	"github.com/sparsight/sparsight/pkg/parallel"
)

// panelPixels is how many output pixels one product covers: whole kernel tiles, with operands that stay in the cache.
const panelPixels = 96

// convolve takes the filter's Winograd spectrum if it is known already.
func (p *plan) convolve(out, x, filter nn.Tensor, spectrum []float32, stride int, after epilogue) {
	if usesWinograd(filter.Shape[0], stride) {
		if spectrum == nil {
			spectrum = p.winogradFilter(&p.spectrum, filter)
		}
		p.winograd(out, x, spectrum, after)
		return
	}
	depth, channels := filter.Shape.Pixels(), out.Shape.Channels()
	parallel.Spans(p.threads, out.Shape.Pixels(), panelPixels, func(worker, start, end int) {
		p.kernels.Multiply(&kernel.Product{
			M: end - start, N: channels, K: depth,
			A: patches(&p.workers[worker], x, filter.Shape[0], stride, start, end), ARow: depth, ACol: 1,
			B: filter.Data, BRow: channels, C: out.Data[start*channels:], CRow: channels,
			Bias: after.bias, Addend: from(after.addend, start*channels), ReLU: after.relu,
		})
	})
}

// patches returns a row for each output pixel in [start, end), holding the input values under its filter.
func patches(scratch *buffer, x nn.Tensor, size, stride, start, end int) []float32 {
	if size == 1 && stride == 1 {
		return x.Data[start*x.Shape.Channels():]
	}
	depth, height, width := size*size*x.Shape.Channels(), x.Shape[1]/stride, x.Shape[2]/stride
	rows := scratch.sized((end - start) * depth)
	for pixel := start; pixel < end; pixel++ {
		at := corner{pixel / width / height, pixel/width%height*stride - size/2, pixel%width*stride - size/2}
		gather(rows[(pixel-start)*depth:][:depth], x, at, size)
	}
	return rows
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
	parallel.For(p.threads, size*size, func(_, tap int) {
		kernel.Transpose(reversed.Data[(size*size-1-tap)*inputs*outputs:], filter.Data[tap*inputs*outputs:], inputs, outputs)
	})
	if stride == 1 {
		p.convolve(out, grad, reversed, nil, 1, after)
		return
	}
	finish, rowValues := p.inPlace(out, after), out.Shape[2]*inputs
	parallel.For(p.threads, out.Shape[0]*out.Shape[1], func(_, line int) {
		p.spreadRow(out.Data[line*rowValues:][:rowValues], grad, reversed, line/out.Shape[1], line%out.Shape[1], stride)
		if !after.empty() {
			p.blendSpan(finish, line*rowValues, (line+1)*rowValues)
		}
	})
}

// spreadRow computes one row of a strided convolution's input gradient. Each tap reaches every stride-th pixel of it.
func (p *plan) spreadRow(dst []float32, grad, reversed nn.Tensor, image, row, stride int) {
	size, outputs, inputs := reversed.Shape[0], reversed.Shape[2], reversed.Shape[3]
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
				M: end - first, N: inputs, K: outputs,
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
	const maxParts, minPartPixels = 16, 512
	pixels, depth, channels := grad.Shape.Pixels(), out.Shape.Pixels(), out.Shape.Channels()
	partPixels := max(minPartPixels, (pixels+maxParts-1)/maxParts)
	partials := p.shared.sized((pixels + partPixels - 1) / partPixels * len(out.Data))
	parallel.Spans(p.threads, pixels, partPixels, func(worker, first, last int) {
		sum := partials[first/partPixels*len(out.Data):]
		var sofar []float32
		for start := first; start < last; start += panelPixels {
			end := min(start+panelPixels, last)
			p.kernels.Multiply(&kernel.Product{
				M: depth, N: channels, K: end - start,
				A: patches(&p.workers[worker], x, out.Shape[0], stride, start, end), ARow: 1, ACol: depth,
				B: grad.Data[start*channels:], BRow: channels, C: sum, CRow: channels, Addend: sofar,
			})
			sofar = sum
		}
	})
	p.addUp(out, partials)
}

// addUp sums, in order, tensors of out's shape that lie end to end.
func (p *plan) addUp(out nn.Tensor, partials []float32) {
	copy(out.Data, partials)
	for at := len(out.Data); at < len(partials); at += len(out.Data) {
		p.blend(out, kernel.Blend{X: out.Data, Y: partials[at:]})
	}
}
