package nn

import "fmt"

// Upsample repeats each pixel Factor times in both directions.
type Upsample struct{ Factor int }

// SumPool sums squares of Factor×Factor pixels. It and Upsample are each other's gradient.
type SumPool struct{ Factor int }

// DepthToSpace deals each pixel's channels out over a square of Factor×Factor pixels, in raster order.
type DepthToSpace struct{ Factor int }

// SpaceToDepth undoes DepthToSpace, and so each is the other's gradient.
type SpaceToDepth struct{ Factor int }

// Shape implements Op.
func (u Upsample) Shape(in []Shape) (Shape, error) { return enlarged(in[0], u.Factor, in[0][3]) }

// Shape implements Op.
func (p SumPool) Shape(in []Shape) (Shape, error) { return reduced(in[0], p.Factor, in[0][3]) }

// Shape implements Op.
func (d DepthToSpace) Shape(in []Shape) (Shape, error) {
	if d.Factor < 1 || in[0][3]%(d.Factor*d.Factor) != 0 {
		return Shape{}, fmt.Errorf("%d channels do not fill a square of side %d", in[0][3], d.Factor)
	}
	return enlarged(in[0], d.Factor, in[0][3]/(d.Factor*d.Factor))
}

// Shape implements Op.
func (s SpaceToDepth) Shape(in []Shape) (Shape, error) {
	return reduced(in[0], s.Factor, in[0][3]*s.Factor*s.Factor)
}

func enlarged(in Shape, factor, channels int) (Shape, error) {
	out := Shape{in[0], in[1] * factor, in[2] * factor, channels}
	return out, CheckShape(out)
}

func reduced(in Shape, factor, channels int) (Shape, error) {
	if factor < 1 || in[1]%factor != 0 || in[2]%factor != 0 {
		return Shape{}, fmt.Errorf("size %d×%d is not a multiple of %d", in[2], in[1], factor)
	}
	return Shape{in[0], in[1] / factor, in[2] / factor, channels}, nil
}

// Eval implements Op.
func (u Upsample) Eval(out Tensor, in []Tensor) {
	eachSubpixel(out, in[0], u.Factor, func(fine, coarse []float32, _ int) { copy(fine, coarse) })
}

// Eval implements Op.
func (p SumPool) Eval(out Tensor, in []Tensor) {
	clear(out.Data)
	eachSubpixel(in[0], out, p.Factor, func(fine, coarse []float32, _ int) {
		for c, v := range fine {
			coarse[c] += v
		}
	})
}

// Eval implements Op.
func (d DepthToSpace) Eval(out Tensor, in []Tensor) {
	eachSubpixel(out, in[0], d.Factor, func(fine, coarse []float32, place int) { copy(fine, coarse[place*len(fine):]) })
}

// Eval implements Op.
func (s SpaceToDepth) Eval(out Tensor, in []Tensor) {
	eachSubpixel(in[0], out, s.Factor, func(fine, coarse []float32, place int) { copy(coarse[place*len(fine):], fine) })
}

// eachSubpixel visits every fine pixel with the coarse one over it, and its place within that one.
func eachSubpixel(fine, coarse Tensor, factor int, visit func(fine, coarse []float32, place int)) {
	eachPixel(coarse.Shape, func(n, row, col int) {
		pixel := coarse.Pixel(n, row, col)
		for i := range factor {
			for j := range factor {
				visit(fine.Pixel(n, row*factor+i, col*factor+j), pixel, i*factor+j)
			}
		}
	})
}

func (u Upsample) gradients(_ []Value, _, grad Value) []Value {
	return []Value{Apply(SumPool(u), grad)}
}

func (p SumPool) gradients(_ []Value, _, grad Value) []Value {
	return []Value{Apply(Upsample(p), grad)}
}

func (d DepthToSpace) gradients(_ []Value, _, grad Value) []Value {
	return []Value{Apply(SpaceToDepth(d), grad)}
}

func (s SpaceToDepth) gradients(_ []Value, _, grad Value) []Value {
	return []Value{Apply(DepthToSpace(s), grad)}
}
