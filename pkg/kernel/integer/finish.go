package integer

// Finish turns a channel's sum into its result: max(sum·Scale + Bias + addend·AddendScale, Floor).
// A result that is stored as a byte is then cut off at the top and rounded to the nearest, ties to even.
type Finish struct {
	panels []terms
	top    float32
}

// Terms are one channel's part of a Finish. For bytes, Floor is not negative.
type Terms struct{ Scale, Bias, AddendScale, Floor float32 }

type terms struct{ scale, bias, addendScale, floor [Panel]float32 }

// NewFinish takes a multiple of Panel channels.
func NewFinish(channels []Terms, top uint8) *Finish {
	f := &Finish{make([]terms, len(channels)/Panel), float32(top)}
	for c, t := range channels {
		p, i := &f.panels[c/Panel], c%Panel
		p.scale[i], p.bias[i], p.addendScale[i], p.floor[i] = t.Scale, t.Bias, t.AddendScale, t.Floor
	}
	return f
}

func (f *Finish) channels() int { return len(f.panels) * Panel }

// result takes a NaN to the floor. The conversions keep the compiler from fusing operations.
func (f *Finish) result(channel int, sum float32, addend byte) float32 {
	p, i := &f.panels[channel/Panel], channel%Panel
	v := float32(sum*p.scale[i]) + p.bias[i] + float32(float32(addend)*p.addendScale[i])
	if v > p.floor[i] {
		return v
	}
	return p.floor[i]
}

func (f *Finish) narrow(v float32) byte {
	const whole = 1 << 23 // from here up, a float32 has no fraction
	return byte(int32(min(v, f.top) + whole))
}

// Quantise finishes whole pixels of x into out.
func (s *Set) Quantise(out []byte, x []float32, f *Finish) {
	channels := f.channels()
	pixels := len(x) / channels
	out = out[:pixels*channels]
	if s.portable() || pixels == 0 {
		for i := range out {
			out[i] = f.narrow(f.result(i%channels, x[i], 0))
		}
		return
	}
	for p := range f.panels {
		s.quantise(&x[p*Panel], &f.panels[p].scale[0], &out[p*Panel], pixels, channels, f.top)
	}
}
