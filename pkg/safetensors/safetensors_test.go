package safetensors

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// sample has the arrays that Python's safetensors.numpy.save_file wrote to testdata/python.safetensors.
func sample() *File {
	return &File{
		Metadata: map[string]string{"note": "héllo <&>"},
		Tensors: map[string]Tensor{
			"single": FromFloat32([]int{2, 3}, []float32{1.5, -2, 3e-8, 0, 1e20, 7}),
			"half":   FromFloat16([]int{3}, []float32{0.1, -65504, 6e-8}),
			"words":  FromUint16([]int{3}, []uint16{0, 1, 65535}),
			"scalar": FromInt32(nil, []int32{-7}),
			"empty":  FromFloat32([]int{0, 3}, nil),
		},
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestReadsWhatPythonWrote(t *testing.T) {
	f := must(Parse(must(os.ReadFile("testdata/python.safetensors"))))
	for _, diff := range []string{
		cmp.Diff(sample(), f, cmpopts.EquateEmpty()),
		cmp.Diff([]float32{1.5, -2, 3e-8, 0, 1e20, 7}, must(f.Tensors["single"].Float32s())),
		cmp.Diff([]float32{0.0999755859375, -65504, 0x1p-24}, must(f.Tensors["half"].Float32s())),
		cmp.Diff([]uint16{0, 1, 65535}, must(f.Tensors["words"].Uint16s())),
		cmp.Diff([]int32{-7}, must(f.Tensors["scalar"].Int32s())),
	} {
		if diff != "" {
			t.Error(diff)
		}
	}
	if _, err := f.Tensors["scalar"].Float32s(); err == nil {
		t.Error("integers were read as floats")
	}
}

func TestBytesAreRepeatableAndWhole(t *testing.T) {
	data := must(sample().Bytes())
	for range 10 {
		if !bytes.Equal(data, must(sample().Bytes())) {
			t.Fatal("equal files gave different bytes")
		}
	}
	if diff := cmp.Diff(sample(), must(Parse(data)), cmpopts.EquateEmpty()); diff != "" {
		t.Error(diff)
	}
	for n := range data {
		if _, err := Parse(data[:n]); !errors.Is(err, ErrMalformed) {
			t.Fatalf("cut to %d bytes: got %v", n, err)
		}
	}
}

func TestRefusesBadHeaders(t *testing.T) {
	for name, header := range map[string]string{
		"unknown type":   `{"a":{"dtype":"F5","shape":[4],"data_offsets":[0,4]}}`,
		"wrong length":   `{"a":{"dtype":"U8","shape":[3],"data_offsets":[0,4]}}`,
		"negative shape": `{"a":{"dtype":"U8","shape":[-2,-2],"data_offsets":[0,4]}}`,
		"overflow":       `{"a":{"dtype":"F32","shape":[4611686018427387905],"data_offsets":[0,4]}}`,
		"reversed":       `{"a":{"dtype":"U8","shape":[4],"data_offsets":[4,0]}}`,
		"gap":            `{"a":{"dtype":"U8","shape":[2],"data_offsets":[2,4]}}`,
		"overlap":        `{"a":{"dtype":"U8","shape":[4],"data_offsets":[0,4]},"b":{"dtype":"U8","shape":[4],"data_offsets":[0,4]}}`,
		"trailing bytes": `{}`,
		"bad metadata":   `{"__metadata__":{"a":1},"a":{"dtype":"U8","shape":[4],"data_offsets":[0,4]}}`,
	} {
		data := append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header+"1234"...)
		if _, err := Parse(data); !errors.Is(err, ErrMalformed) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if _, err := (&File{Tensors: map[string]Tensor{"a": FromFloat32([]int{3}, []float32{1})}}).Bytes(); err == nil {
		t.Error("wrote a tensor that is shorter than its shape")
	}
}

func FuzzParse(f *testing.F) {
	f.Add(must(sample().Bytes()))
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := Parse(data)
		if err != nil {
			return
		}
		if diff := cmp.Diff(file, must(Parse(must(file.Bytes()))), cmpopts.EquateEmpty()); diff != "" {
			t.Error(diff)
		}
	})
}
