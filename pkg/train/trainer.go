package train

import (
	"context"
	"errors"
	"math"

	"github.com/sparsight/sparsight/pkg/engine"
	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/model"
	"github.com/sparsight/sparsight/pkg/nn"
	"github.com/sparsight/sparsight/pkg/parallel"
)

// The stages of the plan, with label assignment and the loss between them.
const (
	forward = iota
	backward
)

// Trainer takes one step at a time. It is not safe for concurrent use.
type Trainer struct {
	job                      Job
	model                    *model.Model
	real, drawn, backgrounds *source
	encoder                  *frame.Encoder
	step                     int

	network    model.Network
	gradients  nn.Gradients
	plan       engine.Plan
	optimisers []optimiser // one for each of gradients.Params
	projection *projectionLearner

	crops   []crop
	scratch [][]float32 // one for each worker
}

// NewTrainer reads the job's images and compiles the model's forward and backward passes.
func NewTrainer(ctx context.Context, job Job, m *model.Model) (*Trainer, error) {
	err := job.Validate()
	if err != nil {
		return nil, err
	}
	t := &Trainer{
		job: job, model: m, encoder: frame.NewEncoder(m.Profile),
		crops: make([]crop, job.Batch), scratch: make([][]float32, parallel.Threads(job.Threads)),
	}
	if t.real, err = loadSource(ctx, job.Data, job.CacheBytes, job.Threads); err != nil {
		return nil, err
	}
	if len(t.real.byClass) == 0 {
		return nil, errors.New("the labels hold no object to learn from")
	}
	if len(job.Backgrounds) > 0 {
		if t.backgrounds, err = backgroundSource(job.Backgrounds, job.CacheBytes/4); err != nil {
			return nil, err
		}
	}
	if job.DrawnShare > 0 {
		t.drawn = drawnSource(m.Classes, job.Threads)
	}
	if job.LearnProjection {
		t.projection = newProjectionLearner(m)
	}
	return t, t.compile()
}

func (t *Trainer) compile() (err error) {
	graph := nn.NewTrainingGraph(t.model.Weights)
	if t.network, err = t.model.Build(graph); err != nil {
		return err
	}
	var inputs []nn.Value
	if t.projection != nil {
		inputs = graph.Inputs()
	}
	if t.gradients, err = graph.Differentiate(t.network.Levels, inputs...); err != nil {
		return err
	}
	var stages [2][]nn.Value
	stages[forward] = append(stages[forward], t.network.Levels...)
	for _, statistic := range graph.Statistics() {
		stages[forward] = append(stages[forward], statistic.Value)
	}
	stages[backward] = append(stages[backward], t.gradients.Inputs...)
	for _, gradient := range t.gradients.Params {
		stages[backward] = append(stages[backward], gradient.Value)
		t.optimisers = append(t.optimisers, newOptimiser(gradient.Param))
	}
	t.plan, err = engine.Load(t.job.Backend, graph, stages[:]...)
	return err
}

// Close releases the plan.
func (t *Trainer) Close() error { return t.plan.Close() }

// Step makes a batch, runs it forward and backward, and updates the weights.
func (t *Trainer) Step() (Loss, error) {
	crops, err := t.fillBatch()
	if err != nil {
		return Loss{}, err
	}
	if err := t.plan.Run(forward); err != nil {
		return Loss{}, err
	}
	loss := t.seedGradients(crops)
	if sum := loss.Total(); math.IsNaN(sum) || math.IsInf(sum, 0) {
		return Loss{}, errors.New("the loss is not finite: training has diverged")
	}
	if err := t.plan.Run(backward); err != nil {
		return Loss{}, err
	}
	t.update(crops)
	t.step++
	return loss, nil
}

func (t *Trainer) tensors(values []nn.Value) []nn.Tensor {
	tensors := make([]nn.Tensor, len(values))
	for i, v := range values {
		tensors[i] = t.plan.Tensor(v)
	}
	return tensors
}

func (t *Trainer) seedGradients(crops []crop) (total Loss) {
	levels, seeds, classes := t.tensors(t.network.Levels), t.tensors(t.gradients.Seeds), len(t.model.Classes)
	matches, losses := make([][]match, len(crops)), make([]Loss, len(crops))
	parallel.For(t.job.Threads, len(crops), func(_, i int) { matches[i] = assign(levels, i, classes, crops[i].targets) })
	var weight float32
	for _, ofCrop := range matches {
		for _, m := range ofCrop {
			weight += m.weight
		}
	}
	parallel.For(t.job.Threads, len(crops), func(_, i int) {
		losses[i] = cropLoss(levels, seeds, i, classes, crops[i].targets, matches[i], 1/max(weight, 1))
	})
	for _, loss := range losses {
		total.add(loss, 1)
	}
	return total
}

func (t *Trainer) update(crops []crop) {
	pace := schedule(t.step, t.job.Steps)
	parallel.For(t.job.Threads, len(t.optimisers), func(worker, i int) {
		t.optimisers[i].update(t.plan.Tensor(t.gradients.Params[i].Value).Data, t.step, pace, &t.scratch[worker])
	})
	// The first steps count for more, so that a short run does not keep the statistics that it started with.
	rate := max(statisticsRate, 1/float32(t.step+1))
	for _, statistic := range t.network.Graph.Statistics() {
		mix(statistic.Param.Data, statistic.Param.Data, 1-rate, t.plan.Tensor(statistic.Value).Data, rate)
	}
	if t.projection != nil {
		t.projection.update(crops, t.plan.Tensor(t.network.Input), t.plan.Tensor(t.gradients.Inputs[0]), t.step, pace)
		t.encoder = frame.NewEncoder(t.model.Profile)
	}
}
