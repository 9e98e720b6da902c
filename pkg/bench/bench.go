// Package bench times the product beside its peers, on the same pictures in the same run.
//
// Every contender is a worker process, so that its peak memory is its own. A worker reads a JSON spec from its
// standard input and answers with one JSON line; it then answers each request, "pass" or "rest", in the same way.
// Serve is our worker, and tests/peers/bench_worker.py is the peers'.
package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"github.com/prometheus/procfs"

	"github.com/sparsight/sparsight/pkg/device"
	"github.com/sparsight/sparsight/pkg/kernel"
	"github.com/sparsight/sparsight/pkg/model"
	"github.com/sparsight/sparsight/pkg/parallel"
)

// Options describe a run.
type Options struct {
	Model *model.Model
	// Images are cut and joined into the pictures. Without any, scenes are drawn.
	Images []string
	// Side is the width and height of each picture.
	Side int
	// Threads is how many cores each contender may use, by default all.
	Threads int
	// Device runs our detection and training. The peers stay on the CPU.
	Device device.Choice
	Tasks  []string
	// Each contender has one turn in each round, and times passes for at least Turn.
	Rounds int
	Turn   time.Duration
	// Worker is a command that calls Serve on its standard streams.
	Worker []string
	// Peers is the folder of the peers' scripts, which Python runs. Empty means no peers.
	Peers, Python string
	// Progress takes notes for whoever is waiting, and the workers' error streams, which write concurrently.
	Progress io.Writer
}

// Run times the tasks.
func Run(ctx context.Context, o Options) (*Report, error) {
	if o.Rounds < 1 {
		return nil, errors.New("rounds must be at least 1")
	}
	if o.Threads < 0 || o.Threads > runtime.NumCPU() {
		return nil, fmt.Errorf("threads must be from 1 to this machine's %d cores", runtime.NumCPU())
	}
	o.Threads = parallel.Threads(o.Threads)
	chosen := slices.DeleteFunc(contenders(o.Threads, o.Device), func(c contender) bool {
		return !slices.Contains(o.Tasks, c.task) || (c.script != "" && o.Peers == "")
	})
	commands, err := o.commands(chosen)
	if err != nil {
		return nil, err
	}
	load := loadAverage()
	dir, err := os.MkdirTemp("", "sparsight-bench-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	inputs, err := writeInputs(ctx, dir, o)
	if err != nil {
		return nil, err
	}
	report := &Report{
		Version: reportVersion, Load: load, Model: o.Model.ID(), Side: o.Side, Pictures: pictureCount, Drawn: len(o.Images) == 0, Rounds: o.Rounds,
		Machine: fmt.Sprintf("%s/%s, %d cores, %v kernels", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), kernel.Best()),
	}
	var workers []*worker
	defer func() {
		for _, w := range workers {
			w.stop()
		}
	}()
	for i, c := range chosen {
		w, err := startWorker(ctx, c, commands[i], inputs, o.Progress)
		if err != nil {
			return nil, err
		}
		workers = append(workers, w)
	}
	if err := o.alternate(workers); err != nil {
		return nil, err
	}
	report.Results = results(workers)
	return report, nil
}

// loadAverage is zero where there is no /proc.
func loadAverage() float64 {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return 0
	}
	load, err := proc.LoadAvg()
	if err != nil {
		return 0
	}
	return load.Load1
}

// commands finds each contender's program before any time is spent.
func (o Options) commands(chosen []contender) ([][]string, error) {
	commands := make([][]string, len(chosen))
	for i, c := range chosen {
		if commands[i] = o.Worker; c.script == "" {
			continue
		}
		script, err := filepath.Abs(filepath.Join(o.Peers, c.script))
		if err != nil {
			return nil, err
		}
		if _, err := os.Stat(script); err != nil {
			return nil, fmt.Errorf("%s is not the folder of the peers (tests/peers in the source): %w", o.Peers, err)
		}
		commands[i] = []string{o.Python, script}
	}
	return commands, nil
}

// alternate reverses the order each round, so that a drift in the machine's speed favours nobody.
func (o Options) alternate(workers []*worker) error {
	order := slices.Clone(workers)
	for round := range o.Rounds {
		fmt.Fprintf(o.Progress, "round %d of %d\n", round+1, o.Rounds)
		for _, w := range order {
			if err := w.takeTurn(o.Turn); err != nil {
				return err
			}
		}
		slices.Reverse(order)
	}
	return nil
}
