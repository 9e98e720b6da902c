package train

import (
	"github.com/sparsight/sparsight/pkg/engine"
	"github.com/sparsight/sparsight/pkg/nn"
	"github.com/sparsight/sparsight/pkg/parallel"
)

// The stages of a learner's plan, with the loss between them.
const (
	forward = iota
	backward
)

// learner is one network in training: its plan and its optimisers.
type learner struct {
	engine.Plan
	graph      *nn.Graph
	outputs    []nn.Value
	gradients  nn.Gradients
	optimisers []optimiser // one for each of gradients.Params
	scratch    [][]float32 // one for each worker
}

// newLearner differentiates a training graph, with respect to its inputs too if asked, and compiles it.
func newLearner(job Job, graph *nn.Graph, outputs []nn.Value, wrtInputs bool) (l *learner, err error) {
	l = &learner{graph: graph, outputs: outputs, scratch: make([][]float32, parallel.Threads(job.Threads))}
	var inputs []nn.Value
	if wrtInputs {
		inputs = graph.Inputs()
	}
	if l.gradients, err = graph.Differentiate(outputs, inputs...); err != nil {
		return nil, err
	}
	var stages [2][]nn.Value
	stages[forward] = append(stages[forward], outputs...)
	for _, statistic := range graph.Statistics() {
		stages[forward] = append(stages[forward], statistic.Value)
	}
	stages[backward] = append(stages[backward], l.gradients.Inputs...)
	for _, gradient := range l.gradients.Params {
		stages[backward] = append(stages[backward], gradient.Value)
		l.optimisers = append(l.optimisers, newOptimiser(gradient.Param))
	}
	program, err := engine.Compile(graph, stages[:]...)
	if err != nil {
		return nil, err
	}
	if !job.Float32 {
		program.Numbers = engine.BFloat16
	}
	l.Plan, err = job.Backend.Load(program)
	return l, err
}

// remote reports whether the plan runs off the CPU.
func (l *learner) remote() bool {
	_, acrossABus := l.Plan.(engine.Sifter)
	return acrossABus
}

func (l *learner) input() nn.Tensor         { return l.Tensor(l.graph.Inputs()[0]) }
func (l *learner) inputGradient() nn.Tensor { return l.Tensor(l.gradients.Inputs[0]) }
func (l *learner) results() []nn.Tensor     { return l.tensors(l.outputs) }
func (l *learner) seeds() []nn.Tensor       { return l.tensors(l.gradients.Seeds) }

func (l *learner) tensors(values []nn.Value) []nn.Tensor {
	tensors := make([]nn.Tensor, len(values))
	for i, v := range values {
		tensors[i] = l.Tensor(v)
	}
	return tensors
}

// learn runs the seeds backward and updates the weights.
func (l *learner) learn(step int, pace float32) error {
	if err := l.Run(backward); err != nil {
		return err
	}
	parallel.For(len(l.scratch), len(l.optimisers), func(worker, i int) {
		l.optimisers[i].update(l.Tensor(l.gradients.Params[i].Value).Data, step, pace, &l.scratch[worker])
	})
	// The first steps count for more, so that a short run does not keep the statistics that it started with.
	rate := max(statisticsRate, 1/float32(step+1))
	for _, statistic := range l.graph.Statistics() {
		mix(statistic.Param.Data, statistic.Param.Data, 1-rate, l.Tensor(statistic.Value).Data, rate)
	}
	return nil
}

// ofCrop returns the i-th crop's part of a batch.
func ofCrop(t nn.Tensor, i int) []float32 { return t.Image(i).Data }
