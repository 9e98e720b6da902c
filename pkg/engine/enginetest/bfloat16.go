package enginetest

import (
	"math"
	"slices"
	"testing"

	"github.com/sparsight/sparsight/pkg/engine"
)

// Wishing returns a back end that loads every program with a wish for the given numbers.
func Wishing(backend engine.Backend, numbers engine.Numbers) engine.Backend {
	return wishing{backend, numbers}
}

type wishing struct {
	engine.Backend
	numbers engine.Numbers
}

func (w wishing) Load(program *engine.Program) (engine.Plan, error) {
	program.Numbers = w.numbers
	return w.Backend.Load(program)
}

// Bounds on bfloat16's error, as a share of a tensor's root mean square. Rounding both operands of a product costs 0.24%,
// and up to 1.2% between Winograd's transforms.
const (
	forwardBound  = 0.02
	gradientBound = 0.03
	// kinkedBound allows for the few values that rounding moves across a ReLU's kink, whose gradients are then wholly different.
	kinkedBound = 0.2
)

// RunBFloat16 checks every case in bfloat16, and returns the largest error of a forward pass.
func RunBFloat16(t *testing.T, backend engine.Backend) (worst float64) {
	for _, c := range Cases() {
		for _, training := range []bool{false, true} {
			n := c.Build(t, training)
			results := n.Run(t, n.Load(t, Wishing(backend, engine.BFloat16)))
			references, err := n.Graph.Reference(n.feed, slices.Concat(n.Stages...))
			must(t, err)
			for i, want := range references {
				share, bound := errorShare(results[i].Data, want.Data), gradientBound
				if i == 0 {
					worst, bound = max(worst, share), forwardBound
				} else if c.Kinked {
					bound = kinkedBound
				}
				if !(share <= bound) {
					t.Errorf("%s: output %d is %.2f%% from TapeMachine's, and the bound is %v%%", c.Name, i, 100*share, 100*bound)
				}
			}
		}
	}
	return worst
}

func errorShare(got, want []float32) float64 {
	differences := slices.Clone(got)
	for i := range want {
		differences[i] -= want[i]
	}
	const leastSquare = 0.01 // for a gradient that cancels to nothing
	return math.Sqrt(dot(differences, differences) / max(dot(want, want), leastSquare*float64(len(want))))
}
