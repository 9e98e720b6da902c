package kernel

//go:generate go run -C gen ./pixels -out ../pixels_amd64.s -stubs ../pixels_amd64.go -pkg kernel

// MaxQuantised is the largest magnitude that Quantise writes.
const MaxQuantised = 16383

// Pixels is a square of 8-bit RGB whose Side is a multiple of 8. Row y starts at RGB[y*Stride].
type Pixels struct {
	RGB          []byte
	Stride, Side int
}

func (p Pixels) check() {
	if p.Side <= 0 || p.Side%8 != 0 || p.Stride < 0 {
		panic("kernel: bad square of pixels")
	}
	_ = p.RGB[(p.Side-1)*p.Stride+3*p.Side-1]
}

// Colour writes matrix·(RGB−128), channel c as Side² values from dst[c*plane].
func (s Set) Colour(dst []float32, plane int, src Pixels, matrix *[3][3]float32) {
	src.check()
	_, _ = dst[plane], dst[2*plane+src.Side*src.Side-1]
	s.colour(dst, plane, src, matrix)
}

// Grey writes Side² intensities, with BT.601's weights in 256ths.
func (s Set) Grey(dst []byte, src Pixels) {
	src.check()
	_ = dst[src.Side*src.Side-1]
	s.grey(dst, src)
}

// Quantise writes ⌊|src|·scales·scale + offsets⌋, with src's sign, for the first n values,
// and returns how many there are up to the last that is not zero.
// The slices must reach the next multiple of 8, up to which dst is filled with zeros.
// Offsets lie in [0, 1). Every set gives the same integers.
func (s Set) Quantise(dst []int16, src, scales, offsets []float32, scale float32, n int) int {
	last := (n - 1) | 7
	_, _, _, _ = dst[last], src[last], scales[last], offsets[last]
	return s.quantise(dst, src, scales, offsets, scale, n)
}

func colourPortable(dst []float32, plane int, src Pixels, matrix *[3][3]float32) {
	for y := range src.Side {
		row := src.RGB[y*src.Stride:]
		for x := range src.Side {
			pixel := (*[3]byte)(row[3*x:])
			r, g, b := float32(pixel[0])-128, float32(pixel[1])-128, float32(pixel[2])-128
			for c := range matrix {
				dst[c*plane+y*src.Side+x] = matrix[c][0]*r + matrix[c][1]*g + matrix[c][2]*b
			}
		}
	}
}

func greyPortable(dst []byte, src Pixels) {
	for y := range src.Side {
		row := src.RGB[y*src.Stride:]
		for x := range src.Side {
			pixel := (*[3]byte)(row[3*x:])
			dst[y*src.Side+x] = byte((77*int(pixel[0]) + 150*int(pixel[1]) + 29*int(pixel[2]) + 128) >> 8)
		}
	}
}

func quantisePortable(dst []int16, src, scales, offsets []float32, scale float32, n int) int {
	count := 0
	for k, v := range src[:n] {
		// The conversion stops the compiler from fusing the multiplication and the addition.
		q := int16(min(float32(max(v, -v)*(scales[k]*scale))+offsets[k], MaxQuantised))
		if q != 0 {
			count = k + 1
		}
		if v < 0 {
			q = -q
		}
		dst[k] = q
	}
	clear(dst[n : (n+7)&^7])
	return count
}
