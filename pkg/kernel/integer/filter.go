package integer

import "math"

const (
	// group is how many neighbouring inputs one instruction sums.
	group = 4
	// reach bounds each weight, and the sum of each two neighbours, before rounding adds up to one to each.
	// AVX2 adds two products in 16 bits, which then never saturate: 255·128 < 2¹⁵.
	reach = 126
	// MaxDepth is the most weights that one output may have, so that its sum fits in 32 bits.
	MaxDepth = 1 << 15
	// PairedTop is the largest input byte of a paired filter.
	PairedTop = 127
	// fineParts is how many bytes add up to a fine weight.
	fineParts = 4
	// MaxFineInputs is MaxDepth for a fine filter.
	MaxFineInputs = MaxDepth / fineParts
)

// Weights is a convolution's filter, with what the bytes of its input stand for: (byte − Zeros[c])·Steps[c].
type Weights struct {
	Size, Outputs int
	Values        []float32 // rows × columns × inputs × outputs
	Steps         []float32
	Zeros         []uint8
	// Paired makes two rows at once, by Winograd's F(2, 3) down the columns, in two thirds of the products.
	// It is for a 3×3 filter of stride 1, whose input has 7 bits so that sums and differences of rows fit in 8.
	Paired bool
	// Fine gives the weights of a 1×1 filter two more bits, at four times the cost.
	Fine bool
}

// Filter is Weights in 8 bits.
type Filter struct {
	// Steps says what one unit of each output's sum stands for.
	Steps []float32

	inputs, rows, depth int // depth is the bytes under one row
	paired, fine        bool
	packed              []int8 // panels × rows × groups × Panel × group
	offsets             []offsets
}

// offsets start the sums, and cancel the inputs' zeros. The second is for a paired filter's difference.
type offsets [2][Panel]int32

// NewFilter rounds and packs a filter for this set.
func (s *Set) NewFilter(w *Weights) *Filter {
	inputs := len(w.Steps)
	if w.Size*w.Size*inputs > MaxDepth || inputs%Panel != 0 || w.Outputs%Panel != 0 || w.Paired && w.Size != 3 || w.Fine && (w.Size != 1 || inputs > MaxFineInputs) {
		panic("integer: bad filter dimensions")
	}
	f := &Filter{
		Steps: make([]float32, w.Outputs), offsets: make([]offsets, w.Outputs/Panel),
		inputs: inputs, rows: w.Size, depth: w.Size * inputs, paired: w.Paired, fine: w.Fine,
	}
	limit := float32(reach)
	switch {
	case w.Paired:
		f.rows = 4
	case w.Fine:
		f.rows, limit = fineParts, fineParts*reach
	}
	f.packed = make([]int8, f.rows*f.depth*w.Outputs)
	for p := range f.offsets {
		var inverse [Panel]float32
		for i, widest := range w.widest(p) {
			f.Steps[p*Panel+i] = widest / limit
			if widest > 1e-30 {
				inverse[i] = limit / widest
			}
		}
		if w.Paired {
			f.packPaired(w, p, &inverse)
		} else {
			f.pack(w, p, &inverse)
		}
		f.cancelZeros(p, w.Zeros, s.signed)
	}
	return f
}

func (f *Filter) panelBytes() int { return f.rows * f.depth * Panel }

// at returns a panel's weights for the k-th byte under the filter.
func (w *Weights) at(k, panel int) *[Panel]float32 {
	return (*[Panel]float32)(w.Values[k*w.Outputs+panel*Panel:])
}

// magnitude orders floats by size faster than max does, which must look for NaNs.
func magnitude(v float32) uint32 { return math.Float32bits(v) &^ (1 << 31) }

func span(a, b float32) uint32 { return max(magnitude(a), magnitude(b), magnitude(a+b)) }

