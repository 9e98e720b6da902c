// Command fit writes the built-in profile, with tables fitted to labelled images as a learned sampler grades them.
// The sampler is that of the first of some model or sampler files, which all get the new profile in place of their own.
package main

import (
	"bytes"
	"fmt"
	"log"
	"maps"
	"os"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/sparsight/sparsight/pkg/dataset"
	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/profile"
	"github.com/sparsight/sparsight/pkg/raster"
	"github.com/sparsight/sparsight/pkg/safetensors"
	"github.com/sparsight/sparsight/pkg/sampler"
	"github.com/sparsight/sparsight/pkg/sampling"
	"github.com/sparsight/sparsight/pkg/weightfile"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) < 4 {
		log.Fatal("usage: fit LABELS OUTPUT FILE...")
	}
	if err := run(os.Args[1], os.Args[2], os.Args[3:]); err != nil {
		log.Fatal(err)
	}
}

func run(labels, out string, paths []string) error {
	projection, err := sampling.NewDCT(sampling.DefaultBlockSize, sampling.DefaultCounts(sampling.DefaultBlockSize))
	if err != nil {
		return err
	}
	files := make([]*safetensors.File, len(paths))
	for i, path := range paths {
		if files[i], err = weightfile.Open(path); err != nil {
			return err
		}
		if err := replace(files[i], profile.New(projection)); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	fitted, err := fit(labels, files[0])
	if err != nil {
		return err
	}
	for i, file := range files {
		fitted.Store(file)
		if err := weightfile.Write(paths[i], file); err != nil {
			return err
		}
	}
	alone := weightfile.New()
	fitted.Store(alone)
	data, err := alone.Bytes()
	if err != nil {
		return err
	}
	return renameio.WriteFile(out, data, 0o644)
}

// replace gives a file another profile, unless its networks were trained on other measurements.
func replace(file *safetensors.File, p *profile.Profile) error {
	old := maps.Clone(file.Tensors)
	maps.DeleteFunc(file.Tensors, func(name string, _ safetensors.Tensor) bool { return strings.HasPrefix(name, profile.Prefix) })
	p.Store(file)
	for name := range strings.FieldsSeq("colour rows.0 rows.1 rows.2 steps weights.0 weights.1 weights.2") {
		if name = profile.Prefix + name; !bytes.Equal(old[name].Data, file.Tensors[name].Data) {
			return fmt.Errorf("its %s is not that of the built-in profile", name)
		}
	}
	return nil
}

func fit(labels string, file *safetensors.File) (*profile.Profile, error) {
	set, err := dataset.Load(labels, "")
	if err != nil {
		return nil, err
	}
	kit, err := sampler.KitIn(file)
	if err != nil {
		return nil, err
	}
	options, err := kit.Options()
	if err != nil {
		return nil, err
	}
	return frame.FitProfile(kit.Profile.Projection, func(yield func(*raster.Image, error) bool) {
		for _, sample := range set.Samples {
			if !yield(sample.Open()) {
				return
			}
		}
	}, options...)
}
