package cpu

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/sparsight/sparsight/pkg/engine"
	"github.com/sparsight/sparsight/pkg/engine/enginetest"
	"github.com/sparsight/sparsight/pkg/kernel"
	"github.com/sparsight/sparsight/pkg/nn"
)

func TestOpSuite(t *testing.T) {
	for _, kernels := range kernel.Available() {
		t.Run(kernels.String(), func(t *testing.T) { enginetest.Run(t, NewWithKernels(kernels, 3), 1e-4) })
	}
}

func TestOpSuiteInBFloat16(t *testing.T) {
	worst := enginetest.RunBFloat16(t, New(3))
	if granted := worst > 1e-3; granted != kernel.Best().HasBFloat16() {
		t.Errorf("the worst error is %v, on a processor where bfloat16 is %v", worst, kernel.Best().HasBFloat16())
	}
}

func inEachFloat(t *testing.T, test func(t *testing.T, backend func(threads int) engine.Backend)) {
	for _, numbers := range []engine.Numbers{engine.Float32, engine.BFloat16} {
		t.Run(numbers.String(), func(t *testing.T) {
			test(t, func(threads int) engine.Backend { return enginetest.Wishing(New(threads), numbers) })
		})
	}
}

func TestResultsDoNotDependOnThreads(t *testing.T) { inEachFloat(t, requireSameOnAnyThreads) }

func requireSameOnAnyThreads(t *testing.T, backend func(threads int) engine.Backend) {
	for _, c := range enginetest.Cases() {
		network := c.Build(t, true)
		want := network.Run(t, network.Load(t, backend(1)))
		for i, got := range network.Run(t, network.Load(t, backend(5))) {
			if !slices.Equal(got.Data, want[i].Data) {
				t.Errorf("%s: output %d differs", c.Name, i)
			}
		}
	}
}

func TestStepsStayWithinTheirTensors(t *testing.T) { inEachFloat(t, requireStepsWithinTensors) }

// NaNs fill the arena and the scratch memory: one that is read spoils a result, and the gaps must keep theirs.
func requireStepsWithinTensors(t *testing.T, backend func(threads int) engine.Backend) {
	nan := float32(math.NaN())
	for _, c := range enginetest.Cases() {
		network := c.Build(t, true)
		p := network.Load(t, backend(2)).(*plan)
		want := network.Run(t, p)
		for _, memory := range append(p.workers, p.arena, p.shared, p.filter, p.spectrum, p.pairs) {
			copy(memory, slices.Repeat([]float32{nan}, len(memory)))
		}
		for i, got := range network.Run(t, p) {
			if !slices.Equal(got.Data, want[i].Data) {
				t.Errorf("%s: output %d depends on stale memory", c.Name, i)
			}
		}
		layout, err := p.program.Layout(p.inputs, tensorGap)
		if err != nil {
			t.Fatal(err)
		}
		for slot, at := range layout.Offsets {
			if at >= 0 {
				copy(p.arena[at:], slices.Repeat([]float32{nan}, layout.Shapes[slot].Size()))
			}
		}
		if i := slices.IndexFunc(p.arena, func(v float32) bool { return !math.IsNaN(float64(v)) }); i >= 0 {
			t.Errorf("%s: value %d, outside every tensor, was written", c.Name, i)
		}
	}
}

func BenchmarkResidualBlock(b *testing.B) {
	for _, shape := range []nn.Shape{{16, 32, 32, 64}, {16, 16, 16, 96}, {16, 8, 8, 160}} {
		for _, training := range []bool{false, true} {
			b.Run(fmt.Sprint(shape, " training=", training), func(b *testing.B) {
				block := enginetest.Case{Inputs: []nn.Shape{shape}, Define: func(s nn.Scope, in []nn.Value) nn.Value { return s.Residual(in[0]) }}
				network := block.Build(b, training)
				plan := network.Load(b, New(0))
				network.Run(b, plan)
				for b.Loop() {
					for stage := range network.Stages {
						if err := plan.Run(stage); err != nil {
							b.Fatal(err)
						}
					}
				}
			})
		}
	}
}
