package batch

import (
	"bytes"
	"context"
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

func (s Sending) send(ctx context.Context, in Input) (*sparsightv1.EncodeResponse, error) {
	file, err := os.Open(in.Path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	image, err := content(file)
	if err != nil {
		return nil, err
	}
	request := &sparsightv1.EncodeRequest{Name: in.Name(), Sampling: s.Sampling, Urgent: s.Urgent, Georeference: s.georeference()}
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
