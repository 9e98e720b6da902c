package main

import (
	"context"

	"github.com/sparsight/sparsight/pkg/batch"
	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/inspect"
	"github.com/sparsight/sparsight/pkg/program"
	"github.com/sparsight/sparsight/services/demo"
	"github.com/sparsight/sparsight/services/detector"
)

type encodeCommand struct {
	Images []string `arg:"" name:"image" help:"JPEG or PNG files, or folders of them."`
	Output string   `short:"o" required:"" placeholder:"DIR" help:"Folder for NAME.sps."`
	program.SamplingFlags
	program.ProfileFlags
}

func (c *encodeCommand) Run(ctx context.Context) error {
	sensing, err := c.LoadProfile()
	if err != nil {
		return err
	}
	encoding := batch.Encoding{Encoder: frame.NewEncoder(sensing), Options: c.Options()}
	return batch.Encode(ctx, formatFlags{}.console(), batch.Images(c.Images), encoding, c.Output)
}

type detectCommand struct {
	Files    []string      `arg:"" name:"file" help:"JPEG, PNG or .sps files, or folders of them."`
	MinScore program.Score `default:"${min_score}" placeholder:"S" help:"Lowest score to report (default: ${default})."`
	Draw     string        `placeholder:"DIR" help:"Folder for NAME.png with the boxes. A .sps file holds no picture, so its boxes go on black."`
	formatFlags
	detector.ModelFlags
	program.SamplingFlags
}

func (c *detectCommand) Run(ctx context.Context) error {
	model, err := c.Load()
	if err != nil {
		return err
	}
	pipeline := localPipeline(model, c.Options(), float32(c.MinScore))
	_, err = batch.Detect(ctx, c.console(), batch.ImagesAndFrames(c.Files), pipeline, c.Draw)
	return err
}

func localPipeline(model detector.Model, options frame.Options, minScore float32) batch.Local {
	return batch.Local{
		Encoding: batch.Encoding{Encoder: frame.NewEncoder(model.Profile), Options: options},
		Detect:   model.Detect, ModelClasses: model.Classes, MinScore: minScore,
	}
}

type inspectCommand struct {
	Files []string `arg:"" optional:"" name:"file" help:".sps, model or profile files, or folders of .sps files (default: the built-in model)."`
	formatFlags
	program.ProfileFlags
}

func (c *inspectCommand) Run(ctx context.Context) error {
	if len(c.Files) == 0 {
		return inspect.DefaultModel(c.console())
	}
	sensing, err := c.LoadProfile()
	if err != nil {
		return err
	}
	return inspect.Files(ctx, c.console(), c.Files, sensing)
}

type demoCommand struct {
	Images string `type:"path" placeholder:"DIR" help:"Your own images (default: four drawn scenes)."`
	Output string `short:"o" default:"out/demo" placeholder:"DIR" help:"Folder for the pictures (default: ${default})."`
	detector.ModelFlags
	program.SamplingFlags
}

func (c *demoCommand) Run(ctx context.Context) error {
	model, err := c.Load()
	if err != nil {
		return err
	}
	return demo.Run(ctx, formatFlags{}.console(), demo.Config{Images: c.Images, Output: c.Output, Model: model, Options: c.Options()})
}
