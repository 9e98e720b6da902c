package safetensors

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/x448/float16"
)

// DType names the type of a tensor's elements, as the format spells it.
type DType string

// The element types that a file may hold.
const (
	Bool DType = "BOOL"
	U8   DType = "U8"
	I8   DType = "I8"
	U16  DType = "U16"
	I16  DType = "I16"
	F16  DType = "F16"
	BF16 DType = "BF16"
	U32  DType = "U32"
	I32  DType = "I32"
	F32  DType = "F32"
	U64  DType = "U64"
	I64  DType = "I64"
	F64  DType = "F64"
)

// size is an element's length in bytes, or 0 for an unknown type.
func (d DType) size() int {
	switch d {
	case Bool, U8, I8:
		return 1
	case U16, I16, F16, BF16:
		return 2
	case U32, I32, F32:
		return 4
	case U64, I64, F64:
		return 8
	}
	return 0
}

// Tensor is a row-major array with little-endian elements.
type Tensor struct {
	DType DType
	Shape []int
	Data  []byte
}

// check reports whether Data is as long as the type and shape say.
func (t Tensor) check() error {
	want := t.DType.size()
	if want == 0 {
		return fmt.Errorf("unsupported element type %.20q", t.DType)
	}
	if len(t.Shape) > maxDimensions {
		return fmt.Errorf("%d dimensions, over the limit of %d", len(t.Shape), maxDimensions)
	}
	for _, n := range t.Shape {
		if n < 0 || n > 0 && want > math.MaxInt/n {
			return fmt.Errorf("impossible shape %v", t.Shape)
		}
		want *= n
	}
	if want != len(t.Data) {
		return fmt.Errorf("%s of shape %v takes %d bytes, not %d", t.DType, t.Shape, want, len(t.Data))
	}
	return nil
}

// FromFloat32 copies v into an F32 tensor.
func FromFloat32(shape []int, v []float32) Tensor { return pack(F32, shape, v) }

// FromFloat16 rounds v to the nearest half-precision values.
func FromFloat16(shape []int, v []float32) Tensor {
	halves := make([]uint16, len(v))
	for i, x := range v {
		halves[i] = float16.Fromfloat32(x).Bits()
	}
	return pack(F16, shape, halves)
}

// FromUint16 copies v into a U16 tensor.
func FromUint16(shape []int, v []uint16) Tensor { return pack(U16, shape, v) }

// FromInt32 copies v into an I32 tensor.
func FromInt32(shape []int, v []int32) Tensor { return pack(I32, shape, v) }

// Float32s returns a copy of an F32 or F16 tensor's elements.
func (t Tensor) Float32s() ([]float32, error) {
	if t.DType != F16 {
		return unpack[float32](t, F32)
	}
	if err := t.check(); err != nil {
		return nil, err
	}
	v := make([]float32, len(t.Data)/F16.size())
	for i := range v {
		v[i] = float16.Frombits(binary.LittleEndian.Uint16(t.Data[2*i:])).Float32()
	}
	return v, nil
}

// Uint16s returns a copy of a U16 tensor's elements.
func (t Tensor) Uint16s() ([]uint16, error) { return unpack[uint16](t, U16) }

// Int32s returns a copy of an I32 tensor's elements.
func (t Tensor) Int32s() ([]int32, error) { return unpack[int32](t, I32) }

type element interface{ float32 | uint16 | int32 }

func pack[T element](d DType, shape []int, v []T) Tensor {
	data, _ := binary.Append(nil, binary.LittleEndian, v) // Fails only for types of no fixed size.
	return Tensor{DType: d, Shape: slices.Clone(shape), Data: data}
}

func unpack[T element](t Tensor, want DType) ([]T, error) {
	if t.DType != want {
		return nil, fmt.Errorf("elements are %.20q, not %q", t.DType, want)
	}
	if err := t.check(); err != nil {
		return nil, err
	}
	v := make([]T, len(t.Data)/want.size())
	_, err := binary.Decode(t.Data, binary.LittleEndian, v)
	return v, err
}
