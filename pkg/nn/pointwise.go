package nn

// Add sums two tensors of one shape.
type Add struct{}

// ReLU is max(x, 0).
type ReLU struct{}

// Gate passes the first of (x, gate) where the second is positive. It is ReLU's gradient.
type Gate struct{}

// Affine is x·scale + shift for each channel, from (x, [scale, shift]).
type Affine struct {
	NoShift bool // as in its own gradient
}

// Shape implements Op.
func (Add) Shape(in []Shape) (Shape, error) { return expect(in[0], in[1], in[0]) }

// Shape implements Op.
func (ReLU) Shape(in []Shape) (Shape, error) { return in[0], nil }

// Shape implements Op.
func (Gate) Shape(in []Shape) (Shape, error) { return expect(in[0], in[1], in[0]) }

// Shape implements Op.
func (Affine) Shape(in []Shape) (Shape, error) {
	return expect(in[0], in[1], PairShape(in[0].Channels()))
}

// Eval implements Op.
func (Add) Eval(out Tensor, in []Tensor) {
	for i := range out.Data {
		out.Data[i] = in[0].Data[i] + in[1].Data[i]
	}
}

// Eval implements Op.
func (ReLU) Eval(out Tensor, in []Tensor) {
	for i, x := range in[0].Data {
		out.Data[i] = max(x, 0)
	}
}

// Eval implements Op.
func (Gate) Eval(out Tensor, in []Tensor) {
	clear(out.Data)
	for i, gate := range in[1].Data {
		if gate > 0 {
			out.Data[i] = in[0].Data[i]
		}
	}
}

// Eval implements Op.
func (a Affine) Eval(out Tensor, in []Tensor) {
	scale, shift := in[1].Pair()
	for i, x := range in[0].Data {
		out.Data[i] = x * scale[i%len(scale)]
		if !a.NoShift {
			out.Data[i] += shift[i%len(scale)]
		}
	}
}

func (Add) gradients(_ []Value, _, grad Value) []Value { return []Value{grad, grad} }

func (ReLU) gradients(_ []Value, out, grad Value) []Value { return []Value{Apply(Gate{}, grad, out)} }

func (a Affine) gradients(in []Value, _, grad Value) []Value {
	if a.NoShift {
		grad.graph.fail(errNoSecondGradient)
	}
	return []Value{Apply(Affine{NoShift: true}, grad, in[1]), Apply(ChannelSums{}, in[0], grad)}
}
