package train

import (
	"cmp"
	"context"
	"errors"
	"math"

	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/model"
	"github.com/sparsight/sparsight/pkg/nn"
	"github.com/sparsight/sparsight/pkg/parallel"
)

// Trainer takes one step at a time. It is not safe for concurrent use.
type Trainer struct {
	job                      Job
	model                    *model.Model
	real, drawn, backgrounds *source
	encoder                  *frame.Encoder
	step                     int
	crops                    []crop

	detector   *learner
	sampler    *learner           // nil if the model has none
	projection *projectionLearner // nil unless it is learned
}

// NewTrainer reads the job's images and compiles the model's forward and backward passes.
func NewTrainer(ctx context.Context, job Job, m *model.Model) (*Trainer, error) {
	if err := job.Validate(); err != nil {
		return nil, err
	}
	t := &Trainer{job: job, model: m, encoder: frame.NewEncoder(m.Profile), crops: make([]crop, job.Batch)}
	if err := t.loadSources(ctx); err != nil {
		return nil, err
	}
	if job.LearnProjection {
		t.projection = newProjectionLearner(m)
	}
	network, err := m.Build(nn.NewTrainingGraph(m.Weights))
	if err != nil {
		return nil, err
	}
	if t.detector, err = newLearner(job, network.Graph, network.Levels, job.LearnProjection || m.Sampler != nil); err != nil {
		return nil, err
	}
	if m.Sampler != nil {
		graph := nn.NewTrainingGraph(m.Sampler.Weights)
		_, verdicts := m.Sampler.Build(graph)
		if t.sampler, err = newLearner(job, graph, []nn.Value{verdicts}, false); err != nil {
			return nil, errors.Join(err, t.detector.Close())
		}
	}
	return t, nil
}

func (t *Trainer) loadSources(ctx context.Context) (err error) {
	job := t.job
	if t.real, err = loadSource(ctx, job.Data, job.CacheBytes, job.Threads); err != nil {
		return err
	}
	if len(t.real.byClass) == 0 {
		return errors.New("the labels hold no object to learn from")
	}
	if job.DrawnShare > 0 {
		t.drawn = drawnSource(t.model.Classes, job.Threads)
	}
	if len(job.Backgrounds) > 0 {
		t.backgrounds, err = backgroundSource(job.Backgrounds, job.CacheBytes/4)
	}
	return err
}

// Close releases the plans.
func (t *Trainer) Close() error {
	if t.sampler == nil {
		return t.detector.Close()
	}
	return errors.Join(t.detector.Close(), t.sampler.Close())
}

// Step makes a batch, runs it forward and backward, and updates the weights.
func (t *Trainer) Step() (loss Loss, err error) {
	crops, err := t.cutBatch()
	if err != nil {
		return loss, err
	}
	if t.sampler != nil {
		if err := t.grade(crops); err != nil {
			return loss, err
		}
		loss.Sampler = importanceLoss(t.sampler.results()[0], t.sampler.seeds()[0], crops)
	}
	if err := t.measure(crops); err != nil {
		return loss, err
	}
	if err := t.detector.Run(forward); err != nil {
		return loss, err
	}
	loss.add(t.seedDetector(crops), 1)
	if sum := loss.Total(); math.IsNaN(sum) || math.IsInf(sum, 0) {
		return loss, errors.New("the loss is not finite: training has diverged")
	}
	if err := t.learn(crops); err != nil {
		return loss, err
	}
	t.step++
	return loss, nil
}

func (t *Trainer) learn(crops []crop) error {
	pace := float32(cmp.Or(t.job.Pace, 1)) * schedule(t.step, t.job.Steps)
	if err := t.detector.learn(t.step, pace); err != nil {
		return err
	}
	if t.joint() {
		if err := t.seedCorrections(crops); err != nil {
			return err
		}
	}
	if t.sampler != nil {
		if err := t.sampler.learn(t.step, pace); err != nil {
			return err
		}
	}
	if t.projection != nil {
		t.projection.update(crops, t.detector.input(), t.detector.inputGradient(), t.step, pace)
		t.encoder = frame.NewEncoder(t.model.Profile)
	}
	return nil
}

func (t *Trainer) seedDetector(crops []crop) (total Loss) {
	levels, seeds, classes := t.detector.results(), t.detector.seeds(), len(t.model.Classes)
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
