package batch

import (
	"context"
	"fmt"

	"github.com/sparsight/sparsight/pkg/overlay"
	"github.com/sparsight/sparsight/pkg/raster"
	"github.com/sparsight/sparsight/pkg/report"
	"github.com/sparsight/sparsight/pkg/wire"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

// Totals sums the frames of a batch.
type Totals struct {
	Frames, Objects int
	Pixels, Bytes   int64
}

func (t *Totals) add(result *sparsightv1.Result) {
	info := result.GetInfo()
	t.Frames++
	t.Objects += len(result.GetDetections())
	t.Pixels += int64(info.GetWidth()) * int64(info.GetHeight())
	t.Bytes += int64(info.GetSizeBytes())
}

// Detect prints what is in each file. Unless drawFolder is empty, it also writes drawFolder/NAME.png with the boxes.
func Detect(ctx context.Context, console Console, inputs []Input, pipeline Pipeline, drawFolder string) (Totals, error) {
	var totals Totals
	pictures := outputs{drawFolder, ".png"}
	if drawFolder != "" {
		if err := pictures.claim(inputs); err != nil {
			return totals, err
		}
	}
	err := run(ctx, console, inputs, pipeline.start, func(i int, next pending) error {
		result, err := next()
		if err != nil {
			return err
		}
		totals.add(result)
		if err := report.Result(console.Out, console.Format, result); err != nil || drawFolder == "" {
			return fatal(err)
		}
		picture, err := draw(inputs[i], result, pipeline.Classes())
		if err != nil {
			return fmt.Errorf("drawing %s: %w", inputs[i].Path, err)
		}
		return writeFile(pictures.path(inputs[i]), picture)
	})
	return totals, err
}

// draw returns a PNG file. A frame holds no picture, so its boxes go on a plain canvas.
func draw(in Input, result *sparsightv1.Result, classes []string) ([]byte, error) {
	found, err := wire.Found(result, classes)
	if err != nil {
		return nil, err
	}
	var canvas *raster.Image
	if IsFramePath(in.Path) {
		width, height := int(result.GetInfo().GetWidth()), int(result.GetInfo().GetHeight())
		if width*height > raster.MaxPixels {
			return nil, fmt.Errorf("%w: %d×%d is over %d pixels", raster.ErrTooLarge, width, height, raster.MaxPixels)
		}
		canvas = raster.New(width, height)
	} else if canvas, err = raster.Open(in.Path); err != nil {
		return nil, err
	}
	return raster.FromImage(overlay.Draw(canvas, found, classes)).PNG()
}
