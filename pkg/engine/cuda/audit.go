package cuda

import (
	"fmt"
	"math"
	"slices"

	"github.com/sparsight/sparsight/pkg/engine"
	"github.com/sparsight/sparsight/pkg/nn"
)

// StepReport is an audit's finding on one step.
type StepReport struct {
	Step     string  // the op, its shapes, its fusions and its precision
	Route    string  // what computed it
	Refusals error   // why any better routes did not
	Error    float64 // the worst, as a share of the largest result
}

// audit holds the result of a step that has just run to the op's definition, applied to the GPU's own operands.
// Errors of earlier steps therefore do not count against it.
func (p *plan) audit(t task, route string, refusals error) error {
	if p.options.Audit == nil || t.step == nil {
		return nil
	}
	tensors := map[engine.Slot]nn.Tensor{}
	for _, slot := range append(t.step.Reads(), t.step.Out) {
		staged, err := reservePinned[float32](p, &p.memory.staging, p.shapes[slot].Size())
		if err != nil {
			return err
		}
		if err := sequence(p.download(staged, p.at(slot)), p.wait)(); err != nil {
			return err
		}
		tensors[slot] = nn.Tensor{Shape: p.shapes[slot], Data: slices.Clone(staged)}
	}
	want, err := evaluate(t.step, tensors)
	if err != nil {
		return err
	}
	const leastScale = 0.01 // sums that cancel leave nothing but rounding
	got, scale := tensors[t.step.Out].Data, float64(max(slices.Max(want.Data), -slices.Min(want.Data), leastScale))
	var worst float64
	var wrong []int
	for i := range got {
		difference := math.Abs(float64(got[i]-want.Data[i])) / scale
		if worst = max(worst, difference); !(difference <= p.precision.tolerance) {
			wrong = append(wrong, i)
		}
	}
	p.options.Audit(StepReport{t.name, route, refusals, worst})
	if len(wrong) == 0 {
		return nil
	}
	first, channels := wrong[0], want.Shape.Channels()
	return fmt.Errorf("by %s: %d of %d values are wrong; the first, at pixel %d and channel %d, is %v, not %v",
		route, len(wrong), len(got), first/channels, first%channels, got[first], want.Data[first])
}

// evaluate computes a step in the slow, obvious way.
func evaluate(step *engine.Step, tensors map[engine.Slot]nn.Tensor) (nn.Tensor, error) {
	var in []nn.Tensor
	for _, slot := range step.In {
		in = append(in, tensors[slot])
	}
	out, err := nn.Evaluate(step.Op, in)
	bias, addend, addendScale := tensors[step.Bias].Data, tensors[step.Addend].Data, tensors[step.AddendScale].Data
	for i := range out.Data {
		c := i % out.Shape.Channels()
		if bias != nil {
			out.Data[i] += bias[c]
		}
		if addendScale != nil {
			out.Data[i] += addend[i] * addendScale[c]
		} else if addend != nil {
			out.Data[i] += addend[i]
		}
		if step.ReLU {
			out.Data[i] = max(out.Data[i], 0)
		}
	}
	return out, err
}
