package ablation

import (
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sparsight/sparsight/pkg/dataset"
	"github.com/sparsight/sparsight/pkg/model"
	"github.com/sparsight/sparsight/pkg/scale"
	"github.com/sparsight/sparsight/pkg/scene"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestCanvasesHoldEveryImageOnceAtZoomsFromOneToFour(t *testing.T) {
	set, rng := new(dataset.Set), rand.New(rand.NewPCG(1, 1))
	for range 100 {
		set.Samples = append(set.Samples, dataset.Sample{Width: 300 + rng.IntN(800), Height: 300 + rng.IntN(800)})
	}
	var zooms []float64
	for _, c := range mixed(set, canvasSide) {
		for i, p := range c.pieces {
			zooms = append(zooms, p.zoom)
			if max(p.area.Max.X, p.area.Max.Y) > canvasSide || slices.ContainsFunc(c.pieces[:i], func(other piece) bool { return other.area.Overlaps(p.area) }) {
				t.Errorf("%v is outside its canvas, or on another piece", p.area)
			}
		}
	}
	if slices.Sort(zooms); len(zooms) != 100 || zooms[0] != 1 || zooms[50] < 1.9 || zooms[50] > 2.1 || zooms[99] != 4 {
		t.Errorf("zooms: %v", zooms)
	}
}

func TestFixedSetsAreTriedCheapestFirst(t *testing.T) {
	var costs []float32
	for _, set := range byCost() {
		var cost float32
		for level := range set.Each() {
			cost += level.Zoom() * level.Zoom()
		}
		costs = append(costs, cost)
	}
	if len(costs) != 15 || !slices.IsSorted(costs) {
		t.Errorf("costs: %v", costs)
	}
}

// The labels follow the pixels only if the detector still finds them.
func TestAStudyOfDrawnScenes(t *testing.T) {
	m, set := must(model.Default()), &dataset.Set{Classes: scene.Classes}
	for i, name := range []string{"a.png", "b.png"} {
		drawn, path := scene.Draw(uint64(100+i), 320, 256), filepath.Join(t.TempDir(), name)
		if err := os.WriteFile(path, must(drawn.Image.PNG()), 0o600); err != nil {
			t.Fatal(err)
		}
		set.Samples = append(set.Samples, dataset.Sample{Path: path, Width: 320, Height: 256, Objects: drawn.Objects})
	}
	r := must(Study{Data: set, Model: m, Selector: must(scale.Default()), Encoder: must(m.Kit().Encoder()), Progress: io.Discard, side: 1280}.Run(t.Context()))
	var printed strings.Builder
	if err := r.Write(&printed); err != nil || r.Canvases != 1 || r.Mixed[1].MAP50 < 0.7*r.Original[0].MAP50 || r.Original[0].MAP50 < 0.5 || r.Fixed.Milliseconds <= 0 {
		t.Errorf("%v\n%s", err, &printed)
	}
}
