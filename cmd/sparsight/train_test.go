package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/sparsight/sparsight/pkg/batch"
	"github.com/sparsight/sparsight/pkg/engine"
	"github.com/sparsight/sparsight/pkg/engine/cpu"
	"github.com/sparsight/sparsight/pkg/engine/cuda/cudatest"
	"github.com/sparsight/sparsight/pkg/engine/cuda/nvidia"
	"github.com/sparsight/sparsight/pkg/model"
	"github.com/sparsight/sparsight/pkg/sampler"
	"github.com/sparsight/sparsight/pkg/scene"
	"github.com/sparsight/sparsight/pkg/train"
)

// oneStep returns a command that trains on one drawn image.
func oneStep(t *testing.T, device string) trainCommand {
	const labels = `{"images": [{"id": 1, "file_name": "a.png", "width": 256, "height": 256}], "categories": [{"id": 1, "name": "ship"}],
		"annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [90, 90, 40, 40]}]}`
	dir := t.TempDir()
	c := trainCommand{
		Data: filepath.Join(dir, "labels.json"), Output: filepath.Join(dir, "ships.safetensors"),
		From: "scratch", Steps: 1, Batch: 1, BlockSize: sampler.BlockSize,
	}
	picture, err := scene.Draw(1, 256, 256).Image.PNG()
	if err := errors.Join(err, os.WriteFile(filepath.Join(dir, "a.png"), picture, 0o600),
		os.WriteFile(c.Data, []byte(labels), 0o600), c.Device.UnmarshalText([]byte(device))); err != nil {
		t.Fatal(err)
	}
	return c
}

func TestTrainWritesASamplerFileAndKeepsItsSaliency(t *testing.T) {
	detector := oneStep(t, "cpu")
	path := filepath.Join(filepath.Dir(detector.Output), "ships.sampler")
	saliency := detector
	saliency.Only, saliency.From, saliency.Output = "saliency", path, path
	for i, c := range []trainCommand{detector, saliency, detector} {
		if err := c.Run(t.Context()); err != nil {
			t.Fatal(err)
		}
		if kit, err := sampler.Load(path); err != nil || kit.Learned == nil || (kit.Saliency != nil) != (i > 0) {
			t.Fatalf("run %d left %+v, %v", i, kit, err)
		}
	}
}

func TestEveryModelIsCalibratedAndNoStepsChangeNoWeight(t *testing.T) {
	c := oneStep(t, "cpu")
	var models []*model.Model
	for range 2 {
		if err := c.Run(t.Context()); err != nil {
			t.Fatal(err)
		}
		m, err := model.Load(c.Output)
		if err != nil || m.Calibration == nil || m.Calibration.Objects != 1 {
			t.Fatalf("%d steps left %+v, %v", c.Steps, m, err)
		}
		if kit, err := sampler.Load(c.samplerFile()); err != nil || kit.Learned.Ranges == nil {
			t.Fatalf("%d steps left %+v, %v", c.Steps, kit, err)
		}
		models, c.From, c.Steps = append(models, m), c.Output, 0
	}
	if !reflect.DeepEqual(models[0].Weights.Params(), models[1].Weights.Params()) || models[0].Training != models[1].Training {
		t.Error("calibration changed the model")
	}
}

func TestDetectTakesATrainedSelectorFlowAndDistance(t *testing.T) {
	c := oneStep(t, "cpu")
	selector, flow := c, c
	selector.Only, selector.Output = "scales", c.Output+".selector"
	flow.Only, flow.From, flow.GSD = "flow", c.Output, 0.5
	for _, c := range []trainCommand{c, selector, flow} {
		if err := errors.Join(c.Validate(), c.Run(t.Context())); err != nil {
			t.Fatal(err)
		}
	}
	if m, err := model.Load(c.Output); err != nil || m.Flow == nil || m.GSD != 0.5 || m.Calibration == nil {
		t.Fatalf("got %+v, %v", m, err)
	}
	var flags LocalFlags
	flags.Model, flags.SelectorFile, flags.Flow, flags.GSD = c.Output, selector.Output, true, 0.2
	pipeline, _, err := flags.localPipeline(batch.Reading{})
	if err != nil {
		t.Fatal(err)
	}
	var notes strings.Builder
	if _, err := batch.Detect(t.Context(), batch.Console{Out: &notes, Err: &notes}, batch.Images([]string{filepath.Dir(c.Data)}), pipeline, batch.Outputs{}); err != nil {
		t.Errorf("%v, after %q", err, &notes)
	}
}

