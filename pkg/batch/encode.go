package batch

import (
	"context"
	"fmt"
	"strings"

	"github.com/sparsight/sparsight/pkg/atomicfile"
	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/geo"
	"github.com/sparsight/sparsight/pkg/raster"
	"github.com/sparsight/sparsight/pkg/report"
	"github.com/sparsight/sparsight/pkg/terminal"
	"github.com/sparsight/sparsight/pkg/wire"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

// Reading says how to read image files.
type Reading struct {
	// Bands are as in raster.Options.
	Bands []int
	// Camera, if set, takes the place of each file's own pose or map grid.
	Camera *geo.Camera
}

func (r Reading) georeference() *sparsightv1.Georeference {
	return frame.Georeference(raster.Metadata{Camera: r.Camera})
}

// Encoding turns image files into frames in this process. The frames carry a name but no
// source or time, so the same image always gives the same bytes.
type Encoding struct {
	Encoder *frame.Encoder
	Options frame.Options
	Reading
	// NeedsPlace refuses an image that cannot be placed on a map, before any work is spent on it.
	NeedsPlace bool
	// Progress may be nil.
	Progress *Progress
}

type encodedFile struct {
	frame *sparsightv1.Frame
	data  []byte
}

func (e Encoding) encode(ctx context.Context, in Input) (encodedFile, error) {
	source, err := raster.OpenSource(in.Path, raster.Options{Bands: e.Bands, Threads: e.Options.Threads, Context: ctx})
	if err != nil {
		return encodedFile{}, err
	}
	defer source.Close()
	place := source.Metadata()
	if e.Camera != nil {
		place = raster.Metadata{Camera: e.Camera}
	}
	if _, err := place.Locator(source.Size()); err != nil && (e.NeedsPlace || e.Camera != nil) {
		return encodedFile{}, fmt.Errorf("%s: %w", in.Path, err)
	}
	follow, done := e.Progress.begin(in, source.Size())
	defer done()
	encoded, err := e.Encoder.EncodeSource(ctx, source, frame.Header{Name: in.Name(), Georeference: e.georeference()}, e.Options, follow)
	if err != nil {
		return encodedFile{}, named(in, err)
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

func writeFile(path string, data []byte) error { return atomicfile.Write(path, data, 0o666) }

// named puts the file's path before an error, unless it is from a source, which has done so.
func named(in Input, err error) error {
	if strings.HasPrefix(err.Error(), in.Path+": ") {
		return err
	}
	return fmt.Errorf("%s: %w", in.Path, err)
}
