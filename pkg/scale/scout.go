package scale

import (
	"errors"
	"image"
	"math"
	"math/rand/v2"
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
	posts         []post
}

// post is a plan, which one survey uses at a time.
type post struct {
	sync.Mutex
	plan   engine.Plan
	shapes [1]nn.Shape
}

// NewScout compiles the selector for each back end. That many surveys can run at once, and a lone one takes the first.
func NewScout(s *Selector, backends ...engine.Backend) (*Scout, error) {
	graph, scout := nn.NewGraph(s.Weights), &Scout{gains: Gains()}
	scout.input, scout.output = s.Build(graph)
	program, err := engine.Compile(graph, []nn.Value{scout.output})
	if err != nil {
		return nil, err
	}
	program.Numbers, program.Ranges, program.Sparse = engine.Int8, s.Ranges, true
	for _, backend := range backends {
		plan, err := backend.Load(program)
		if err != nil {
			return nil, errors.Join(err, scout.Close())
		}
		scout.posts = append(scout.posts, post{plan: plan})
	}
	return scout, nil
}

// Close releases the plans.
func (s *Scout) Close() (err error) {
	for i := range s.posts {
		err = errors.Join(err, s.posts[i].plan.Close())
	}
	return err
}

// takePost locks the first post that is free, or else waits for any one.
func (s *Scout) takePost() *post {
	for i := range s.posts {
		if p := &s.posts[i]; p.TryLock() {
			return p
		}
	}
	p := &s.posts[rand.IntN(len(s.posts))]
	p.Lock()
	return p
}

// Survey fills c with the landmarks in an area of a frame, whose first corner is on a multiple of CellSide.
func (s *Scout) Survey(c *Chart, decoded *frame.Decoded, area image.Rectangle) error {
	shape, first, gains := InputShape(1, area.Size()), area.Min.Div(blockSize), (*[inputWidth]float32)(s.gains)
	entries := c.entries[0][:0]
	for i, value := range decoded.NonZero(first.X, first.Y, shape[2], shape[1], Reads()) {
		entries = append(entries, engine.Entry{Index: uint32(i), Value: value * gains[uint(i)%inputWidth]})
	}
	c.entries[0] = entries
	c.reset(area)

	p := s.takePost()
	defer p.Unlock()
	p.shapes[0] = shape
	if err := p.plan.Resize(p.shapes[:]...); err != nil {
		return err
	}
	logits, least := p.plan.Tensor(s.output), float32(math.Log(trace))
	add := func(pixel int, values []float32) {
		c.add(image.Pt(pixel%logits.Shape[2], pixel/logits.Shape[2]), values)
	}
	if sifter, ok := p.plan.(engine.Sifter); ok {
		if err := sifter.Sift(c.entries[:], engine.Sieve{Channels: Bins, Least: least}); err != nil {
			return err
		}
		for _, hit := range sifter.Hits(s.output) {
			add(hit.Pixel, hit.Values)
		}
		return nil
	}
	engine.Scatter(p.plan.Tensor(s.input).Data, entries)
	if err := p.plan.Run(0); err != nil {
		return err
	}
	for i := range logits.Shape.Pixels() {
		if values := logits.Pixel(0, 0, i); slices.Max(values[:Bins]) >= least {
			add(i, values)
		}
	}
	return nil
}
