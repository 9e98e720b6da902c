package integer

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

const guard = 0xa5

func filled[T any](n int, draw func() T) []T {
	values := make([]T, n)
	for i := range values {
		values[i] = draw()
	}
	return values
}

func randomFinish(rng *rand.Rand, channels int, scale float32, top uint8) *Finish {
	return NewFinish(filled(channels, func() Terms {
		return Terms{Scale: scale * rng.Float32(), Bias: 100 * rng.Float32(), AddendScale: rng.Float32() - 0.5, Floor: float32(rng.IntN(3))}
	}), top)
}

// wholeWeights need no rounding: their columns have even sums, and each output's widest pair is exactly at the limit.
func wholeWeights(rng *rand.Rand, size, inputs, outputs int, paired bool, top int) *Weights {
	w := &Weights{
		Size: size, Outputs: outputs, Paired: paired, Steps: slices.Repeat([]float32{1}, inputs),
		Values: filled(size*size*inputs*outputs, func() float32 { return float32(2 * (rng.IntN(41) - 20)) }),
		Zeros:  filled(inputs, func() uint8 { return uint8(rng.IntN(top + 1)) }),
	}
	for o := range outputs {
		for row := range size {
			w.Values[row*size*inputs*outputs+o], w.Values[(row*size*inputs+1)*outputs+o] = 0, 0
		}
		w.Values[o] = reach
	}
	return w
}

func TestConvolveIsExact(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for trial := range 400 {
		size, stride, paired, top := 1+2*rng.IntN(3), 1+rng.IntN(2), trial%2 == 0, 255
		rows := 1
		if paired {
			size, stride, top, rows = 3, 1, PairedTop, 1+rng.IntN(2)
		}
		inputs, outputs, pixels := Panel*(1+rng.IntN(2)), Panel*(1+rng.IntN(7)), 1+trial/2%21
		if trial%50 == 0 {
			pixels += 2 * pairedPixels
		}
		w, finish := wholeWeights(rng, size, inputs, outputs, paired, top), randomFinish(rng, outputs, 3e-3, uint8(127+128*rng.IntN(2)))
		w.Fine = size == 1 && rng.IntN(2) == 0
		xRow := ((pixels-1)*stride + size) * inputs
		x := filled((size+rows-1)*xRow, func() byte { return byte(min(rng.IntN(2*top), top)) })
		wide, count := rng.IntN(3) == 0, pixels*outputs
		addend := filled(rows*count*rng.IntN(2), func() byte { return byte(rng.Uint32()) })
		want := make([]float32, rows*count)
		for at := range want {
			row, pixel, o, sum, extra := at/count, at%count/outputs, at%outputs, 0, byte(0)
			for k := range size * size * inputs {
				value := x[(row+k/(size*inputs))*xRow+pixel*stride*inputs+k%(size*inputs)]
				sum += (int(value) - int(w.Zeros[k%inputs])) * int(w.Values[k*outputs+o])
			}
			if w.Fine {
				sum *= fineParts
			}
			if len(addend) > 0 {
				extra = addend[at]
			}
			if want[at] = finish.result(o, float32(sum), extra); !wide {
				want[at] = float32(min(math.RoundToEven(float64(want[at])), float64(finish.top)))
			}
		}
		for _, set := range Available() {
			c := Convolution{Filter: set.NewFilter(w), Finish: finish, Pixels: pixels, X: x, XStep: stride * inputs, XRow: xRow}
			bytes, got := slices.Repeat([]byte{guard}, len(want)+64), slices.Repeat([]float32{guard}, len(want)+64)
			for row := range rows {
				if c.Rows[row].Bytes = bytes[row*count:][:count]; wide {
					c.Rows[row] = Row{Floats: got[row*count:][:count]}
				}
				if len(addend) > 0 {
					c.Rows[row].Addend = addend[row*count:]
				}
			}
			set.Convolve(&c)
			for i := 0; i < len(got) && !wide; i++ {
				got[i] = float32(bytes[i])
			}
			if !slices.Equal(got, slices.Concat(want, slices.Repeat([]float32{guard}, 64))) {
				t.Fatalf("%v: %d×%d pixels of %d, size %d, paired %v, wide %v: the results differ", set, rows, pixels, outputs, size, paired, wide)
			}
		}
	}
}

