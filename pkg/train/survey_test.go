package train

import (
	"bytes"
	"context"
	"errors"
	"math"
	"testing"

	"github.com/sparsight/sparsight/pkg/box"
	"github.com/sparsight/sparsight/pkg/dataset"
	"github.com/sparsight/sparsight/pkg/model"
)

// A model that sees objects everywhere has false alarms, and a resumed run must aim at the same ones.
func TestSurveyFindsFalseAlarmsAndResumes(t *testing.T) {
	eager := func() *model.Model {
		m := smallModel(t)
		for _, param := range m.Weights.Params() {
			if param.Name == "head.2.output.affine" {
				_, shift := param.Pair()
				model.Prediction(shift).Logits(1)[0] = 0
			}
		}
		return m
	}
	job := smallJob(t, 10)
	job.FalseAlarmShare = 0.5
	whole, err := job.Run(t.Context(), eager())
	check(t, err)
	_, saved, err := readCheckpoint(job, model.FromFile)
	check(t, err)
	if len(saved.Survey.FalseAlarms) == 0 {
		t.Fatal("no false alarm was found")
	}
	for _, alarm := range saved.Survey.FalseAlarms {
		for _, object := range job.Data.Samples[alarm.Picture].Objects {
			if box.IoU(object.Box, alarm.Box) > alarmOverlap {
				t.Fatalf("%v is on an object", alarm)
			}
		}
	}
	ctx, stop := context.WithCancel(t.Context())
	job.Report = func(Progress) { stop() }
	if _, err := job.Run(ctx, eager()); !errors.Is(err, context.Canceled) {
		t.Fatalf("stopping gave %v", err)
	}
	resumed, err := job.Resume(t.Context())
	check(t, err)
	if !bytes.Equal(fileOf(t, resumed), fileOf(t, whole)) {
		t.Error("the resumed model differs")
	}
}

func TestFrailtyIsTheShareThatCoarseCodingLoses(t *testing.T) {
	square := box.Box{X1: 40, Y1: 40}
	objects := []dataset.Object{{Class: 0, Box: square}, {Class: 1, Box: square}, {Class: 2, Box: square}}
	fine := []box.Detection{{Class: 0, Box: square, Score: 0.9}, {Class: 1, Box: square, Score: 0.9}}
	coarse := []box.Detection{{Class: 0, Box: square, Score: 0.7}, {Class: 1, Box: box.Box{X1: 40, Y1: 30}, Score: 0.3}}
	tallies := make([]classTally, 3)
	for range 10000 {
		tallyObjects(tallies, objects, fine, coarse)
	}
	// Class 1 passes half the thresholds at half the sure score. Class 2 is never found, which says nothing of it.
	for class, want := range []float64{0, 0.75, classTally{}.frailty()} {
		if got := tallies[class].frailty(); math.Abs(got-want) > 1e-3 {
			t.Errorf("class %d has frailty %v, not %v", class, got, want)
		}
	}
}
