package detector

import (
	"errors"

	"github.com/sparsight/sparsight/pkg/detect"
	"github.com/sparsight/sparsight/pkg/engine/cpu"
	"github.com/sparsight/sparsight/pkg/model"
)

// ModelFlags choose a model and the cores that run it.
type ModelFlags struct {
	Model   string `type:"path" placeholder:"FILE" help:"Model file (default: the built-in model)."`
	Threads int    `placeholder:"N" help:"Threads for the network (default: all cores)."`
}

// Load reads the model and makes it ready to run.
func (f ModelFlags) Load() (Model, error) {
	if f.Threads < 0 {
		return Model{}, errors.New("the number of threads cannot be negative")
	}
	load := model.Default
	if f.Model != "" {
		load = func() (*model.Model, error) { return model.Load(f.Model) }
	}
	m, err := load()
	if err != nil {
		return Model{}, err
	}
	finder, err := detect.New(m, cpu.New(f.Threads))
	if err != nil {
		return Model{}, err
	}
	return Model{
		Finder: finder, ID: m.ID(), Profile: m.Profile, Classes: m.Classes,
		DefaultMinScore: detect.DefaultMinScore, LeastScore: detect.EvalMinScore,
	}, nil
}
