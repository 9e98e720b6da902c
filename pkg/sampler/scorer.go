package sampler

import (
	"errors"
	"fmt"
	"image"
	"slices"
	"sync"

	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/nn"
	"github.com/sparsight/sparsight/pkg/parallel"
	"github.com/sparsight/sparsight/pkg/raster"
	"github.com/sparsight/sparsight/pkg/sampling"
)

// The saliency network sees an image by windows, each a core that it scores and a margin for context.
// Squeeze-excitation pools over all that it sees, so a window stays near the size of a training crop.
const coreSide, windowMargin = 384, 32

// maxWindows bounds how many windows of an image are in memory at once.
const maxWindows = 4

type scorer struct{ compiled func() (*runner, error) }

// newScorer neither loads nor compiles the network until it is first used.
func newScorer(load func() (*Saliency, error)) frame.Salience {
	return scorer{sync.OnceValues(func() (*runner, error) {
		s, err := load()
		if err != nil {
			return nil, err
		}
		graph := nn.NewGraph(s.Weights)
		input, output := s.Build(graph)
		return newRunner(graph, input, output, nil)
	})}
}

// Score implements frame.Salience. A block that the image's edge cuts short is scored as if it went on alike.
func (s scorer) Score(scores []float32, img *raster.Image, blockSize, threads int) error {
	if blockSize < 1 || blockSize > coreSide {
		return fmt.Errorf("the block size must be from 1 to %d, not %d", coreSide, blockSize)
	}
	network, err := s.compiled()
	if err != nil {
		return err
	}
	bounds, blocks := image.Rect(0, 0, img.Width, img.Height), sampling.Grid(img.Width, img.Height, blockSize)
	pixels := func(r image.Rectangle) image.Rectangle {
		return image.Rectangle{r.Min.Mul(blockSize), r.Max.Mul(blockSize)}.Intersect(bounds)
	}
	cores := evenTiles(blocks, coreSide/blockSize)
	windowOf := func(core image.Rectangle) image.Rectangle { return pixels(core).Inset(-windowMargin).Intersect(bounds) }
	values := func(core image.Rectangle) int { return FoldedShape(1, windowOf(core).Size()).Size() }
	slices.SortFunc(cores, func(a, b image.Rectangle) int { return values(b) - values(a) }) // so that no plan has to grow
	threads = parallel.Threads(threads)
	workers, errs := min(threads, maxWindows), make([]error, len(cores))
	parallel.For(workers, len(cores), func(_, i int) {
		core, window := cores[i], windowOf(cores[i])
		fill := func(input nn.Tensor) { FoldPixels(input, img, window) }
		errs[i] = network.run(FoldedShape(1, window.Size()), threads/workers, fill, func(output nn.Tensor) {
			for row := core.Min.Y; row < core.Max.Y; row++ {
				for col := core.Min.X; col < core.Max.X; col++ {
					block := pixels(image.Rect(col, row, col+1, row+1)).Sub(window.Min)
					scores[row*blocks.X+col] = meanSaliency(output, block) * float32(blockSize*blockSize)
				}
			}
		})
	})
	return errors.Join(errs...)
}

func meanSaliency(output nn.Tensor, area image.Rectangle) float32 {
	// Training favours false alarms over misses. This takes some of that back, or faint guesses would pass the mean.
	const doubt = 1.5
	var sum float32
	EachRun(output, area, func(run []float32) {
		for _, v := range run {
			sum += nn.HardSigmoid{}.Of(v - doubt)
		}
	})
	return sum / float32(area.Dx()*area.Dy())
}

// evenTiles cuts a grid into the fewest tiles of at most the given side, all of nearly one size.
func evenTiles(size image.Point, side int) (tiles []image.Rectangle) {
	count := sampling.Grid(size.X, size.Y, side)
	for row := range count.Y {
		for col := range count.X {
			tiles = append(tiles, image.Rect(col*size.X/count.X, row*size.Y/count.Y, (col+1)*size.X/count.X, (row+1)*size.Y/count.Y))
		}
	}
	return tiles
}
