package quantised

import "github.com/sparsight/sparsight/pkg/nn"

// tensor is a slot's values, as bytes, as floats or as both.
type tensor struct {
	shape nn.Shape

	// Bytes have a border of zeros round each image, so that no kernel knows of edges.
	code   *code
	border int
	bytes  []byte
	home   *[]byte // shared with tensors that are never alive with this one

	floats []float32

	asBytes, asFloats bool
	narrow            bool // a paired filter reads it
	need              need
}

func (t *tensor) rowBytes() int { return (t.shape[2] + 2*t.border) * t.shape[3] }

func (t *tensor) byteSize() int { return t.shape[0] * (t.shape[1] + 2*t.border) * t.rowBytes() }

// bytesAt returns the bytes from a pixel on, which may lie in the border.
func (t *tensor) bytesAt(image, row, col int) []byte {
	return t.bytes[(image*(t.shape[1]+2*t.border)+t.border+row)*t.rowBytes()+(t.border+col)*t.shape[3]:]
}

// floatsAt returns the floats from a pixel on.
func (t *tensor) floatsAt(image, row, col int) []float32 {
	return t.floats[((image*t.shape[1]+row)*t.shape[2]+col)*t.shape[3]:]
}

// fence writes the border beside rows [first, end), and above or below them where they are an image's outermost.
func (t *tensor) fence(image, first, end int) {
	if t.border == 0 {
		return
	}
	fill := func(row, col, pixels int) {
		run := t.bytesAt(image, row, col)[:pixels*t.shape[3]]
		for n := copy(run, t.code.zeros); n < len(run); n *= 2 {
			copy(run[n:], run[:n])
		}
	}
	for row := first; row < end; row++ {
		fill(row, -t.border, t.border)
		fill(row, t.shape[2], t.border)
	}
	if first == 0 {
		fill(-t.border, -t.border, t.border*(t.shape[2]+2*t.border))
	}
	if end == t.shape[1] {
		fill(end, -t.border, t.border*(t.shape[2]+2*t.border))
	}
}

// sized returns n values, in new memory only if the old is too small.
func sized[T any](values []T, n int) []T {
	if cap(values) < n {
		return make([]T, n)
	}
	return values[:n]
}
