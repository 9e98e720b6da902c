package cuda

import (
	"fmt"

	"github.com/sparsight/sparsight/pkg/engine"
	"github.com/sparsight/sparsight/pkg/engine/cuda/nvidia"
	"github.com/sparsight/sparsight/pkg/nn"
)

// at returns 0 for an absent operand.
func (p *plan) at(slot engine.Slot) nvidia.Address {
	if slot == engine.NoSlot {
		return 0
	}
	return p.addresses[slot]
}

// routes lists the ways of doing a step. A new op needs a case here.
func (p *plan) routes(step engine.Step) []route {
	in := make([]nvidia.Address, len(step.In))
	for i, slot := range step.In {
		in[i] = p.at(slot)
	}
	out, shape, inShape := p.at(step.Out), p.shapes[step.Out], p.shapes[step.In[0]]
	channels, quads := shape.Channels(), shape.Size()/quad
	resample := func(name string, fine nn.Shape, factor int) []route {
		quads := fine.Size() / quad
		return kernelRoute(p.kernel(name, quads, out, in[0], word(quads), word(fine.Channels()/quad), word(fine[2]), word(factor)))
	}
	switch op := step.Op.(type) {
	case nn.Conv:
		return p.convRoutes(step, op.Stride)
	case nn.ConvInputGrad:
		return p.inputGradRoutes(step, op.Stride)
	case nn.ConvFilterGrad:
		return p.filterGradRoutes(step, op.Stride)
	case nn.Depthwise:
		return p.depthwise(step, op.Stride, false)
	case nn.DepthwiseInputGrad:
		return p.depthwise(step, op.Stride, true)
	case nn.DepthwiseFilterGrad:
		return p.depthwiseFilterGrad(step, op)
	case nn.Affine:
		b := blend{x: in[0], xScale: in[1], y: p.at(step.Addend), yScale: p.at(step.AddendScale), relu: step.ReLU}
		if !op.NoShift {
			b.shift = in[1] + word(channels*p.precision.valueBytes)
		}
		return kernelRoute(p.blend(step.Out, b))
	case nn.Add:
		return kernelRoute(p.blend(step.Out, blend{x: in[0], y: in[1]}))
	case nn.ReLU:
		return kernelRoute(p.blend(step.Out, blend{x: in[0], relu: true}))
	case nn.Gate:
		return kernelRoute(p.kernel("gate", quads, out, in[0], in[1], word(quads)))
	case nn.HardSigmoid, nn.HardSwish:
		return kernelRoute(p.kernel("hard", quads, out, in[0], 0, flag(op == nn.HardSwish{}), word(quads)))
	case nn.HardGrad:
		return kernelRoute(p.kernel("hard", quads, out, in[1], in[0], flag(op.Swish), word(quads)))
	case nn.Sigmoid, nn.GELU:
		return kernelRoute(p.kernel("smooth", quads, out, in[0], 0, flag(op == nn.GELU{}), word(quads)))
	case nn.SmoothGrad:
		return kernelRoute(p.kernel("smooth", quads, out, in[1], in[0], flag(op.GELU), word(quads)))
	case nn.Multiply:
		return kernelRoute(p.kernel("multiply", quads, out, in[0], in[1], word(quads)))
	case nn.MaxPool:
		return p.maxPool(op, step.Out, step.In[0], 0)
	case nn.MaxPoolGrad:
		return p.maxPool(nn.MaxPool(op), step.Out, step.In[1], in[0])
	case nn.Attention:
		return p.attention(step, op)
	case nn.AttentionGrad:
		return p.attentionGrad(step, nn.Attention(op))
	case nn.Concat:
		return p.concat(step)
	case nn.Slice:
		return kernelRoute(p.moveChannels(step.Out, step.In[0], 0, channels, op.From))
	case nn.Widen:
		return kernelRoute(p.moveChannels(step.Out, step.In[0], 0, channels, -op.From))
	case nn.Patches:
		return p.patches("patches", step, inShape, op)
	case nn.PatchesGrad:
		return p.patches("patchesGrad", step, shape, nn.Patches(op))
	case nn.Haar:
		return p.overSquares("haar", step, inShape, flag(false))
	case nn.InverseHaar:
		return p.overSquares("haar", step, shape, flag(true))
	case nn.ScaleSquares:
		return p.overSquares("scaleSquares", step, shape, in[1])
	case nn.SquareProducts:
		return p.overSquares("squareProducts", step, inShape, in[1])
	case nn.GlobalMean:
		return p.imageSums(step, 0, inShape[1]*inShape[2])
	case nn.ImageProducts:
		return p.imageSums(step, in[1], 1)
	case nn.GlobalMeanGrad:
		return p.perImage(step, p.at(step.Addend), 0, in[0])
	case nn.ScaleImages:
		return p.perImage(step, in[0], in[1], 0)
	case nn.Upsample:
		return resample("upsample", shape, op.Factor)
	case nn.DepthToSpace:
		return resample("depthToSpace", shape, op.Factor)
	case nn.SumPool:
		return resample("sumPool", inShape, op.Factor)
	case nn.SpaceToDepth:
		return resample("spaceToDepth", inShape, op.Factor)
	case nn.RoIAlign:
		return p.roiAlign(step, op)
	case nn.RoIAlignGrad:
		return p.roiAlignGrad(step, op)
	case nn.LayerNorm:
		return p.layerNorm(step.Out, in[0], 0)
	case nn.LayerNormGrad:
		return p.layerNorm(step.Out, in[1], in[0])
	case nn.Gather:
		return p.gatherPixels(step, op)
	case nn.GatherGrad:
		return p.gatherGrad(step, op)
	case nn.SoftPool:
		return p.softPool(step, 0)
	case nn.SoftPoolGrad:
		return p.softPool(step, in[2])
	case nn.Deform:
		return p.deform(step, op)
	case nn.DeformAimsGrad:
		return p.deformAimsGrad(step, op)
	case nn.DeformMapGrad:
		return p.deformMapGrad(step, op)
	case nn.ChannelSums:
		return p.channelSums(out, in[0], in[1], inShape, 1)
	case nn.Moments:
		return p.channelSums(out, in[0], in[0], inShape, inShape.Pixels())
	case nn.MomentsGrad:
		return kernelRoute(p.kernel("momentsGrad", channels, out, in[0], word(channels), word(p.shapes[step.In[1]].Pixels())))
	case nn.Normaliser:
		return kernelRoute(p.kernel("normaliser", channels, out, in[0], in[1], word(channels)))
	case nn.NormaliserGrad:
		return kernelRoute(p.kernel("normaliserGrad", channels, out, in[0], in[1], in[2], word(channels), word(op.Input)))
	default:
		return kernelRoute(func() error { return fmt.Errorf("the CUDA back end lacks the op %T", op) })
	}
}

