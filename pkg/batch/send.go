package batch

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sparsight/sparsight/pkg/client"
	"github.com/sparsight/sparsight/pkg/raster"
	"github.com/sparsight/sparsight/pkg/report"
	"github.com/sparsight/sparsight/pkg/wire"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

// Sending hands image files to a running encoder.
type Sending struct {
	Encoder  *client.Encoder
	Sampling *sparsightv1.Sampling
	Urgent   bool
}

func (s Sending) send(ctx context.Context, in Input) (*sparsightv1.EncodeResponse, error) {
	data, err := readImageFile(in.Path)
	if err != nil {
		return nil, err
	}
	response, err := s.Encoder.Encode(ctx, &sparsightv1.EncodeRequest{Image: data, Name: in.Name(), Sampling: s.Sampling, Urgent: s.Urgent})
	if err == nil {
		return response, nil
	}
	// The encoder puts the name first; the path says more.
	reason := strings.TrimPrefix(err.Error(), wire.Label(in.Name(), "image")+": ")
	if status.Code(err) == codes.InvalidArgument {
		return nil, fmt.Errorf("%s: %s", in.Path, reason)
	}
	return nil, fatal(fmt.Errorf("%s: the encoder failed: %s", in.Path, reason))
}

func readImageFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() > raster.MaxFileBytes {
		return nil, fmt.Errorf("%s: %w: the file is over %d MiB", path, raster.ErrTooLarge, raster.MaxFileBytes>>20)
	}
	// A pipe has no size. One byte over the limit is enough for the encoder to refuse it.
	data := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead))
	_, err = data.ReadFrom(io.LimitReader(file, raster.MaxFileBytes+1))
	return data.Bytes(), err
}

// Send gives the images to the encoder one at a time, so that their frames keep their order and
// no file after a failure has been sent.
func Send(ctx context.Context, console Console, inputs []Input, sending Sending) error {
	var last *sparsightv1.EncodeResponse
	err := Each(ctx, console, inputs, func(in Input) error {
		response, err := sending.send(ctx, in)
		if err != nil {
			return err
		}
		last = response
		_, err = fmt.Fprintln(console.Out, report.Frame(response.GetInfo()))
		return fatal(err)
	})
	if last != nil && !last.GetLinkUp() {
		report.Note(console.Err, fmt.Sprintf("the encoder has no link to its detector yet, and holds %s on disk", report.Count(int(last.GetQueuedFrames()), "frame")))
	}
	return err
}

// Watch prints a subscription's events until ctx ends or, unless count is zero, count frames have come.
func Watch(ctx context.Context, console Console, events *client.Subscription, count int) error {
	var frames, failed, gaps int
	events.OnChange = func(broken error) {
		if broken != nil {
			report.Note(console.Err, fmt.Sprintf("lost the detector, and will resume: %v", broken))
		} else {
			report.Note(console.Err, "resumed")
		}
	}
	for count == 0 || frames < count {
		event, err := events.Next()
		if err != nil && ctx.Err() != nil {
			break
		}
		if err != nil {
			return fmt.Errorf("the subscription ended: %w", err)
		}
		switch e := event.GetEvent().(type) {
		case *sparsightv1.SubscribeResponse_Result:
			frames++
			if err := report.Event(console.Out, console.Format, e.Result, event.GetCursor()); err != nil {
				return err
			}
		case *sparsightv1.SubscribeResponse_Failure:
			frames++
			failed++
			report.Note(console.Err, fmt.Sprintf("%s: %s", report.Name(e.Failure.GetInfo()), e.Failure.GetRefusal().GetMessage()))
		case *sparsightv1.SubscribeResponse_Held:
			report.Note(console.Err, report.Held(e.Held))
		case *sparsightv1.SubscribeResponse_Gap:
			gaps++
			report.Note(console.Err, report.Gap(e.Gap))
		}
	}
	if cursor := events.Cursor(); cursor != "" && ctx.Err() != nil {
		report.Note(console.Err, "to go on from here, use --from "+cursor)
	}
	if failed+gaps > 0 {
		return fmt.Errorf("%s failed, and the log had %s", report.Count(failed, "frame"), report.Count(gaps, "gap"))
	}
	return nil
}
