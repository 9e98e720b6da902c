package bench

import (
	"cmp"
	"context"
	"io"
	"os"

	"time"

	"github.com/sparsight/sparsight/pkg/detect"
	"github.com/sparsight/sparsight/pkg/engine"
	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/model"
	"github.com/sparsight/sparsight/pkg/nn"
	"github.com/sparsight/sparsight/pkg/onnx"
	"github.com/sparsight/sparsight/pkg/preview"
	"github.com/sparsight/sparsight/pkg/program"
	"github.com/sparsight/sparsight/pkg/raster"
	"github.com/sparsight/sparsight/pkg/scale"
)

// eachSource times do on each picture's source, which is read beforehand. Unless do gives them, the bytes are the source's.
func (s spec) eachSource(do func(data []byte) (pass, error)) operation {
	return operation{inputs: len(s.Pictures), run: func(input int) (pass, error) {
		data, err := os.ReadFile(s.source(s.Pictures[input]))
		if err != nil {
			return pass{}, err
		}
		start := time.Now()
		done, err := do(data)
		done.Seconds, done.Bytes = cmp.Or(done.Seconds, time.Since(start).Seconds()), cmp.Or(done.Bytes, float64(len(data)))
		return done, err
	}}
}

func (s spec) detector(backend engine.Backend) (*model.Model, *detect.Detector, error) {
	m, err := model.LoadOrDefault(s.Model)
	if err != nil {
		return nil, nil, err
	}
	numbers := m.Numbers()
	if s.Numbers == engine.Float32.String() {
		numbers = engine.Float32
	}
	detector, err := detect.NewIn(numbers, m, backend)
	if err != nil {
		return nil, nil, err
	}
	selector, err := scale.Default()
	if err == nil && selector.Fits(m.Profile) { // as the programs do by default
		err = detector.UseScales(detect.Scales{Selector: selector})
	}
	return m, detector, err
}

func detecting(ctx context.Context, s spec, backend engine.Backend) (operation, error) {
	m, detector, err := s.detector(backend)
	if err != nil {
		return operation{}, err
	}
	toFrame := frame.Unmarshal
	if s.Job == detectImage {
		encoder, err := m.Kit().Encoder()
		if err != nil {
			return operation{}, err
		}
		toFrame = func(data []byte) (*frame.Frame, error) {
			img, err := raster.Decode(data)
			if err != nil {
				return nil, err
			}
			encoded, err := encoder.Encode(img, frame.Header{}, s.options())
			if err != nil {
				return nil, err
			}
			return encoded.Frame, nil
		}
	}
	return s.eachSource(func(data []byte) (pass, error) {
		f, err := toFrame(data)
		if err != nil {
			return pass{}, err
		}
		found, err := detector.Detect(ctx, f, detect.DefaultMinScore)
		return pass{Objects: float64(len(found))}, err
	}), nil
}

func previewing(s spec) (operation, error) {
	kit, err := program.KitFlags{SamplerFile: s.Model}.LoadKit()
	return s.eachSource(func(data []byte) (pass, error) {
		f, err := frame.Unmarshal(data)
		if err != nil {
			return pass{}, err
		}
		decoded, err := frame.Decode(f, kit.Profile, s.Threads)
		if err == nil {
			preview.Picture(decoded, kit.Profile)
		}
		return pass{}, err
	}), err
}

// encoding holds one picture at a time, as a camera's buffer does.
func encoding(s spec) (operation, error) {
	program.KeepHeapSmall() // as the encoder service does
	kit, err := program.KitFlags{SamplerFile: s.Model}.LoadKit()
	if err != nil {
		return operation{}, err
	}
	encoder, err := kit.Encoder()
	img := raster.New(s.Pictures[0].Width, s.Pictures[0].Height)
	return operation{inputs: len(s.Pictures), run: func(input int) (pass, error) {
		if err := readInto(img.Pix, s.Pictures[input].pixels()); err != nil {
			return pass{}, err
		}
		start := time.Now()
		data, err := encode(encoder, img, s.options())
		return pass{Seconds: time.Since(start).Seconds(), Bytes: float64(len(data))}, err
	}}, err
}

func encode(encoder *frame.Encoder, img *raster.Image, options frame.Options) ([]byte, error) {
	encoded, err := encoder.Encode(img, frame.Header{}, options)
	if err != nil {
		return nil, err
	}
	return frame.Marshal(encoded.Frame)
}

func readInto(buffer []byte, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.ReadFull(file, buffer)
	return err
}

// bareNetwork is the graph that is exported: all of it, in float32, with nothing before or after.
type bareNetwork struct {
	model.Network
	model *model.Model
	plan  engine.Plan
}

func loadNetwork(m *model.Model, backend engine.Backend) (*bareNetwork, error) {
	network, err := m.Build(nn.NewGraph(m.Weights))
	if err != nil {
		return nil, err
	}
	plan, err := engine.Load(backend, network.Graph, network.Levels)
	return &bareNetwork{network, m, plan}, err
}

func (b *bareNetwork) run(p picture) (pass, error) {
	f, err := frame.ReadFile(p.frame(""))
	if err != nil {
		return pass{}, err
	}
	input, err := onnx.Input(b.model, f)
	if err != nil {
		return pass{}, err
	}
	if err := b.plan.Resize(input.Shape); err != nil {
		return pass{}, err
	}
	copy(b.plan.Tensor(b.Input).Data, input.Data)
	start := time.Now()
	err = b.plan.Run(0)
	return pass{Seconds: time.Since(start).Seconds()}, err
}

func inferring(s spec, backend engine.Backend) (operation, error) {
	m, err := model.LoadOrDefault(s.Model)
	if err != nil {
		return operation{}, err
	}
	bare, err := loadNetwork(m, backend)
	return operation{inputs: len(s.Pictures), run: func(input int) (pass, error) { return bare.run(s.Pictures[input]) }}, err
}
