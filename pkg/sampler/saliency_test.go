package sampler

import (
	"errors"
	"image"
	"math"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/sparsight/sparsight/pkg/box"
	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/nn"
	"github.com/sparsight/sparsight/pkg/profile"
	"github.com/sparsight/sparsight/pkg/raster"
	"github.com/sparsight/sparsight/pkg/sampling"
	"github.com/sparsight/sparsight/pkg/scene"
	"github.com/sparsight/sparsight/pkg/weightfile"
)

func noError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func scoresOf(t testing.TB, s frame.Salience, img *raster.Image, blockSize, threads int) []float32 {
	blocks := sampling.Grid(img.Width, img.Height, blockSize)
	scores := slices.Repeat([]float32{float32(math.NaN())}, blocks.X*blocks.Y)
	noError(t, s.Score(scores, img, blockSize, threads))
	return scores
}

func TestSaliencyHasAboutThePapersParameters(t *testing.T) {
	count := 0
	for _, param := range NewSaliency(1).Weights.Params() {
		if param.Role.Trainable() {
			count += len(param.Data)
		}
	}
	if t.Log(count); math.Abs(float64(count)/470e3-1) > 0.05 {
		t.Errorf("%d parameters", count)
	}
}

func TestFoldPixels(t *testing.T) {
	img, area := scene.Draw(1, 64, 64).Image, image.Rect(3, 5, 40, 14)
	got, want := nn.NewTensor(FoldedShape(1, area.Size())), nn.NewTensor(nn.Shape{1, 16, 32, 16})
	nn.Normal(1)(got, rand.New(rand.NewPCG(1, 2)))
	FoldPixels(got, img, area)
	for y := range area.Dy() {
		for x := range area.Dx() {
			for c, level := range img.Row(area.Min.Y + y)[3*(area.Min.X+x):][:3] {
				want.Pixel(0, y/2, x/2)[3*(y%2*2+x%2)+c] = (float32(level) - 128) / 64
			}
		}
	}
	if !slices.Equal(got.Data, want.Data) {
		t.Error("pixels are misplaced, or the padding is not zero")
	}
}

// The oracle is Gorgonia's own machine, DUpsampling's rearrangement spelt out, and a plain sum.
func TestScoresAreSumsOfTheNetworksPixels(t *testing.T) {
	const width, height, blockSize = 60, 24, 12
	s, err := DefaultSaliency()
	noError(t, err)
	for _, param := range s.Weights.Params() {
		if param.Name == "17.affine" {
			nn.Pairs(0.3, 1.5)(param.Tensor, nil) // off the sigmoid's flat ends
		}
	}
	img, want := scene.Draw(1, 256, 256).Image, make([]float32, width/blockSize*height/blockSize)
	img.Width, img.Height = width, height
	graph := nn.NewGraph(s.Weights)
	input, output := s.build(graph, FoldedShape(1, image.Pt(width, height)))
	folded := nn.NewTensor(input.Shape())
	FoldPixels(folded, img, image.Rect(0, 0, width, height))
	cells, err := graph.Reference(map[nn.Value]nn.Tensor{input: folded}, []nn.Value{output})
	noError(t, err)
	pixels := nn.NewTensor(nn.Shape{1, CellSize, 2 * CellSize, 1})
	nn.DepthToSpace{Factor: CellSize}.Eval(pixels, cells)
	for y := range height {
		for x := range width {
			want[y/blockSize*(width/blockSize)+x/blockSize] += nn.HardSigmoid{}.Of(pixels.Pixel(0, y, x)[0] - 1.5)
		}
	}
	for i, got := range scoresOf(t, Kit{Saliency: s}.Salience(), img, blockSize, 1) {
		if want[i] == 0 || !(math.Abs(float64(got-want[i])) < 0.01) {
			t.Errorf("block %d scores %v, want %v", i, got, want[i])
		}
	}
}

