package device

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/sparsight/sparsight/pkg/engine"
	"github.com/sparsight/sparsight/pkg/engine/cpu"
	"github.com/sparsight/sparsight/pkg/nn"
)

// tolerance bounds ‖GPU − CPU‖ / ‖CPU‖. Half precision and TF32 round at about a twentieth of it.
const tolerance = 0.01

var errMismatch = errors.New("the GPU's result differs from the CPU's")

// probe is a small network with the ops and fusions of a detector.
type probe struct {
	graph  *nn.Graph
	stages [][]nn.Value
	fed    []nn.Value
}

func newProbe(training bool) (*probe, error) {
	weights := nn.OpenWeights(nil, 1)
	graph := nn.NewGraph(weights)
	activate := func(x nn.Value) nn.Value { return nn.Apply(nn.ReLU{}, x) }
	if training {
		// Rounding flips a ReLU here and there, which would change gradients by far more than the tolerance.
		graph, activate = nn.NewTrainingGraph(weights), func(x nn.Value) nn.Value { return x }
	}
	input, s := graph.Input(nn.Shape{2, 4, 6, 64}), graph.Scope("probe")
	fine := activate(s.In("fine").ConvNorm(nn.Apply(nn.DepthToSpace{Factor: 2}, nn.Apply(nn.ReLU{}, input)), 32, 1, 1))
	coarse := activate(s.In("coarse").ConvNorm(fine, 32, 3, 2))
	merged := activate(nn.Apply(nn.Add{}, s.In("lateral").ConvNorm(fine, 32, 3, 1), nn.Apply(nn.Upsample{Factor: 2}, coarse)))
	outputs := []nn.Value{s.In("output").Output(merged, nn.Pairs(10, 0), 16)}
	p := &probe{graph, [][]nn.Value{outputs}, []nn.Value{input}}
	if !training {
		for _, param := range weights.Params() {
			if param.Role == nn.Statistic {
				nn.Pairs(1, 0.2)(param.Tensor, nil) // so that the folded biases are not zero
			}
		}
		return p, graph.Err()
	}
	gradients, err := graph.Differentiate(outputs, input)
	backward := slices.Clone(gradients.Inputs)
	for _, gradient := range gradients.Params {
		if gradient.Param.Role == nn.HiddenFilter {
			backward = append(backward, gradient.Value)
		}
	}
	p.stages, p.fed = append(p.stages, backward), append(p.fed, gradients.Seeds...)
	return p, err
}

func (p *probe) run(plan engine.Plan, seed uint64) error {
	if err := plan.Resize(p.fed[0].Shape()); err != nil {
		return err
	}
	rng := rand.New(rand.NewPCG(seed, 0))
	for _, v := range p.fed {
		nn.Normal(1)(plan.Tensor(v), rng)
	}
	for stage := range p.stages {
		if err := plan.Run(stage); err != nil {
			return err
		}
	}
	return nil
}

// compare runs the probe twice, since a GPU's first run goes step by step and later ones replay a graph.
func compare(gpu engine.Backend, training bool) (err error) {
	p, err := newProbe(training)
	if err != nil {
		return err
	}
	reference, err := engine.Load(cpu.New(1), p.graph, p.stages...)
	if err != nil {
		return err
	}
	plan, err := engine.Load(gpu, p.graph, p.stages...)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, plan.Close()) }()
	for run := range uint64(2) {
		if err := errors.Join(p.run(reference, run), p.run(plan, run)); err != nil {
			return err
		}
		for i, v := range slices.Concat(p.stages...) {
			if d := distance(plan.Tensor(v).Data, reference.Tensor(v).Data); !(d <= tolerance) {
				return fmt.Errorf("%w by %.1f%%, in output %d of run %d", errMismatch, 100*d, i, run+1)
			}
		}
		if !training {
			if err := p.compareHits(plan.(engine.Sifter), reference); err != nil {
				return err
			}
		}
	}
	return nil
}

// compareHits sends the reference's input as detection would, through a sieve that passes every pixel.
func (p *probe) compareHits(gpu engine.Sifter, reference engine.Plan) error {
	input, output := reference.Tensor(p.fed[0]), p.stages[0][0]
	images := make([][]engine.Entry, input.Shape[0])
	for i := range images {
		for index, value := range input.Image(i).Data {
			images[i] = append(images[i], engine.Entry{Index: uint32(index), Value: value})
		}
	}
	if err := gpu.Sift(images, engine.Sieve{Channels: 1, Least: -math.MaxFloat32}); err != nil {
		return err
	}
	var got []float32
	for _, hit := range gpu.Hits(output) {
		got = append(got, hit.Values...)
	}
	if want := reference.Tensor(output).Data; len(got) != len(want) || !(distance(got, want) <= tolerance) {
		return fmt.Errorf("%w in the places that it sends back", errMismatch)
	}
	return nil
}

func distance(got, want []float32) float64 {
	var off, length float64
	for i := range want {
		off, length = math.Hypot(off, float64(got[i]-want[i])), math.Hypot(length, float64(want[i]))
	}
	return off / length
}
