// Package enginetest holds every op, on any back end, to Gorgonia's TapeMachine and to finite differences.
package enginetest

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/sparsight/sparsight/pkg/engine"
	"github.com/sparsight/sparsight/pkg/nn"
)

// Run checks every case. Tolerance bounds the error as a share of a tensor's largest value.
func Run(t *testing.T, backend engine.Backend, tolerance float64) {
	for _, c := range Cases() {
		t.Run(c.Name, func(t *testing.T) {
			for _, training := range []bool{false, true} {
				network := c.Build(t, training)
				plan := network.Load(t, backend)
				requireReference(t, network, network.Run(t, plan), tolerance)
				if training {
					requireFiniteDifferences(t, network, plan, c.Kinked)
				}
			}
		})
	}
	t.Run("resize", func(t *testing.T) { requireResizable(t, backend, tolerance) })
}

// Network is a built case with random inputs and weights.
type Network struct {
	Graph  *nn.Graph
	Stages [][]nn.Value

	feed      map[nn.Value]nn.Tensor
	gradients nn.Gradients
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// noise stays clear of zero, so that a small step does not cross the kink of a ReLU applied to it.
func noise(rng *rand.Rand, shape nn.Shape) nn.Tensor {
	t := nn.NewTensor(shape)
	for i := range t.Data {
		t.Data[i] = (0.1 + rng.Float32()) * float32(1-2*rng.IntN(2))
	}
	return t
}

// Build makes the case's graph: with a backward stage for training, or with constant weights for inference.
func (c Case) Build(t testing.TB, training bool) *Network {
	weights := nn.OpenWeights(nil, 1)
	n := &Network{Graph: nn.NewGraph(weights), feed: map[nn.Value]nn.Tensor{}}
	if training {
		n.Graph = nn.NewTrainingGraph(weights)
	}
	for _, shape := range c.Inputs {
		n.Graph.Input(shape)
	}
	n.Stages = [][]nn.Value{{c.Define(n.Graph.Scope("case"), n.Graph.Inputs())}}
	must(t, n.Graph.Err())
	if training {
		var err error
		n.gradients, err = n.Graph.Differentiate(n.Stages[0], n.Graph.Inputs()...)
		must(t, err)
		backward := slices.Clone(n.gradients.Inputs)
		for _, binding := range n.gradients.Params {
			backward = append(backward, binding.Value)
		}
		n.Stages = append(n.Stages, backward)
	}
	rng := rand.New(rand.NewPCG(2, 3))
	for _, param := range weights.Params() {
		for i := range param.Data {
			param.Data[i] += 0.2 * (rng.Float32() - 0.5)
		}
	}
	for _, v := range slices.Concat(n.Graph.Inputs(), n.gradients.Seeds) {
		n.feed[v] = noise(rng, v.Shape())
	}
	return n
}

// Load returns the network's plan, sized for its inputs.
func (n *Network) Load(t testing.TB, backend engine.Backend) engine.Plan {
	plan, err := engine.Load(backend, n.Graph, n.Stages...)
	must(t, err)
	t.Cleanup(func() { must(t, plan.Close()) })
	var shapes []nn.Shape
	for _, in := range n.Graph.Inputs() {
		shapes = append(shapes, in.Shape())
	}
	must(t, plan.Resize(shapes...))
	return plan
}

// Run feeds the plan, runs every stage and returns copies of the outputs.
func (n *Network) Run(t testing.TB, plan engine.Plan) []nn.Tensor {
	for v, values := range n.feed {
		copy(plan.Tensor(v).Data, values.Data)
	}
	for stage := range n.Stages {
		must(t, plan.Run(stage))
	}
	var results []nn.Tensor
	for _, v := range slices.Concat(n.Stages...) {
		result := plan.Tensor(v)
		results = append(results, nn.Tensor{Shape: result.Shape, Data: slices.Clone(result.Data)})
	}
	return results
}

func requireReference(t *testing.T, n *Network, results []nn.Tensor, tolerance float64) {
	references, err := n.Graph.Reference(n.feed, slices.Concat(n.Stages...))
	must(t, err)
	for i, want := range references {
		got := results[i]
		if got.Shape != want.Shape {
			t.Fatalf("output %d has shape %v, want %v", i, got.Shape, want.Shape)
		}
		bound := tolerance * float64(max(slices.Max(want.Data), -slices.Min(want.Data), 0.1))
		for j := range want.Data {
			if !(math.Abs(float64(got.Data[j]-want.Data[j])) <= bound) {
				t.Fatalf("output %d, value %d: got %v, TapeMachine has %v", i, j, got.Data[j], want.Data[j])
			}
		}
	}
}

// requireFiniteDifferences compares each gradient with the slope of seed·output along random directions.
func requireFiniteDifferences(t *testing.T, n *Network, plan engine.Plan, kinked bool) {
	step, tolerance := float32(3e-3), 2e-3
	if kinked {
		step, tolerance = 2e-4, 5e-2
	}
	var operands [][]float32
	for _, in := range n.Graph.Inputs() {
		operands = append(operands, n.feed[in].Data)
	}
	for _, binding := range n.gradients.Params {
		operands = append(operands, binding.Param.Data)
	}
	rng := rand.New(rand.NewPCG(4, 5))
	for i, gradient := range n.Run(t, plan)[1:] {
		original, direction := slices.Clone(operands[i]), noise(rng, gradient.Shape).Data
		lossAt := func(distance float32) float64 {
			for j := range original {
				operands[i][j] = original[j] + distance*direction[j]
			}
			return dot(n.Run(t, plan)[0].Data, n.feed[n.gradients.Seeds[0]].Data)
		}
		slope := (lossAt(step) - lossAt(-step)) / float64(2*step)
		copy(operands[i], original)
		// A random direction's slope is typically near the gradient's length, so that sets the scale.
		want, length := dot(gradient.Data, direction), math.Sqrt(dot(gradient.Data, gradient.Data))
		if !(math.Abs(slope-want) <= tolerance*length) {
			t.Errorf("gradient %d gives slope %v, finite differences %v (length %v)", i, want, slope, length)
		}
	}
}

func dot(a, b []float32) (sum float64) {
	for i := range a {
		sum += float64(a[i]) * float64(b[i])
	}
	return sum
}

// requireResizable runs one plan at several sizes, each against a graph built for that size.
func requireResizable(t *testing.T, backend engine.Backend, tolerance float64) {
	for _, c := range composites() {
		network := c.Build(t, true)
		plan := network.Load(t, backend)
		for _, shape := range []nn.Shape{{1, 14, 18, 16}, {3, 2, 4, 16}} {
			c.Inputs = []nn.Shape{shape}
			other := c.Build(t, true)
			network.feed[network.Graph.Inputs()[0]] = other.feed[other.Graph.Inputs()[0]]
			network.feed[network.gradients.Seeds[0]] = other.feed[other.gradients.Seeds[0]]
			must(t, plan.Resize(shape))
			requireReference(t, other, network.Run(t, plan), tolerance)
		}
		if plan.Resize(nn.Shape{1, 4, 4, 32}) == nil {
			t.Errorf("%s: the wrong number of channels was accepted", c.Name)
		}
	}
}
