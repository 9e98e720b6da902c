package model

import (
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/sparsight/sparsight/pkg/nn"
	"github.com/sparsight/sparsight/pkg/profile"
	"github.com/sparsight/sparsight/pkg/safetensors"
)

const (
	formatVersion = 1
	// MaxFileBytes is the size of the largest model file.
	MaxFileBytes = 2 << 30

	descriptionKey = "sparsight.model"
	checksumKey    = "sparsight.sha256"
	weightPrefix   = "weights."
)

// ErrNotModel reports a file that is something else, such as another program's weights.
var ErrNotModel = errors.New("not a Sparsight model")

type description struct {
	Version      int          `json:"version"`
	Architecture Architecture `json:"architecture"`
	Classes      []string     `json:"classes"`
	Training     string       `json:"training,omitempty"`
}

//go:embed weights
var shipped embed.FS

// Default returns the model that is built into the program.
func Default() (*Model, error) {
	data, err := shipped.ReadFile("weights/default.safetensors")
	if err != nil {
		return nil, err
	}
	return Parse(data)
}

// Load reads a model file.
func Load(path string) (*Model, error) {
	if info, err := os.Stat(path); err == nil && info.Size() > MaxFileBytes {
		return nil, fmt.Errorf("%s: %w: it is over %d bytes", path, ErrNotModel, int64(MaxFileBytes))
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	m, err := Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return m, nil
}

// Parse reads the bytes of a model file.
func Parse(data []byte) (*Model, error) {
	file, err := safetensors.Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNotModel, err)
	}
	return FromFile(file)
}

// FromFile reads the model in a safetensors file, which may hold other things too.
func FromFile(file *safetensors.File) (*Model, error) {
	text, ok := file.Metadata[descriptionKey]
	if !ok {
		return nil, fmt.Errorf("%w: the safetensors file describes no network", ErrNotModel)
	}
	var d description
	if err := json.Unmarshal([]byte(text), &d); err != nil {
		return nil, fmt.Errorf("damaged model description: %w", err)
	}
	if d.Version != formatVersion {
		return nil, fmt.Errorf("model format %d is not supported: this program reads format %d", d.Version, formatVersion)
	}
	sum := checksum(file)
	if sum != file.Metadata[checksumKey] {
		return nil, errors.New("damaged model: its checksum does not match")
	}
	p, err := profile.FromFile(file)
	if err != nil {
		return nil, err
	}
	tensors, err := readWeights(file)
	if err != nil {
		return nil, err
	}
	m := &Model{
		Architecture: d.Architecture, Classes: d.Classes, Training: d.Training,
		Profile: p, Weights: nn.StoredWeights(tensors), id: sum[:16],
	}
	return m, m.complete()
}

func readWeights(file *safetensors.File) (map[string]nn.Tensor, error) {
	tensors := map[string]nn.Tensor{}
	for key, stored := range file.Tensors {
		name, isWeight := strings.CutPrefix(key, weightPrefix)
		if !isWeight {
			continue
		}
		values, err := stored.Float32s()
		if err != nil {
			return nil, fmt.Errorf("weight %q: %w", name, err)
		}
		if len(stored.Shape) != len(nn.Shape{}) || slices.ContainsFunc(values, notFinite) {
			return nil, fmt.Errorf("weight %q is not a finite tensor of four dimensions", name)
		}
		tensors[name] = nn.Tensor{Shape: nn.Shape(stored.Shape), Data: values}
	}
	return tensors, nil
}

func notFinite(v float32) bool { return !(v >= -math.MaxFloat32 && v <= math.MaxFloat32) }

// checksum covers everything in the file but itself.
func checksum(file *safetensors.File) string {
	h := sha256.New()
	for _, key := range slices.Sorted(maps.Keys(file.Metadata)) {
		if key != checksumKey {
			fmt.Fprintf(h, "%q%q", key, file.Metadata[key])
		}
	}
	for _, name := range slices.Sorted(maps.Keys(file.Tensors)) {
		t := file.Tensors[name]
		fmt.Fprintf(h, "%q%s%v", name, t.DType, t.Shape)
		h.Write(t.Data)
	}
	return hex.EncodeToString(h.Sum(nil))
}

// Save writes the model in one atomic step, with its hidden filters in half precision.
func (m *Model) Save(path string) error {
	return m.write(path, &safetensors.File{Metadata: map[string]string{}, Tensors: map[string]safetensors.Tensor{}}, safetensors.FromFloat16)
}

// SaveWith adds the model, in full precision, to a file that holds other things, and writes that.
func (m *Model) SaveWith(path string, file *safetensors.File) error {
	return m.write(path, file, safetensors.FromFloat32)
}

func (m *Model) write(path string, file *safetensors.File, storeFilter func([]int, []float32) safetensors.Tensor) error {
	text, err := json.Marshal(description{formatVersion, m.Architecture, m.Classes, m.Training})
	if err != nil {
		return err
	}
	file.Metadata[descriptionKey] = string(text)
	m.Profile.Store(file)
	for _, param := range m.Weights.Params() {
		store := safetensors.FromFloat32
		if param.Role == nn.HiddenFilter {
			store = storeFilter
		}
		file.Tensors[weightPrefix+param.Name] = store(param.Shape[:], param.Data)
	}
	file.Metadata[checksumKey] = checksum(file)
	data, err := file.Bytes()
	if err != nil {
		return err
	}
	return renameio.WriteFile(path, data, 0o644)
}
