package scale

import (
	"image"
	"math"
	"testing"

	"github.com/sparsight/sparsight/pkg/engine"
	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/profile"
	"github.com/sparsight/sparsight/pkg/raster"
	"github.com/sparsight/sparsight/pkg/sampling"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// waves draws a smooth picture, side pixels wide at the native level, straight from its formula.
func waves(side int, v View) *raster.Image {
	pixels := int(float32(side) * v.Level.Zoom())
	img := raster.New(pixels, pixels)
	for i := range img.Pix {
		c, x, y := float64(i%3), (float64(i/3%pixels)+0.5)/float64(pixels), (float64(i/3/pixels)+0.5)/float64(pixels)
		if v.Mirror&MirrorX != 0 {
			x = 1 - x
		}
		if v.Mirror&MirrorY != 0 {
			y = 1 - y
		}
		img.Pix[i] = byte(128.5 + 70*math.Sin(19*x+7*y+c/2) + 50*math.Cos(5*x-23*y*y+c))
	}
	return img
}

func TestLevelsAreWhatAnEncoderMeasuresOfTheResizedImage(t *testing.T) {
	for block, reads := range map[int][3]int{8: {24, 4, 4}, 16: {96, 16, 16}, 32: {40, 12, 12}} {
		p := profile.New(must(sampling.NewDCT(block, sampling.DefaultCounts(block))))
		side, encoder, pyramid := 16*block, frame.NewEncoder(p), NewPyramid(p.Projection, reads)
		encoded := must(encoder.Encode(waves(side, View{Level: Native}), frame.Header{}, frame.Options{Sampler: "uniform", Rate: 1, Step: 1}))
		decoded := must(frame.Decode(encoded.Frame, p, 1))
		for i := range Levels * Mirrors {
			v := View{Level(i / Mirrors), Mirror(i % Mirrors)}
			blocks := v.Level.FromFrame(image.Rect(0, 0, 16, 16))
			want := make([]float32, blocks.Dx()*blocks.Dy()*(reads[0]+reads[1]+reads[2]))
			if err := encoder.Lowest(want, waves(side, v), reads); err != nil {
				t.Fatal(err)
			}
			got, wrong, total := make([]float32, len(want)), 0.0, 0.0
			engine.Scatter(got, pyramid.Append(nil, decoded, v, blocks))
			for k := range want {
				wrong, total = wrong+math.Pow(float64(got[k]-want[k]), 2), total+math.Pow(float64(want[k]), 2)
			}
			if share := math.Sqrt(wrong / total); share > 0.08 {
				t.Errorf("blocks of %d, %+v: off by %.1f%%", block, v, 100*share)
			}
		}
	}
}