func TestTrainRefusesFlagsThatClash(t *testing.T) {
	for want, c := range map[string]trainCommand{
		"--sampler learned reads only blocks of 16": {From: "scratch", BlockSize: 8, Sampler: "learned"},
		"--block-size needs --from scratch":         {From: "default", BlockSize: 8},
		"--only trains no detector":                 {Only: "saliency", BlockSize: 16, Uncoded: true},
		"needs a trained model":                     {Only: "flow", From: "scratch", BlockSize: 16},
		"--gsd must be":                             {Output: "ships", BlockSize: 16, GSD: -1},
		"another extension":                         {Output: "ships.sampler", BlockSize: 16},
		"steps must be at least 1":                  {Output: "ships", BlockSize: 16, Steps: -1},
		"--steps 0 only calibrates":                 {Output: "ships", From: "scratch", BlockSize: 16},
		"block size":                                {Output: "ships", From: "scratch", BlockSize: 7},
	} {
		if err := c.Validate(); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestTrainDestroysNoOtherWork(t *testing.T) {
	detector := oneStep(t, "cpu")
	if err := detector.Run(t.Context()); err != nil {
		t.Fatal(err)
	}
	for want, change := range map[string]func(*trainCommand){
		"is not a model or sampler file": func(c *trainCommand) { c.Output = c.Data },
		"names no file":                  func(c *trainCommand) { c.Output += "-folder/" },
		"leave out --resume":             func(c *trainCommand) { c.Resume = true },
		"band 4":                         func(c *trainCommand) { c.Bands = []int{4, 3, 2} },
	} {
		c := detector
		change(&c)
		if err := c.Run(t.Context()); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}

	saliency := detector
	saliency.Only, saliency.Output = "saliency", detector.samplerFile()
	before, errBefore := sampler.Load(saliency.Output)
	errRun := saliency.Run(t.Context())
	after, errAfter := sampler.Load(saliency.Output)
	if err := errors.Join(errBefore, errRun, errAfter); err != nil {
		t.Fatal(err)
	}
	if after.Saliency == nil || !slices.Equal(after.Learned.Weights.Params()[0].Data, before.Learned.Weights.Params()[0].Data) {
		t.Error("the sampler file does not hold both its learned sampler and the new saliency network")
	}
}

func TestTrainOffersToResumeOnlyFromACheckpoint(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	c := oneStep(t, "cpu")
	if err := c.Run(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("stopped before the first step: got %v", err)
	}
}

// unfinished leaves the checkpoint of a whole run.
func unfinished(t *testing.T, c trainCommand, run func(*trainCommand, context.Context, train.Job) error) trainCommand {
	job, err := c.job()
	if job.Backend = cpu.New(1); err == nil {
		err = run(&c, t.Context(), job)
	}
	if err != nil {
		t.Fatal(err)
	}
	c.Resume = true
	return c
}

func TestResumeRefusesAnotherNetwork(t *testing.T) {
	c, light := oneStep(t, "cpu"), oneStep(t, "cpu")
	c.Head, c.Width, c.BlockSize, light.Only = "yolo12", 0.25, 8, "light"
	c, light = unfinished(t, c, (*trainCommand).trainModel), unfinished(t, light, (*trainCommand).trainReconstruction)
	for _, change := range []func(*trainCommand){
		func(c *trainCommand) { c.Head = "dense" },
		func(c *trainCommand) { c.Backbone = "resnet18" },
		func(c *trainCommand) { c.Width = 1 },
		func(c *trainCommand) { c.Domain = model.ImageDomain },
		func(c *trainCommand) { c.BlockSize = 32 },
	} {
		other := c
		change(&other)
		wantRefusal(t, other.Run(t.Context()), "other settings: head yolo12, backbone compact, width 0.25, domain measurement, block size 8")
	}
	if err := c.Run(t.Context()); err != nil {
		t.Error(err)
	}
	light.Only = "unet"
	wantRefusal(t, light.Run(t.Context()), "is a light network, not unet")
}

func TestTrainOnAGPUThatIsTooSmall(t *testing.T) {
	if cudatest.Real() {
		t.Skip("only the mock's memory can be limited")
	}
	mock, c := cudatest.NewMock(t), oneStep(t, "cuda")
	t.Setenv(nvidia.LibrariesVariable, strings.Join(mock.Search.First, string(os.PathListSeparator)))
	*mock.Setting("memoryLimit") = 100 << 20
	c.Only, c.Batch = "saliency", 16
	if err := c.Run(t.Context()); !errors.Is(err, engine.ErrOutOfMemory) || !strings.Contains(err.Error(), "--batch") {
		t.Fatalf("got %v", err)
	}
	c.Batch, c.Steps = 1, 2
	if err := c.Run(t.Context()); err != nil {
		t.Fatalf("with a smaller batch: %v", err)
	}
}
