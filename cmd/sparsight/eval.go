package main

import (
	"context"
	"errors"
	"time"

	"github.com/sparsight/sparsight/pkg/batch"
	"github.com/sparsight/sparsight/pkg/client"
	"github.com/sparsight/sparsight/pkg/dataset"
	"github.com/sparsight/sparsight/pkg/eval"
	"github.com/sparsight/sparsight/pkg/program"
	"github.com/sparsight/sparsight/services/detector"
)

// The addresses have variables of their own: one set for `send` must not change which model is scored.
type evalCommand struct {
	Data           string `required:"" env:"SPARSIGHT_LABELS" placeholder:"LABELS" help:"COCO labels."`
	Images         string `placeholder:"DIR" help:"Folder of the labels' images (default: looked for beside the labels)."`
	SaveDetections string `placeholder:"FILE" help:"Write the detections as COCO results."`
	MaxDetections  uint16 `default:"100" help:"Detections that count in each image and class."`
	formatFlags
	detector.ModelFlags
	program.SamplingFlags
	Encoder    string        `env:"SPARSIGHT_EVAL_ENCODER" and:"services" placeholder:"ADDR" help:"Score through this running encoder."`
	Detector   string        `env:"SPARSIGHT_EVAL_DETECTOR" and:"services" placeholder:"ADDR" help:"The detector that it sends to."`
	ResultWait time.Duration `default:"2m" help:"How long to wait for each result from the detector."`
	callFlags
}

func (c *evalCommand) Validate() error {
	if c.Detector != "" && c.Model != "" {
		return errors.New("--model cannot go with --detector, which has a model of its own")
	}
	return nil
}

func (c *evalCommand) Run(ctx context.Context) error {
	set, err := dataset.Load(c.Data, c.Images)
	if err != nil {
		return err
	}
	evaluate := func(pipeline batch.Pipeline) error {
		return batch.Evaluate(ctx, c.console(), set, pipeline, eval.Options{MaxDetections: int(c.MaxDetections)}, c.SaveDetections)
	}
	if c.Detector == "" {
		model, err := c.Load()
		if err != nil {
			return err
		}
		return evaluate(localPipeline(model, c.Options(), model.LeastScore))
	}
	id, err := c.LoadIdentity()
	if err != nil {
		return err
	}
	pipeline, err := batch.Connect(ctx, batch.Services{
		Encoder: client.Target{Address: c.Encoder, Identity: id}, Detector: client.Target{Address: c.Detector, Identity: id},
		Sampling: c.Sampling(), MinScore: new(float32), Wait: c.Wait, ResultWait: c.ResultWait,
	})
	if err != nil {
		return err
	}
	defer pipeline.Close()
	return evaluate(pipeline)
}
