package train

import (
	"bytes"
	"testing"

	"github.com/sparsight/sparsight/pkg/engine"
	"github.com/sparsight/sparsight/pkg/nn"
)

// remoteBackend passes for a device across a bus. Training never sifts.
type remoteBackend struct{ engine.Backend }

type remotePlan struct{ engine.Plan }

func (remotePlan) Sift([][]engine.Entry, engine.Sieve) error { panic("not for training") }
func (remotePlan) Hits(nn.Value) []engine.Hit                { panic("not for training") }

func (b remoteBackend) Load(program *engine.Program) (engine.Plan, error) {
	plan, err := b.Backend.Load(program)
	return remotePlan{plan}, err
}

func TestCuttingAheadGivesTheSameModel(t *testing.T) {
	var files [][]byte
	for _, remote := range []bool{false, true} {
		job, m := smallJob(t, 7), smallModel(t)
		if remote {
			job.Backend = remoteBackend{job.Backend}
		}
		trainer, err := NewTrainer(t.Context(), job, m)
		check(t, err)
		for step := range job.Steps {
			_, err := trainer.Step()
			check(t, err)
			if ahead := trainer.ahead != nil; ahead != (remote && step < job.Steps-1) {
				t.Errorf("remote: %v, step %d: cutting ahead: %v", remote, step, ahead)
			}
		}
		check(t, trainer.Close())
		files = append(files, fileOf(t, m))
	}
	if !bytes.Equal(files[0], files[1]) {
		t.Error("the models differ")
	}
}

func TestSurveysStayOnTheCPU(t *testing.T) {
	job := smallJob(t, 2)
	job.Backend, job.FalseAlarmShare = remoteBackend{job.Backend}, 0.5
	_, err := job.Run(t.Context(), smallModel(t)) // a survey on the remote back end would sift, and panic
	check(t, err)
}
