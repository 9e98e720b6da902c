package quantised

import (
	"math"
	"slices"

	"github.com/sparsight/sparsight/pkg/kernel/integer"
)

// code says what a tensor's bytes stand for: (byte − zeros[c])·steps[c], for bytes up to top.
type code struct {
	steps []float32
	zeros []uint8
	top   uint8
}

// headroom is for values beyond those that calibration saw. Cutting them off costs more than coarser steps do.
const headroom = 1.2

// newCode spreads the bytes evenly over each channel's range. That is at least the median channel's, since one that
// was quiet in calibration may not always be.
func newCode(low, high []float32, top uint8) *code {
	c := &code{make([]float32, len(low)), make([]uint8, len(low)), top}
	for i := range low {
		c.steps[i] = max(high[i], 0) - min(low[i], 0)
	}
	least := max(slices.Sorted(slices.Values(c.steps))[len(low)/2], 1e-12)
	for i, width := range c.steps {
		c.steps[i] = max(width, least) * headroom / float32(top)
		if low[i] < 0 {
			c.zeros[i] = uint8(math.Round(float64(top) * float64(-low[i]/width)))
		}
	}
	return c
}

// arithmetic is what follows a sum, in real numbers: max(sum·scale + bias + addend, 0 if relu).
type arithmetic struct {
	scale, bias []float32 // nil stands for ones and for zeros
	addend      *code
	relu        bool
}

// finish expresses the arithmetic in the bytes of out, or in floats if that is nil.
// It reports whether every result is finite.
func (a arithmetic) finish(channels int, out *code) (f *integer.Finish, finite bool) {
	all, top, largest := make([]integer.Terms, channels), uint8(0), 0.0
	for c := range all {
		scale, bias, addendScale, floor := 1.0, 0.0, 0.0, -math.MaxFloat32
		if a.scale != nil {
			scale = float64(a.scale[c])
		}
		if a.bias != nil {
			bias = float64(a.bias[c])
		}
		if a.addend != nil {
			addendScale = float64(a.addend.steps[c])
			bias -= addendScale * float64(a.addend.zeros[c])
		}
		if a.relu {
			floor = 0
		}
		if out != nil {
			step, zero := float64(out.steps[c]), float64(out.zeros[c])
			scale, bias, addendScale, floor, top = scale/step, bias/step+zero, addendScale/step, max(floor+zero, 0), out.top
		}
		all[c] = integer.Terms{Scale: float32(scale), Bias: float32(bias), AddendScale: float32(addendScale), Floor: float32(floor)}
		largest = max(largest, math.Abs(scale)*math.MaxInt32+math.Abs(bias)+addendScale*math.MaxUint8)
	}
	return integer.NewFinish(all, top), largest < math.MaxFloat32/2
}
