package train

import (
	"image"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/sparsight/sparsight/pkg/box"
	"github.com/sparsight/sparsight/pkg/dataset"
	"github.com/sparsight/sparsight/pkg/model"
	"github.com/sparsight/sparsight/pkg/nn"
	"github.com/sparsight/sparsight/pkg/raster"
)

func TestTheScenesLossHasTheGradientThatItSeeds(t *testing.T) {
	const classes, side = 3, 64
	rng := rand.New(rand.NewPCG(1, 1))
	var levels, seeds []nn.Tensor
	for level := range 3 {
		shape := nn.Shape{1, side / model.Stride(level), side / model.Stride(level), 16}
		levels, seeds = append(levels, nn.NewTensor(shape)), append(seeds, nn.NewTensor(shape))
		nn.Normal(1)(levels[level], rng)
	}
	// Two views share the crop, and the second's image ends 16 pixels above its foot.
	upright := func(area image.Rectangle) view {
		return view{area: area, across: box.Point{X: 1}, down: box.Point{Y: 1}}
	}
	crops := []crop{{image: *raster.New(side, side), scenes: []sceneView{
		{upright(image.Rect(0, 0, 24, side)), 0, box.Box{X1: side, Y1: side}},
		{upright(image.Rect(24, 0, side, side)), 2, box.Box{X1: side, Y1: side - 16}},
	}}}
	loss := func() float64 { return seedScenes(levels, seeds, classes, crops, 1).Class }
	for level, tensor := range levels {
		for i, was := range tensor.Data {
			const step = 0.01
			tensor.Data[i] = was + step
			above := loss()
			tensor.Data[i] = was - step
			below := loss()
			tensor.Data[i] = was
			loss()
			if got, want := float64(seeds[level].Data[i]), (above-below)/(2*step); math.Abs(got-want) > 1e-5 {
				t.Fatalf("level %d, value %d: got %v, want %v", level, i, got, want)
			}
		}
	}
	if shown, grey := (cell{0, 5, 7}).in(seeds, 0), (cell{0, 6, 7}).in(seeds, 0); shown.Logits(classes)[2] >= 0 || grey.Logits(classes)[2] != 0 {
		t.Errorf("the image's last cell has the gradient %v, and the one beyond it %v", shown, grey)
	}
}

func TestLabelsMustSuitTheHead(t *testing.T) {
	scenes, objects := &dataset.Set{Format: dataset.ClassFolders, Classes: []string{"a", "b"}}, &dataset.Set{Format: dataset.COCO}
	classifier := model.Design{Backbone: "compact", Head: "classify"}
	for want, err := range map[string]error{
		"only the classify head": Job{Data: scenes}.checkLabels(model.DefaultDesign()),
		"labels objects":         Job{Data: objects}.checkLabels(classifier),
		"two or more":            Job{Data: &dataset.Set{Format: dataset.ClassFolders, Classes: []string{"a"}}}.checkLabels(classifier),
		"no learned sampler":     Job{Data: scenes, Sampler: "learned"}.checkLabels(classifier),
		"are for detectors":      Job{Data: scenes, Backgrounds: []string{"a.png"}}.checkLabels(classifier),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestASceneCropNeedsNoPadding(t *testing.T) {
	job := smallJob(t, 1)
	job.Data = asScenes(job.Data)
	for _, backbone := range []string{"compact", model.HR2SIODBackbone} {
		for _, side := range []int{20, 256} {
			for i := range job.Data.Samples {
				job.Data.Samples[i].Width = side
			}
			m := untrainedModel(t, model.Design{Backbone: backbone, Head: "classify", Width: 0.1}, job.Data.Classes)
			trainer := &Trainer{course: &course{job: job}, model: m}
			check(t, trainer.teachScenes())
			if c := trainer.cutting; c.small%m.Alignment() != 0 || c.large%m.Alignment() != 0 {
				t.Errorf("%s, images of %d pixels: crops of %d and %d", backbone, side, c.small, c.large)
			}
		}
	}
}