// blend is ReLU(x·xScale + shift + y·yScale). All but x may be absent.
type blend struct {
	x, xScale, shift, y, yScale nvidia.Address
	relu                        bool
}

func (p *plan) blend(out engine.Slot, b blend) launch {
	quads, width := p.shapes[out].Size()/quad, p.shapes[out].Channels()/quad
	return p.kernel("blend", quads, p.at(out), b.x, b.xScale, b.shift, b.y, b.yScale, flag(b.relu), word(quads), word(width))
}

// epilogue does, in place, the work fused after a convolution that the library did bare.
func (p *plan) epilogue(step engine.Step) launch {
	if step.Bias == engine.NoSlot && step.Addend == engine.NoSlot && !step.ReLU {
		return sequence()
	}
	return p.blend(step.Out, blend{x: p.at(step.Out), shift: p.at(step.Bias), y: p.at(step.Addend), relu: step.ReLU})
}

func (p *plan) transpose(out, x nvidia.Address, rows, cols int) launch {
	return p.kernel("transpose", rows*cols, out, x, word(rows), word(cols))
}

// channelSums adds up in three rounds, each with many threads and a short loop.
func (p *plan) channelSums(out, x, y nvidia.Address, shape nn.Shape, divisor int) []route {
	const leastPixelsPerPart, maxParts, maxGroups, floatBytes = 8, 4096, 64, 4
	parts, pair, width := min((shape.Pixels()+leastPixelsPerPart-1)/leastPixelsPerPart, maxParts), 2*shape.Channels(), shape.Channels()/quad
	groups := min(parts, maxGroups)
	return []route{{ownKernel, func() (launch, error) {
		partials, err := p.reserve(&p.memory.workspace, (parts+groups)*pair*floatBytes)
		grouped := partials + word(parts*pair*floatBytes)
		return sequence(
			p.kernel("partialSums", parts*width, partials, x, y, word(shape.Size()/quad), word(width), word(parts)),
			p.kernel("fold", groups*pair, grouped, partials, word(groups*pair), word(parts*pair), 1),
			p.kernel("fold", pair, out, grouped, word(pair), word(groups*pair), word(divisor)),
		), err
	}}}
}
