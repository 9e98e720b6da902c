package cuda

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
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

// auditing says which of a plan's steps are audited: none if report is nil.
type auditing struct {
	report      func(StepReport)
	onlyKernels bool
}

// Check runs a program on a small input, and holds each step that our own kernels do to the op's definition.
// The libraries' convolutions only have to run: by their definition, they would take the CPU seconds.
func (b *Backend) Check(program *engine.Program) error {
	return b.check(program, func(StepReport) {})
}

func (b *Backend) check(program *engine.Program, report func(StepReport)) (err error) {
	const leastValues = 4096 // so that even the coarsest map has several pixels
	var inputs []nn.Shape
	for _, slot := range program.Inputs() {
		inputs = append(inputs, program.Slots[slot].Value.Shape())
	}
	for axis := 0; inputs[0].Size() < leastValues; axis++ {
		inputs[0][2-axis%2] *= 2
	}
	plan, err := b.newPlan(program, auditing{report, true})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, plan.Close()) }()
	if err := plan.Resize(inputs...); err != nil {
		return err
	}
	rng := rand.New(rand.NewPCG(1, 1))
	for _, info := range program.Slots {
		if info.Source != engine.Fed {
			continue
		}
		t := plan.Tensor(info.Value)
		nn.Normal(1)(t, rng)
		for i := 0; info.ShapeOf == engine.NoSlot && i < len(t.Data); i++ {
			// Half are zero and most others small, so that they also make sense as picks, regions and references.
			t.Data[i] = 4 * max(t.Data[i], 0) * t.Data[i]
		}
	}
	for stage := range program.Stages {
		if err := plan.Run(stage); err != nil {
			return err
		}
	}
	return nil
}

// audit holds the result of a step that has just run to the op's definition, applied to the GPU's own operands.
// Errors of earlier steps therefore do not count against it.
func (p *plan) audit(t task, route string, refusals error) error {
	if p.report == nil || t.step == nil || (p.onlyKernels && route != ownKernel) {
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
	p.report(StepReport{t.name, route, refusals, worst})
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
