package kernel

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func bitsOf(values []float32) (bits []uint32) {
	for _, v := range values {
		bits = append(bits, math.Float32bits(v))
	}
	return bits
}

func TestRoundingIsToTheNearestEven(t *testing.T) {
	wanted := map[uint32]uint32{
		0x3f80_0000: 0x3f80, 0x3f80_7fff: 0x3f80, 0x3f80_8000: 0x3f80, 0x3f80_8001: 0x3f81, 0xbf81_8000: 0xbf82,
		0x7f7f_ffff: 0x7f80, 0xff80_0000: 0xff80, 0x7fff_ffff: 0x7fff, 0x7f80_0001: 0x7fc0, 0x8040_0000: 0x8000,
	}
	onEverySet(t, func(t *testing.T, s Set, _ *rand.Rand) {
		for bits, want := range wanted {
			src, dst := make([]float32, Lanes), make([]float32, Lanes/2)
			src[3] = math.Float32frombits(bits)
			s.Narrow(dst, src)
			if got := bitsOf(dst); !slices.Equal(got, []uint32{0, want << 16, 0, 0, 0, 0, 0, 0}) {
				t.Errorf("%08x became %08x, want %04x", bits, got, want)
			}
		}
	})
}

// rounded is noise that bfloat16 holds exactly.
func rounded(rng *rand.Rand, n int) []float32 {
	values := noise(rng, n)
	for i, v := range values {
		values[i] = math.Float32frombits(math.Float32bits(v) &^ 0xffff)
	}
	return values
}

func TestPairedProductsAtEveryTileEdge(t *testing.T) {
	onEverySet(t, func(t *testing.T, s Set, rng *rand.Rand) {
		for m := 1; m <= 17; m++ {
			for n := Lanes; n <= 176; n += Lanes {
				k := Lanes * (1 + rng.IntN(3))
				p := Product{M: m, N: n, K: k, A: rounded(rng, m*k), ARow: k, ACol: 1, B: rounded(rng, k*n), BRow: n,
					C: noise(rng, (m+tileGuardRows)*(n+5)), CRow: n + 5, Bias: noise(rng, n), ReLU: rng.IntN(2) == 0}
				p.Addend = p.C
				want, a, b := obviousProduct(&p), make([]float32, m*k/2), make([]float32, k/2*(n+3))
				s.Narrow(a, p.A)
				s.PairRows(b, n+3, p.B, n)
				p.Paired, p.K, p.A, p.ARow, p.B, p.BRow = true, k/2, a, k/2, b, n+3
				s.Multiply(&p)
				requireClose(t, fmt.Sprintf("%d×%d×%d", m, n, k), p.C, want)
			}
		}
	})
}

func TestPairRowsMatchesItsTwin(t *testing.T) {
	onEverySet(t, func(t *testing.T, s Set, rng *rand.Rand) {
		for rows := 1; rows <= 5; rows++ {
			src, got := noise(rng, rows*48), noise(rng, 4*50)
			want := slices.Clone(got)
			s.PairRows(got, 50, src, 48)
			pairRowsPortable(want, 50, src, 48)
			if !slices.Equal(bitsOf(got), bitsOf(want)) {
				t.Errorf("%d rows differ", rows)
			}
		}
	})
}

// clipped returns a square with random margins, and the same with its zeros written out.
func clipped(rng *rand.Rand, side, width int) (q, padded Square) {
	top, left := rng.IntN(2), rng.IntN(2)
	rows, cols := rng.IntN(side-top+1), 1+rng.IntN(side-left)
	q = Square{noise(rng, rows*cols*width), cols * width, width, uint8(top), uint8(side - top - rows), uint8(left), uint8(side - left - cols)}
	padded = Square{Data: make([]float32, side*side*width), Row: side * width, Col: width}
	for i := range rows {
		copy(padded.Data[(top+i)*padded.Row+left*width:], q.Data[i*q.Row:][:q.Row])
	}
	return q, padded
}

func TestTransformsReadMarginsAsZerosAndRoundLast(t *testing.T) {
	const width = 3 * Lanes
	square := func(width int) Square { return Square{Data: make([]float32, 36*width), Row: 6 * width, Col: width} }
	onEverySet(t, func(t *testing.T, s Set, rng *rand.Rand) {
		for trial := range 150 {
			transform := Transform(trial % 3)
			_, side := transform.sides()
			first, paddedFirst := clipped(rng, side, width)
			second, paddedSecond := clipped(rng, side, width)
			low, high, got, want := square(width), square(width), square(width), square(width)
			s.Transform(transform, low, first, width)
			Portable.Transform(transform, want, paddedFirst, width)
			requireClose(t, "margins", low.Data, want.Data)

			s.Transform(transform, high, paddedSecond, width)
			s.TransformPair(transform, got, first, second, width)
			s.PairRows(want.Data, 0, slices.Concat(low.Data, high.Data), len(low.Data))
			requirePairsClose(t, got.Data, want.Data)
			if transform == WinogradInput {
				got = square(width / 2)
				s.TransformNarrow(got, first, width)
				s.Narrow(want.Data, low.Data)
				requirePairsClose(t, got.Data, want.Data)
			}
		}
	})
}

// requirePairsClose allows one step, since the plain Go twin sums in another order before it rounds.
func requirePairsClose(t *testing.T, got, want []float32) {
	t.Helper()
	apart := func(a, b float32) bool { return !(math.Abs(float64(a-b)) <= math.Abs(float64(b))/128+1e-5) }
	for i := range got {
		a, b := halvesOf(got[i])
		if c, d := halvesOf(want[i]); apart(a, c) || apart(b, d) {
			t.Fatalf("pair %d is (%v, %v), want (%v, %v)", i, a, b, c, d)
		}
	}
}
