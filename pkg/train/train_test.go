package train

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sparsight/sparsight/pkg/dataset"
	"github.com/sparsight/sparsight/pkg/engine/cpu"
	"github.com/sparsight/sparsight/pkg/model"
	"github.com/sparsight/sparsight/pkg/nn"
	"github.com/sparsight/sparsight/pkg/profile"
	"github.com/sparsight/sparsight/pkg/sampler"
	"github.com/sparsight/sparsight/pkg/scene"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func smallJob(t *testing.T, steps int) Job {
	dir, set := t.TempDir(), &dataset.Set{Classes: scene.Classes}
	for i := range 4 {
		drawn, path := scene.Draw(uint64(i), 320, 320), filepath.Join(dir, fmt.Sprint(i, ".png"))
		data, err := drawn.Image.PNG()
		check(t, err)
		check(t, os.WriteFile(path, data, 0o600))
		set.Samples = append(set.Samples, dataset.Sample{Path: path, Width: 320, Height: 320, Objects: drawn.Objects})
	}
	return Job{
		Steps: steps, Seed: 1, Batch: 3, Data: set, Backend: cpu.New(0),
		CacheBytes: 1 << 30, Checkpoint: filepath.Join(dir, "checkpoint"), CheckpointEvery: math.MaxInt64,
	}
}

func smallModel(t *testing.T) *model.Model {
	architecture := model.DefaultDesign().Architecture(profile.Default().Projection)
	architecture.StemWidth, architecture.NeckWidth = 16, 16
	architecture.Stages = []model.Stage{{Width: 16}, {Width: 16}, {Width: 16}}
	m, err := model.New(architecture, scene.Classes, profile.Default(), 1)
	check(t, err)
	m.Sampler = sampler.NewLearned(1)
	return m
}

func fileOf(t *testing.T, m *model.Model) []byte {
	path := filepath.Join(t.TempDir(), "model")
	check(t, m.Save(path))
	data, err := os.ReadFile(path)
	check(t, err)
	return data
}

func median(v []float64) float64 { return slices.Sorted(slices.Values(v))[len(v)/2] }

func TestLossFalls(t *testing.T) {
	job, losses := smallJob(t, 200), []float64(nil)
	job.Report = func(p Progress) { losses = append(losses, p.Loss.Total()) }
	_, err := job.Run(t.Context(), smallModel(t))
	check(t, err)
	if first, last := median(losses[:9]), median(losses[185:]); last > 0.85*first {
		t.Fatalf("the loss went from %.2f to %.2f", first, last)
	}
}

func TestLabelsWithoutOutlinesMakeAnUprightModel(t *testing.T) {
	job := smallJob(t, 1)
	kept := job.Data.Samples[0].Objects[0].Class
	for _, sample := range job.Data.Samples {
		for i, o := range sample.Objects {
			if o.Class != kept {
				sample.Objects[i].Outline = nil
			}
		}
	}
	m, err := job.Run(t.Context(), smallModel(t))
	check(t, err)
	if !m.Oriented()[kept] || len(m.Upright) != len(m.Classes)-1 {
		t.Errorf("only %q has outlines, and %q are upright", m.Classes[kept], m.Upright)
	}
}

// The resumed run also has other threads and no image cache, neither of which may matter.
func TestResumeGivesTheSameModel(t *testing.T) {
	for _, learnProjection := range []bool{false, true} {
		job := smallJob(t, 5)
		job.LearnProjection = learnProjection
		whole, err := job.Run(t.Context(), smallModel(t))
		check(t, err)
		if changed := !slices.Equal(whole.Profile.Projection.Rows[0], profile.Default().Projection.Rows[0]); changed != learnProjection {
			t.Errorf("learning the projection: %v, but it changed: %v", learnProjection, changed)
		}

		ctx, stop := context.WithCancel(t.Context())
		job.Report = func(p Progress) {
			if p.Step == 2 {
				stop()
			}
		}
		if _, err := job.Run(ctx, smallModel(t)); !errors.Is(err, context.Canceled) {
			t.Fatalf("stopping gave %v", err)
		}
		job.Threads, job.Backend, job.CacheBytes = 3, cpu.New(1), 0
		resumed, err := job.Resume(t.Context())
		check(t, err)
		if !bytes.Equal(fileOf(t, resumed), fileOf(t, whole)) {
			t.Errorf("learning the projection: %v: the resumed model differs", learnProjection)
		}
	}
}

func TestResumeRefusesAnotherRun(t *testing.T) {
	job := smallJob(t, 1)
	_, err := job.Run(t.Context(), smallModel(t))
	check(t, err)
	job.Seed++
	if _, err := job.Resume(t.Context()); err == nil || !strings.Contains(err.Error(), fmt.Sprintf("other settings: seed %d, not %d", job.Seed-1, job.Seed)) {
		t.Errorf("another seed gave %v", err)
	}
	job.Seed--
	job.Data.Samples = job.Data.Samples[1:]
	if _, err := job.Resume(t.Context()); err == nil || !strings.Contains(err.Error(), "other labels") {
		t.Errorf("other labels gave %v", err)
	}
}

func TestABadImageStopsTheRunAtOnce(t *testing.T) {
	job := smallJob(t, 1)
	check(t, os.Truncate(job.Data.Samples[2].Path, 500))
	if _, err := NewTrainer(t.Context(), job, smallModel(t)); err == nil || !strings.Contains(err.Error(), "2.png") {
		t.Fatalf("got %v", err)
	}
}

// A measurement is a row dotted with a block, so its gradient puts that block in that row and nothing elsewhere.
func TestProjectionGradientIsTheAdjoint(t *testing.T) {
	m := smallModel(t)
	learner, crops := newProjectionLearner(m), []crop{{image: *scene.Draw(0, 256, 256).Image}}
	grad := nn.NewTensor(m.InputShape(1, 256, 256))
	const block, channel, row = 37, 1, 5
	grad.Data[block*grad.Shape.Channels()+m.Architecture.Reads[0]+row] = 2
	pixels := make([]float32, 256*256)
	m.Profile.Projection.Blocks(pixels, &crops[0].image, channel)
	for i, got := range learner.gradient(crops, grad, channel) {
		var want float32
		if i/256 == row {
			want = 2 * pixels[block*256+i%256]
		}
		if got != want {
			t.Fatalf("value %d is %v, want %v", i, got, want)
		}
	}
}
