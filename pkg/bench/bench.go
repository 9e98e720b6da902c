// Package bench times the product beside its peers, on the same pictures in the same run.
//
// Every contender is a worker process, so that its peak memory is its own. A worker reads a JSON spec from its
// standard input and answers with one JSON line; it then answers each request, "warm", "pass" or "rest", in the same
// way. Serve is our worker, and tests/peers/bench_worker.py is the peers'.
package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"

	"github.com/sparsight/sparsight/pkg/device"
	"github.com/sparsight/sparsight/pkg/kernel"
	"github.com/sparsight/sparsight/pkg/parallel"
)

// Options describe a run.
type Options struct {
	// Model is a model file. Empty means the built-in model.
	Model string
	// Images are timed whole, and are cut and joined into square pictures, as Sparse and Crowded are.
	// Scenes are drawn for a list that is empty.
	Images, Sparse, Crowded []string
	// Threads is how many cores each contender may use, by default all.
	Threads int
	// Device runs our detection and training. The peers stay on the CPU, except in the GPU suite.
	Device device.Choice
	Suites []string
	// Match, if set, keeps the contenders for which it is found in "COMPARISON: NAME".
	Match *regexp.Regexp
	// Each contender has one turn in each round, and times passes for at least Turn. Suites without goals take fewer.
	Rounds int
	Turn   time.Duration
	// Program is the sparsight command, and Worker a command that calls Serve on its standard streams.
	Program string
	Worker  []string
	// Peers is the folder of the peers' scripts, which Python runs. Empty means no peers.
	Peers, Python string
	// Progress takes notes for whoever is waiting, and the workers' error streams, which write concurrently.
	Progress io.Writer
}

// Run times the suites.
func Run(ctx context.Context, o Options) (*Report, error) {
	if o.Rounds < 1 {
		return nil, errors.New("rounds must be at least 1")
	}
	if o.Threads < 0 || o.Threads > runtime.NumCPU() {
		return nil, fmt.Errorf("threads must be from 1 to this machine's %d cores", runtime.NumCPU())
	}
	if o.Peers != "" {
		if _, err := os.Stat(filepath.Join(o.Peers, "bench_worker.py")); err != nil {
			return nil, fmt.Errorf("%s is not the folder of the peers (tests/peers in the source): %w", o.Peers, err)
		}
	}
	if slices.Contains(o.Suites, GPU) && o.Device == (device.Choice{}) {
		return nil, errors.New("the gpu suite runs its peers on our device, so name one: cuda, cuda:N or cpu")
	}
	o.Threads = parallel.Threads(o.Threads)
	chosen := o.choose()
	if len(chosen) == 0 {
		return nil, errors.New("no contender matches")
	}
	report := &Report{
		Version: reportVersion, Load: loadAverage(),
		Machine: fmt.Sprintf("%s/%s, %d cores, %v kernels", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), kernel.Best()),
	}
	dir, err := os.MkdirTemp("", "sparsight-bench-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	files, err := newStage(dir, o)
	if err != nil {
		return nil, err
	}
	report.Model, report.Numbers = files.model.ID(), files.model.Numbers().String()
	began := time.Now()
	for i, c := range chosen {
		fmt.Fprintf(o.Progress, "%d of %d, at %.0f s: %v\n", i+1, len(chosen), time.Since(began).Seconds(), c)
		in, err := files.inputs(ctx, c)
		if err != nil {
			return nil, err
		}
		workers, err := o.compare(ctx, c, in)
		if err != nil {
			return nil, err
		}
		report.Comparisons = append(report.Comparisons, summariseComparison(c, in, workers))
	}
	return report, nil
}

// choose leaves out what was not asked for, what cannot run, and what one core makes a repeat.
func (o Options) choose() (chosen []comparison) {
	for _, c := range comparisons(o.Threads) {
		c.contenders = slices.DeleteFunc(slices.Clone(c.contenders), func(one contender) bool {
			cannotRun := (one.script != "" && o.Peers == "") || (one.Captured && o.Device.String() == string(device.CPU))
			return cannotRun || (o.Match != nil && !o.Match.MatchString(fmt.Sprint(c, ": ", one.name)))
		})
		repeat := c.suite == Encode && slices.ContainsFunc(chosen, func(earlier comparison) bool { return earlier.String() == c.String() })
		if slices.Contains(o.Suites, c.suite) && len(c.contenders) > 0 && (c.pictures.side > 0 || len(o.Images) > 0) && !repeat {
			chosen = append(chosen, c)
		}
	}
	return chosen
}

// compare returns the workers once they have been timed and stopped.
func (o Options) compare(ctx context.Context, c comparison, in inputs) ([]*worker, error) {
	workers := make([]*worker, len(c.contenders))
	var starting errgroup.Group
	starting.SetLimit(o.Threads)
	for i, one := range c.contenders {
		command := o.Worker
		if one.script != "" {
			command = []string{o.Python, filepath.Join(o.Peers, one.script)}
		}
		workers[i] = newWorker(ctx, one, command, o.Progress)
		defer workers[i].stop()
		starting.Go(func() error { return workers[i].start(spec{one.settings, in}) })
	}
	if err := starting.Wait(); err != nil {
		return nil, err
	}
	rounds, turn := o.Rounds, o.Turn
	switch {
	case c.pictures.side == hugeSide:
		rounds, turn = 1, 0
	case c.suite == Grid:
		rounds, turn = (rounds+1)/2, turn/10
	case c.suite == Variants:
		rounds = (rounds + 1) / 2
	}
	// The order is reversed each round, so that a drift in the machine's speed favours nobody.
	order := slices.Clone(workers)
	for range rounds {
		for _, w := range order {
			if err := w.takeTurn(turn); err != nil {
				return nil, err
			}
		}
		slices.Reverse(order)
	}
	return workers, nil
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
