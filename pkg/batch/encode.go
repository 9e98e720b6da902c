package batch

import (
	"context"
	"fmt"

	"github.com/google/renameio/v2"

	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/raster"
	"github.com/sparsight/sparsight/pkg/report"
	"github.com/sparsight/sparsight/pkg/terminal"
	"github.com/sparsight/sparsight/pkg/wire"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

// Encoding turns image files into frames in this process. The frames carry a name but no
// source or time, so the same image always gives the same bytes.
type Encoding struct {
	Encoder *frame.Encoder
	Options frame.Options
}

type encodedFile struct {
	frame *sparsightv1.Frame
	data  []byte
}

func (e Encoding) encode(_ context.Context, in Input) (encodedFile, error) {
	image, err := raster.Open(in.Path)
	if err != nil {
		return encodedFile{}, err
	}
	encoded, err := e.Encoder.Encode(image, frame.Header{Name: in.Name()}, e.Options)
	if err != nil {
		return encodedFile{}, fmt.Errorf("%s: %w", in.Path, err)
	}
	data, err := frame.Marshal(encoded.Frame)
	if err != nil {
		return encodedFile{}, fmt.Errorf("%s: %w", in.Path, err)
	}
	return encodedFile{encoded.Frame, data}, nil
}

// Encode writes folder/NAME.sps for each image.
func Encode(ctx context.Context, console Console, inputs []Input, encoding Encoding, folder string) error {
	out := outputs{folder, frame.Extension}
	if err := out.claim(inputs); err != nil {
		return err
	}
	return run(ctx, console, inputs, encoding.encode, func(i int, file encodedFile) error {
		path := out.path(inputs[i])
		if err := writeFile(path, file.data); err != nil {
			return err
		}
		_, err := fmt.Fprintf(console.Out, "%s, in %s\n", report.Frame(wire.Info(file.frame, len(file.data))), terminal.Text(path))
		return fatal(err)
	})
}

func writeFile(path string, data []byte) error {
	if err := renameio.WriteFile(path, data, 0o666); err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return nil
}
