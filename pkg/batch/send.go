package batch

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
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
	Reading
}

// overlapBytes is the largest file that is sent early. A larger one could double what the encoder holds.
const overlapBytes = 8 << 20

// send takes the request ids for the call and for one that it follows, either of which may be empty.
// A call that follows another is tried again by itself, so its error keeps its status.
func (s Sending) send(ctx context.Context, in Input, id, after string) (*sparsightv1.EncodeResponse, error) {
	file, err := os.Open(in.Path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	image, err := content(file)
	if err != nil {
		return nil, err
	}
	request := &sparsightv1.EncodeRequest{Name: in.Name(), Sampling: s.Sampling, Urgent: s.Urgent, Georeference: s.georeference(), RequestId: id, AfterRequestId: after}
	for _, band := range s.Bands {
		request.Bands = append(request.Bands, uint32(band))
	}
	response, err := s.Encoder.EncodeFrom(ctx, request, image)
	if err == nil {
		return response, nil
	}
	// The encoder puts the name first; the path says more.
	reason := strings.TrimPrefix(err.Error(), wire.Label(in.Name(), "image")+": ")
	if status.Code(err) == codes.InvalidArgument {
		return nil, fmt.Errorf("%s: %s", in.Path, reason)
	}
	if after != "" {
		return nil, err
	}
	return nil, fatal(fmt.Errorf("%s: the encoder failed: %s", in.Path, reason))
}

// content gives a file to be read in parts. A file that is past a limit is refused from its header, unsent.
func content(file *os.File) (*io.SectionReader, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if info.Mode().IsRegular() {
		if _, err := raster.ReadSize(file.Name()); errors.Is(err, raster.ErrTooLarge) {
			return nil, err
		}
		return io.NewSectionReader(file, 0, info.Size()), nil
	}
	// A retry needs the bytes again, so a pipe's are kept.
	data, err := io.ReadAll(io.LimitReader(file, raster.MaxFileBytes+1))
	if len(data) > raster.MaxFileBytes {
		err = fmt.Errorf("%s: %w: a pipe may carry %d MiB", file.Name(), raster.ErrTooLarge, raster.MaxFileBytes>>20)
	}
	return io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))), err
}

// call is the sending of one input.
type call struct {
	Input
	id string
	// early, unless nil, has the outcome of a try that began during the call before.
	early chan outcome[*sparsightv1.EncodeResponse]
}

// small is false for a pipe, which can be read only once.
func (c *call) small() bool {
	info, err := os.Stat(c.Path)
	return c.Err == nil && err == nil && info.Mode().IsRegular() && info.Size() <= overlapBytes
}

// series lets the encoder read one image while it finishes another.
type series struct {
	Sending
	calls []call
	// serial is set once the encoder has proved too slow or too busy for that.
	serial bool
}

func (s *series) send(ctx context.Context, i int) (response *sparsightv1.EncodeResponse, err error) {
	own := &s.calls[i]
	if i+1 < len(s.calls) && !s.serial && own.small() && s.calls[i+1].small() {
		next := &s.calls[i+1]
		early, cancel := context.WithCancel(ctx)
		next.early = make(chan outcome[*sparsightv1.EncodeResponse], 1)
		go func() {
			defer cancel()
			response, err := s.Sending.send(early, next.Input, next.id, own.id)
			next.early <- outcome[*sparsightv1.EncodeResponse]{response, err}
		}()
		defer func() {
			if err != nil {
				cancel()
			}
		}()
	}
	if own.early != nil {
		tried := <-own.early
		if tried.err == nil {
			return tried.value, nil
		}
		s.serial = s.serial || status.Code(tried.err) == codes.Aborted
	}
	return s.Sending.send(ctx, own.Input, own.id, "")
}

// Send gives the images to the encoder. Their frames keep their order, and no file after one that stops it makes a frame.
func Send(ctx context.Context, console Console, inputs []Input, sending Sending) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	all := series{Sending: sending}
	for _, in := range inputs {
		all.calls = append(all.calls, call{Input: in, id: rand.Text()})
	}
	var last *sparsightv1.EncodeResponse
	err := run(ctx, console, inputs, unchanged, func(i int, _ Input) error {
		response, err := all.send(ctx, i)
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
