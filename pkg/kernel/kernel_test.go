package kernel

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func noise(rng *rand.Rand, n int) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = rng.Float32()*2 - 1
	}
	return values
}

func onEverySet(t *testing.T, test func(t *testing.T, s Set, rng *rand.Rand)) {
	for _, s := range Available() {
		t.Run(s.String(), func(t *testing.T) { test(t, s, rand.New(rand.NewPCG(1, 2))) })
	}
}

func requireClose(t *testing.T, label string, got, want []float32) {
	t.Helper()
	for i := range want {
		if !(math.Abs(float64(got[i]-want[i])) <= 1e-4) {
			t.Fatalf("%s: value %d is %v, want %v", label, i, got[i], want[i])
		}
	}
}

// The gaps between C's rows and the values after it are compared too, so a stray write shows.
func TestMultiplyAtEveryTileEdge(t *testing.T) {
	onEverySet(t, func(t *testing.T, s Set, rng *rand.Rand) {
		for m := 1; m <= 13; m++ {
			for n := Lanes; n <= 176; n += Lanes {
				k := 1 + rng.IntN(40)
				p := Product{M: m, N: n, K: k, A: noise(rng, m*k), ARow: k, ACol: 1,
					B: noise(rng, k*(n+3)), BRow: n + 3, C: noise(rng, (m+tileGuardRows)*(n+5)), CRow: n + 5, ReLU: rng.IntN(2) == 0}
				if rng.IntN(2) == 0 {
					p.ARow, p.ACol = 1, m
				}
				if rng.IntN(2) == 0 {
					p.Bias = noise(rng, n)
				}
				p.Addend = [][]float32{nil, p.C, noise(rng, len(p.C))}[rng.IntN(3)]
				want := obviousProduct(&p)
				s.Multiply(&p)
				requireClose(t, fmt.Sprintf("%d×%d×%d", m, n, k), p.C, want)
			}
		}
	})
}

func TestMultiplySymmetric(t *testing.T) {
	onEverySet(t, func(t *testing.T, s Set, rng *rand.Rand) {
		for n := Lanes; n <= 112; n += Lanes {
			x := noise(rng, 7*n)
			p := Product{M: n, N: n, K: 7, A: x, ARow: 1, ACol: n, B: x, BRow: n, C: noise(rng, n*n+Lanes), CRow: n}
			for range 2 {
				want := obviousProduct(&p)
				s.MultiplySymmetric(&p)
				requireClose(t, fmt.Sprint("side ", n), p.C, want)
				p.Addend = p.C
			}
		}
	})
}

const tileGuardRows = 6

func obviousProduct(p *Product) []float32 {
	c := slices.Clone(p.C)
	for i := range p.M {
		for j := range p.N {
			var sum float32
			for k := range p.K {
				sum += p.A[i*p.ARow+k*p.ACol] * p.B[k*p.BRow+j]
			}
			if p.Bias != nil {
				sum += p.Bias[j]
			}
			if p.Addend != nil {
				sum += p.Addend[i*p.CRow+j]
			}
			if p.ReLU {
				sum = max(sum, 0)
			}
			c[i*p.CRow+j] = sum
		}
	}
	return c
}

func TestChannelKernelsMatchTheirTwins(t *testing.T) {
	onEverySet(t, func(t *testing.T, s Set, rng *rand.Rand) {
		for channels := Lanes; channels <= 80; channels += Lanes {
			n := channels * (1 + rng.IntN(5))
			x, y, got := noise(rng, n), noise(rng, n), noise(rng, n+Lanes)
			want := slices.Clone(got)
			for variant := range 4 {
				b := Blend{Out: got[:n], X: x, XScale: noise(rng, channels), Shift: noise(rng, channels), ReLU: variant&1 != 0}
				if variant&2 != 0 {
					b.Y, b.YScale = y, noise(rng, channels)
				}
				s.Blend(&b)
				b.Out = want[:n]
				blendPortable(&b)
				requireClose(t, "blend", got, want)
			}
			s.Gate(got[:n], x, y)
			gatePortable(want[:n], x, y)
			requireClose(t, "gate", got, want)

			got = noise(rng, 2*channels+Lanes)
			want = slices.Clone(got)
			s.ChannelSums(got[:2*channels], x, y)
			channelSumsPortable(want[:2*channels], x, y)
			requireClose(t, "sums", got, want)
		}
	})
}

