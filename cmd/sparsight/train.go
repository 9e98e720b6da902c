package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/sparsight/sparsight/pkg/batch"
	"github.com/sparsight/sparsight/pkg/dataset"
	"github.com/sparsight/sparsight/pkg/engine/cpu"
	"github.com/sparsight/sparsight/pkg/model"
	"github.com/sparsight/sparsight/pkg/sampling"
	"github.com/sparsight/sparsight/pkg/train"
)

type trainCommand struct {
	Data            string        `required:"" env:"SPARSIGHT_LABELS" placeholder:"LABELS" help:"Labels in COCO format."`
	Images          string        `placeholder:"DIR" help:"The images' folder, if it is not beside the labels."`
	Backgrounds     []string      `placeholder:"DIR" help:"Folders of images that hold no object."`
	Output          string        `short:"o" required:"" placeholder:"MODEL" help:"The model file to write."`
	From            string        `default:"default" placeholder:"MODEL" help:"What to start from: default (the built-in model), a model file, or scratch."`
	Steps           int           `default:"3000" help:"Training steps."`
	Batch           int           `default:"16" help:"Crops in a step."`
	Pace            float64       `help:"Scales the learning rates (default: 1 from scratch, 0.4 from a model)."`
	Uncoded         bool          `help:"Pretrain on blurred and noisy measurements that are not quantised."`
	Seed            uint64        `default:"1" help:"The same seed, data and settings give the same model."`
	Sampler         string        `help:"The sampler to train on (default: the encoder's)."`
	Rate            float64       `placeholder:"SR" help:"The sampling ratio to train on (default: the encoder's)."`
	BlockSize       int           `default:"16" help:"With --from scratch: 8, 16, 32 or 64. Any but 16 makes a new sensing profile."`
	LearnProjection bool          `help:"Train the projection too, which makes a new sensing profile."`
	DrawnShare      float64       `help:"Share of crops taken from scenes that the program draws."`
	Resume          bool          `help:"Carry on from MODEL.checkpoint."`
	CheckpointEvery time.Duration `default:"1m" help:"Time between checkpoints."`
	CacheMB         int64         `name:"cache-mb" default:"4096" help:"Memory for decoded images."`
	Threads         int           `help:"Cores to use (default: all)."`
}

func (c *trainCommand) Run(ctx context.Context) error {
	set, err := dataset.Load(c.Data, c.Images)
	if err != nil {
		return err
	}
	pace := train.FineTuningPace
	if c.From == "scratch" {
		pace = 1
	}
	job := train.Job{
		Recipe: train.Recipe{
			Pace: cmp.Or(c.Pace, pace), Uncoded: c.Uncoded,
			Steps: c.Steps, Seed: c.Seed, Batch: c.Batch, Sampler: c.Sampler, Rate: c.Rate, DrawnShare: c.DrawnShare,
			LearnProjection: c.LearnProjection, FitProfile: c.BlockSize != sampling.DefaultBlockSize,
		},
		Data: set, Backend: cpu.New(c.Threads), Threads: c.Threads, CacheBytes: c.CacheMB << 20,
		Checkpoint: c.Output + ".checkpoint", CheckpointEvery: c.CheckpointEvery, Report: train.Printer(os.Stderr, 10*time.Second),
	}
	for _, input := range batch.Images(c.Backgrounds) {
		if input.Err != nil {
			return input.Err
		}
		job.Backgrounds = append(job.Backgrounds, input.Path)
	}
	if info, err := os.Stat(c.Output); err == nil && info.IsDir() {
		return fmt.Errorf("%s is a folder: give the model a file name", c.Output)
	}
	if err := os.MkdirAll(filepath.Dir(c.Output), 0o755); err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "training on %d images and %d classes, on %s\n", len(set.Samples), len(set.Classes), job.Backend.Name())
	trained, err := c.train(ctx, job)
	if errors.Is(err, context.Canceled) {
		return fmt.Errorf("stopped: run the same command with --resume to carry on from %s", job.Checkpoint)
	}
	if err != nil {
		return err
	}
	if err := trained.Save(c.Output); err != nil {
		return err
	}
	fmt.Fprintln(os.Stderr, "wrote", c.Output)
	if job.FitProfile || job.LearnProjection {
		fmt.Fprintln(os.Stderr, "it has a new sensing profile: start its encoders with --profile", c.Output)
	}
	return os.Remove(job.Checkpoint)
}

func (c *trainCommand) train(ctx context.Context, job train.Job) (*model.Model, error) {
	if c.Resume {
		return job.Resume(ctx)
	}
	if _, err := os.Stat(job.Checkpoint); !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s holds an unfinished run: add --resume, or delete it to start again", job.Checkpoint)
	}
	start, err := c.startingModel(job.Data.Classes)
	if err != nil {
		return nil, err
	}
	return job.Run(ctx, start)
}

func (c *trainCommand) startingModel(classes []string) (*model.Model, error) {
	if c.From == "scratch" {
		return train.FromScratch(classes, c.BlockSize, c.Seed)
	}
	if c.BlockSize != sampling.DefaultBlockSize {
		return nil, errors.New("--block-size needs --from scratch: a trained model keeps its own")
	}
	load := func() (*model.Model, error) { return model.Load(c.From) }
	if c.From == "default" {
		load = model.Default
	}
	base, err := load()
	if err != nil {
		return nil, err
	}
	return train.FromModel(base, classes, c.Seed)
}
