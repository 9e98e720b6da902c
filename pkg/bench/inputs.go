package bench

import (
	"bytes"
	"context"
	"fmt"
	"image/jpeg"
	"os"
	"path/filepath"
	"slices"

	"github.com/sparsight/sparsight/pkg/dataset"
	"github.com/sparsight/sparsight/pkg/engine/cpu"
	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/model"
	"github.com/sparsight/sparsight/pkg/onnx"
	"github.com/sparsight/sparsight/pkg/raster"
	"github.com/sparsight/sparsight/pkg/safetensors"
	"github.com/sparsight/sparsight/pkg/sampling"
)

const jpegQuality = 75

// inputs is what a comparison's workers share.
type inputs struct {
	Threads int    `json:"threads"`
	Device  string `json:"device"`
	Classes int    `json:"classes"`
	// Program and Model are as in Options.
	Program string `json:"program"`
	Model   string `json:"model"`
	// Folder is for what workers write.
	Folder string `json:"folder"`
	// Weights is a copy of the model, and Graph its ONNX form.
	Weights  string    `json:"weights"`
	Graph    string    `json:"graph"`
	Pictures []picture `json:"pictures"`
	Drawn    bool      `json:"drawn"`
	// Scenes are for training, and Batches is what the trainer's network sees of them in one pass.
	Scenes  []dataset.Sample `json:"scenes"`
	Batches string           `json:"batches"`
}

// picture has a file for each of its forms, named by Stem and an ending.
type picture struct {
	Stem   string `json:"stem"`
	Width  int    `json:"width"`
	Height int    `json:"height"`
}

func (p picture) pixels() string { return p.Stem + ".rgb" }
func (p picture) jpeg() string   { return p.Stem + ".jpg" }

// frame is for the default sampler, whose name is empty, or for entropy.
func (p picture) frame(sampler string) string { return p.Stem + sampler + frame.Extension }

// tensors holds the exported graph's input, and what our engine makes of it.
func (p picture) tensors() string { return p.Stem + ".safetensors" }

// stage writes inputs, each when it is first needed.
type stage struct {
	shared  inputs
	peers   bool
	model   *model.Model
	encoder *frame.Encoder
	images  map[kind][]string
	written map[pictureSet][]picture
}

func newStage(dir string, o Options) (*stage, error) {
	m, err := model.LoadOrDefault(o.Model)
	if err != nil {
		return nil, err
	}
	encoder, err := m.Kit().Encoder()
	if err != nil {
		return nil, err
	}
	s := &stage{
		shared: inputs{Device: o.Device.String(), Classes: len(m.Classes), Program: o.Program, Model: o.Model, Folder: dir, Weights: filepath.Join(dir, "model.safetensors")},
		peers:  o.Peers != "", model: m, encoder: encoder,
		images: map[kind][]string{usual: o.Images, sparse: o.Sparse, crowded: o.Crowded}, written: map[pictureSet][]picture{},
	}
	return s, m.Save(s.shared.Weights)
}

func (s *stage) inputs(ctx context.Context, c comparison) (in inputs, err error) {
	in = s.shared
	in.Threads, in.Drawn = c.threads, len(s.images[c.pictures.kind]) == 0
	if c.suite == Train {
		return in, s.writeTraining(ctx, &in)
	}
	m := s.model
	if c.suite == Backbone {
		if m, err = s.writeBackbone(&in); err != nil {
			return in, err
		}
	}
	if in.Pictures, err = s.pictures(c.pictures); err != nil || !s.peers || !slices.ContainsFunc(c.contenders, contender.takesTensors) {
		return in, err
	}
	return in, writeNetwork(m, &in)
}

// writeBackbone gives the workers an untrained HR²SIOD-CL network, whose arithmetic is that of a trained one.
func (s *stage) writeBackbone(in *inputs) (*model.Model, error) {
	design := model.DefaultDesign()
	design.Backbone = model.HR2SIODBackbone
	m, err := model.New(design.Architecture(s.model.Profile.Projection), s.model.Classes, s.model.Profile, 1)
	if err != nil {
		return nil, err
	}
	in.Model = filepath.Join(in.Folder, "backbone.safetensors")
	return m, m.Save(in.Model)
}

func (c contender) takesTensors() bool { return c.Job == runNetwork || c.Job == siftBatch }

func (s *stage) pictures(set pictureSet) ([]picture, error) {
	if s.written[set] != nil {
		return s.written[set], nil
	}
	for img, err := range set.all(s.images[set.kind]) {
		if err != nil {
			return nil, err
		}
		p := picture{filepath.Join(s.shared.Folder, fmt.Sprint(set.kind, set.side, "-", len(s.written[set]))), img.Width, img.Height}
		if err := s.writePicture(p, img); err != nil {
			return nil, err
		}
		s.written[set] = append(s.written[set], p)
	}
	return s.written[set], nil
}

func (s *stage) writePicture(p picture, img *raster.Image) (err error) {
	var coded bytes.Buffer
	if err := jpeg.Encode(&coded, img.RGBA(), &jpeg.Options{Quality: jpegQuality}); err != nil {
		return err
	}
	files := map[string][]byte{p.pixels(): img.Pix, p.jpeg(): coded.Bytes()}
	for _, sampler := range []string{"", sampling.Entropy.String()} {
		if files[p.frame(sampler)], err = encode(s.encoder, img, spec{Sampler: sampler}.options()); err != nil {
			return err
		}
	}
	for path, data := range files {
		if err := os.WriteFile(path, data, 0o600); err != nil {
			return err
		}
	}
	return nil
}

func writeNetwork(m *model.Model, in *inputs) error {
	graph, err := onnx.Network(m)
	if err != nil {
		return err
	}
	bare, err := loadNetwork(m, cpu.New(in.Threads))
	if err != nil {
		return err
	}
	defer bare.plan.Close()
	for _, p := range in.Pictures {
		if _, err := bare.run(p); err != nil {
			return err
		}
		file := newTensorFile()
		file.Tensors[onnx.InputName] = onnx.Tensor(bare.plan.Tensor(bare.Input))
		for level, value := range bare.Levels {
			file.Tensors[onnx.OutputName(level)] = onnx.Tensor(bare.plan.Tensor(value))
		}
		if err := writeTensors(p.tensors(), file); err != nil {
			return err
		}
	}
	in.Graph = filepath.Join(in.Folder, "model.onnx")
	return os.WriteFile(in.Graph, graph, 0o600)
}

func (s *stage) writeTraining(ctx context.Context, in *inputs) error {
	for i := range pictureCount {
		made := drawn.draw(i)
		sample := dataset.Sample{Path: filepath.Join(in.Folder, fmt.Sprint(i, ".png")), Width: made.Image.Width, Height: made.Image.Height}
		for _, object := range made.Objects {
			object.Class %= in.Classes
			sample.Objects = append(sample.Objects, object)
		}
		data, err := made.Image.PNG()
		if err != nil {
			return err
		}
		if err := os.WriteFile(sample.Path, data, 0o600); err != nil {
			return err
		}
		in.Scenes = append(in.Scenes, sample)
	}
	if !s.peers {
		return nil
	}
	batches, err := recordBatches(ctx, *in, stepsInPass)
	if err != nil {
		return err
	}
	in.Batches = filepath.Join(in.Folder, "batches.safetensors")
	return writeTensors(in.Batches, batches)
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
