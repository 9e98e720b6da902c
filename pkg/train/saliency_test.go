package train

import (
	"context"
	"errors"
	"image"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/sparsight/sparsight/pkg/box"
	"github.com/sparsight/sparsight/pkg/nn"
	"github.com/sparsight/sparsight/pkg/sampler"
)

func TestMaskCoversTheBoxAndItsMargin(t *testing.T) {
	mask, pixels := nn.NewTensor(nn.Shape{1, 2, 2, 1024}), nn.NewTensor(nn.Shape{1, 64, 64, 1})
	paintMask(mask, image.Rect(0, 0, 64, 64), []target{{box: box.Box{X0: 20, Y0: 1, X1: 63, Y1: 40}}})
	nn.DepthToSpace{Factor: sampler.CellSize}.Eval(pixels, []nn.Tensor{mask})
	for i, weight := range pixels.Data {
		if p := image.Pt(i%64, i/64); (weight > 0) != p.In(image.Rect(16, 0, 64, 44)) {
			t.Fatalf("pixel %v has weight %v", p, weight)
		}
	}
}

func TestMaskLossMatchesFiniteDifferences(t *testing.T) {
	for _, weight := range []float32{0, 5} {
		for x := float32(-4.5); x < 5; x++ {
			at := func(x float32) float64 { return maskLoss([]float32{x}, []float32{weight}, 0.5) }
			gradient := []float32{weight}
			maskLoss([]float32{x}, gradient, 0.5)
			if slope := (at(x+0.01) - at(x-0.01)) / 0.02; math.Abs(slope-float64(gradient[0])) > 1e-3 {
				t.Errorf("weight %v, output %v: gradient %v, slope %v", weight, x, gradient[0], slope)
			}
		}
	}
}

func TestSaliencyLossFalls(t *testing.T) {
	job, losses := smallJob(t, 45), []float64(nil)
	job.Batch, job.Report = 2, func(p Progress) { losses = append(losses, p.Loss.Total()) }
	_, err := job.RunSaliency(t.Context(), sampler.NewSaliency(1))
	check(t, err)
	median := func(v []float64) float64 { return slices.Sorted(slices.Values(v))[len(v)/2] }
	if first, last := median(losses[:9]), median(losses[36:]); last > 0.85*first {
		t.Fatalf("the loss went from %.2f to %.2f", first, last)
	}
}

// The resumed run also cuts its crops ahead.
func TestResumeGivesTheSameSaliency(t *testing.T) {
	job := smallJob(t, 4)
	whole, err := job.RunSaliency(t.Context(), sampler.NewSaliency(1))
	check(t, err)
	ctx, stop := context.WithCancel(t.Context())
	job.Report = func(Progress) { stop() }
	if _, err := job.RunSaliency(ctx, sampler.NewSaliency(1)); !errors.Is(err, context.Canceled) {
		t.Fatalf("stopping gave %v", err)
	}
	if _, err := job.Resume(t.Context()); err == nil || !strings.Contains(err.Error(), "holds no model") {
		t.Errorf("resuming it as a model gave %v", err)
	}
	job.Backend = remoteBackend{job.Backend}
	resumed, err := job.ResumeSaliency(t.Context())
	check(t, err)
	for i, param := range whole.Weights.Params() {
		if !slices.Equal(param.Data, resumed.Weights.Params()[i].Data) {
			t.Fatalf("%s differs", param.Name)
		}
	}
}
