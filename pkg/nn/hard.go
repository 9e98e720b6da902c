package nn

// HardSigmoid is x/6 + ½, held within [0, 1].
type HardSigmoid struct{}

// HardSwish is x·HardSigmoid(x).
type HardSwish struct{}

// HardGrad is the gradient of HardSigmoid or HardSwish, from (gradient, x).
type HardGrad struct{ Swish bool }

// Shape implements Op.
func (HardSigmoid) Shape(in []Shape) (Shape, error) { return in[0], nil }

// Shape implements Op.
func (HardSwish) Shape(in []Shape) (Shape, error) { return in[0], nil }

// Shape implements Op.
func (HardGrad) Shape(in []Shape) (Shape, error) { return expect(in[0], in[1], in[0]) }

// Of is the function on one number. A NaN stays a NaN.
func (HardSigmoid) Of(x float32) float32 {
	switch {
	case x < -3:
		return 0
	case x > 3:
		return 1
	}
	return (x + 3) * (1. / 6)
}

// Eval implements Op.
func (h HardSigmoid) Eval(out Tensor, in []Tensor) {
	for i, x := range in[0].Data {
		out.Data[i] = h.Of(x)
	}
}

// Eval implements Op.
func (HardSwish) Eval(out Tensor, in []Tensor) {
	for i, x := range in[0].Data {
		out.Data[i] = x * HardSigmoid{}.Of(x)
	}
}

// Eval implements Op.
func (h HardGrad) Eval(out Tensor, in []Tensor) {
	for i, x := range in[1].Data {
		var slope float32
		if x >= -3 && x <= 3 {
			slope = 1. / 6
		}
		if h.Swish {
			slope = HardSigmoid{}.Of(x) + x*slope
		}
		out.Data[i] = in[0].Data[i] * slope
	}
}

func (HardSigmoid) gradients(in []Value, _, grad Value) []Value {
	return []Value{Apply(HardGrad{}, grad, in[0])}
}

func (HardSwish) gradients(in []Value, _, grad Value) []Value {
	return []Value{Apply(HardGrad{Swish: true}, grad, in[0])}
}
