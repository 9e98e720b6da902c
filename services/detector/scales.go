package detector

import (
	"errors"

	"github.com/sparsight/sparsight/pkg/detect"
	"github.com/sparsight/sparsight/pkg/model"
	"github.com/sparsight/sparsight/pkg/scale"
)

// SelectorFlags choose a scale selector.
type SelectorFlags struct {
	SelectorFile string `type:"path" placeholder:"FILE" help:"The network that chooses scales (default: the built-in one)."`
}

// LoadSelector reads the chosen selector, or else the built-in one.
func (f SelectorFlags) LoadSelector() (*scale.Selector, error) {
	if f.SelectorFile == "" {
		return scale.Default()
	}
	return scale.Load(f.SelectorFile)
}

// ScaleFlags say at which sizes frames are searched.
type ScaleFlags struct {
	Scales scale.Set `placeholder:"LEVELS" help:"Sizes to search at: auto (the default), all, native, or a list from 2,1,1/2,1/4,1/8."`
	GSD    float64   `name:"gsd" placeholder:"METRES" help:"The ground that a pixel spans, as a hint to auto (default: from each frame's georeference)."`
	TTA    bool      `name:"tta" help:"Search all four mirror images, which takes four times as long."`
	Flow   bool      `help:"Predict other sizes' features from the native ones (RS²FP), if the model can."`
	SelectorFlags
}

// selector is nil unless one is needed.
func (f ScaleFlags) selector() (*scale.Selector, error) {
	switch {
	case f.Scales == 0:
		return f.LoadSelector()
	case f.SelectorFile != "":
		return nil, errors.New("--selector-file needs --scales auto")
	}
	return nil, nil
}

func (f ScaleFlags) scales(m *model.Model, selector *scale.Selector) detect.Scales {
	// A model with a projection of its own cannot use the built-in selector.
	if selector != nil && f.SelectorFile == "" && !selector.Fits(m.Profile) {
		selector = nil
	}
	return detect.Scales{Levels: f.Scales, Selector: selector, GSD: f.GSD, Mirrors: f.TTA, Flow: f.Flow}
}
