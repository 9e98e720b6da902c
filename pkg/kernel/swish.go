package kernel

// HardSwish writes x·clamp(x/6 + ½, 0, 1). A NaN stays a NaN.
func (s Set) HardSwish(out, x []float32) {
	if wholePixels(len(out), Lanes) {
		s.hardSwish(out, x[:len(out)], nil)
	}
}

// HardSwishGrad writes grad times HardSwish's slope at x.
func (s Set) HardSwishGrad(out, x, grad []float32) {
	if wholePixels(len(out), Lanes) {
		s.hardSwish(out, x[:len(out)], grad[:len(out)])
	}
}

func hardSwishPortable(out, x, grad []float32) {
	for i, v := range x {
		held := min(max(v, -3), 3)
		sigmoid := (held + 3) * (1. / 6)
		switch {
		case grad == nil:
			out[i] = v * sigmoid
		case held == v:
			out[i] = grad[i] * (sigmoid + v*(1./6))
		default:
			out[i] = grad[i] * sigmoid
		}
	}
}
