package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/sparsight/sparsight/pkg/batch"
	"github.com/sparsight/sparsight/pkg/compare"
	"github.com/sparsight/sparsight/pkg/device"
	"github.com/sparsight/sparsight/pkg/model"
	"github.com/sparsight/sparsight/pkg/train"
)

type compareCommand struct {
	Base        string        `required:"" type:"path" placeholder:"MODEL" help:"A detector from train --uncoded, which every contender fine-tunes."`
	Data        string        `required:"" env:"SPARSIGHT_LABELS" placeholder:"LABELS" help:"Labels to train on."`
	Val         string        `placeholder:"LABELS" help:"Labels to measure on (default: a split of --data)."`
	Split       string        `default:"val" enum:"val,test" help:"The split to measure on: val or test."`
	Output      string        `env:"SPARSIGHT_COMPARE_OUTPUT" short:"o" required:"" placeholder:"DIR" help:"Folder for the models, the results and the plot. What it holds is reused."`
	Steps       int           `default:"3000" help:"Training steps for each detector."`
	Only        []string      `env:"SPARSIGHT_COMPARE_ONLY" placeholder:"NAME" help:"Work on these only: sparsight, sparsight-SAMPLER, or jpeg, webp, jpeg2000 or avif, each also with -half."`
	Backgrounds []string      `placeholder:"DIR" help:"Folders of images that hold no object."`
	DrawnShare  float64       `help:"Share of crops taken from scenes that the program draws."`
	Threads     uint8         `placeholder:"N" help:"Cores to use (default: all)."`
	Device      device.Choice `default:"auto" help:"Where the networks run: auto, cpu, cuda or cuda:N."`
	Peers       string        `type:"path" default:"tests/peers" placeholder:"DIR" help:"The folder of the codecs' script (default: ${default})."`
	Python      string        `default:"python3" placeholder:"EXE" help:"A Python that has Pillow (default: ${default})."`
}

func (c *compareCommand) Run(ctx context.Context) (err error) {
	options := compare.Options{
		Job: train.Job{
			Recipe:  train.Recipe{Steps: c.Steps, Seed: 1, Batch: 16, Pace: compare.Pace, DrawnShare: c.DrawnShare},
			Threads: int(c.Threads), CacheBytes: 4 << 30, CheckpointEvery: time.Minute, Report: train.Printer(os.Stderr, 30*time.Second),
		},
		Dir: c.Output, Only: c.Only, Peers: c.Peers, Python: c.Python, Progress: os.Stderr,
	}
	if options.Base, err = model.Load(c.Base); err != nil {
		return err
	}
	if options.Job.Data, err = loadLabels(c.Data, "", "train"); err != nil {
		return err
	}
	if options.Val, err = loadLabels(cmp.Or(c.Val, c.Data), "", c.Split); err != nil {
		return err
	}
	if c.Val == "" && shareAnImage(options.Job.Data, options.Val) {
		return fmt.Errorf("%s has no %s split apart from its training images: give --val", c.Data, c.Split)
	}
	for _, input := range batch.Images(c.Backgrounds) {
		if input.Err != nil {
			return input.Err
		}
		options.Job.Backgrounds = append(options.Job.Backgrounds, input.Path)
	}
	opened, err := c.Device.Open(device.Options{Threads: int(c.Threads), Training: true})
	if err != nil {
		return err
	}
	defer opened.Close()
	options.Job.Backend = opened.Backend
	results, err := compare.Run(ctx, options)
	if errors.Is(err, context.Canceled) {
		return errors.New("stopped: run the same command to carry on")
	}
	if err != nil {
		return err
	}
	return results.WriteTable(os.Stdout)
}
