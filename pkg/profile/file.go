package profile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/sparsight/sparsight/pkg/bitstream"
	"github.com/sparsight/sparsight/pkg/safetensors"
	"github.com/sparsight/sparsight/pkg/sampling"
)

const (
	// Prefix starts the name of every tensor and metadata key that Store writes.
	Prefix = "profile."

	version = "1"
)

// Store adds the profile to f, which may also hold a model.
func (p *Profile) Store(f *safetensors.File) {
	if f.Metadata == nil {
		f.Metadata = map[string]string{}
	}
	if f.Tensors == nil {
		f.Tensors = map[string]safetensors.Tensor{}
	}
	f.Metadata[Prefix+"version"] = version
	put := func(name string, t safetensors.Tensor) { f.Tensors[Prefix+name] = t }
	side, colour, t := p.Projection.BlockSize, &p.Projection.Colour, p.Tables
	put("block_size", safetensors.FromInt32([]int{1}, []int32{int32(side)}))
	put("colour", safetensors.FromFloat32([]int{3, 3}, slices.Concat(colour[0][:], colour[1][:], colour[2][:])))
	for c, count := range p.Projection.Counts() {
		put("rows."+strconv.Itoa(c), safetensors.FromFloat32([]int{count, side * side}, p.Projection.Rows[c]))
		put("weights."+strconv.Itoa(c), safetensors.FromUint16([]int{count}, t.Weights[c]))
	}
	if p.Projection.Sampled {
		put("sampled", safetensors.FromInt32([]int{1}, []int32{1}))
	}
	put("steps", safetensors.FromInt32([]int{len(t.Steps)}, t.Steps))
	put("signs", safetensors.FromUint16([]int{len(t.Signs)}, t.Signs))
	put("dc_taps", safetensors.FromInt32([]int{len(t.DCTaps)}, t.DCTaps))
	put("taps", safetensors.FromInt32([]int{len(t.Taps)}, t.Taps))
	put("frequencies", safetensors.FromUint16([]int{len(t.Frequencies)}, t.Frequencies))
}

// tensorReader keeps the first error, so that a run of reads needs one check.
type tensorReader struct {
	file *safetensors.File
	err  error
}

func (r *tensorReader) read[T any](name string, elements func(safetensors.Tensor) ([]T, error)) []T {
	t, ok := r.file.Tensors[Prefix+name]
	if !ok {
		r.err = cmp.Or(r.err, fmt.Errorf("tensor %s is missing", Prefix+name))
		return nil
	}
	v, err := elements(t)
	if err != nil {
		r.err = cmp.Or(r.err, fmt.Errorf("tensor %s: %w", Prefix+name, err))
	}
	return v
}

// FromFile reads and checks the profile in f.
func FromFile(f *safetensors.File) (*Profile, error) {
	switch found, ok := f.Metadata[Prefix+"version"]; {
	case !ok:
		return nil, errors.New("the file holds no sensing profile")
	case found != version:
		return nil, fmt.Errorf("the sensing profile has version %.20q, and this program reads version %s", found, version)
	}
	p, err := fromTensors(&tensorReader{file: f})
	if err != nil {
		return nil, fmt.Errorf("bad sensing profile: %w", err)
	}
	return p, nil
}

func fromTensors(r *tensorReader) (*Profile, error) {
	floats, words, ints := safetensors.Tensor.Float32s, safetensors.Tensor.Uint16s, safetensors.Tensor.Int32s
	side, colour := r.read("block_size", ints), r.read("colour", floats)
	tables := &bitstream.Tables{
		Steps:       r.read("steps", ints),
		Signs:       r.read("signs", words),
		DCTaps:      r.read("dc_taps", ints),
		Taps:        r.read("taps", ints),
		Frequencies: r.read("frequencies", words),
	}
	var p sampling.Projection
	for c := range p.Rows {
		p.Rows[c] = r.read("rows."+strconv.Itoa(c), floats)
		tables.Weights[c] = r.read("weights."+strconv.Itoa(c), words)
	}
	if r.err != nil {
		return nil, r.err
	}
	if len(side) != 1 || len(colour) != 9 {
		return nil, errors.New("the block size or the colour transform has the wrong shape")
	}
	p.BlockSize = int(side[0])
	_, p.Sampled = r.file.Tensors[Prefix+"sampled"]
	for c := range p.Colour {
		p.Colour[c] = [3]float32(colour[3*c:])
	}
	return WithTables(&p, tables)
}

func parse(data []byte) (*Profile, error) {
	f, err := safetensors.Parse(data)
	if err != nil {
		return nil, err
	}
	return FromFile(f)
}
