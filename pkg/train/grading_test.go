package train

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/sparsight/sparsight/pkg/box"
	"github.com/sparsight/sparsight/pkg/dataset"
	"github.com/sparsight/sparsight/pkg/nn"
	"github.com/sparsight/sparsight/pkg/sampler"
)

func TestWorthFollowsFrailtyRarityAndSmallness(t *testing.T) {
	small, large := box.Box{X1: 16, Y1: 16}, box.Box{X1: 48, Y1: 48} // one region and four, with their margins
	objects := []dataset.Object{{Class: 0, Box: small}, {Class: 1, Box: small}, {Class: 3, Box: small}, {Class: 3, Box: small}}
	worths := appraise(newSource([]picture{{Objects: objects}}, 4), []float64{0.2, 0.4, 0.9, 0.2})
	for _, c := range []struct {
		target
		ratio float64
	}{
		{target{class: 0, whole: small}, 1},
		{target{class: 1, whole: small}, 2},
		{target{class: 3, whole: small}, 0.5},
		{target{class: 0, whole: large, box: small}, 0.25},
		{target{class: 2, whole: small}, 1}, // it has no object to judge by
	} {
		if got, want := float64(worths.worth(c.target)), math.Pow(c.ratio, worthExponent); math.Abs(got-want) > 1e-6 {
			t.Errorf("%+v is worth %v, not %v", c.target, got, want)
		}
	}
}

func TestImportanceLossMatchesFiniteDifferences(t *testing.T) {
	shape, rng := nn.Shape{1, 3, 3, nn.ChannelMultiple}, rand.New(rand.NewPCG(1, 2))
	verdicts, seeds, object := nn.NewTensor(shape), nn.NewTensor(shape), box.Box{X0: 40, Y0: 8, X1: 72, Y1: 24}
	crops := []crop{{targets: []target{{class: 15, box: object, whole: object}}}}
	for i := range shape.Pixels() {
		crops[0].costs, verdicts.Data[i*nn.ChannelMultiple] = append(crops[0].costs, 0.2+3*rng.Float32()), rng.Float32()
	}
	worths := slices.Repeat(appraisal{2000}, 16)
	seedImportances(verdicts, seeds, crops, worths)
	for i := range shape.Pixels() {
		const nudge = 1e-2
		verdict, seed := sampler.Verdict(verdicts.Pixel(0, i/3, i%3)), sampler.Verdict(seeds.Pixel(0, i/3, i%3))
		lossAt := func(shift float32) float64 {
			*verdict.Importance() += shift
			defer func() { *verdict.Importance() -= shift }()
			return seedImportances(verdicts, nn.NewTensor(shape), crops, worths)
		}
		if got, want := float64(*seed.Importance()), (lossAt(nudge)-lossAt(-nudge))/(2*nudge); math.Abs(got-want) > 1e-3 {
			t.Errorf("region %d: the slope is %v, not %v", i, got, want)
		}
		// With its margin the object fills region 1 and half of region 2. A logit of zero says a half.
		cover := map[int]float32{1: 1, 2: 0.5}[i]
		if got, want := seed.Covers()[15%len(seed.Covers())], importanceWeight*coverWeight*(0.5-cover)/9; math.Abs(float64(got-want)) > 1e-6 {
			t.Errorf("region %d: the cover's slope is %v, not %v", i, got, want)
		}
	}
}

func TestSamplerAloneLearnsAndLeavesTheDetector(t *testing.T) {
	job, losses := smallJob(t, 150), []float64(nil)
	job.SamplerOnly, job.Report = true, func(p Progress) { losses = append(losses, p.Loss.Sampler) }
	trained, err := job.Run(t.Context(), smallModel(t))
	check(t, err)
	if first, last := median(losses[:15]), median(losses[120:]); last > 0.7*first {
		t.Errorf("the loss went from %.2f to %.2f", first, last)
	}
	for i, param := range smallModel(t).Weights.Params() {
		if !slices.Equal(param.Data, trained.Weights.Params()[i].Data) {
			t.Errorf("%s changed", param.Name)
		}
	}
}
