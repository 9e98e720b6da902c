package cuda

import (
	"github.com/sparsight/sparsight/pkg/engine"
	"github.com/sparsight/sparsight/pkg/engine/cuda/nvidia"
	"github.com/sparsight/sparsight/pkg/nn"
)

// layerNorm goes backward if there is a gradient.
func (p *plan) layerNorm(out engine.Slot, x, grad nvidia.Address) []route {
	shape := p.shapes[out]
	return kernelRoute(p.kernel("layerNorm", shape.Pixels(), p.at(out), x, grad, word(shape.Pixels()), word(shape.Channels()/quad)))
}

// column returns where a column of picks starts, and how far apart its entries are.
func (p *plan) column(picks engine.Slot, column int) (start nvidia.Address, stride word) {
	return p.at(picks) + word(2*column*p.precision.valueBytes), word(p.shapes[picks].Channels())
}

func (p *plan) gatherPixels(step engine.Step, op nn.Gather) []route {
	x, quads := p.shapes[step.In[0]], p.shapes[step.Out].Size()/quad
	picks, stride := p.column(step.In[1], op.Column)
	return kernelRoute(p.kernel("gatherPixels", quads, p.at(step.Out), p.at(step.In[0]), picks, word(quads), word(x.Channels()/quad), stride, word(x.Pixels())))
}

func (p *plan) gatherGrad(step engine.Step, op nn.GatherGrad) []route {
	const spanBytes = 8
	x, count := p.shapes[step.Out], p.shapes[step.In[2]].Pixels()
	picks, stride := p.column(step.In[2], op.Column)
	return []route{{ownKernel, func() (launch, error) {
		spans, err := p.reserve(&p.memory.workspace, x.Pixels()*spanBytes)
		return sequence(
			p.zero(spans, x.Pixels()*spanBytes),
			p.kernel("pickSpans", count, spans, picks, word(count), stride, word(x.Pixels())),
			p.kernel("gatherGrad", x.Size()/quad, p.at(step.Out), p.at(step.In[0]), picks, spans,
				word(x.Size()/quad), word(x.Channels()/quad), stride, word(x.Pixels()), word(count)),
		), err
	}}}
}

// softPool goes backward if there is a gradient.
func (p *plan) softPool(step engine.Step, grad nvidia.Address) []route {
	x := p.shapes[step.In[0]]
	quads := x.Size() / x[2] / quad
	return kernelRoute(p.kernel("softPool", quads, p.at(step.Out), p.at(step.In[0]), p.at(step.In[1]), grad, word(quads), word(x.Channels()/quad), word(x[2])))
}

// deformation is what the kernels of deformable sampling share.
type deformation struct {
	aims, references engine.Slot
	points           int
}

// onMap launches one of them on a map of the given shape.
func (p *plan) onMap(name string, count int, d deformation, m nn.Shape, level int, tensors ...word) launch {
	references := p.shapes[d.references]
	samples := p.shapes[d.aims].Channels() / nn.AimWidth / (m.Channels() / nn.ChannelMultiple)
	return p.kernel(name, count, append(tensors, p.at(d.aims), p.at(d.references), word(count), word(m.Channels()/quad),
		word(references.Channels()), word(references[1]*references[2]), word(m[1]), word(m[2]), word(level), word(d.points), word(samples))...)
}

func (p *plan) deform(step engine.Step, op nn.Deform) []route {
	levels := len(step.In) - 2
	d, launches := deformation{step.In[levels], step.In[levels+1], op.Points}, make([]launch, levels)
	for level, m := range step.In[:levels] {
		launches[level] = p.onMap("deform", p.shapes[step.Out].Size()/quad, d, p.shapes[m], level, p.at(step.Out), p.at(m))
	}
	return kernelRoute(sequence(launches...))
}

func (p *plan) deformAimsGrad(step engine.Step, op nn.DeformAimsGrad) []route {
	levels := len(step.In) - 3
	d, grad, launches := deformation{step.In[levels], step.In[levels+1], op.Points}, step.In[levels+2], make([]launch, levels)
	for level, m := range step.In[:levels] {
		launches[level] = p.onMap("deformAimsGrad", p.shapes[grad].Size()/nn.ChannelMultiple, d, p.shapes[m], level, p.at(step.Out), p.at(m), p.at(grad))
	}
	return kernelRoute(sequence(launches...))
}

func (p *plan) deformMapGrad(step engine.Step, op nn.DeformMapGrad) []route {
	m, d := p.shapes[step.Out], deformation{step.In[1], step.In[2], op.Points}
	return kernelRoute(p.onMap("deformMapGrad", m[0]*m[1]*m.Channels()/quad, d, m, op.Level, p.at(step.Out), p.at(step.In[3])))
}
