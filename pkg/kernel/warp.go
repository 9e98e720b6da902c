package kernel

import "math"

// Palette is a change of colours. Each level v becomes Tone·(√v, v, v√v), and each pixel p then Mix·p + Offset.
type Palette struct {
	Tone   [3]float32
	Mix    [3][3]float32
	Offset float32
}

// Warp describes a straight line through an image of 8-bit RGB pixels, whose centres lie at whole positions.
type Warp struct {
	RGB                   []byte
	Width, Height, Stride int
	X, Y, StepX, StepY    float32
	Palette
}

// Warp fills a row of pixels with bilinear samples along w, recoloured. What lies outside the image is mid-grey.
func (s Set) Warp(row []byte, w *Warp) {
	if w.Stride < 3*w.Width || len(w.RGB) < (w.Height-1)*w.Stride+3*w.Width {
		panic("kernel: the image is smaller than it claims")
	}
	const exactSide = 1 << 24 // the vector kernel holds positions in float32s, and offsets in int32s
	done := 0
	if len(w.RGB) <= math.MaxInt32 && max(w.Width, w.Height) <= exactSide {
		done = s.warp(row, w)
	}
	for i := done; i < len(row)/3; i++ {
		*(*[3]byte)(row[3*i:]) = w.sample(w.X+float32(float32(i)*w.StepX), w.Y+float32(float32(i)*w.StepY))
	}
}

func (w *Warp) sample(x, y float32) (pixel [3]byte) {
	if !(x >= 0 && y >= 0 && float64(x) < float64(w.Width-1) && float64(y) < float64(w.Height-1)) {
		return [3]byte{128, 128, 128}
	}
	between := func(a, b, share float32) float32 { return a + (b-a)*share }
	left, top := int(x), int(y)
	upper, lower := w.RGB[top*w.Stride+3*left:][:6], w.RGB[(top+1)*w.Stride+3*left:][:6]
	across, down := x-float32(left), y-float32(top)
	var toned [3]float32
	for c := range toned {
		v := between(between(float32(upper[c]), float32(upper[c+3]), across), between(float32(lower[c]), float32(lower[c+3]), across), down)
		toned[c] = (w.Tone[0]+w.Tone[2]*v)*float32(math.Sqrt(float64(v))) + w.Tone[1]*v
	}
	for c, mix := range w.Mix {
		pixel[c] = byte(min(max(w.Offset+mix[0]*toned[0]+mix[1]*toned[1]+mix[2]*toned[2], 0), 255) + 0.5)
	}
	return pixel
}
