package quantised

import (
	"slices"

	"github.com/sparsight/sparsight/pkg/engine"
	"github.com/sparsight/sparsight/pkg/kernel/integer"
	"github.com/sparsight/sparsight/pkg/nn"
)

// form is how a step is computed.
type form uint8

const (
	inFloats   form = iota // by the float32 back end
	direct                 // a convolution of bytes
	paired                 // the same, two rows at a time
	diagonal               // a pointwise op, as a convolution
	upsampling             // bytes are copied
	scaling                // an Affine of the input, in the course of rounding it
	gathering              // the last step of the stem, which stands for all of it
	absorbed               // its other steps
)

// stem returns the steps that can be computed, exactly and as one, from a sparse input's entries:
// a 1×1 convolution, or a linear one whose result is dealt out over squares and passed through another.
func (l *loader) stem() []int {
	if !l.program.Sparse || len(l.program.Inputs()) != 1 {
		return nil
	}
	var chain []int
	for slot := l.program.Inputs()[0]; len(chain) < 3 && !l.program.Slots[slot].Output; {
		readers := l.readers(slot)
		if len(readers) != 1 {
			break
		}
		chain, slot = append(chain, readers[0]), l.steps[readers[0]].Out
	}
	pointwise := func(i int) bool {
		return i < len(chain) && l.steps[chain[i]].Op == nn.Conv{Stride: 1} && l.steps[chain[i]].Addend == engine.NoSlot &&
			l.weight(l.steps[chain[i]].In[1]).Shape[0] == 1
	}
	if !pointwise(0) {
		return nil
	}
	if first := l.steps[chain[0]]; pointwise(2) && !first.ReLU && first.Bias == engine.NoSlot {
		if _, deals := l.steps[chain[1]].Op.(nn.DepthToSpace); deals {
			return chain
		}
	}
	return chain[:1]
}

func (l *loader) readers(slot engine.Slot) (steps []int) {
	for i := range l.steps {
		if slices.Contains(l.steps[i].Reads(), slot) {
			steps = append(steps, i)
		}
	}
	return steps
}

// chooseForms goes backwards, so that each step knows how its result is read, and where.
func (l *loader) chooseForms() {
	for i, slot := range l.program.Outputs() {
		l.tensors[slot].asFloats = true
		l.tensors[slot].need.include(need{skips: i})
	}
	stem := l.stem()
	for i := len(l.steps) - 1; i >= 0; i-- {
		step, out := &l.steps[i], &l.tensors[l.steps[i].Out]
		switch {
		case len(stem) > 0 && i == stem[len(stem)-1] && !out.asFloats:
			l.forms[i], l.sparse, l.stemSteps = gathering, true, stem
		case l.sparse && slices.Contains(stem, i):
			l.forms[i] = absorbed
		default:
			l.forms[i] = l.formOf(step)
			l.demand(step, l.forms[i])
		}
	}
	for _, slot := range l.program.Inputs() {
		l.tensors[slot].asFloats = !l.sparse
	}
}

func (l *loader) formOf(step *engine.Step) form {
	variable := func(slot engine.Slot) bool { return l.program.Slots[slot].Source != engine.Constant }
	if !variable(step.In[0]) || step.Addend != engine.NoSlot && !variable(step.Addend) || step.AddendScale != engine.NoSlot {
		return inFloats
	}
	if conv, ok := step.Op.(nn.Conv); ok && !variable(step.In[1]) && l.weight(step.In[1]).Shape.Pixels() <= integer.MaxDepth {
		// Values of both signs have no bit to spare.
		low, _, _ := l.program.Ranges.Of(l.program.Slots[step.In[0]])
		if l.weight(step.In[1]).Shape[0] == 3 && conv.Stride == 1 && slices.Min(low) >= 0 {
			return paired
		}
		return direct
	}
	if l.tensors[step.Out].asFloats {
		return inFloats
	}
	switch step.Op.(type) {
	case nn.Upsample:
		return upsampling
	case nn.ReLU:
		return diagonal
	case nn.Add:
		if variable(step.In[1]) {
			return diagonal
		}
	case nn.Affine:
		if variable(step.In[1]) {
			return inFloats
		}
		if l.program.Slots[step.In[0]].Source == engine.Fed && step.Addend == engine.NoSlot {
			return scaling
		}
		return diagonal
	}
	return inFloats
}

// addendOf counts an Add's second operand.
func addendOf(step *engine.Step) engine.Slot {
	if step.Op == (nn.Add{}) {
		return step.In[1]
	}
	return step.Addend
}

// demand tells a step's operands how and where it reads them.
func (l *loader) demand(step *engine.Step, f form) {
	in, out := &l.tensors[step.In[0]], &l.tensors[step.Out]
	reach := out.need
	switch f {
	case inFloats:
		for _, slot := range step.Reads() {
			if l.program.Slots[slot].Source != engine.Constant {
				l.tensors[slot].asFloats, l.tensors[slot].need = true, everywhere()
			}
		}
		return
	case scaling:
		return
	case direct, paired:
		margin := l.weight(step.In[1]).Shape[0] / 2
		in.border, in.narrow = max(in.border, margin), in.narrow || f == paired
		reach.halo = min(reach.halo*step.Op.(nn.Conv).Stride+margin, 1<<20)
	case upsampling:
		factor := step.Op.(nn.Upsample).Factor
		in.narrow, reach.halo = in.narrow || out.narrow, (reach.halo+factor-1)/factor
	}
	in.asBytes = true
	in.need.include(reach)
	if addend := addendOf(step); addend != engine.NoSlot {
		l.tensors[addend].asBytes = true
		l.tensors[addend].need.include(out.need)
	}
}
