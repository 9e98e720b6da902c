package detect

import (
	"context"
	"image"

	"github.com/sparsight/sparsight/pkg/engine"
	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/model"
	"github.com/sparsight/sparsight/pkg/nn"
)

// appendEntries lists a window's measurements that are not zero, which is a small share of them.
func appendEntries(all []engine.Entry, decoded *frame.Decoded, first image.Point, shape nn.Shape, reads [3]int) []engine.Entry {
	for i, value := range decoded.NonZero(first.X, first.Y, shape[2], shape[1], reads) {
		all = append(all, engine.Entry{Index: uint32(i), Value: value})
	}
	return all
}

// sieve passes the places where some class is likely enough.
func (d *Detector) sieve(minLogit float32) engine.Sieve {
	return engine.Sieve{FirstChannel: model.FirstLogit, Channels: len(d.model.Classes), Least: minLogit}
}

// addHit takes a hit, if the window answers for it, in a level whose maps have the given shape.
func (c *candidates) addHit(hit engine.Hit, level int, shape nn.Shape, w window) {
	owned, origin := w.cells(level)
	if cell := origin.Add(image.Pt(hit.Pixel%shape[2], hit.Pixel/shape[2]%shape[1])); cell.In(owned) {
		c.add(hit.Values, level, cell)
	}
}

// runSkipping feeds the plan only what the frame carries, and asks it only for what is worth a look.
func (d *Detector) runSkipping(ctx context.Context, plan engine.Skipper, w window, s *search) error {
	shape, first := d.blocks(w)
	s.entries[0] = appendEntries(s.entries[0][:0], s.decoded, first, shape, d.model.Architecture.Reads)
	mask := s.survey.mask(d.model, s.decoded, s.entries[0], shape, w, s.nodata)
	if err := d.takeTurn(ctx); err != nil {
		return err
	}
	defer d.endTurn()
	s.shapes[0] = shape
	if err := plan.Resize(s.shapes[:]...); err != nil {
		return err
	}
	if err := plan.SiftWithin(s.entries[:], d.sieve(s.minLogit), mask); err != nil {
		return err
	}
	for level, value := range d.network.Levels {
		size := plan.Tensor(value).Shape
		for _, hit := range plan.Hits(value) {
			s.addHit(hit, level, size, w)
		}
	}
	return nil
}