// widest finds what must come within reach for each output of a panel.
func (w *Weights) widest(panel int) (widest [Panel]float32) {
	var bits [Panel]uint32
	depth, rows := w.Size*len(w.Steps), w.Size
	if w.Paired {
		rows = 1
	}
	for k := 0; k < rows*depth; k += 2 {
		s, t := w.Steps[k%len(w.Steps)], w.Steps[k%len(w.Steps)+1]
		a, b := w.at(k, panel), w.at(k+1, panel)
		if !w.Paired {
			for i := range bits {
				bits[i] = max(bits[i], span(float32(a[i]*s), float32(b[i]*t)))
			}
			continue
		}
		a1, b1, a2, b2 := w.at(k+depth, panel), w.at(k+1+depth, panel), w.at(k+2*depth, panel), w.at(k+1+2*depth, panel)
		for i := range bits {
			outerA, outerB := a[i]+a2[i], b[i]+b2[i]
			bits[i] = max(bits[i], span(float32(a[i]*s), float32(b[i]*t)), span(float32(a2[i]*s), float32(b2[i]*t)),
				span(float32((a1[i]+outerA)*(s/2)), float32((b1[i]+outerB)*(t/2))),
				span(float32((a1[i]-outerA)*(s/2)), float32((b1[i]-outerB)*(t/2))))
		}
	}
	for i, b := range bits {
		widest[i] = math.Float32frombits(b)
	}
	return widest
}

// nearest rounds, and says what is left over in 4096ths.
func nearest(v float32) (whole, rest int32) {
	fixed := int32(v * 4096)
	whole = (fixed + 2048) >> 12
	return whole, fixed - whole<<12
}

// slots returns where a panel's weights for the k-th byte go, one in every group.
func (f *Filter) slots(k, panel int) *[(Panel-1)*group + 1]int8 {
	return (*[(Panel-1)*group + 1]int8)(f.packed[panel*f.panelBytes()+k/group*group*Panel+k%group:])
}

func (f *Filter) pack(w *Weights, panel int, inverse *[Panel]float32) {
	for k := range f.rows * f.depth {
		step, slots := w.Steps[k%f.inputs], f.slots(k, panel)
		for i, v := range w.at(k%(w.Size*f.depth), panel) {
			whole, _ := nearest(v * step * inverse[i])
			if f.fine { // each row, over the same input, takes a share
				whole = (whole+fineParts*128+int32(k/f.depth))/fineParts - 128
			}
			slots[i*group] = int8(whole)
		}
	}
}

// packPaired rounds each column of three taps to the nearest whose sum is even. Its halves are then whole, and the
// result is exactly that of a direct convolution. The four rows meet those that combine makes.
func (f *Filter) packPaired(w *Weights, panel int, inverse *[Panel]float32) {
	for k := range f.depth {
		step, upper, middle, lower := w.Steps[k%f.inputs], w.at(k, panel), w.at(k+f.depth, panel), w.at(k+2*f.depth, panel)
		sum, difference := f.slots(k, panel), f.slots(k+f.depth, panel)
		first, last := f.slots(k+2*f.depth, panel), f.slots(k+3*f.depth, panel)
		for i := range Panel {
			scale := step * inverse[i]
			a, restA := nearest(upper[i] * scale)
			b, restB := nearest(middle[i] * scale)
			c, restC := nearest(lower[i] * scale)
			// If the sum is odd, the tap that was rounded furthest goes the other way. Branches would be mispredicted.
			offA, offB, offC := restA^restA>>31, restB^restB>>31, restC^restC>>31
			odd := -((a + b + c) & 1)
			moveA := odd & ((max(offB, offC) - offA) >> 31)
			moveC := odd &^ moveA & ((offB - offC) >> 31)
			a += moveA & (restA>>31 | 1)
			c += moveC & (restC>>31 | 1)
			b += odd &^ moveA &^ moveC & (restB>>31 | 1)
			sum[i*group], difference[i*group], first[i*group], last[i*group] = int8((b+a+c)>>1), int8((b-a-c)>>1), int8(a), int8(c)
		}
	}
}

func (f *Filter) cancelZeros(panel int, zeros []uint8, signed bool) {
	// The sums start at A and B, and give A + B + first row and A − B + last row.
	var total, first, last [Panel]int32
	for row := range f.rows {
		sums := &total
		if f.paired && row > 0 {
			sums = [...]*[Panel]int32{1: &f.offsets[panel][1], &first, &last}[row]
		}
		for k := range f.depth {
			zero := int32(zeros[k%f.inputs])
			switch {
			case f.paired && row > 0:
				zero = 128
			case f.paired:
				zero *= 2
			}
			if signed {
				zero -= 128
			}
			if zero != 0 {
				slots := f.slots(row*f.depth+k, panel)
				for i := range sums {
					sums[i] -= zero * int32(slots[i*group])
				}
			}
		}
	}
	for i := range Panel {
		f.offsets[panel][0][i] = total[i] + (first[i]+last[i])/2
		f.offsets[panel][1][i] += (first[i] - last[i]) / 2
	}
}
