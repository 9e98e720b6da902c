package model

import (
	"math"
	"math/rand/v2"

	"github.com/sparsight/sparsight/pkg/box"
	"github.com/sparsight/sparsight/pkg/nn"
)

const (
	outputLayer = "output"
	boxWidth    = 4
	// FirstLogit is the place of the first class's logit in a Prediction.
	FirstLogit = boxWidth + len(Orientation{})
)

// Prediction is what the head says at one place: the logarithms of the distances to a box's left, top, right and
// bottom, in strides, then an Orientation, then a logit for each class, then padding.
type Prediction []float32

func predictionWidth(classes int) int { return roundUp(FirstLogit+classes, nn.ChannelMultiple) }

// Sides returns the four log distances.
func (p Prediction) Sides() []float32 { return p[:boxWidth] }

// Logits returns the classes' logits.
func (p Prediction) Logits(classes int) []float32 { return p[FirstLogit:][:classes] }

// Geometry returns all that is not about classes.
func (p Prediction) Geometry() []float32 { return p[:FirstLogit] }

// Orientation returns the angle branch's outputs.
func (p Prediction) Orientation() *Orientation { return (*Orientation)(p[boxWidth:]) }

// Anchor is the centre of a level's cell.
func Anchor(level, row, col int) box.Point {
	stride := float32(Stride(level))
	return box.Point{X: (float32(col) + 0.5) * stride, Y: (float32(row) + 0.5) * stride}
}

// Box decodes the prediction made at an anchor.
func (p Prediction) Box(level int, anchor box.Point) box.Box {
	const farthest = 6 // e⁶ strides: the bound only keeps an untrained network finite
	reach := func(side int) float32 {
		return float32(Stride(level)) * float32(math.Exp(float64(min(p[side], farthest))))
	}
	return box.Box{X0: anchor.X - reach(0), Y0: anchor.Y - reach(1), X1: anchor.X + reach(2), Y1: anchor.Y + reach(3)}
}

// Score turns a logit into a confidence.
func Score(logit float32) float32 { return float32(1 / (1 + math.Exp(-float64(logit)))) }

// initialiseOutput starts every box about five strides wide, and every class rare.
func initialiseOutput(affine nn.Tensor, _ *rand.Rand) {
	scale, shift := affine.Pair()
	for c := range scale {
		scale[c], shift[c] = 1, -6
	}
	clear(shift[:FirstLogit])
	copy(shift, []float32{0.9, 0.9, 0.9, 0.9})
}