func TestReLUKeepsNaN(t *testing.T) {
	onEverySet(t, func(t *testing.T, s Set, rng *rand.Rand) {
		x, out := noise(rng, Lanes), make([]float32, 2*Lanes)
		x[0] = float32(math.NaN())
		s.Blend(&Blend{Out: out[:Lanes], X: x, XScale: noise(rng, Lanes), Shift: noise(rng, Lanes), ReLU: true})
		s.Multiply(&Product{M: 1, N: Lanes, K: 1, A: x, B: noise(rng, Lanes), C: out[Lanes:], ReLU: true})
		if !math.IsNaN(float64(out[0])) || !math.IsNaN(float64(out[Lanes])) {
			t.Fatalf("NaN became %v and %v", out[0], out[Lanes])
		}
	})
}

func TestWinogradTransformsMakeAConvolution(t *testing.T) {
	const width = 2 * Lanes
	square := func(data []float32, side int) Square { return Square{Data: data, Row: side * width, Col: width} }
	onEverySet(t, func(t *testing.T, s Set, rng *rand.Rand) {
		patch, filter := noise(rng, 36*width), noise(rng, 9*width)
		v, u, got, want := make([]float32, 36*width), make([]float32, 36*width), make([]float32, 17*width), make([]float32, 17*width)
		s.Transform(WinogradInput, square(v, 6), square(patch, 6), width)
		s.Transform(WinogradFilter, square(u, 6), square(filter, 3), width)
		for i := range v {
			v[i] *= u[i]
		}
		s.Transform(WinogradOutput, square(got, 4), square(v, 6), width)
		for i := range 16 * width {
			y, x, c := i/width/4, i/width%4, i%width
			for tap := range 9 {
				want[i] += patch[((y+tap/3)*6+x+tap%3)*width+c] * filter[tap*width+c]
			}
		}
		requireClose(t, "convolution", got, want)
	})
}

func TestShortOperandPanicsBeforeAnyWrite(t *testing.T) {
	defer func() {
		if recover() == nil {
			t.Fatal("a short B was accepted")
		}
	}()
	Best().Multiply(&Product{M: 1, N: Lanes, K: 2, A: make([]float32, 2), ACol: 1, B: make([]float32, 2*Lanes-1), BRow: Lanes, C: make([]float32, Lanes)})
}

func TestTranspose(t *testing.T) {
	for _, rows := range []int{1, 2, 3, 4, 5, 8, 9, 64, 72} {
		for _, cols := range []int{5, 8, 24} {
			src, dst := noise(rand.New(rand.NewPCG(3, 4)), rows*cols), make([]float32, rows*cols)
			Transpose(dst, src, rows, cols)
			for i, v := range src {
				if dst[i%cols*rows+i/cols] != v {
					t.Fatalf("%d×%d: value %d is misplaced", rows, cols, i)
				}
			}
		}
	}
}

func BenchmarkMultiply(b *testing.B) {
	rng := rand.New(rand.NewPCG(1, 2))
	for _, s := range Available() {
		for _, size := range []int{64, 160} {
			b.Run(fmt.Sprint(s, "/", size), func(b *testing.B) {
				p := Product{M: 48, N: size, K: size, A: noise(rng, 48*size), ARow: size, ACol: 1,
					B: noise(rng, size*size), BRow: size, C: make([]float32, 48*size), CRow: size}
				for b.Loop() {
					s.Multiply(&p)
				}
				b.ReportMetric(2*float64(b.N*p.M*p.N*p.K)/float64(b.Elapsed().Nanoseconds()), "GFLOP/s")
			})
		}
	}
}
