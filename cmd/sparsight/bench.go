package main

import (
	"context"
	"os"
	"slices"
	"time"

	"github.com/sparsight/sparsight/pkg/batch"
	"github.com/sparsight/sparsight/pkg/bench"
	"github.com/sparsight/sparsight/pkg/device"
	"github.com/sparsight/sparsight/pkg/model"
)

type benchCommand struct {
	Model   string        `type:"path" placeholder:"FILE" help:"Model file (default: the built-in model)."`
	Image   []string      `sep:"none" placeholder:"FILE" help:"Images, or folders of them. The first are cut and joined into four pictures of 1024×1024 (default: drawn scenes)."`
	More    []string      `arg:"" optional:"" name:"file" help:"The same as --image."`
	Threads int           `placeholder:"N" help:"Cores for each contender (default: all)."`
	Device  device.Choice `default:"cpu" placeholder:"DEVICE" help:"Where we detect and train: cpu, cuda, cuda:N or auto (default: ${default}). The peers stay on the CPU."`
	Only    []string      `env:"SPARSIGHT_BENCH_ONLY" enum:"detect,encode,train" default:"detect,encode,train" placeholder:"TASK" help:"What to time (default: ${default})."`
	Rounds  int           `default:"5" help:"Turns that each contender takes."`
	Peers   string        `type:"path" placeholder:"DIR" help:"Time the peers in this folder too: tests/peers in the source."`
	Python  string        `default:"python3" placeholder:"EXE" help:"A Python that has the peers' requirements-bench.txt (default: ${default})."`
	Worker  bool          `hidden:"" env:"-"`
	formatFlags
}

func (c *benchCommand) Run(ctx context.Context) error {
	if c.Worker {
		return bench.Serve(ctx, os.Stdin, os.Stdout)
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	options := bench.Options{
		Side: 1024, Threads: c.Threads, Device: c.Device, Tasks: c.Only, Rounds: c.Rounds, Turn: 250 * time.Millisecond,
		Worker: []string{self, "bench", "--worker"}, Peers: c.Peers, Python: c.Python, Progress: os.Stderr,
	}
	for _, image := range batch.Images(slices.Concat(c.Image, c.More)) {
		if image.Err != nil {
			return image.Err
		}
		options.Images = append(options.Images, image.Path)
	}
	load := model.Default
	if c.Model != "" {
		load = func() (*model.Model, error) { return model.Load(c.Model) }
	}
	if options.Model, err = load(); err != nil {
		return err
	}
	measured, err := bench.Run(ctx, options)
	if err != nil {
		return err
	}
	return measured.Write(os.Stdout, c.Format)
}
