//go:build !amd64 || noasm

package kernel

func (Set) colour(dst []float32, plane int, src Pixels, matrix *[3][3]float32) {
	colourPortable(dst, plane, src, matrix)
}

func (Set) grey(dst []byte, src Pixels) { greyPortable(dst, src) }

func (Set) quantise(dst []int16, src, scales, offsets []float32, scale float32, n int) int {
	return quantisePortable(dst, src, scales, offsets, scale, n)
}