func TestEveryBlockOfAnySizeIsScoredAlikeOnAnyThreads(t *testing.T) {
	salience, whole := Kit{}.Salience(), scene.Draw(2, 900, 450).Image
	for _, c := range [][3]int{{1, 1, 16}, {33, 7, 8}, {899, 31, 64}, {17, 449, 7}, {801, 401, 32}} {
		img := &raster.Image{Pix: whole.Pix, Width: c[0], Height: c[1], Stride: whole.Stride}
		scores := scoresOf(t, salience, img, c[2], 1)
		if slices.ContainsFunc(scores, func(v float32) bool { return !(v >= 0 && v <= float32(c[2]*c[2])) }) {
			t.Errorf("%v: a score is missing or out of range", c)
		}
		if !slices.Equal(scores, scoresOf(t, salience, img, c[2], 9)) {
			t.Errorf("%v: the scores depend on the threads", c)
		}
	}
}

func TestBuiltInSaliencyMarksObjectsAndLittleElse(t *testing.T) {
	const side, blockSize, cols = 768, 16, 768 / 16
	var objects, found, marked int
	for seed := range uint64(3) {
		drawn := scene.Draw(seed, side, side)
		scores := scoresOf(t, Kit{}.Salience(), drawn.Image, blockSize, 0)
		var mean float32
		for _, score := range scores {
			mean += score / float32(len(scores))
		}
		for _, score := range scores {
			if score > mean {
				marked++
			}
		}
		at := func(p box.Point) float32 { return scores[int(p.Y)/blockSize*cols+int(p.X)/blockSize] }
		for _, object := range drawn.Objects {
			if objects++; at(object.Box.Centre()) > mean {
				found++
			}
		}
	}
	if share := float64(marked) / (3 * cols * cols); objects == 0 || found < objects*9/10 || share > 0.4 {
		t.Errorf("%d of %d objects are salient, and %.2f of the blocks", found, objects, share)
	}
}

func TestScoringALargeImageAllocatesLittle(t *testing.T) {
	img := raster.New(2000, 1500)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	scoresOf(t, Kit{}.Salience(), img, 16, 64)
	runtime.ReadMemStats(&after)
	megabytes := (after.TotalAlloc - before.TotalAlloc) >> 20
	if t.Log(megabytes, "MB"); megabytes > 100 {
		t.Errorf("%d MB in all", megabytes)
	}
}

func TestSaliencyIsLoadedOnceAndOnlyWhenUsed(t *testing.T) {
	loads, failure := 0, errors.New("unreadable")
	s := newScorer(func() (*Saliency, error) { loads++; return nil, failure })
	if loads != 0 {
		t.Fatal("it was loaded at once")
	}
	for range 2 {
		if err := s.Score(make([]float32, 1), raster.New(8, 8), 8, 1); !errors.Is(err, failure) || loads != 1 {
			t.Fatalf("got %v after %d loads", err, loads)
		}
	}
}

func TestASamplerFileCarriesItsOwnSaliency(t *testing.T) {
	img, path, own := scene.Draw(3, 96, 96).Image, filepath.Join(t.TempDir(), "own.sampler"), NewSaliency(5)
	want := scoresOf(t, Kit{Saliency: own}.Salience(), img, 16, 1)
	for _, kit := range []Kit{{Saliency: own}, {Profile: profile.Default(), Saliency: own}} {
		noError(t, kit.Save(path))
		loaded, err := Load(path)
		noError(t, err)
		if builtIn := kit.Profile == nil; loaded.Profile == nil || (loaded.Learned != nil) != builtIn {
			t.Errorf("alone: %v: loaded %+v", builtIn, loaded)
		}
		for i, got := range scoresOf(t, loaded.Salience(), img, 16, 1) {
			if !(math.Abs(float64(got-want[i])) < 0.1) {
				t.Fatalf("block %d scores %v, want %v", i, got, want[i])
			}
		}
		encoder, err := loaded.Encoder()
		noError(t, err)
		noError(t, encoder.Measure(make([]float32, 6*6*3), img, frame.Options{Sampler: "saliency"}, [3]int{1, 1, 1}))
	}
	file, err := weightfile.Open(path)
	noError(t, err)
	delete(file.Tensors, "saliency.9.depth.filter")
	noError(t, weightfile.Write(path, file))
	if _, err := Load(path); err == nil || !strings.Contains(err.Error(), `own.sampler: weight "9.depth.filter" is missing`) {
		t.Errorf("got %v", err)
	}
}

func BenchmarkSaliency(b *testing.B) {
	salience, img := Kit{}.Salience(), scene.Draw(1, 1024, 1024).Image
	scoresOf(b, salience, img, 16, 1)
	for b.Loop() {
		scoresOf(b, salience, img, 16, 1)
	}
}
