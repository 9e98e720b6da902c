package kernel

// Blend describes Out = X·XScale + Y·YScale + Shift, followed by an optional ReLU.
// Out, X and Y hold whole pixels of len(XScale) channels. Out may be X or Y.
type Blend struct {
	Out, X, Y             []float32 // Y may be nil
	XScale, YScale, Shift []float32
	ReLU                  bool
}

// Blend computes b. A NaN stays a NaN.
func (s Set) Blend(b *Blend) {
	channels, n := len(b.XScale), len(b.Out)
	if !wholePixels(n, channels) {
		return
	}
	_, _ = b.X[n-1], b.Shift[channels-1]
	if b.Y != nil {
		_, _ = b.Y[n-1], b.YScale[channels-1]
	}
	s.blend(b)
}

// Gate copies values to out where gate is positive, and writes zero elsewhere.
func (s Set) Gate(out, values, gate []float32) {
	if wholePixels(len(out), Lanes) {
		s.gate(out, values[:len(out)], gate[:len(out)])
	}
}

// ChannelSums adds each channel's Σ x·y to the first half of sums, and its Σ y to the second.
func (s Set) ChannelSums(sums, x, y []float32) {
	if wholePixels(len(x), len(sums)/2) {
		s.channelSums(sums, x, y[:len(x)])
	}
}

// wholePixels reports whether there is any work, and panics on a partial pixel.
func wholePixels(values, channels int) bool {
	requireLanes(channels)
	if values%channels != 0 {
		panic("kernel: partial pixel")
	}
	return values > 0
}

func blendPortable(b *Blend) {
	floor := floorOf(b.ReLU)
	for start := 0; start < len(b.Out); start += len(b.XScale) {
		for c, scale := range b.XScale {
			v := b.X[start+c]*scale + b.Shift[c]
			if b.Y != nil {
				v += b.Y[start+c] * b.YScale[c]
			}
			b.Out[start+c] = max(v, floor)
		}
	}
}

func gatePortable(out, values, gate []float32) {
	for i, v := range values {
		if gate[i] > 0 {
			out[i] = v
		} else {
			out[i] = 0
		}
	}
}

func channelSumsPortable(sums, x, y []float32) {
	channels := len(sums) / 2
	for start := 0; start < len(x); start += channels {
		for c := range channels {
			sums[c] += x[start+c] * y[start+c]
			sums[channels+c] += y[start+c]
		}
	}
}
