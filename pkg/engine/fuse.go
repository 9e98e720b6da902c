package engine

import (
	"slices"

	"github.com/sparsight/sparsight/pkg/nn"
)

// fuse returns next, or an earlier step that has absorbed it. The earlier step moves to next's place in the order,
// where all that it now reads is ready.
func (c *compiler) fuse(next Step) Step {
	switch op := next.Op.(type) {
	case nn.ReLU:
		if step, ok := c.take(next.In[0], hasEpilogue); ok {
			step.ReLU = true
			return step
		}
	case nn.Add:
		return c.fuseAdd(next)
	case nn.Affine:
		if pair := c.Slots[next.In[1]]; pair.Source == Constant && !op.NoShift {
			if step, ok := c.take(next.In[0], c.isBareConstantConv); ok {
				return c.foldAffine(step, pair.Weight)
			}
		}
	}
	return next
}

func (c *compiler) fuseAdd(add Step) Step {
	// A scaling on one side is best left to ride along with an Affine on the other, so it is tried last.
	for _, allowScaling := range []bool{false, true} {
		for side, slot := range add.In {
			step, ok := c.take(slot, func(s Step) bool { return takesAddend(s) && (allowScaling || !isScaling(s)) })
			if !ok {
				continue
			}
			step.Addend = add.In[1-side]
			if _, affine := step.Op.(nn.Affine); affine {
				if scaling, ok := c.take(step.Addend, isScaling); ok {
					step.Addend, step.AddendScale = scaling.In[0], scaling.In[1]
				}
			}
			return step
		}
	}
	return add
}

// take removes and returns the step that writes slot, if it fits and nothing else reads its result.
func (c *compiler) take(slot Slot, fits func(Step) bool) (Step, bool) {
	i := slices.IndexFunc(c.steps, func(s Step) bool { return s.Out == slot })
	if i < 0 || !c.soleUse[slot] || !fits(c.steps[i]) {
		return Step{}, false
	}
	step := c.steps[i]
	c.steps = slices.Delete(c.steps, i, i+1)
	return step, true
}

func hasEpilogue(s Step) bool {
	switch s.Op.(type) {
	case nn.Conv, nn.ConvInputGrad, nn.Affine, nn.Depthwise, nn.GlobalMeanGrad:
		return true
	}
	return false
}

func isDepthwise(s Step) bool {
	_, depthwise := s.Op.(nn.Depthwise)
	return depthwise
}

func isLinear(s Step) bool { return s.Addend == NoSlot && !s.ReLU }

func takesAddend(s Step) bool { return hasEpilogue(s) && !isDepthwise(s) && isLinear(s) }

func isScaling(s Step) bool { return s.Op == nn.Affine{NoShift: true} && takesAddend(s) }

func (c *compiler) isBareConstantConv(s Step) bool {
	_, conv := s.Op.(nn.Conv)
	return (conv || isDepthwise(s)) && isLinear(s) && s.Bias == NoSlot && c.Slots[s.In[1]].Source == Constant
}

// foldAffine moves a constant scale into the convolution's filter, and the shift into its bias.
func (c *compiler) foldAffine(conv Step, pair nn.Tensor) Step {
	filter := c.Slots[conv.In[1]].Weight
	scale, shift := pair.Pair()
	folded := c.constant(nn.Tensor{Shape: filter.Shape})
	c.foldings = append(c.foldings, func() {
		scaled := make([]float32, len(filter.Data))
		for start := 0; start < len(scaled); start += len(scale) {
			for k, factor := range scale {
				scaled[start+k] = filter.Data[start+k] * factor
			}
		}
		c.Slots[folded].Weight.Data = scaled
	})
	conv.In = []Slot{conv.In[0], folded}
	conv.Bias = c.constant(nn.Tensor{Shape: nn.Shape{1, 1, 1, len(shift)}, Data: shift})
	return conv
}
