// Package nn builds networks as Gorgonia graphs of a small set of ops.
// Gorgonia infers the shapes and derives the gradients; package engine makes the graph fast.
package nn

// ChannelMultiple divides every channel count. Vector units and tensor cores both want it, and no kernel needs a tail.
const ChannelMultiple = 16

// Shape is batch, height, width and channels. A filter is rows, columns, input channels and output channels.
type Shape [4]int

// Size is the number of values.
func (s Shape) Size() int { return s.Pixels() * s[3] }

// Pixels is the number of channel vectors.
func (s Shape) Pixels() int { return s[0] * s[1] * s[2] }

// Channels is the innermost dimension.
func (s Shape) Channels() int { return s[3] }

// PairShape is the shape of two numbers per channel, such as a scale and a shift.
func PairShape(channels int) Shape { return Shape{1, 1, 2, channels} }

// Tensor is dense float32 data, channels innermost.
type Tensor struct {
	Shape Shape
	Data  []float32
}

// NewTensor returns zeros.
func NewTensor(shape Shape) Tensor { return Tensor{shape, make([]float32, shape.Size())} }

// Pixel returns the channels at one position.
func (t Tensor) Pixel(n, y, x int) []float32 {
	return t.Data[((n*t.Shape[1]+y)*t.Shape[2]+x)*t.Shape[3]:][:t.Shape[3]]
}

// Image returns one image of a batch.
func (t Tensor) Image(n int) Tensor {
	shape := Shape{1, t.Shape[1], t.Shape[2], t.Shape[3]}
	return Tensor{shape, t.Data[n*shape.Size():][:shape.Size()]}
}

// Pair returns the two rows of a tensor of PairShape.
func (t Tensor) Pair() (first, second []float32) { return t.Pixel(0, 0, 0), t.Pixel(0, 0, 1) }
