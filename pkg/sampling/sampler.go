package sampling

import (
	"fmt"
	"image"
	"math"
	"slices"
	"strings"

	"github.com/sparsight/sparsight/pkg/kernel"
	"github.com/sparsight/sparsight/pkg/raster"
)

// Sampler is a way to score how much a block has to say.
type Sampler uint8

// The samplers. Uniform scores all blocks alike. Learned and Saliency are networks, which a frame.Encoder is given.
const (
	Entropy Sampler = iota
	Mean
	Max
	Variance
	Uniform
	Learned
	Saliency
)

var samplerNames = [...]string{"entropy", "mean", "max", "variance", "uniform", "learned", "saliency"}

// SamplerNames lists the samplers.
func SamplerNames() []string { return slices.Clone(samplerNames[:]) }

func (s Sampler) String() string { return samplerNames[s] }

// ParseSampler finds a sampler by name. The empty name is Entropy.
func ParseSampler(name string) (Sampler, error) {
	i := slices.Index(samplerNames[:], name)
	if i < 0 && name != "" {
		return 0, fmt.Errorf("unknown sampler %.40q: choose from %s", name, strings.Join(samplerNames[:], ", "))
	}
	return Sampler(max(i, 0)), nil
}

// Score writes the scores of the given blocks into their places in dst, which covers the image's whole Grid.
// It works from grey levels, and so is for the samplers that are not networks.
func (s Sampler) Score(dst []float32, img *raster.Image, blockSize int, blocks image.Rectangle) {
	var edge edgeBlock
	var buffer [MaxBlockSize * MaxBlockSize]byte
	grey := buffer[:blockSize*blockSize]
	gridCols := Grid(img.Width, img.Height, blockSize).X
	for row := blocks.Min.Y; row < blocks.Max.Y; row++ {
		for col := blocks.Min.X; col < blocks.Max.X; col++ {
			if s != Uniform {
				kernel.Best().Grey(grey, edge.pixels(img, blockSize, col, row))
			}
			dst[row*gridCols+col] = s.score(grey)
		}
	}
}

func (s Sampler) score(grey []byte) float32 {
	switch s {
	case Entropy:
		return entropy(grey)
	case Max:
		return float32(slices.Max(grey))
	case Mean, Variance:
		n, sum, squares := int64(len(grey)), int64(0), int64(0)
		for _, g := range grey {
			sum += int64(g)
			squares += int64(g) * int64(g)
		}
		if s == Mean {
			return float32(sum) / float32(n)
		}
		return float32(n*squares-sum*sum) / float32(n*n)
	default:
		return 0
	}
}

// entropyUnit is one bit in fixed point. Whole numbers give equal histograms equal scores, in any order of pixels.
const entropyUnit = 1 << 16

func countTimesLog(c int) int64 {
	return int64(math.Round(float64(c) * math.Log2(float64(c)) * entropyUnit))
}

// entropyGains[c] is what c·log₂c gains when a count grows from c to c+1, and timesLog[c] is c·log₂c itself.
var entropyGains, timesLog = func() (gains [MaxBlockSize * MaxBlockSize]uint32, sums [MaxBlockSize*MaxBlockSize + 1]int64) {
	for c := 1; c < len(gains); c++ {
		sums[c+1] = countTimesLog(c + 1)
		gains[c] = uint32(sums[c+1] - sums[c])
	}
	return gains, sums
}()

// entropy is equation 1, as log₂n − Σ c·log₂c / n, with the sum kept up as the histogram fills.
// Neighbours often share a level, and would wait for each other's counts, so it takes turns between distant pixels.
func entropy(grey []byte) float32 {
	var histogram [256]uint32
	var sum int64
	count := func(g byte) int64 {
		c := histogram[g]
		histogram[g] = c + 1
		return int64(entropyGains[c%uint32(len(entropyGains))])
	}
	n := len(grey) / 4
	a, b, c, d := grey[:n], grey[n:][:n], grey[2*n:][:n], grey[3*n:][:n]
	for i := range a {
		sum += count(a[i]) + count(b[i]) + count(c[i]) + count(d[i])
	}
	return float32(timesLog[len(grey)]-sum) / float32(len(grey)*entropyUnit)
}
