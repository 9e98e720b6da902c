package cpu

import (
	"slices"

	"github.com/sparsight/sparsight/pkg/kernel"
	"github.com/sparsight/sparsight/pkg/nn"
)

// spanPixels is a worker's share of a pointwise op: enough to outweigh the hand-over, few enough to sum in float32.
const spanPixels = 512

// epilogue is the work fused after a convolution.
type epilogue struct {
	bias, addend []float32
	relu         bool
}

// from is values[start:] for an operand that may be absent.
func from(values []float32, start int) []float32 {
	if values == nil {
		return nil
	}
	return values[start:]
}

// withDefaults gives a blend's absent scales the value one, and its absent shift zero.
func (p *plan) withDefaults(b kernel.Blend, channels int) kernel.Blend {
	if len(p.ones) < channels {
		p.ones, p.zeros = slices.Repeat([]float32{1}, channels), make([]float32, channels)
	}
	if b.XScale == nil {
		b.XScale = p.ones[:channels]
	}
	if b.YScale == nil {
		b.YScale = p.ones
	}
	if b.Shift == nil {
		b.Shift = p.zeros
	}
	return b
}

// blendSpan computes values [start, end) of a blend whose operands are whole tensors.
func (p *plan) blendSpan(b kernel.Blend, start, end int) {
	b.Out, b.X, b.Y = b.Out[start:end], b.X[start:], from(b.Y, start)
	p.kernels.Blend(&b)
}

// inPlace is the blend that applies an epilogue to out.
func (p *plan) inPlace(out nn.Tensor, after epilogue) kernel.Blend {
	return p.withDefaults(kernel.Blend{Out: out.Data, X: out.Data, Y: after.addend, Shift: after.bias, ReLU: after.relu}, out.Shape.Channels())
}

func (e epilogue) empty() bool { return e.bias == nil && e.addend == nil && !e.relu }

func (p *plan) blend(out nn.Tensor, b kernel.Blend) {
	channels := out.Shape.Channels()
	b = p.withDefaults(b, channels)
	b.Out = out.Data
	p.team.Spans(len(out.Data), spanPixels*channels, func(_, start, end int) { p.blendSpan(b, start, end) })
}

func (p *plan) gate(out, values, gate nn.Tensor) {
	p.team.Spans(len(out.Data), spanPixels*out.Shape.Channels(), func(_, start, end int) {
		p.kernels.Gate(out.Data[start:end], values.Data[start:], gate.Data[start:])
	})
}

func (p *plan) hardSwish(out, x nn.Tensor) {
	p.team.Spans(len(out.Data), spanPixels*out.Shape.Channels(), func(_, start, end int) {
		p.kernels.HardSwish(out.Data[start:end], x.Data[start:])
	})
}

func (p *plan) hardGradient(op nn.HardGrad, out, grad, x nn.Tensor) {
	if !op.Swish { // a sigmoid sees one pixel an image
		op.Eval(out, []nn.Tensor{grad, x})
		return
	}
	p.team.Spans(len(out.Data), spanPixels*out.Shape.Channels(), func(_, start, end int) {
		p.kernels.HardSwishGrad(out.Data[start:end], x.Data[start:], grad.Data[start:])
	})
}

func (p *plan) channelSums(out, x, y nn.Tensor, divisor float64) {
	span, width := spanPixels*x.Shape.Channels(), len(out.Data)
	partials := p.shared.sized((len(x.Data) + span - 1) / span * width)
	p.team.Spans(len(x.Data), span, func(worker, start, end int) {
		// Summing in private memory keeps the cores off each other's cache lines.
		sums := p.workers[worker].sized(width)
		clear(sums)
		p.kernels.ChannelSums(sums, x.Data[start:end], y.Data[start:])
		copy(partials[start/span*width:], sums)
	})
	for i := range out.Data {
		var total float64
		for at := i; at < len(partials); at += width {
			total += float64(partials[at])
		}
		out.Data[i] = float32(total / divisor)
	}
}

// resample shares out rows of the coarser tensor. These ops only move memory, so their plain form is fast enough.
func (p *plan) resample(op nn.Op, out, in nn.Tensor) {
	coarseHeight := min(out.Shape[1], in.Shape[1])
	band := func(t nn.Tensor, start, end int) nn.Tensor {
		factor := t.Shape[1] / coarseHeight
		shape := nn.Shape{1, (end - start) * factor, t.Shape[2], t.Shape[3]}
		return nn.Tensor{Shape: shape, Data: t.Data[start*factor*t.Shape[2]*t.Shape[3]:][:shape.Size()]}
	}
	p.team.Spans(in.Shape[0]*coarseHeight, 8, func(_, start, end int) {
		op.Eval(band(out, start, end), []nn.Tensor{band(in, start, end)})
	})
}
