package detect

import (
	"cmp"
	"context"
	"errors"
	"image"
	"math"
	"slices"

	"github.com/sparsight/sparsight/pkg/engine"
	"github.com/sparsight/sparsight/pkg/engine/cpu"
	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/model"
	"github.com/sparsight/sparsight/pkg/scale"
)

const (
	// pyramidMargin is what is decoded round a window, for the coarse levels, whose objects are far wider than windowMargin.
	pyramidMargin = 1024
	// batchGrain rounds the sides of patches, in their level's pixels, on a device that batches those of one shape.
	batchGrain = 256
	// spareScouts is how many more frames can have their scales chosen at once, beside a GPU.
	spareScouts = 7
)

// ErrNoGSD reports a hint that the model cannot use.
var ErrNoGSD = errors.New("the model does not record the ground sampling distance of its training images: give that to sparsight train as --gsd")

// Scales says at which sizes frames are searched.
type Scales struct {
	// Levels are searched everywhere. If there are none, the Selector chooses; if there is none, the native level is searched.
	Levels   scale.Set
	Selector *scale.Selector
	// GSD is a hint to that choice, in metres a pixel. If it is zero, each frame's georeference gives one.
	GSD float64
	// Mirrors searches all four mirror images of each level, which is test-time augmentation.
	Mirrors bool
	// Flow has RS²FP make a part's other levels from one, if the model has it.
	Flow bool
}

// scaling is a Detector's state for Scales.
type scaling struct {
	Scales
	scout    *scale.Scout // nil unless it chooses
	familiar bool
	flows    map[scale.Set]*Detector // by span, compiled when first needed; the turn guards it
}

// UseScales changes the search from the native level alone. Nothing else may use the detector meanwhile.
func (d *Detector) UseScales(s Scales) error {
	if d.model.Architecture.Classifies() {
		var err error
		if s, err = s.forClassifier(); err != nil {
			return err
		}
	}
	switch {
	case !(s.GSD >= 0) || math.IsInf(s.GSD, 0):
		return errors.New("the ground sampling distance must be a number above zero")
	case s.GSD > 0 && s.Levels != 0:
		return errors.New("a ground sampling distance is a hint for choosing scales, so it cannot go with a fixed set")
	case s.GSD > 0 && d.model.GSD == 0:
		return ErrNoGSD
	case s.Selector != nil && !s.Selector.Fits(d.model.Profile):
		return scale.ErrOtherProfile
	}
	s.Flow = s.Flow && d.model.Flow != nil
	next := &scaling{Scales: s, flows: map[scale.Set]*Detector{}}
	if s.Levels == 0 && s.Selector != nil {
		// The selector is too small to be worth a GPU's turn.
		backends := []engine.Backend{d.backend}
		if engine.Remote(d.plan) {
			// A GPU takes frames faster than one plan surveys them, so those that meet get a core each.
			backends = append([]engine.Backend{cpu.New(0)}, slices.Repeat([]engine.Backend{cpu.New(1)}, spareScouts)...)
		}
		var err error
		if next.scout, err = scale.NewScout(s.Selector, backends...); err != nil {
			return err
		}
		next.familiar = slices.Equal(slices.Sorted(slices.Values(s.Selector.Classes)), slices.Sorted(slices.Values(d.model.Classes)))
	}
	old := d.scaling
	d.scaling = next
	return old.close()
}

func (s *scaling) close() (err error) {
	if s.scout != nil {
		err = s.scout.Close()
	}
	for _, flow := range s.flows {
		err = errors.Join(err, flow.plan.Close())
	}
	return err
}

// priors returns the levels that the settings and a frame's georeference call for.
func (d *Detector) priors(f *frame.Frame) scale.Priors {
	s := d.scaling
	p := scale.Priors{Whole: s.Levels, Familiar: s.familiar}
	if s.Levels != 0 || d.model.GSD == 0 {
		return p
	}
	gsd := s.GSD
	if gsd == 0 && f.GetGeoreference() != nil {
		if locator, err := frame.Locator(f); err == nil {
			gsd = locator.GSD(float64(f.GetWidth())/2, float64(f.GetHeight())/2)
		}
	}
	if gsd > 0 {
		// The double level costs four times the native one, which takes more than a georeference to justify.
		if p.Likely = scale.Only(scale.Nearest(gsd / d.model.GSD)); s.GSD > 0 || !p.Likely.Has(scale.Double) {
			p.Whole = p.Likely
		}
		if s.GSD > 0 || !s.familiar {
			p.Trusted = p.Whole
		}
	}
	return p
}

// searchWindow decodes a window, and runs each level where it is needed. No patch is over side pixels.
func (d *Detector) searchWindow(ctx context.Context, s *search, w window, side int) (err error) {
	scaling, levels := d.scaling, cmp.Or(d.scaling.Levels, s.priors.Whole|scale.Only(scale.Native))
	if s.decoded, err = s.decoder.Decode(w.seen, s.decoded, 0); err != nil {
		return err
	}
	if s.chart = nil; scaling.scout != nil {
		if err := scaling.scout.Survey(&s.ownChart, s.decoded, w.seen); err != nil {
			return err
		}
		s.chart, levels = &s.ownChart, s.ownChart.Choose(s.priors)
	}
	if levels.Coarsest() > scale.Native {
		if s.decoded, err = s.decoder.Decode(w.owned.Inset(-pyramidMargin).Union(w.seen), s.decoded, 0); err != nil {
			return err
		}
	}
	if s.chart == nil || !s.chart.Ousts() {
		return d.searchSet(ctx, s, w, side, levels)
	}
	smaller, before := scale.Span(scale.Half, scale.Eighth), len(s.found)
	if err := d.searchSet(ctx, s, w, side, levels&smaller); err != nil {
		return err
	}
	levels |= s.chart.Confirm(s.merger.Merge(s.found[before:], maxOverlap))
	return d.searchSet(ctx, s, w, side, levels&^smaller)
}

