package sampler

import (
	"embed"
	"fmt"

	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/profile"
	"github.com/sparsight/sparsight/pkg/safetensors"
	"github.com/sparsight/sparsight/pkg/weightfile"
)

// Kit is the encoder's part of a model, and what a sampler file holds.
type Kit struct {
	Profile *profile.Profile
	Learned *Learned // nil for a block size that it cannot read
}

//go:embed weights
var shipped embed.FS

func openShipped(name string) (*safetensors.File, error) {
	data, err := shipped.ReadFile("weights/" + name)
	if err != nil {
		return nil, err
	}
	return weightfile.Parse(data)
}

// Default returns the kit of the built-in model.
func Default() (Kit, error) {
	file, err := openShipped("default.sampler")
	if err != nil {
		return Kit{}, err
	}
	return KitIn(file)
}

// Load reads a sampler file, or the same things from a model file.
func Load(path string) (Kit, error) {
	file, err := weightfile.Open(path)
	if err != nil {
		return Kit{}, err
	}
	kit, err := KitIn(file)
	if err != nil {
		return Kit{}, fmt.Errorf("%s: %w", path, err)
	}
	return kit, nil
}

// KitIn reads the kit in a file that package weightfile has checked.
func KitIn(file *safetensors.File) (kit Kit, err error) {
	if kit.Profile, err = profile.FromFile(file); err != nil || !learnedSection.In(file) {
		return kit, err
	}
	if err := Fits(kit.Profile.Projection); err != nil {
		return kit, err
	}
	kit.Learned, err = readLearned(file)
	return kit, err
}

// Store adds the kit to a file.
func (k Kit) Store(file *safetensors.File, precision weightfile.Precision) error {
	k.Profile.Store(file)
	if k.Learned == nil {
		return nil
	}
	return learnedSection.Store(file, struct{}{}, k.Learned.Weights.Params(), precision)
}

// Save writes a sampler file in one atomic step.
func (k Kit) Save(path string) error {
	file := weightfile.New()
	if err := k.Store(file, weightfile.Half); err != nil {
		return err
	}
	return weightfile.Write(path, file)
}

// Options gives an encoder the kit's networks.
func (k Kit) Options() ([]frame.EncoderOption, error) {
	if k.Learned == nil {
		return nil, nil
	}
	grader, err := k.Learned.Grader()
	return []frame.EncoderOption{frame.WithGrader(grader)}, err
}

// Encoder returns an encoder with every sampler that the kit allows.
func (k Kit) Encoder() (*frame.Encoder, error) {
	options, err := k.Options()
	if err != nil {
		return nil, err
	}
	return frame.NewEncoder(k.Profile, options...), nil
}
