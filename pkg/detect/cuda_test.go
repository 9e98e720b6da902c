package detect

import (
	"math"
	"slices"
	"testing"

	"github.com/sparsight/sparsight/pkg/box"
	"github.com/sparsight/sparsight/pkg/engine"
	"github.com/sparsight/sparsight/pkg/engine/cpu"
	"github.com/sparsight/sparsight/pkg/engine/cuda"
	"github.com/sparsight/sparsight/pkg/engine/cuda/cudatest"
	"github.com/sparsight/sparsight/pkg/model"
	"github.com/sparsight/sparsight/pkg/raster"
	"github.com/sparsight/sparsight/pkg/scene"
)

// The default model wishes for int8, which on the CPU also skips regions. A GPU must give float32's boxes all the same.
func TestCUDARunsTheDefaultModelAsFloat32Does(t *testing.T) {
	m, side := must(model.Default()), 256
	if cudatest.Real() {
		side = 1024
	}
	gpu, floats := load(t, m, openCUDA(t, cuda.Options{})), must(NewIn(engine.Float32, m, cpu.New(0)))
	img, compared, oriented := scene.Draw(100, side, side).Image, 0, 0
	for i, source := range []raster.Source{img, masked{img, func(x, y int) bool { return x > side/2+y }}} {
		f := sampled(t, gpu, source, "")
		got, want := must(gpu.Detect(t.Context(), f, DefaultMinScore)), must(floats.Detect(t.Context(), f, DefaultMinScore))
		for _, pair := range [][2][]box.Detection{{got, want}, {want, got}} {
			for _, d := range pair[0] {
				if d.Score < 1.1*DefaultMinScore {
					continue
				}
				if compared++; d.Polygon() != nil {
					oriented++
				}
				if !slices.ContainsFunc(pair[1], func(other box.Detection) bool {
					return alike(d, other, 0.03) && math.Abs(float64(d.Oriented.Area()-other.Oriented.Area())) <= 0.05*float64(d.Oriented.Area())
				}) {
					t.Errorf("source %d: %v is not among %v", i, d, pair[1])
				}
			}
		}
	}
	if oriented == 0 {
		t.Errorf("none of the %d boxes compared is oriented", compared)
	}
}
