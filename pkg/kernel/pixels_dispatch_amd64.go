//go:build !noasm

package kernel

func (s Set) colour(dst []float32, plane int, src Pixels, matrix *[3][3]float32) {
	switch {
	case s == Portable:
		colourPortable(dst, plane, src, matrix)
	case s == AVX512 && src.Side%Lanes == 0:
		colourF32AVX512(&dst[0], plane, &src.RGB[0], src.Stride, src.Side, matrix)
	default:
		colourF32AVX2(&dst[0], plane, &src.RGB[0], src.Stride, src.Side, matrix)
	}
}

func (s Set) grey(dst []byte, src Pixels) {
	if s == Portable {
		greyPortable(dst, src)
		return
	}
	greyU8AVX2(&dst[0], &src.RGB[0], src.Stride, src.Side)
}

func (s Set) quantise(dst []int16, src, scales, offsets []float32, scale float32, n int) int {
	if s == Portable {
		return quantisePortable(dst, src, scales, offsets, scale, n)
	}
	return quantiseI16AVX2(&dst[0], &src[0], &scales[0], &offsets[0], scale, n)
}
