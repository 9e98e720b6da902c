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
	// Saliency is the user's own network, or nil for the built-in one.
	Saliency *Saliency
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
func KitIn(file *safetensors.File) (Kit, error) {
	if !saliencySection.In(file) {
		return modelKitIn(file)
	}
	saliency, alone, err := readSaliency(file)
	if err != nil {
		return Kit{}, err
	}
	var kit Kit
	if alone {
		kit, err = Default()
	} else {
		kit, err = modelKitIn(file)
	}
	kit.Saliency = saliency
	return kit, err
}

func modelKitIn(file *safetensors.File) (kit Kit, err error) {
	if kit.Profile, err = profile.FromFile(file); err != nil || !learnedSection.In(file) {
		return kit, err
	}
	if err := Fits(kit.Profile.Projection); err != nil {
		return kit, err
	}
	kit.Learned, err = readLearned(file)
	return kit, err
}

// Store adds the kit to a file. A kit of Saliency alone is read back with the rest of the built-in one.
func (k Kit) Store(file *safetensors.File, precision weightfile.Precision) error {
	if k.Saliency != nil {
		if err := k.Saliency.store(file, k.Profile == nil, precision); err != nil || k.Profile == nil {
			return err
		}
	}
	k.Profile.Store(file)
	if k.Learned == nil {
		return nil
	}
	return k.Learned.store(file, precision)
}

// Save writes a sampler file in one atomic step.
func (k Kit) Save(path string) error {
	file := weightfile.New()
	if err := k.Store(file, weightfile.Half); err != nil {
		return err
	}
	return weightfile.Write(path, file)
}

// SaliencyNetwork returns the kit's own saliency network, or else reads the built-in one.
func (k Kit) SaliencyNetwork() (*Saliency, error) {
	if k.Saliency != nil {
		return k.Saliency, nil
	}
	return DefaultSaliency()
}

// Salience returns the saliency sampler, which costs nothing until it is first used.
func (k Kit) Salience() frame.Salience { return newScorer(k.SaliencyNetwork) }

// Options gives an encoder the kit's networks.
func (k Kit) Options() ([]frame.EncoderOption, error) {
	options := []frame.EncoderOption{frame.WithSalience(k.Salience())}
	if k.Learned == nil {
		return options, nil
	}
	grader, err := k.Learned.Grader()
	return append(options, frame.WithGrader(grader)), err
}

// Encoder returns an encoder with every sampler that the kit allows.
func (k Kit) Encoder() (*frame.Encoder, error) {
	options, err := k.Options()
	if err != nil {
		return nil, err
	}
	return frame.NewEncoder(k.Profile, options...), nil
}
