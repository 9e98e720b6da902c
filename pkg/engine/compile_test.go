package engine_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sparsight/sparsight/pkg/engine"
	"github.com/sparsight/sparsight/pkg/engine/enginetest"
	"github.com/sparsight/sparsight/pkg/nn"
)

func describe(steps []engine.Step) string {
	var names []string
	for _, step := range steps {
		name := strings.TrimPrefix(fmt.Sprintf("%T", step.Op), "nn.")
		for i, fused := range []bool{step.Bias != engine.NoSlot, step.Addend != engine.NoSlot, step.AddendScale != engine.NoSlot, step.ReLU} {
			if fused {
				name += []string{"+bias", "+addend", "·scale", "+relu"}[i]
			}
		}
		names = append(names, name)
	}
	return strings.Join(names, " ")
}

func compile(t *testing.T, c enginetest.Case, training bool) *engine.Program {
	network := c.Build(t, training)
	program, err := engine.Compile(network.Graph, network.Stages...)
	if err != nil {
		t.Fatal(err)
	}
	return program
}

var residual = enginetest.Case{
	Inputs: []nn.Shape{{1, 4, 4, 16}},
	Define: func(s nn.Scope, in []nn.Value) nn.Value { return s.Residual(in[0]) },
}

func TestInferenceFusesAResidualBlockIntoTwoSteps(t *testing.T) {
	if got, want := describe(compile(t, residual, false).Stages[0]), "Conv+bias+relu Conv+bias+addend+relu"; got != want {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func TestTrainingLeavesNoLoneSumOrReLU(t *testing.T) {
	steps := strings.Fields(describe(slices.Concat(compile(t, residual, true).Stages...)))
	if slices.Contains(steps, "Add") || slices.Contains(steps, "ReLU") || !slices.Contains(steps, "Affine+addend·scale") {
		t.Fatal(steps)
	}
}

func TestLayoutNeverOverwritesALiveTensor(t *testing.T) {
	for _, c := range enginetest.Cases() {
		program := compile(t, c, true)
		layout, err := program.Layout(c.Inputs, 0)
		if err != nil {
			t.Fatal(err)
		}
		steps := slices.Concat(program.Stages...)
		for i, step := range steps {
			for slot, info := range program.Slots {
				written := info.Source == engine.Fed || slices.ContainsFunc(steps[:i], func(s engine.Step) bool { return s.Out == engine.Slot(slot) })
				needed := info.Source == engine.Fed || info.Output ||
					slices.ContainsFunc(steps[i:], func(s engine.Step) bool { return slices.Contains(s.Reads(), engine.Slot(slot)) })
				a, b := layout.Offsets[slot], layout.Offsets[step.Out]
				if written && needed && a < b+layout.Shapes[step.Out].Size() && b < a+layout.Shapes[slot].Size() {
					t.Fatalf("%s: step %d overwrites slot %d", c.Name, i, slot)
				}
			}
		}
	}
}

func TestLayoutReusesMemory(t *testing.T) {
	deep := residual
	deep.Define = func(s nn.Scope, in []nn.Value) nn.Value {
		x := in[0]
		for i := range 10 {
			x = s.In(fmt.Sprint(i)).Residual(x)
		}
		return x
	}
	layout, err := compile(t, deep, false).Layout(deep.Inputs, 0)
	if err != nil {
		t.Fatal(err)
	}
	if want := 4 * deep.Inputs[0].Size(); layout.Size != want {
		t.Fatalf("the arena holds %d values, want %d: the input and three tensors", layout.Size, want)
	}
}
