package sampling

import (
	"fmt"
	"image"
	"math/bits"
	"slices"
	"strings"

	"github.com/sparsight/sparsight/pkg/kernel/lanewise"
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
func (s Sampler) Score(dst []float32, scratch *Scratch, img *raster.Image, side int, blocks image.Rectangle) {
	defer scratch.release()
	gridCols := Grid(img.Width, img.Height, side).X
	for row := blocks.Min.Y; row < blocks.Max.Y; row++ {
		for col := blocks.Min.X; col < blocks.Max.X; col += lanewise.Lanes {
			scores := dst[row*gridCols+col:][:min(lanewise.Lanes, blocks.Max.X-col)]
			scratch.cut(img, side, blocks, image.Pt(col, row), len(scores))
			if s == Entropy {
				scratch.entropies(scores, side)
				continue
			}
			scratch.grey = resized(scratch.grey, side*scratch.width)
			for y := range side {
				scratch.fetchNext(y, side)
				lanewise.Best().Grey(scratch.width, scratch.grey[y*scratch.width:], scratch.row(y))
			}
			for i := range scores {
				scores[i] = s.score(square{scratch.grey[i*side:], side, scratch.width})
			}
		}
	}
}

// square is a block's grey levels.
type square struct {
	levels       []byte
	side, stride int
}

func (s Sampler) score(grey square) float32 {
	var sum, squares, highest int64
	for y := range grey.side {
		for _, g := range grey.levels[y*grey.stride:][:grey.side] {
			sum, squares, highest = sum+int64(g), squares+int64(g)*int64(g), max(highest, int64(g))
		}
	}
	switch n := int64(grey.side * grey.side); s {
	case Max:
		return float32(highest)
	case Mean:
		return float32(sum) / float32(n)
	case Variance:
		return float32(n*squares-sum*sum) / float32(n*n)
	default:
		return 0
	}
}

// histograms counts the grey levels of several blocks. Neighbouring pixels often share a level, and would wait for
// each other's counts, so the blocks take turns.
type histograms [256 * lanewise.Lanes]int32

// entropies is equation 1 for each block of the strip, as log₂n − Σ c·log₂c / n.
func (s *Scratch) entropies(dst []float32, side int) {
	const lanes, apart = lanewise.Lanes, 16
	if s.histograms == nil {
		s.histograms = new(histograms)
	}
	set, h := lanewise.Best(), s.histograms
	s.grey = resized(s.grey, (lanes+1)*side)
	for y := range side {
		s.fetchNext(y, side)
		set.Grey(s.width, s.grey, s.row(y))
		if side == apart {
			h.addUsual((*[(lanes + 1) * apart]byte)(s.grey))
			continue
		}
		for x := range side {
			for i := range dst {
				h[int(s.grey[i*side+x])*lanes+i]++
			}
		}
	}
	var sums [lanes]float32
	for first := 0; first < len(h); first += lanewise.Bins * lanes {
		set.Concentration(lanes, sums[:], h[first:])
	}
	for i := range dst {
		dst[i] = float32(2*bits.TrailingZeros(uint(side))) - sums[i]/float32(side*side)
	}
}

// addUsual counts a row of 16 blocks of 16 pixels. Written out, it takes half the time.
func (h *histograms) addUsual(row *[17 * 16]byte) {
	for x := range 16 {
		g := (*[256]byte)(row[x:])
		h[16*int(g[0])]++
		h[16*int(g[16])+1]++
		h[16*int(g[32])+2]++
		h[16*int(g[48])+3]++
		h[16*int(g[64])+4]++
		h[16*int(g[80])+5]++
		h[16*int(g[96])+6]++
		h[16*int(g[112])+7]++
		h[16*int(g[128])+8]++
		h[16*int(g[144])+9]++
		h[16*int(g[160])+10]++
		h[16*int(g[176])+11]++
		h[16*int(g[192])+12]++
		h[16*int(g[208])+13]++
		h[16*int(g[224])+14]++
		h[16*int(g[240])+15]++
	}
}
