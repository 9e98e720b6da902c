package bench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/sparsight/sparsight/pkg/device"
	"github.com/sparsight/sparsight/pkg/frame"
)

// restTime lets a garbage collection end before the next contender starts. Idle Go threads do not spin.
const restTime = 20 * time.Millisecond

// operation does and times the work for one of its inputs.
type operation struct {
	inputs int
	run    func(input int) (pass, error)
	// cold work starts a process each time, so there is nothing to warm.
	cold bool
}

// Serve is a worker of Run. It returns when its input ends.
func Serve(ctx context.Context, in io.Reader, out io.Writer, services StartServices) error {
	requests, answers := json.NewDecoder(in), json.NewEncoder(out)
	var s spec
	if err := requests.Decode(&s); err != nil {
		return fmt.Errorf("reading the spec: %w", err)
	}
	op, hello, err := newOperation(ctx, s, services)
	if err != nil {
		return err
	}
	if err := op.warm(op.inputs); err != nil {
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
		switch asked {
		case requestRest:
			time.Sleep(restTime)
		case requestPass:
			answer, err = op.pass(op.inputs)
		case requestWarm:
			err = op.warm(1)
		}
		if err != nil {
			return err
		}
		if err := answers.Encode(answer); err != nil {
			return err
		}
	}
}

func (op operation) warm(inputs int) (err error) {
	if !op.cold {
		_, err = op.pass(inputs)
	}
	return err
}

func (op operation) pass(inputs int) (mean pass, err error) {
	for input := range inputs {
		one, err := op.run(input)
		if err != nil {
			return pass{}, err
		}
		mean.Seconds += one.Seconds / float64(inputs)
		mean.PartSeconds += one.PartSeconds / float64(inputs)
		mean.Bytes += one.Bytes / float64(inputs)
		mean.Objects += one.Objects / float64(inputs)
	}
	return mean, nil
}

// newOperation may open a device and services, which last as long as the process.
func newOperation(ctx context.Context, s spec, services StartServices) (op operation, hello greeting, err error) {
	// A GPU has number types of its own, so a contender that names one is the CPU's.
	if s.Job == encodeRaw || s.Job == encodeImage || s.Job == previewRaw || s.Job == previewPNG || s.Numbers != "" {
		s.Device = string(device.CPU)
	}
	var choice device.Choice
	if err := choice.UnmarshalText([]byte(s.Device)); err != nil {
		return op, hello, err
	}
	opened, err := choice.Open(device.Options{Threads: s.Threads, Training: s.Job == trainStep})
	if err != nil {
		return op, hello, err
	}
	if opened.Kind != device.CPU {
		hello.GPU = opened.Name()
	}
	switch {
	case s.Via == viaCLI:
		op = commanding(ctx, s)
	case s.Via == viaGRPC:
		op, err = calling(ctx, s, opened, services)
	case s.Job == encodeRaw:
		op, err = encoding(s)
	case s.Job == previewRaw:
		op, err = previewing(s)
	case s.Job == runNetwork:
		op, err = inferring(s, opened.Backend)
	case s.Job == siftBatch:
		op, err = sifting(s, opened.Backend)
	case s.Job == trainStep:
		op, err = training(ctx, s, opened.Backend)
	default:
		op, err = detecting(ctx, s, opened.Backend)
	}
	return op, hello, err
}

func (s spec) options() frame.Options {
	return frame.Options{Sampler: s.Sampler, BitsPerPixel: s.bitsPerPixel(), Threads: s.Threads}
}

// source is the file that a job starts from, unless that is raw pixels.
func (s spec) source(p picture) string {
	if s.Job == detectImage || s.Job == encodeImage {
		return p.jpeg()
	}
	return p.frame(s.Sampler)
}
