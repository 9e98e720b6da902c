package scale

import (
	"image"
	"math"
	"slices"
	"sync"

	"github.com/sparsight/sparsight/pkg/engine"
	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/nn"
)

// Scout runs a selector. It is safe for concurrent use.
type Scout struct {
	input, output nn.Value
	gains         []float32

	mutex  sync.Mutex
	plan   engine.Plan
	shapes [1]nn.Shape
}

// NewScout compiles the selector for a back end.
func NewScout(s *Selector, backend engine.Backend) (*Scout, error) {
	graph, scout := nn.NewGraph(s.Weights), &Scout{gains: Gains()}
	scout.input, scout.output = s.Build(graph)
	program, err := engine.Compile(graph, []nn.Value{scout.output})
	if err != nil {
		return nil, err
	}
	program.Numbers, program.Ranges, program.Sparse = engine.Int8, s.Ranges, true
	scout.plan, err = backend.Load(program)
	return scout, err
}

// Close releases the plan.
func (s *Scout) Close() error { return s.plan.Close() }

// Survey fills c with the landmarks in an area of a frame, whose first corner is on a multiple of CellSide.
func (s *Scout) Survey(c *Chart, decoded *frame.Decoded, area image.Rectangle) error {
	shape, first, gains := InputShape(1, area.Size()), area.Min.Div(blockSize), (*[inputWidth]float32)(s.gains)
	entries := c.entries[0][:0]
	for i, value := range decoded.NonZero(first.X, first.Y, shape[2], shape[1], Reads()) {
		entries = append(entries, engine.Entry{Index: uint32(i), Value: value * gains[uint(i)%inputWidth]})
	}
	c.entries[0] = entries
	c.reset(area)

	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.shapes[0] = shape
	if err := s.plan.Resize(s.shapes[:]...); err != nil {
		return err
	}
	logits, least := s.plan.Tensor(s.output), float32(math.Log(trace))
	add := func(pixel int, values []float32) {
		c.add(image.Pt(pixel%logits.Shape[2], pixel/logits.Shape[2]), values)
	}
	if sifter, ok := s.plan.(engine.Sifter); ok {
		if err := sifter.Sift(c.entries[:], engine.Sieve{Channels: Bins, Least: least}); err != nil {
			return err
		}
		for _, hit := range sifter.Hits(s.output) {
			add(hit.Pixel, hit.Values)
		}
		return nil
	}
	engine.Scatter(s.plan.Tensor(s.input).Data, entries)
	if err := s.plan.Run(0); err != nil {
		return err
	}
	for i := range logits.Shape.Pixels() {
		if values := logits.Pixel(0, 0, i); slices.Max(values[:Bins]) >= least {
			add(i, values)
		}
	}
	return nil
}
