package train

import (
	"math/rand/v2"
	"testing"

	"github.com/sparsight/sparsight/pkg/engine"
	"github.com/sparsight/sparsight/pkg/eval"
	"github.com/sparsight/sparsight/pkg/model"
)

func TestTheTrialRefusesInt8ThatCostsAccuracy(t *testing.T) {
	job := smallJob(t, 1)
	m, err := model.Default()
	check(t, err)
	check(t, job.Calibrate(t.Context(), m))
	if c := m.Calibration; c.Images != 4 || c.Objects == 0 || c.Cost > 3 || m.Sampler.Ranges == nil {
		t.Errorf("%s, and the sampler has %d ranges", m.DescribeNumbers(), len(m.Sampler.Ranges))
	}
	for _, pair := range m.Calibration.Ranges {
		for i := range pair.Data {
			pair.Data[i] /= 8
		}
	}
	encoder, err := m.Kit().Encoder()
	check(t, err)
	classes, err := eval.MatchClasses(m.Classes, job.Data.Classes)
	check(t, err)
	check(t, job.tryInt8(t.Context(), m, encoder, classes, job.Backend, rand.New(rand.NewPCG(1, 2))))
	if m.Calibration.Cost < 10 || m.Numbers() != engine.Float32 {
		t.Errorf("with ranges far too narrow: %s", m.DescribeNumbers())
	}
}

func TestTrainingVoidsCalibration(t *testing.T) {
	job, m := smallJob(t, 1), smallModel(t)
	m.Calibration, m.Sampler.Ranges = new(model.Calibration), engine.Ranges{}
	m, err := job.Run(t.Context(), m)
	check(t, err)
	if m.Calibration != nil || m.Sampler.Ranges != nil {
		t.Error("the ranges of the old weights were kept")
	}
}
