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
	"github.com/sparsight/sparsight/pkg/engine/cpu"
	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/model"
	"github.com/sparsight/sparsight/pkg/profile"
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
	op, err := newOperation(ctx, s)
	if err != nil {
		return err
	}
	if err := answers.Encode(greeting{}); err != nil {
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

func newOperation(ctx context.Context, s spec) (operation, error) {
	switch s.Operation {
	case Detect:
		return detecting(ctx, s)
	case Encode:
		return encoding(s)
	case Train:
		return training(ctx, s)
	}
	return operation{}, fmt.Errorf("unknown operation %q", s.Operation)
}

func detecting(ctx context.Context, s spec) (operation, error) {
	m, err := model.Load(s.Model)
	if err != nil {
		return operation{}, err
	}
	detector, err := detect.New(m, cpu.New(s.Threads))
	return operation{len(s.Frames), func(input int) (pass, error) {
		data, err := os.ReadFile(s.Frames[input])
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
	sensing, err := profile.Load(s.Profile)
	if err != nil {
		return operation{}, err
	}
	encoder, picture := frame.NewEncoder(sensing), raster.New(s.Side, s.Side)
	return operation{len(s.Pixels), func(input int) (pass, error) {
		if err := readInto(picture.Pix, s.Pixels[input]); err != nil {
			return pass{}, err
		}
		start := time.Now()
		data, err := encode(encoder, picture, frame.Options{BitsPerPixel: s.BitsPerPixel, Threads: s.Threads})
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
