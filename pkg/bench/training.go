package bench

import (
	"context"
	"math"
	"strconv"
	"time"

	"github.com/sparsight/sparsight/pkg/dataset"
	"github.com/sparsight/sparsight/pkg/engine"
	"github.com/sparsight/sparsight/pkg/engine/cpu"
	"github.com/sparsight/sparsight/pkg/model"
	"github.com/sparsight/sparsight/pkg/nn"
	"github.com/sparsight/sparsight/pkg/safetensors"
	"github.com/sparsight/sparsight/pkg/sampling"
	"github.com/sparsight/sparsight/pkg/train"
)

const (
	batchCrops = 16
	// stepsInPass is the period of the trainer's crop sizes, so that every pass does the same work.
	stepsInPass = 3
)

// watcher is a back end, and its one plan, that notes when a step's crops are made and what they hold.
type watcher struct {
	engine.Backend
	engine.Plan
	// input is the first tensor that the trainer asks for after resizing: the one that it fills.
	input     nn.Tensor
	cropsDone time.Time
}

func (w *watcher) Load(program *engine.Program) (_ engine.Plan, err error) {
	w.Plan, err = w.Backend.Load(program)
	return w, err
}

func (w *watcher) Resize(inputs ...nn.Shape) error {
	w.input = nn.Tensor{}
	return w.Plan.Resize(inputs...)
}

func (w *watcher) Tensor(v nn.Value) nn.Tensor {
	t := w.Plan.Tensor(v)
	if w.input.Data == nil {
		w.input = t
	}
	return t
}

func (w *watcher) Run(stage int) error {
	if stage == 0 {
		w.cropsDone = time.Now()
	}
	return w.Plan.Run(stage)
}

func newTrainer(ctx context.Context, s spec, backend engine.Backend) (*train.Trainer, *watcher, error) {
	m, err := model.Load(s.Weights)
	if err != nil {
		return nil, nil, err
	}
	m.Sampler = nil // the peer trains the detector alone
	// The drawn classes stand in for the model's, which sets the head's cost.
	set := &dataset.Set{Classes: m.Classes, Samples: s.Scenes}
	watched := &watcher{Backend: backend}
	trainer, err := train.NewTrainer(ctx, train.Job{
		Steps: math.MaxInt32, Seed: 1, Batch: batchCrops, Sampler: sampling.Entropy.String(), Float32: s.Numbers == engine.Float32.String(),
		Data: set, Backend: watched, Threads: s.Threads, CacheBytes: math.MaxInt64,
	}, m)
	return trainer, watched, err
}

func training(ctx context.Context, s spec, backend engine.Backend) (operation, error) {
	trainer, watched, err := newTrainer(ctx, s, backend)
	return operation{inputs: stepsInPass, run: func(int) (pass, error) {
		start := time.Now()
		_, err := trainer.Step()
		end := time.Now()
		return pass{Seconds: end.Sub(start).Seconds(), PartSeconds: end.Sub(watched.cropsDone).Seconds()}, err
	}}, err
}

// recordBatches returns the network's input in the trainer's first steps, each named by its step.
func recordBatches(ctx context.Context, in inputs, steps int) (*safetensors.File, error) {
	trainer, watched, err := newTrainer(ctx, spec{inputs: in}, cpu.New(in.Threads))
	if err != nil {
		return nil, err
	}
	defer trainer.Close()
	batches := newTensorFile()
	for step := range steps {
		if _, err := trainer.Step(); err != nil {
			return nil, err
		}
		shape := watched.input.Shape
		batches.Tensors[strconv.Itoa(step)] = safetensors.FromFloat32(shape[:], watched.input.Data)
	}
	return batches, nil
}
