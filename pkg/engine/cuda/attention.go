package cuda

import (
	"github.com/sparsight/sparsight/pkg/engine"
	"github.com/sparsight/sparsight/pkg/nn"
)

// attentionKernel launches a kernel with a thread for each part of each head of each pixel of a step's operands.
func (p *plan) attentionKernel(name string, step engine.Step, op nn.Attention, parts int, arguments ...word) launch {
	for _, slot := range step.In {
		arguments = append(arguments, p.at(slot))
	}
	x := p.shapes[step.In[0]]
	count := x.Pixels() * op.Heads * parts
	return p.kernel(name, count, append(arguments, word(count), word(x[0]), word(x[1]*x[2]), word(op.Heads), word(op.Areas), word(x.Channels()/op.Heads/quad))...)
}

// headParts is how many threads share a head's channels.
func headParts(op nn.Attention, x nn.Shape) int {
	const held = 8 * quad // as in attention.cu
	return (x.Channels()/op.Heads + held - 1) / held
}

func (p *plan) attention(step engine.Step, op nn.Attention) []route {
	return kernelRoute(p.attentionKernel("attention", step, op, headParts(op, p.shapes[step.Out]), p.at(step.Out)))
}

func (p *plan) attentionGrad(step engine.Step, op nn.Attention) []route {
	const pairBytes = 8
	x := p.shapes[step.In[0]]
	return []route{{ownKernel, func() (launch, error) {
		sums, err := p.reserve(&p.memory.workspace, x.Pixels()*op.Heads*pairBytes)
		return sequence(
			p.attentionKernel("attentionSums", step, op, 1, sums),
			p.attentionKernel("attentionGrad", step, op, 3*headParts(op, x), p.at(step.Out), sums),
		), err
	}}}
}

// moveChannels fills span channels of out, from first on, with those of x from start on. Outside x they are zero.
func (p *plan) moveChannels(out, x engine.Slot, first, span, start int) launch {
	quads := p.shapes[out].Pixels() * span / quad
	return p.kernel("moveChannels", quads, p.at(out), p.at(x), word(quads),
		word(p.shapes[out].Channels()/quad), word(first/quad), word(span/quad), word(p.shapes[x].Channels()/quad),
		word(max(start, 0)/quad), word(max(-start, 0)/quad))
}

func (p *plan) concat(step engine.Step) []route {
	var moves []launch
	first := 0
	for _, slot := range step.In {
		moves = append(moves, p.moveChannels(step.Out, slot, first, p.shapes[slot].Channels(), 0))
		first += p.shapes[slot].Channels()
	}
	return kernelRoute(sequence(moves...))
}
