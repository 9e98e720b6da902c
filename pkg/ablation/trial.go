package ablation

import (
	"context"
	"errors"
	"math"
	"syscall"
	"time"

	"github.com/sparsight/sparsight/pkg/dataset"
	"github.com/sparsight/sparsight/pkg/detect"
	"github.com/sparsight/sparsight/pkg/eval"
	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/parallel"
)

// trial is a set of coded canvases, with their labels.
type trial struct {
	labels *dataset.Set
	frames []*frame.Frame
	sizes  []int
}

func (s Study) newTrial(ctx context.Context, canvases []canvas) (*trial, error) {
	t := &trial{&dataset.Set{Classes: s.Data.Classes, Samples: make([]dataset.Sample, len(canvases))}, make([]*frame.Frame, len(canvases)), make([]int, len(canvases))}
	errs := make([]error, len(canvases))
	parallel.For(s.Threads, len(canvases), func(_, i int) {
		if errs[i] = ctx.Err(); errs[i] == nil {
			errs[i] = s.code(t, i, canvases[i])
		}
	})
	return t, errors.Join(errs...)
}

func (s Study) code(t *trial, i int, c canvas) error {
	img, err := c.draw()
	if err != nil {
		return err
	}
	options := s.Options
	options.Threads = 1
	encoded, err := s.Encoder.Encode(img, frame.Header{}, options)
	if err != nil {
		return err
	}
	data, err := frame.Marshal(encoded.Frame)
	t.labels.Samples[i], t.frames[i], t.sizes[i] = c.labels(), encoded.Frame, len(data)
	t.labels.Samples[i].ID = int64(i)
	return err
}

// score returns the detector's accuracy. Classes maps its classes to the labels'.
func (t *trial) score(ctx context.Context, d *detect.Detector, classes []int) (eval.Report, error) {
	// A canvas holds several images, so the usual limit for one would not be fair.
	scorer := eval.NewScorer(t.labels, eval.Options{MaxDetections: math.MaxUint16})
	for i, f := range t.frames {
		found, err := d.Detect(ctx, f, detect.EvalMinScore)
		if err != nil {
			return eval.Report{}, err
		}
		for k := range found {
			found[k].Class = classes[found[k].Class]
		}
		scorer.Add(i, found, t.sizes[i])
	}
	return scorer.Report(), nil
}

// processorTime is what this process has used. Unlike the clock, it does not count other programs' turns.
func processorTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only for a bad argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// time returns each detector's mean time for a frame, at the default score. They take turns, and each frame's best round counts.
func (t *trial) time(ctx context.Context, rounds int, detectors ...*detect.Detector) ([]time.Duration, error) {
	means := make([]time.Duration, len(detectors))
	for _, f := range t.frames {
		best := make([]time.Duration, len(detectors))
		for turn := range rounds * len(detectors) {
			i, start := turn%len(detectors), processorTime()
			if _, err := detectors[i].Detect(ctx, f, detect.DefaultMinScore); err != nil {
				return nil, err
			}
			if took := processorTime() - start; turn == i || took < best[i] {
				best[i] = took
			}
		}
		for i, took := range best {
			means[i] += took / time.Duration(len(t.frames))
		}
	}
	return means, nil
}