// searchSet runs the levels together with RS²FP, or else one by one.
func (d *Detector) searchSet(ctx context.Context, s *search, w window, side int, levels scale.Set) error {
	if d.scaling.Flow && levels != 0 {
		return d.searchLevels(ctx, s, w, side, levels)
	}
	for level := range levels.Each() {
		if err := d.searchLevels(ctx, s, w, side, scale.Only(level)); err != nil {
			return err
		}
	}
	return nil
}

// searchLevels runs one network, which has all the levels, on each part of a window that needs any of them.
func (d *Detector) searchLevels(ctx context.Context, s *search, w window, side int, levels scale.Set) (err error) {
	if s.parts = append(s.parts[:0], w.seen); s.chart != nil {
		s.parts = s.chart.AppendParts(s.parts[:0], levels)
	}
	for _, part := range s.parts {
		p, runner := patch{levels: levels, span: levels, view: scale.View{Level: levels.Finest()}}, d
		if d.scaling.Flow {
			if s.chart != nil {
				p.levels &= s.chart.Needs(part)
			}
			p.view.Level, p.span = model.FlowSource(p.levels.Finest()), scale.Span(p.levels.Finest(), p.levels.Coarsest())
			if runner, err = d.flow(ctx, p.span); err != nil {
				return err
			}
		}
		if p.window = d.surround(part, w, p.span, s.decoder.Bounds()); !p.owned.Empty() {
			if err := runner.searchPatch(ctx, s, p, side, d.scaling.Mirrors); err != nil {
				return err
			}
		}
	}
	return nil
}

// alignment is the multiple of the frame's pixels that a patch's corners lie on.
func (d *Detector) alignment(span scale.Set) int {
	return d.padding << max(span.Coarsest(), scale.Native) >> 1
}

func snapped(r image.Rectangle, side int) image.Rectangle {
	cells := frame.Covering(r, side)
	return image.Rectangle{Min: cells.Min.Mul(side), Max: cells.Max.Mul(side)}
}

// surround gives a part of a window the context that its levels need.
func (d *Detector) surround(part image.Rectangle, w window, span scale.Set, bounds image.Rectangle) window {
	margin, limit := span.Coarsest().Margin(), w.seen
	if span.Coarsest() > scale.Native {
		limit = bounds
	}
	// The predictions that find an object lie round its landmarks, not only on them.
	owned := part.Inset(-margin / 2).Intersect(w.owned)
	seen := snapped(part.Intersect(w.owned).Inset(-margin).Union(part).Intersect(limit), d.alignment(span))
	if grain := batchGrain << span.Coarsest() >> 1; d.batcher != nil && part != w.seen {
		seen.Max = seen.Min.Add(snapped(image.Rectangle{Max: seen.Size()}, max(grain, d.alignment(span))).Max)
	}
	return window{seen, owned.Intersect(seen)}
}

// searchPatch cuts a patch that its finest level makes too large.
func (d *Detector) searchPatch(ctx context.Context, s *search, whole patch, side int, mirrors bool) error {
	alignment, margin := d.alignment(whole.span), windowMargin
	if whole.span == scale.Only(scale.Double) {
		margin /= 2 // the same context, in the level's pixels
	}
	if whole.span.Has(scale.Double) {
		side = max(side/2, 2*margin+2*alignment)
	} else {
		side = math.MaxInt // it is no larger than its window
	}
	for _, w := range s.patchCutter.windows(whole.seen.Size(), side, margin, alignment) {
		p := whole
		p.seen, p.owned = snapped(w.seen.Add(whole.seen.Min), alignment), w.owned.Add(whole.seen.Min).Intersect(whole.owned)
		for ; !p.owned.Empty() && (p.view.Mirror == 0 || mirrors && p.view.Mirror < scale.Mirrors); p.view.Mirror++ {
			if err := d.run(ctx, p, s); err != nil {
				return err
			}
		}
	}
	return nil
}

// flow returns a detector whose network has a span of levels. It takes turns with d.
func (d *Detector) flow(ctx context.Context, span scale.Set) (*Detector, error) {
	if span == scale.Only(model.FlowSource(span.Finest())) {
		return d, nil
	}
	if err := d.takeTurn(ctx); err != nil {
		return nil, err
	}
	defer d.endTurn()
	s := d.scaling
	if s.flows[span] == nil {
		network, err := d.model.BuildFlow(span.Finest(), span.Coarsest())
		if err != nil {
			return nil, err
		}
		flow := &Detector{model: d.model, backend: d.backend, numbers: d.numbers, pyramid: d.pyramid, turn: d.turn}
		if err := flow.load(network, d.model.Flow.Ranges); err != nil {
			return nil, err
		}
		s.flows[span] = flow
	}
	return s.flows[span], nil
}
