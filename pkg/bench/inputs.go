package bench

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/sparsight/sparsight/pkg/dataset"
	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/safetensors"
	"github.com/sparsight/sparsight/pkg/sampler"
	"github.com/sparsight/sparsight/pkg/scene"
)

// inputs names the files that every worker shares.
type inputs struct {
	Side    int    `json:"side"`
	Classes int    `json:"classes"`
	Model   string `json:"model"`
	// Sampler spares an encoder the detector's weights, as at the edge.
	Sampler string `json:"sampler"`
	// Pixels hold the pictures as packed RGB, Frames as .sps at the defaults, and EntropyFrames at entropyBPP.
	Pixels        []string `json:"pixels"`
	Frames        []string `json:"frames"`
	EntropyFrames []string `json:"entropy_frames"`
	// Scenes are for training, and Batches is what the trainer's network sees of them in one pass.
	Scenes  []dataset.Sample `json:"scenes"`
	Batches string           `json:"batches"`
}

func writeInputs(ctx context.Context, dir string, o Options) (inputs, error) {
	in := inputs{
		Side: o.Side, Classes: len(o.Model.Classes),
		Model: filepath.Join(dir, "model.safetensors"), Sampler: filepath.Join(dir, "model.sampler"),
	}
	if err := o.Model.Save(in.Model); err != nil {
		return in, err
	}
	if err := o.Model.Kit().Save(in.Sampler); err != nil {
		return in, err
	}
	scenes := drawScenes(o.Side)
	if err := in.writePictures(dir, scenes, o.Images); err != nil {
		return in, err
	}
	if !slices.Contains(o.Tasks, Train) {
		return in, nil
	}
	if err := in.writeScenes(dir, scenes); err != nil || o.Peers == "" {
		return in, err
	}
	batches, err := recordBatches(ctx, in, o.Threads, stepsInPass)
	if err != nil {
		return in, err
	}
	in.Batches = filepath.Join(dir, "batches.safetensors")
	return in, writeTensors(in.Batches, batches)
}

func (in *inputs) writePictures(dir string, scenes []scene.Scene, images []string) error {
	encoder, err := in.encoder()
	if err != nil {
		return err
	}
	tiles := newTiler(images, in.Side)
	for i, drawn := range scenes {
		picture := drawn.Image
		if len(images) > 0 {
			if picture, err = tiles.mosaic(); err != nil {
				return err
			}
		}
		stem := filepath.Join(dir, fmt.Sprint(i))
		in.Pixels, in.Frames = append(in.Pixels, stem+".rgb"), append(in.Frames, stem+frame.Extension)
		in.EntropyFrames = append(in.EntropyFrames, stem+"-entropy"+frame.Extension)
		if err := os.WriteFile(in.Pixels[i], picture.Pix, 0o600); err != nil {
			return err
		}
		for path, s := range map[string]settings{in.Frames[i]: {}, in.EntropyFrames[i]: {Entropy: true}} {
			data, err := encode(encoder, picture, s.options())
			if err != nil {
				return err
			}
			if err := os.WriteFile(path, data, 0o600); err != nil {
				return err
			}
		}
	}
	return nil
}

func (in *inputs) encoder() (*frame.Encoder, error) {
	kit, err := sampler.Load(in.Sampler)
	if err != nil {
		return nil, err
	}
	return kit.Encoder()
}

func (in *inputs) writeScenes(dir string, scenes []scene.Scene) error {
	for i, drawn := range scenes {
		sample := dataset.Sample{Path: filepath.Join(dir, fmt.Sprint(i, ".png")), Width: in.Side, Height: in.Side}
		for _, object := range drawn.Objects {
			object.Class %= in.Classes
			sample.Objects = append(sample.Objects, object)
		}
		data, err := drawn.Image.PNG()
		if err != nil {
			return err
		}
		if err := os.WriteFile(sample.Path, data, 0o600); err != nil {
			return err
		}
		in.Scenes = append(in.Scenes, sample)
	}
	return nil
}

func newTensorFile() *safetensors.File {
	return &safetensors.File{Metadata: map[string]string{}, Tensors: map[string]safetensors.Tensor{}}
}

func writeTensors(path string, file *safetensors.File) error {
	data, err := file.Bytes()
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o600)
}
