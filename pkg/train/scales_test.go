package train

import (
	"bytes"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/sparsight/sparsight/pkg/box"
	"github.com/sparsight/sparsight/pkg/model"
	"github.com/sparsight/sparsight/pkg/nn"
	"github.com/sparsight/sparsight/pkg/profile"
	"github.com/sparsight/sparsight/pkg/sampler"
	"github.com/sparsight/sparsight/pkg/scale"
)

func TestLandmarksLieOnCornersAndCentreAndTheirLossHasItsGradient(t *testing.T) {
	b, shape := box.Box{X0: 40, Y0: 40, X1: 200, Y1: 200}, nn.Shape{1, 8, 8, 64}
	labels := paintLandmarks(shape, []target{{box: b, whole: b, size: 80, zoom: 2}}, []float64{80})
	want := map[[2]int]bool{{1, 1}: true, {6, 6}: true, {3, 3}: true, {2, 3}: true, {4, 3}: true, {3, 2}: true, {3, 4}: true}
	for i := range shape.Pixels() {
		if marked := labels.Pixel(0, 0, i)[scale.UsualBin+10] > 0; marked != want[[2]int{i % 8, i / 8}] || labels.Pixel(0, 0, i)[scale.UsualBin] > 0 {
			t.Errorf("cell %d: %v", i, labels.Pixel(0, 0, i))
		}
	}
	logits, seeds, spare := nn.NewTensor(shape), nn.NewTensor(shape), nn.NewTensor(shape)
	nn.Normal(1)(logits, rand.New(rand.NewPCG(1, 1)))
	peak, centre := scale.UsualBin+10, 27*64+scale.UsualBin+11
	logits.Data[peak] = 4
	labels.loss(logits, seeds, 0.5)
	for _, i := range []int{peak, centre, 5} {
		at := func(shift float32) float64 {
			moved := nn.Tensor{Shape: shape, Data: slices.Clone(logits.Data)}
			moved.Data[i] += shift
			return labels.loss(moved, spare, 0.5)
		}
		if slope := (at(0.01) - at(-0.01)) / 0.02; math.Abs(slope-float64(seeds.Data[i])) > 2e-3 {
			t.Errorf("logit %d: gradient %v, slope %v", i, seeds.Data[i], slope)
		}
	}
}

func TestResumeGivesTheSameSelector(t *testing.T) {
	job, kit, losses := smallJob(t, 4), sampler.Kit{Profile: profile.Default()}, []float64(nil)
	fresh := func() *scale.Selector {
		s, err := scale.NewSelector(kit.Profile, 1)
		check(t, err)
		return s
	}
	job.Batch, job.Report = 1, func(p Progress) { losses = append(losses, p.Loss.Total()) }
	whole, err := job.RunSelector(t.Context(), fresh(), kit)
	check(t, err)
	if len(losses) != 4 || whole.Ranges == nil || reflect.DeepEqual(whole.Weights.Params(), fresh().Weights.Params()) {
		t.Fatalf("%d steps left %d ranges, or the first weights", len(losses), len(whole.Ranges))
	}
	ctx, stop := context.WithCancel(t.Context())
	job.Report = func(Progress) { stop() }
	if _, err := job.RunSelector(ctx, fresh(), kit); !errors.Is(err, context.Canceled) {
		t.Fatalf("stopping gave %v", err)
	}
	resumed, err := job.ResumeSelector(t.Context(), kit)
	check(t, err)
	if !reflect.DeepEqual(whole.Weights.Params(), resumed.Weights.Params()) {
		t.Error("the resumed run differs")
	}
}

func TestFlowLearnsTheTrunksFeaturesAndChangesNothingElse(t *testing.T) {
	job, losses := smallJob(t, 60), []float64(nil)
	job.Batch, job.Report = 2, func(p Progress) { losses = append(losses, p.Loss.Total()) }
	m, err := job.RunFlow(t.Context(), smallModel(t))
	check(t, err)
	if first, last := median(losses[:5]), median(losses[50:]); last > 0.7*first {
		t.Errorf("the loss went from %.2f to %.2f", first, last)
	}
	read, err := model.Parse(fileOf(t, m))
	check(t, err)
	if read.Flow == nil || !reflect.DeepEqual(read.Flow.Ranges, m.Flow.Ranges) {
		t.Fatal("the file lost the units")
	}
	if m.Flow = nil; !bytes.Equal(fileOf(t, m), fileOf(t, smallModel(t))) {
		t.Error("the model changed")
	}
}

func TestMosaicsAndSmallViewsComeOnlyWhenAskedFor(t *testing.T) {
	job := smallJob(t, 100)
	survey := func(step int) (least float32, mixed int) {
		c, err := newCourse(t.Context(), job, job.Data.Classes)
		check(t, err)
		least = 9
		for _, crop := range c.cutBatch(step).crops {
			zooms := map[float32]bool{}
			for _, target := range crop.targets {
				zooms[target.zoom], least = true, min(least, target.zoom)
			}
			if len(zooms) > 1 {
				mixed++
			}
		}
		return least, mixed
	}
	job.Batch = 48
	if least, mixed := survey(99); least < minZoom || mixed > 0 {
		t.Errorf("by default: zooms from %v, and %d crops of several views at the end", least, mixed)
	}
	job.Mosaic, job.SmallShare = true, 1
	if least, mixed := survey(99); least >= minZoom || mixed > 0 {
		t.Errorf("when asked: zooms from %v, and %d crops of several views at the end", least, mixed)
	}
	c, err := newCourse(t.Context(), job, job.Data.Classes)
	check(t, err)
	mosaics := slices.DeleteFunc(c.cutBatch(0).crops, func(c crop) bool { return len(c.targets) == 0 || c.targets[0].zoom < 0.8 })
	if len(mosaics) < 12 || len(mosaics) > 36 {
		t.Errorf("%d of 48 crops are mosaics", len(mosaics))
	}
}
