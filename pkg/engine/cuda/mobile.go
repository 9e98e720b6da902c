package cuda

import (
	"github.com/sparsight/sparsight/pkg/engine"
	"github.com/sparsight/sparsight/pkg/engine/cuda/nvidia"
	"github.com/sparsight/sparsight/pkg/nn"
)

// depthwise does nn.Depthwise or, backward, its input's gradient. Memory bounds both, so they need no library.
func (p *plan) depthwise(step engine.Step, stride int, backward bool) []route {
	x, quads := p.shapes[step.In[0]], p.shapes[step.Out].Size()/quad
	if backward {
		x = p.shapes[step.Out]
	}
	return kernelRoute(p.kernel("depthwise", quads,
		p.at(step.Out), p.at(step.In[0]), p.at(step.In[1]), p.at(step.Bias), flag(step.ReLU), flag(backward),
		word(quads), word(x.Channels()/quad), word(x[1]), word(x[2]), word(p.shapes[step.In[1]][0]), word(p.shapes[step.In[1]][1]), word(stride)))
}

func (p *plan) depthwiseFilterGrad(step engine.Step, op nn.DepthwiseFilterGrad) []route {
	const maxParts = 1024
	x := p.shapes[step.In[0]]
	lines := x[0] * x[1] / op.Stride
	return p.sumInParts("depthwiseFilterParts", step, p.at(step.In[1]), min(lines, maxParts), 1,
		word(x.Channels()/quad), word(lines), word(x[1]), word(x[2]), word(op.Rows), word(op.Cols), word(op.Stride))
}

// imageSums sums the first operand over each image, times y unless that is absent.
func (p *plan) imageSums(step engine.Step, y nvidia.Address, divisor int) []route {
	const maxParts = 128
	x := p.shapes[step.In[0]]
	return p.sumInParts("imageParts", step, y, min(x[1]*x[2], maxParts), divisor, word(x.Channels()/quad), word(x[1]*x[2]))
}

// sumInParts has a kernel make partial sums from the first operand and y, and adds them in order, so that results repeat.
func (p *plan) sumInParts(name string, step engine.Step, y nvidia.Address, parts, divisor int, sizes ...word) []route {
	const floatBytes = 4
	quads := p.shapes[step.Out].Size() / quad
	return []route{{ownKernel, func() (launch, error) {
		partials, err := p.reserve(&p.memory.workspace, parts*quads*quad*floatBytes)
		return sequence(
			p.kernel(name, parts*quads, append([]word{partials, p.at(step.In[0]), y, word(quads), word(parts)}, sizes...)...),
			p.kernel("addParts", quads, p.at(step.Out), partials, word(quads), word(parts), word(divisor)),
		), err
	}}}
}

func (p *plan) perImage(step engine.Step, x, scales, shares nvidia.Address) []route {
	shape := p.shapes[step.Out]
	quads := shape.Size() / quad
	return kernelRoute(p.kernel("perImage", quads,
		p.at(step.Out), x, scales, shares, flag(step.ReLU), word(quads), word(shape.Channels()/quad), word(shape[1]*shape[2])))
}
