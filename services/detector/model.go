package detector

import (
	"errors"

	"github.com/sparsight/sparsight/pkg/detect"
	"github.com/sparsight/sparsight/pkg/device"
	"github.com/sparsight/sparsight/pkg/model"
)

// ModelFlags choose a model and what runs it.
type ModelFlags struct {
	Model   string        `type:"path" placeholder:"FILE" help:"Model file (default: the built-in model)."`
	Device  device.Choice `placeholder:"NAME" help:"What runs the network: auto (the default), cpu, cuda or cuda:N."`
	Threads int           `placeholder:"N" help:"Threads for the network (default: all cores)."`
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
	on, err := f.Device.Open(device.Options{Threads: f.Threads})
	if err != nil {
		return Model{}, err
	}
	finder, err := detect.New(m, on.Backend)
	if err != nil {
		return Model{}, errors.Join(err, on.Close())
	}
	return Model{
		Finder: deviceFinder{finder, on}, ID: m.ID(), Profile: m.Profile, Classes: m.Classes, Device: string(on.Kind), WhyNotGPU: on.WhyNotGPU,
		DefaultMinScore: detect.DefaultMinScore, LeastScore: detect.EvalMinScore,
	}, nil
}

// deviceFinder gives its device back when it is closed.
type deviceFinder struct {
	*detect.Detector
	on device.Device
}

func (f deviceFinder) Close() error { return errors.Join(f.Detector.Close(), f.on.Close()) }
