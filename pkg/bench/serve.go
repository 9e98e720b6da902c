package bench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/sparsight/sparsight/pkg/detect"
	"github.com/sparsight/sparsight/pkg/device"
	"github.com/sparsight/sparsight/pkg/engine"
	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/model"
	"github.com/sparsight/sparsight/pkg/program"
	"github.com/sparsight/sparsight/pkg/raster"
)

// restTime lets a garbage collection end before the next contender starts. Idle Go threads do not spin.
const restTime = 20 * time.Millisecond

// operation does and times the work for one of its inputs.
type operation struct {
	inputs int
	run    func(input int) (pass, error)
}

// Serve is a worker of Run. It returns when its input ends.
func Serve(ctx context.Context, in io.Reader, out io.Writer) error {
	requests, answers := json.NewDecoder(in), json.NewEncoder(out)
	var s spec
	if err := requests.Decode(&s); err != nil {
		return fmt.Errorf("reading the spec: %w", err)
	}
	op, hello, err := newOperation(ctx, s)
	if err != nil {
		return err
	}
	if err := answers.Encode(hello); err != nil {
		return err
	}
	for {
		var asked request
		if err := requests.Decode(&asked); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		var answer pass
		if asked == requestRest {
			time.Sleep(restTime)
		} else if answer, err = op.pass(); err != nil {
			return err
		}
		if err := answers.Encode(answer); err != nil {
			return err
		}
	}
}

func (op operation) pass() (mean pass, err error) {
	for input := range op.inputs {
		one, err := op.run(input)
		if err != nil {
			return pass{}, err
		}
		mean.Seconds += one.Seconds / float64(op.inputs)
		mean.PartSeconds += one.PartSeconds / float64(op.inputs)
		mean.Bytes += one.Bytes / float64(op.inputs)
	}
	return mean, nil
}

// newOperation may open a device, which stays open for as long as the process lasts.
func newOperation(ctx context.Context, s spec) (op operation, hello greeting, err error) {
	if s.Operation == Encode {
		op, err = encoding(s)
		return op, hello, err
	}
	opened, err := s.openDevice()
	if err != nil {
		return op, hello, err
	}
	if opened.Kind != device.CPU {
		hello.GPU = opened.Name()
	}
	switch s.Operation {
	case Detect:
		op, err = detecting(ctx, s, opened.Backend)
	case Train:
		op, err = training(ctx, s, opened.Backend)
	default:
		err = fmt.Errorf("unknown operation %q", s.Operation)
	}
	return op, hello, err
}

func detecting(ctx context.Context, s spec, backend engine.Backend) (operation, error) {
	m, err := model.Load(s.Model)
	if err != nil {
		return operation{}, err
	}
	frames := s.Frames
	if s.Entropy {
		frames = s.EntropyFrames
	}
	detector, err := detect.New(m, backend)
	return operation{len(frames), func(input int) (pass, error) {
		data, err := os.ReadFile(frames[input])
		if err != nil {
			return pass{}, err
		}
		start := time.Now()
		f, err := frame.Unmarshal(data)
		if err != nil {
			return pass{}, err
		}
		_, err = detector.Detect(ctx, f, detect.DefaultMinScore)
		return pass{Seconds: time.Since(start).Seconds(), Bytes: float64(len(data))}, err
	}}, err
}

// encoding holds one picture at a time, as a camera's buffer does.
func encoding(s spec) (operation, error) {
	program.KeepHeapSmall() // as the encoder service does
	encoder, err := s.encoder()
	if err != nil {
		return operation{}, err
	}
	picture := raster.New(s.Side, s.Side)
	return operation{len(s.Pixels), func(input int) (pass, error) {
		if err := readInto(picture.Pix, s.Pixels[input]); err != nil {
			return pass{}, err
		}
		start := time.Now()
		data, err := encode(encoder, picture, s.options())
		return pass{Seconds: time.Since(start).Seconds(), Bytes: float64(len(data))}, err
	}}, nil
}

func encode(encoder *frame.Encoder, picture *raster.Image, options frame.Options) ([]byte, error) {
	encoded, err := encoder.Encode(picture, frame.Header{}, options)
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
