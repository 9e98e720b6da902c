// Command fit writes the built-in profile, with tables fitted to labelled images as the built-in sampler grades them.
// The built-in model and sampler carry the profile too, so train them again afterwards.
package main

import (
	"log"
	"os"

	"github.com/google/renameio/v2"

	"github.com/sparsight/sparsight/pkg/dataset"
	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/raster"
	"github.com/sparsight/sparsight/pkg/sampler"
	"github.com/sparsight/sparsight/pkg/weightfile"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: fit LABELS OUTPUT")
	}
	if err := run(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func run(labels, out string) error {
	set, err := dataset.Load(labels, "")
	if err != nil {
		return err
	}
	kit, err := sampler.Default()
	if err != nil {
		return err
	}
	options, err := kit.Options()
	if err != nil {
		return err
	}
	fitted, err := frame.FitProfile(kit.Profile.Projection, func(yield func(*raster.Image, error) bool) {
		for _, sample := range set.Samples {
			if !yield(sample.Open()) {
				return
			}
		}
	}, options...)
	if err != nil {
		return err
	}
	file := weightfile.New()
	fitted.Store(file)
	data, err := file.Bytes()
	if err != nil {
		return err
	}
	return renameio.WriteFile(out, data, 0o644)
}