// Equal weights of one sign under the largest inputs are what would saturate AVX2's sums of two products.
func TestRoundedFiltersAreCloseAndNeverSaturate(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	for trial := range 40 {
		paired, top, spread := trial%2 == 0, byte(255), float64(trial/2%5)
		if paired {
			top = PairedTop
		}
		w := &Weights{
			Size: 3, Outputs: Panel, Paired: paired, Zeros: make([]uint8, Panel), Steps: slices.Repeat([]float32{0.5}, Panel),
			Values: filled(9*Panel*Panel, func() float32 { return float32(float64(1-trial&2) + spread*spread*0.02*rng.NormFloat64()) }),
		}
		for _, set := range Available() {
			filter, got := set.NewFilter(w), make([]float32, Panel)
			terms := make([]Terms, Panel)
			for o := range terms {
				terms[o] = Terms{Scale: filter.Steps[o], Floor: -math.MaxFloat32}
			}
			set.Convolve(&Convolution{
				Filter: filter, Finish: NewFinish(terms, 0), Pixels: 1, Rows: [2]Row{{Floats: got}},
				X: slices.Repeat([]byte{top}, 9*Panel), XStep: Panel, XRow: 3 * Panel,
			})
			for o := range got {
				var want float32
				for k := range 9 * Panel {
					want += w.Values[k*Panel+o] * 0.5 * float32(top)
				}
				if ratio := got[o] / want; !(ratio > 0.985 && ratio < 1.015) {
					t.Fatalf("%v, paired %v: got %v, want %v", set, paired, got[o], want)
				}
			}
		}
	}
}

func TestGatherAndQuantiseAgree(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 6))
	normal := func() float32 { return float32(rng.NormFloat64()) }
	for trial := range 60 {
		const first, inputs = 1000, 32
		outputs, pixels := Panel*(1+trial%10), 1+rng.IntN(9)
		g := Gathering{
			First: first, Pixels: pixels, Inputs: inputs, OutStep: outputs,
			Weights: filled(inputs*outputs, normal), Finish: randomFinish(rng, outputs, 50, 255),
		}
		sums := make([]float32, pixels*outputs)
		for i := rng.IntN(40); i < (pixels+1)*inputs && trial > 0; i += 1 + rng.IntN(20) {
			value := normal()
			if rng.IntN(30) == 0 {
				value = []float32{1e30, -1e30, float32(math.NaN()), float32(math.Inf(1))}[rng.IntN(4)]
			}
			g.Entries = append(g.Entries, Entry{uint32(first + i), value})
			for o := 0; o < outputs && i < pixels*inputs; o++ {
				sums[i/inputs*outputs+o] += float32(value * g.Weights[i%inputs*outputs+o])
			}
		}
		want := slices.Repeat([]byte{guard}, len(sums)+64)
		for i, sum := range sums {
			want[i] = byte(min(math.RoundToEven(float64(g.Finish.result(i%outputs, sum, 0))), 255))
		}
		for _, set := range Available() {
			g.Out = slices.Repeat([]byte{guard}, len(want))
			quantised := slices.Clone(g.Out)
			set.Gather(&g)
			set.Quantise(quantised, sums, g.Finish)
			if !slices.Equal(g.Out, want) || !slices.Equal(quantised, want) {
				t.Fatalf("%v, %d pixels of %d: gathered %v, quantised %v, want %v", set, pixels, outputs, g.Out, quantised, want)
			}
		}
	}
}

func BenchmarkConvolve(b *testing.B) {
	rng := rand.New(rand.NewPCG(7, 8))
	for _, set := range Available() {
		for _, c := range []struct{ channels, pixels, rows int }{{64, 128, 1}, {64, 128, 2}, {96, 64, 2}, {160, 32, 2}} {
			b.Run(fmt.Sprint(set, c), func(b *testing.B) {
				xRow := (c.pixels + 2) * c.channels
				conv := Convolution{
					Filter: set.NewFilter(wholeWeights(rng, 3, c.channels, c.channels, c.rows == 2, 0)), Finish: randomFinish(rng, c.channels, 1, 255),
					Pixels: c.pixels, X: make([]byte, 4*xRow), XStep: c.channels, XRow: xRow,
				}
				for row := range c.rows {
					conv.Rows[row].Bytes = make([]byte, xRow)
				}
				for b.Loop() {
					set.Convolve(&conv)
				}
				b.ReportMetric(float64(b.N*9*c.channels*c.channels*c.pixels*c.rows)/float64(b.Elapsed()), "GMAC/s")
			})
		}
	}
}
