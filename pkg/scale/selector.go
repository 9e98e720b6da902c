package scale

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/sparsight/sparsight/pkg/engine"
	"github.com/sparsight/sparsight/pkg/nn"
	"github.com/sparsight/sparsight/pkg/profile"
	"github.com/sparsight/sparsight/pkg/sampler"
	"github.com/sparsight/sparsight/pkg/sampling"
)

const (
	// WindowSide is the side in pixels of what gets one scale vector, and so equation 2's long edge. The selector's
	// measurements hold 4×4 pixels' worth of each block, so it sees a window at 224².
	WindowSide = 896
	// CellSide is the side in pixels of a place in the selector's map of landmarks.
	CellSide = 32
	// Bins is the length of a scale vector, with ten to an octave.
	Bins = 60
	// UsualBin is that of an object at the size that detectors are trained on: the middle of the native level's bins.
	UsualBin = 18

	blockSize  = sampling.DefaultBlockSize
	alignment  = 8 // blocks under one place of the coarsest layer
	mapWidth   = 64
	inputWidth = 32 // the sum of Reads
)

// Reads is how many of each channel's lowest measurements the selector looks at.
func Reads() [3]int { return [3]int{24, 4, 4} }

// InputShape is the shape of the measurements of a batch of images, padded.
func InputShape(batch int, size image.Point) nn.Shape {
	places := sampling.Grid(size.X, size.Y, alignment*blockSize)
	return nn.Shape{batch, places.Y * alignment, places.X * alignment, inputWidth}
}

// Gains returns what the selector's input is multiplied by, for each measurement of a block.
func Gains() (gains []float32) {
	for channel, reads := range Reads() {
		for _, spread := range sampler.TypicalSpreads(blockSize, channel)[:reads] {
			gains = append(gains, 1/spread)
		}
	}
	return gains
}

// Index is equation 2, unrounded, for the root of a box's area.
func Index(size float64) float64 { return 10 * (math.Log2(size/WindowSide*2048) - 5) }

// Selector is the Landmark Guided Scale Attention Network (LGSAN).
type Selector struct {
	Weights *nn.Weights
	// Ranges, unless nil, have the network run in 8 bits. They are void once the weights change.
	Ranges     engine.Ranges
	projection string // a digest of what it reads
	// Classes are those that it was trained on.
	Classes []string
}

// NewSelector returns an untrained selector.
func NewSelector(p *profile.Profile, seed uint64) (*Selector, error) {
	if digest(p.Projection) == "" {
		return nil, fmt.Errorf("the scale selector needs blocks of %d pixels with at least %v measurements", blockSize, Reads())
	}
	s := &Selector{Weights: nn.OpenWeights(nil, seed), projection: digest(p.Projection)}
	return s, s.complete()
}

// digest identifies the measurements that a selector reads, or is empty if the projection lacks them.
func digest(p *sampling.Projection) string {
	h := sha256.New()
	for channel, reads := range Reads() {
		if p.BlockSize != blockSize || p.Counts()[channel] < reads {
			return ""
		}
		_ = binary.Write(h, binary.LittleEndian, slices.Concat(p.Colour[channel][:], p.Rows[channel][:reads*blockSize*blockSize])) // a hash never fails
	}
	return fmt.Sprintf("%.8x", h.Sum(nil))
}

// Fits reports whether the selector can read a profile's measurements. The quantiser and the coder do not matter.
func (s *Selector) Fits(p *profile.Profile) bool {
	return s.projection != "" && s.projection == digest(p.Projection)
}

// complete checks the weights, and makes Weights list them all.
func (s *Selector) complete() error {
	graph := nn.NewGraph(s.Weights)
	s.Build(graph)
	return graph.Err()
}

// ErrOtherProfile reports a selector that cannot read a model's frames.
var ErrOtherProfile = errors.New("the scale selector was trained for another projection: train one with sparsight train --only scales")

// Build adds the network to a graph over its Weights. The output is F of equation 4: for each cell, the logit that a
// corner or the centre of an object of each bin lies there. Most weights act at a stride of 128, where they cost little.
func (s *Selector) Build(graph *nn.Graph) (input, output nn.Value) {
	in, input := graph.Scope("selector"), graph.Input(InputShape(1, image.Pt(1, 1)))
	x := in.In("blocks.narrow").ConvNormReLU(in.In("blocks").ConvNormReLU(input, 64, 1, 1), 32, 1, 1)
	x = in.In("neighbours").ConvNormReLU(x, 32, 3, 1)
	fine := in.In("fine.mix").ConvNormReLU(in.In("fine").ConvNormReLU(x, mapWidth, 3, 2), mapWidth, 3, 1)
	middle := in.In("middle.mix").Residual(in.In("middle").ConvNormReLU(fine, 96, 3, 2))
	coarse := in.In("coarse.mix").Residual(in.In("coarse").ConvNormReLU(middle, 144, 3, 2))
	down := func(in nn.Scope, from, onto nn.Value) nn.Value {
		return nn.Apply(nn.Add{}, onto, nn.Apply(nn.Upsample{Factor: 2}, in.ConvNormReLU(from, onto.Shape().Channels(), 1, 1)))
	}
	x = down(in.In("middle.return"), down(in.In("coarse.return"), coarse, middle), fine)
	return input, in.In("output").Output(in.In("merge").ConvNormReLU(x, mapWidth, 3, 1), startRare, mapWidth)
}

func startRare(affine nn.Tensor, rng *rand.Rand) { nn.Pairs(1, -5)(affine, rng) }

// Parameters counts the trainable weights.
func (s *Selector) Parameters() (count int) {
	for _, param := range s.Weights.Params() {
		if param.Role.Trainable() {
			count += len(param.Data)
		}
	}
	return count
}
