package bench

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/sparsight/sparsight/pkg/box"
	"github.com/sparsight/sparsight/pkg/client"
	"github.com/sparsight/sparsight/pkg/device"
	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/model"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

// commanding gives all the pictures to one command, where the command takes several, and shares out its time.
func commanding(ctx context.Context, s spec) operation {
	args, modelFlag, output := []string{"detect", "--format", "json"}, "--model", filepath.Join(s.Folder, "output")
	switch {
	case s.Job == encodeImage:
		args, modelFlag = []string{"encode", "-o", output}, "--sampler-file"
	case s.Job == previewPNG:
		args, modelFlag = []string{"preview", "-o", output + ".png"}, "--sampler-file"
	case !s.Alone:
		args = append(args, "--device", s.Device)
	}
	if s.Model != "" {
		args = append(args, modelFlag, s.Model)
	}
	if s.Sampler != "" {
		args = append(args, "--sampler", s.Sampler)
	}
	if s.bitsPerPixel() > 0 {
		args = append(args, "--bpp", fmt.Sprint(s.bitsPerPixel()))
	}
	batches := [][]picture{s.Pictures}
	if s.Alone || s.Job == previewPNG {
		batches = slices.Collect(slices.Chunk(s.Pictures, 1))
	}
	return operation{inputs: len(batches), cold: true, run: func(input int) (pass, error) {
		command := exec.CommandContext(ctx, s.Program, args...)
		for _, p := range batches[input] {
			command.Args = append(command.Args, s.source(p))
		}
		start := time.Now()
		if said, err := command.CombinedOutput(); err != nil {
			return pass{}, fmt.Errorf("sparsight %s: %w: %s", args[0], err, said)
		}
		return pass{Seconds: time.Since(start).Seconds() / float64(len(batches[input]))}, nil
	}}
}

// Finder finds the objects in a frame.
type Finder interface {
	Detect(ctx context.Context, f *frame.Frame, minScore float32) ([]box.Detection, error)
}

// Services describes an encoder, and the detector that it sends to.
type Services struct {
	Model   *model.Model
	Finder  Finder
	Device  device.Kind
	Options frame.Options
	// Folder is for their state.
	Folder string
}

// StartServices runs both services for as long as the process lasts, and returns their addresses.
type StartServices func(ctx context.Context, s Services) (encoder, detector string, err error)

// blind stands in for the network while the encoder is timed, and leaves it the cores.
type blind struct{}

func (blind) Detect(context.Context, *frame.Frame, float32) ([]box.Detection, error) { return nil, nil }

// calling times calls over loopback.
func calling(ctx context.Context, s spec, on device.Device, start StartServices) (op operation, err error) {
	const patience = time.Minute
	services := Services{Finder: blind{}, Device: on.Kind, Options: s.options()}
	if s.Job == encodeImage {
		services.Model, err = model.LoadOrDefault(s.Model)
	} else {
		services.Model, services.Finder, err = s.detector(on.Backend)
	}
	if err != nil {
		return op, err
	}
	if services.Folder, err = os.MkdirTemp(s.Folder, "state"); err != nil {
		return op, err
	}
	encoderAddress, detectorAddress, err := start(ctx, services)
	if err != nil {
		return op, err
	}
	detector, err := client.ConnectDetector(ctx, client.Target{Address: detectorAddress}, patience)
	if err != nil {
		return op, err
	}
	if s.Job == detectFrame {
		call := func(data []byte) (pass, error) {
			result, err := detector.Detect(ctx, &sparsightv1.DetectRequest{Frame: data})
			return pass{Objects: float64(len(result.GetDetections()))}, err
		}
		if s.Callers > 0 {
			return s.crowding(call)
		}
		return s.eachSource(call), nil
	}
	encoder, err := client.ConnectEncoder(ctx, client.Target{Address: encoderAddress}, patience)
	if err != nil {
		return op, err
	}
	events, err := detector.Subscribe(ctx, &sparsightv1.SubscribeRequest{})
	return s.eachSource(func(data []byte) (done pass, err error) {
		sent := time.Now()
		response, err := encoder.Encode(ctx, &sparsightv1.EncodeRequest{Image: data})
		if err != nil {
			return done, err
		}
		if s.Job == encodeImage { // the frame is on disk; its delivery is awaited only so that it disturbs no later call
			done.Seconds, done.Bytes = time.Since(sent).Seconds(), float64(response.GetInfo().GetSizeBytes())
		}
		event, err := events.Next()
		if err == nil && event.GetResult() == nil {
			err = fmt.Errorf("the detector gave no result: %v", event)
		}
		done.Objects = float64(len(event.GetResult().GetDetections()))
		return done, err
	}), err
}
