// Package safetensors reads and writes the safetensors format: an 8-byte length,
// a JSON header of that length, then the tensors' bytes with no gaps.
package safetensors

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
)

const (
	metadataKey    = "__metadata__"
	lengthBytes    = 8
	maxHeaderBytes = 16 << 20
	maxDimensions  = 16
)

// ErrMalformed marks bytes that are not a whole safetensors file.
var ErrMalformed = errors.New("not a valid safetensors file")

// File is a set of named tensors, with free text beside them.
type File struct {
	Metadata map[string]string
	Tensors  map[string]Tensor
}

// entry describes one tensor in the header.
type entry struct {
	DType   DType `json:"dtype"`
	Shape   []int `json:"shape"`
	Offsets []int `json:"data_offsets"`
}

// Parse reads a file. The tensors' Data point into data.
func Parse(data []byte) (*File, error) {
	f, err := parse(data)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	return f, nil
}

func parse(data []byte) (*File, error) {
	if len(data) <= lengthBytes || data[lengthBytes] != '{' {
		return nil, errors.New("it does not start with a header")
	}
	length, rest := binary.LittleEndian.Uint64(data), data[lengthBytes:]
	if length > maxHeaderBytes {
		return nil, fmt.Errorf("the header claims %d bytes, over the limit of %d", length, maxHeaderBytes)
	}
	if int(length) > len(rest) {
		return nil, errors.New("it is cut short in its header")
	}
	var header map[string]json.RawMessage
	if err := json.Unmarshal(rest[:length], &header); err != nil {
		return nil, fmt.Errorf("header: %w", err)
	}
	f := &File{Metadata: map[string]string{}, Tensors: map[string]Tensor{}}
	if raw, ok := header[metadataKey]; ok && string(raw) != "null" {
		if err := json.Unmarshal(raw, &f.Metadata); err != nil {
			return nil, fmt.Errorf("metadata: %w", err)
		}
	}
	delete(header, metadataKey)

	body := rest[length:]
	var spans [][]int
	for _, name := range slices.Sorted(maps.Keys(header)) {
		t, span, err := parseTensor(header[name], body)
		if err != nil {
			return nil, fmt.Errorf("tensor %.100q: %w", name, err)
		}
		f.Tensors[name] = t
		spans = append(spans, span)
	}
	slices.SortFunc(spans, slices.Compare)
	end := 0
	for _, span := range spans {
		if span[0] != end {
			return nil, fmt.Errorf("tensors overlap or leave a gap at byte %d", end)
		}
		end = span[1]
	}
	if end != len(body) {
		return nil, fmt.Errorf("%d bytes follow the last tensor", len(body)-end)
	}
	return f, nil
}

func parseTensor(raw json.RawMessage, body []byte) (Tensor, []int, error) {
	var e entry
	if err := json.Unmarshal(raw, &e); err != nil {
		return Tensor{}, nil, err
	}
	if e.Shape == nil || len(e.Offsets) != 2 || e.Offsets[0] < 0 || e.Offsets[0] > e.Offsets[1] {
		return Tensor{}, nil, errors.New("its shape or offsets are missing or out of order")
	}
	start, end := e.Offsets[0], e.Offsets[1]
	if end > len(body) {
		return Tensor{}, nil, fmt.Errorf("the file is cut short, with %d bytes of data where %d are needed", len(body), end)
	}
	t := Tensor{DType: e.DType, Shape: e.Shape, Data: body[start:end:end]}
	return t, e.Offsets, t.check()
}

// Bytes serialises f. Equal files give equal bytes.
func (f *File) Bytes() ([]byte, error) {
	// Wide elements go first, so that every tensor is aligned.
	names := slices.SortedFunc(maps.Keys(f.Tensors), func(a, b string) int {
		return cmp.Or(f.Tensors[b].DType.size()-f.Tensors[a].DType.size(), cmp.Compare(a, b))
	})
	header := map[string]any{}
	if len(f.Metadata) > 0 {
		header[metadataKey] = f.Metadata
	}
	end := 0
	for _, name := range names {
		t := f.Tensors[name]
		if name == metadataKey {
			return nil, fmt.Errorf("the tensor name %q is reserved", name)
		}
		if err := t.check(); err != nil {
			return nil, fmt.Errorf("tensor %q: %w", name, err)
		}
		header[name] = entry{t.DType, append([]int{}, t.Shape...), []int{end, end + len(t.Data)}}
		end += len(t.Data)
	}
	text, err := json.Marshal(header)
	if err != nil {
		return nil, err
	}
	for len(text)%8 != 0 {
		text = append(text, ' ')
	}
	if len(text) > maxHeaderBytes {
		return nil, fmt.Errorf("the header takes %d bytes, over the limit of %d", len(text), maxHeaderBytes)
	}
	out := make([]byte, 0, lengthBytes+len(text)+end)
	out = binary.LittleEndian.AppendUint64(out, uint64(len(text)))
	out = append(out, text...)
	for _, name := range names {
		out = append(out, f.Tensors[name].Data...)
	}
	return out, nil
}
