package batch

import (
	"context"
	"image"

	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/overlay"
	"github.com/sparsight/sparsight/pkg/preview"
	"github.com/sparsight/sparsight/pkg/raster"
	"github.com/sparsight/sparsight/pkg/wire"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

// maxDrawnPixels bounds the picture of an image, and preview.MaxPartPixels that of a frame.
const maxDrawnPixels = 1 << 25

// draw returns a PNG file. A large scene is halved until it fits.
func (o Outputs) draw(ctx context.Context, in Input, result *sparsightv1.Result, classes []string) ([]byte, error) {
	found, err := wire.Found(result, classes)
	if err != nil {
		return nil, err
	}
	paint, limit := o.imagePicture, maxDrawnPixels
	if IsFramePath(in.Path) {
		paint, limit = o.framePicture, preview.MaxPartPixels
	}
	whole, shrink := image.Rect(0, 0, int(result.GetInfo().GetWidth()), int(result.GetInfo().GetHeight())), 1
	for shown := whole; shown.Dx()*shown.Dy() > limit; shown = frame.Covering(whole, shrink) {
		shrink *= 2
	}
	canvas, err := paint(ctx, in.Path, shrink)
	if err != nil {
		return nil, err
	}
	for i, d := range found {
		found[i] = d.Scaled(1 / float32(shrink))
	}
	return raster.FromImage(overlay.Draw(canvas, found, classes)).PNG()
}

func (o Outputs) framePicture(ctx context.Context, path string, shrink int) (*raster.Image, error) {
	f, err := frame.ReadFile(path)
	if err != nil {
		return nil, err
	}
	decoder, err := frame.NewDecoder(f, o.Profile)
	if err != nil {
		return nil, err
	}
	return preview.Part(ctx, decoder, decoder.Bounds(), shrink)
}

func (o Outputs) imagePicture(ctx context.Context, path string, shrink int) (*raster.Image, error) {
	source, err := raster.OpenSource(path, raster.Options{Bands: o.Bands, Context: ctx})
	if err != nil {
		return nil, err
	}
	defer source.Close()
	if shrink == 1 {
		return raster.ReadAll(source)
	}
	return shrunk(ctx, source, shrink)
}

// shrunk makes each pixel the mean of a square of the source's, which it reads in bands.
func shrunk(ctx context.Context, source raster.Source, shrink int) (*raster.Image, error) {
	size := source.Size()
	shown := frame.Covering(image.Rectangle{Max: size}, shrink)
	picture, sums := raster.New(shown.Dx(), shown.Dy()), make([]int, 3*shown.Dx())
	var band raster.Window
	for y := range size.Y {
		if y == band.Bounds.Max.Y {
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			if err := source.Read(&band, image.Rect(0, y, size.X, min(y+frame.ChunkSize, size.Y))); err != nil {
				return nil, err
			}
		}
		row := band.Image.Row(y - band.Bounds.Min.Y)
		for sum := sums; len(row) > 0; sum = sum[3:] {
			for n := 0; n < shrink && len(row) > 0; n, row = n+1, row[3:] {
				sum[0], sum[1], sum[2] = sum[0]+int(row[0]), sum[1]+int(row[1]), sum[2]+int(row[2])
			}
		}
		if rows := y%shrink + 1; rows == shrink || y == size.Y-1 {
			out := picture.Row(y / shrink)
			for i, sum := range sums {
				out[i] = byte(sum / (rows * min(shrink, size.X-i/3*shrink)))
			}
			clear(sums)
		}
	}
	return picture, nil
}
