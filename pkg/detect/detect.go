// Package detect finds objects in frames, straight from their measurements.
package detect

import (
	"context"
	"errors"
	"fmt"
	"image"
	"slices"

	"github.com/sparsight/sparsight/pkg/box"
	"github.com/sparsight/sparsight/pkg/engine"
	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/model"
	"github.com/sparsight/sparsight/pkg/nn"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

const (
	// DefaultMinScore suits people looking at results.
	DefaultMinScore = 0.3
	// EvalMinScore keeps the weak detections that average precision counts.
	EvalMinScore = 0.002

	// MaxCandidates bounds a frame's boxes before suppression, and so its memory. An object has about ten.
	MaxCandidates = 1 << 22

	maxOverlap = 0.55
)

// ErrNotFinite reports a network whose output overflowed, which must not pass for an empty scene.
var ErrNotFinite = engine.ErrNotFinite

// ErrTooMany reports a frame with more than MaxCandidates. It wraps frame.ErrTooLarge.
var ErrTooMany = fmt.Errorf("%w: too many candidate boxes", frame.ErrTooLarge)

// Detector runs one model. It is safe for concurrent use: each frame is decoded on its caller's goroutine while
// others use the network, and on a GPU, those that wait for it then go through together.
type Detector struct {
	model   *model.Model
	network model.Network
	plan    engine.Plan
	turn    chan struct{} // held while the plan is in use
	batcher *batcher      // nil unless the plan is an engine.Sifter

	window, maxCandidates int
}

// New compiles the model for a back end.
func New(m *model.Model, backend engine.Backend) (*Detector, error) {
	network, err := m.Build(nn.NewGraph(m.Weights))
	if err != nil {
		return nil, err
	}
	plan, err := engine.Load(backend, network.Graph, network.Levels)
	if err != nil {
		return nil, err
	}
	d := &Detector{model: m, network: network, plan: plan, turn: make(chan struct{}, 1), window: windowSide, maxCandidates: MaxCandidates}
	if sifter, ok := plan.(engine.Sifter); ok {
		d.batcher = &batcher{Detector: d, sifter: sifter}
	}
	return d, nil
}

// Close frees the device's memory.
func (d *Detector) Close() error {
	d.turn <- struct{}{}
	defer d.endTurn()
	return d.plan.Close()
}

func (d *Detector) endTurn() { <-d.turn }

// Detect returns the objects in a frame that score at least minScore, best first.
func (d *Detector) Detect(ctx context.Context, f *sparsightv1.Frame, minScore float32) ([]box.Detection, error) {
	return d.DetectWithProgress(ctx, f, minScore, nil)
}

// DetectWithProgress is Detect, and tells progress, unless it is nil, of the windows that are done.
func (d *Detector) DetectWithProgress(ctx context.Context, f *sparsightv1.Frame, minScore float32, progress func(frame.Progress)) ([]box.Detection, error) {
	decoder, err := frame.NewDecoder(f, d.model.Profile)
	if err != nil {
		return nil, err
	}
	// Weaker candidates help to place a box, so that it does not depend on minScore.
	voterScore := minScore * box.VoterShare
	found, err := d.search(ctx, decoder, d.window, voterScore, progress)
	for side := d.window / 2; errors.Is(err, engine.ErrOutOfMemory) && side >= leastWindowSide; side /= 2 {
		found, err = d.search(ctx, decoder, side, voterScore, progress)
	}
	if err != nil {
		return nil, err
	}
	bounds := box.Box{X1: float32(decoder.Width), Y1: float32(decoder.Height)}
	inside := found[:0]
	for _, detection := range found {
		if detection.Box = detection.Box.Intersect(bounds); detection.Box.Area() > 0 {
			inside = append(inside, detection)
		}
	}
	return slices.DeleteFunc(box.Merge(inside, maxOverlap), func(d box.Detection) bool { return d.Score < minScore }), nil
}

// search takes a turn for each window, so that a huge scene does not hold up small frames.
// It decodes a window at a time, so that memory does not grow with the frame's bytes.
func (d *Detector) search(ctx context.Context, decoder *frame.Decoder, side int, minScore float32, progress func(frame.Progress)) ([]box.Detection, error) {
	run := d.runAlone
	if d.batcher != nil {
		run = d.batcher.run
	}
	c := newCandidates(len(d.model.Classes), minScore, decoder.Nodata(), d.maxCandidates)
	all := slices.DeleteFunc(windows(decoder.Bounds().Size(), side, d.model.Alignment()), func(w window) bool { return c.nodata.Share(w.owned) == 1 })
	var decoded *frame.Decoded
	for done := 0; ; done++ {
		if progress != nil {
			progress(frame.Progress{Stage: frame.Detecting, Done: done, Total: len(all)})
		}
		if done == len(all) {
			return c.found, nil
		}
		err := ctx.Err()
		if err == nil {
			decoded, err = decoder.Decode(all[done].seen, decoded, 0)
		}
		if err == nil {
			err = run(ctx, decoded, all[done], c)
		}
		if err != nil {
			return nil, err
		}
		if len(c.found) > c.limit {
			return nil, fmt.Errorf("%w: over %d; raise the minimum score, or cut the scene into parts", ErrTooMany, c.limit)
		}
	}
}

// blocks returns the input's shape for a window, and the block at its top left.
func (d *Detector) blocks(w window) (nn.Shape, image.Point) {
	return d.model.InputShape(1, w.seen.Dx(), w.seen.Dy()), w.seen.Min.Div(d.model.Profile.Projection.BlockSize)
}

// runAlone works in the plan's own tensors, which on the CPU copies nothing.
func (d *Detector) runAlone(ctx context.Context, decoded *frame.Decoded, w window, c *candidates) error {
	select {
	case d.turn <- struct{}{}:
		defer d.endTurn()
	case <-ctx.Done():
		return ctx.Err()
	}
	shape, first := d.blocks(w)
	if err := d.plan.Resize(shape); err != nil {
		return err
	}
	decoded.Window(d.plan.Tensor(d.network.Input).Data, first.X, first.Y, shape[2], shape[1], d.model.Architecture.Reads)
	if err := d.plan.Run(0); err != nil {
		return err
	}
	for level, value := range d.network.Levels {
		if err := c.addMap(d.plan.Tensor(value), level, w); err != nil {
			return err
		}
	}
	return nil
}
