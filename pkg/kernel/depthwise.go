package kernel

// Taps describes a run of pixels of a depthwise convolution. For each channel on its own,
//
//	Out[p·OutStep] = Bias + Σ X[p·XStep + i·XRow + j·XCol] · W[i·WRow + j·WCol]
//
// over i below Rows and j below Cols, followed by an optional ReLU. Strides count float32s.
type Taps struct {
	Pixels, Rows, Cols int
	Out                []float32
	OutStep            int
	X                  []float32
	XStep, XRow, XCol  int
	W                  []float32
	WRow, WCol         int
	Bias               []float32 // its length is the number of channels
	ReLU               bool
}

// Depthwise computes t, whose counts must be positive.
func (s Set) Depthwise(t *Taps) {
	requireLanes(len(t.Bias))
	if min(t.Pixels, t.Rows, t.Cols) <= 0 || min(t.OutStep, t.XStep, t.XRow, t.XCol, t.WRow, t.WCol) < 0 {
		panic("kernel: bad depthwise dimensions")
	}
	p, i, j, c := t.Pixels-1, t.Rows-1, t.Cols-1, len(t.Bias)-1
	_, _, _ = t.Out[p*t.OutStep+c], t.X[p*t.XStep+i*t.XRow+j*t.XCol+c], t.W[i*t.WRow+j*t.WCol+c]
	s.depthwise(t)
}

func depthwisePortable(t *Taps) {
	floor := floorOf(t.ReLU)
	for p := range t.Pixels {
		for c := 0; c < len(t.Bias); c += 4 {
			s0, s1, s2, s3 := t.Bias[c], t.Bias[c+1], t.Bias[c+2], t.Bias[c+3]
			for i := range t.Rows {
				for j := range t.Cols {
					x, w := (*[4]float32)(t.X[p*t.XStep+i*t.XRow+j*t.XCol+c:]), (*[4]float32)(t.W[i*t.WRow+j*t.WCol+c:])
					s0, s1, s2, s3 = s0+x[0]*w[0], s1+x[1]*w[1], s2+x[2]*w[2], s3+x[3]*w[3]
				}
			}
			*(*[4]float32)(t.Out[p*t.OutStep+c:]) = [4]float32{max(s0, floor), max(s1, floor), max(s2, floor), max(s3, floor)}
		}
	}
}
