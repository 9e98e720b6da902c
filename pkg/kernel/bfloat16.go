package kernel

import "math"

// A pair is two bfloat16s in the place of one float32, the first in the low half. Products of pairs run at twice the speed.

// HasBFloat16 reports whether the set has instructions for pairs on this processor. Without them, plain Go stands in.
func (s Set) HasBFloat16() bool { return s == AVX512 && hasBFloat16 }

// Narrow rounds src to bfloat16 and writes each two neighbours as a pair: the form of a row of a paired Product's A.
func (s Set) Narrow(dst, src []float32) {
	if wholePixels(len(src), Lanes) {
		s.narrow(dst[:len(src)/2], src)
	}
}

// PairRows rounds a matrix of the given width to bfloat16 and writes each two rows as a row of pairs: the form of a
// paired Product's B, or of its A when that is transposed. An odd last row is paired with zeros.
func (s Set) PairRows(dst []float32, dstRow int, src []float32, width int) {
	if !wholePixels(len(src), width) {
		return
	}
	if dstRow < 0 {
		panic("kernel: negative stride")
	}
	_ = dst[(len(src)/width-1)/2*dstRow+width-1]
	s.pairRows(dst, dstRow, src, width)
}

// roundToBFloat16 rounds to the nearest, and ties to even. Like the instruction, it takes a subnormal as zero.
func roundToBFloat16(v float32) uint32 {
	const exponent, quiet = 0x7f80_0000, 0x40
	switch bits := math.Float32bits(v); {
	case math.IsNaN(float64(v)):
		return bits>>16 | quiet
	case bits&exponent == 0:
		return bits >> 16 & 0x8000
	default:
		return (bits + 0x7fff + bits>>16&1) >> 16
	}
}

func pairOf(first, second float32) float32 {
	return math.Float32frombits(roundToBFloat16(first) | roundToBFloat16(second)<<16)
}

func halvesOf(pair float32) (first, second float32) {
	bits := math.Float32bits(pair)
	return math.Float32frombits(bits << 16), math.Float32frombits(bits &^ 0xffff)
}

func narrowPortable(dst, src []float32) {
	for i := range len(src) / 2 {
		dst[i] = pairOf(src[2*i], src[2*i+1])
	}
}

func pairRowsPortable(dst []float32, dstRow int, src []float32, width int) {
	for row := 0; row*width < len(src); row += 2 {
		for i, first := range src[row*width:][:width] {
			var second float32
			if at := (row+1)*width + i; at < len(src) {
				second = src[at]
			}
			dst[row/2*dstRow+i] = pairOf(first, second)
		}
	}
}

// dotPairs is eight columns of a row of a paired product.
func dotPairs(p *Product, m, n int) (sums [8]float32) {
	for k := range p.K {
		a0, a1 := halvesOf(p.A[m*p.ARow+k*p.ACol])
		for i := range sums {
			b0, b1 := halvesOf(p.B[k*p.BRow+n+i])
			sums[i] = sums[i] + a1*b1 + a0*b0
		}
	}
	return sums
}
