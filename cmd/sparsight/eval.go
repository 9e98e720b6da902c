package main

import (
	"context"
	"errors"
	"time"

	"github.com/sparsight/sparsight/pkg/batch"
	"github.com/sparsight/sparsight/pkg/client"
	"github.com/sparsight/sparsight/pkg/eval"
	"github.com/sparsight/sparsight/pkg/program"
	"github.com/sparsight/sparsight/pkg/weightfile"
	"github.com/sparsight/sparsight/services/detector"
)

// The addresses have variables of their own: one set for `send` must not change which model is scored.
type evalCommand struct {
	labelFlags
	Split          string `default:"val" enum:"train,val,test" help:"The split to score, if the labels have several: train, val or test."`
	SaveDetections string `placeholder:"FILE" help:"Write the detections as COCO results."`
	MaxDetections  uint16 `default:"100" help:"Detections that count in each image and class."`
	Oriented       bool   `xor:"shape" help:"Score oriented boxes, against the smallest rectangles around the labels' outlines."`
	Masks          bool   `xor:"shape" help:"Score masks, against the labels' outlines."`
	formatFlags
	LocalFlags
	program.BandFlags
	Encoder    string        `env:"SPARSIGHT_EVAL_ENCODER" and:"services" placeholder:"ADDR" help:"Score through this running encoder."`
	Detector   string        `env:"SPARSIGHT_EVAL_DETECTOR" and:"services" placeholder:"ADDR" help:"The detector that it sends to."`
	ResultWait time.Duration `default:"2m" help:"How long to wait for each result from the detector."`
	callFlags
}

func (c *evalCommand) Validate() error {
	if c.MaxDetections == 0 {
		return errors.New("--max-detections must be at least 1")
	}
	if c.Detector != "" && c.Model != "" {
		return errors.New("--model cannot go with --detector, which has a model of its own")
	}
	if c.Detector != "" && c.SamplerFile != "" {
		return errors.New("--sampler-file cannot go with --encoder: give it to the encoder when it starts")
	}
	if c.Detector != "" && (c.ScaleFlags != detector.ScaleFlags{} || c.Numbers != "auto") {
		return errors.New("--numbers, --tta and the flags for scales cannot go with --detector: give them to the detector when it starts")
	}
	return nil
}

func (c *evalCommand) Run(ctx context.Context) error {
	if err := weightfile.Spare(c.SaveDetections, ""); err != nil {
		return err
	}
	if holdsReconstruction(c.Model) {
		return c.scorePictures(ctx)
	}
	evaluate := func(pipeline batch.Pipeline) error {
		set, err := c.labelsFor(pipeline.Classifies(), c.Split)
		if err != nil {
			return err
		}
		return batch.Evaluate(ctx, c.console(), set, pipeline, eval.Options{MaxDetections: int(c.MaxDetections), Oriented: c.Oriented, Masks: c.Masks}, c.SaveDetections)
	}
	if c.Detector == "" {
		pipeline, model, err := c.localPipeline(batch.Reading{Bands: c.Bands})
		if err != nil {
			return err
		}
		pipeline.MinScore = model.LeastScore
		return errors.Join(evaluate(pipeline), release(model))
	}
	id, err := c.LoadIdentity()
	if err != nil {
		return err
	}
	pipeline, err := batch.Connect(ctx, batch.Services{
		Encoder: client.Target{Address: c.Encoder, Identity: id}, Detector: client.Target{Address: c.Detector, Identity: id},
		Sampling: c.Sampling(), Bands: c.Bands, MinScore: new(float32), Wait: c.Wait, ResultWait: c.ResultWait,
	})
	if err != nil {
		return err
	}
	defer pipeline.Close()
	return evaluate(pipeline)
}
