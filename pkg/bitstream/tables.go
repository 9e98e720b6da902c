// Package bitstream quantises the measurements of a chunk of blocks and entropy codes them.
// Decoding uses integers only. docs/frame-format.md describes the stream.
package bitstream

import (
	"errors"
	"image"
	"math"
	"math/bits"
	"slices"

	"github.com/sparsight/sparsight/pkg/sampling"
)

// Tables is all that the quantiser and the coder depend on.
type Tables struct {
	// Steps is the ladder: each level's step in 256ths.
	Steps []int32
	// Weights scales the step of each measurement of each channel, in 256ths.
	Weights [3][]uint16
	// Parents names, for each measurement, the earlier ones whose sizes tell most about its own.
	Parents []uint16
	// Taps are the weights of each channel's DC predictor, in 4096ths.
	Taps []int32
	// Frequencies holds each context's count for each symbol, out of 32768.
	Frequencies []uint16
}

// NewTables returns tables that suit a DCT and need no images. A Fitter improves on them.
func NewTables(blockSize int, counts [3]int) *Tables {
	// The step grows by weightRise up to the frequency where an image of half the size would end.
	// Chroma is small in orthonormal units, yet it tells a court from its surroundings, so it takes finer steps.
	const weightRise, chromaWeight = 0.75, 0.45
	t := &Tables{Frequencies: priorFrequencies()}
	for level := range Levels {
		t.Steps = append(t.Steps, int32(math.Round(fixedOne*math.Exp2(float64(level)/LevelsPerOctave))))
	}
	frequencies := sampling.Frequencies(blockSize)[:slices.Max(counts[:])]
	for c, count := range counts {
		for _, f := range frequencies[:count] {
			weight := 1 + weightRise*math.Hypot(float64(f.X), float64(f.Y))/float64(blockSize/2)
			if c > 0 {
				weight *= chromaWeight
			}
			t.Weights[c] = append(t.Weights[c], uint16(math.Round(fixedOne*weight)))
		}
		t.Taps = append(t.Taps, priorTaps[:]...)
	}
	for k := range frequencies {
		t.Parents = append(t.Parents, nearestEarlier(frequencies, k)...)
	}
	return t
}

// nearestEarlier finds the parents of measurement k. Where there are too few, 0 stands for none.
func nearestEarlier(frequencies []image.Point, k int) []uint16 {
	nearest := make([]uint16, parents)
	distances := slices.Repeat([]int{math.MaxInt}, parents)
	for j := 1; j < k; j++ {
		d := frequencies[j].Sub(frequencies[k])
		distance := d.X*d.X + d.Y*d.Y
		if worst := slices.Index(distances, slices.Max(distances)); distance < distances[worst] {
			nearest[worst], distances[worst] = uint16(j), distance
		}
	}
	return nearest
}

func (t *Tables) validate(counts [3]int) error {
	if len(t.Steps) != Levels || t.Steps[0] < 1 || t.Steps[Levels-1] > 1<<24 || !slices.IsSorted(t.Steps) {
		return errors.New("the quantiser's steps are not a rising ladder")
	}
	for c, weights := range t.Weights {
		if len(weights) != counts[c] || slices.Contains(weights, 0) {
			return errors.New("the quantiser lacks a positive weight for each measurement")
		}
	}
	if len(t.Parents) != parents*slices.Max(counts[:]) {
		return errors.New("the coder lacks parents for each measurement")
	}
	for i, parent := range t.Parents {
		if parent != 0 && int(parent) >= i/parents {
			return errors.New("a measurement's parent does not come before it")
		}
	}
	if len(t.Taps) != 3*taps || slices.Min(t.Taps) < -maxTap || slices.Max(t.Taps) > maxTap {
		return errors.New("the DC predictor has the wrong size or range")
	}
	if len(t.Frequencies) != contexts*symbols {
		return errors.New("the coder has the wrong number of contexts")
	}
	for frequencies := range slices.Chunk(t.Frequencies, symbols) {
		sum := 0
		for _, f := range frequencies {
			sum += int(f)
		}
		if sum != probabilityOne || slices.Contains(frequencies, 0) {
			return errors.New("a context's frequencies are not a distribution")
		}
	}
	return nil
}

// Coder is Tables arranged for speed. It is safe for concurrent use.
type Coder struct {
	Quantiser
	counts        [3]int
	regionShift   int // log₂ of a region's side in blocks
	parents       [][parents]uint16
	positions     [tiers][3][]position
	taps          [3][taps]int32
	distributions *[contexts]distribution
}

// NewCoder checks and copies tables for a valid projection's block size and counts.
func NewCoder(t *Tables, blockSize int, counts [3]int) (*Coder, error) {
	if err := t.validate(counts); err != nil {
		return nil, err
	}
	c := &Coder{
		Quantiser:     newQuantiser(t),
		counts:        counts,
		regionShift:   bits.Len(uint(RegionSize/blockSize) >> 1),
		distributions: new([contexts]distribution),
	}
	for family := range slices.Chunk(t.Parents, parents) {
		c.parents = append(c.parents, [parents]uint16(family))
	}
	for channel, count := range counts {
		c.taps[channel] = [taps]int32(t.Taps[channel*taps:])
		for tier := range tiers {
			c.positions[tier][channel] = newPositions(tier, channel, count, c.parents)
		}
	}
	c.setFrequencies(t.Frequencies)
	return c, nil
}

func (c *Coder) setFrequencies(frequencies []uint16) {
	for i := range c.distributions {
		c.distributions[i].set(frequencies[i*symbols:][:symbols])
	}
}

// Regions returns the columns and rows of regions in a chunk with the given columns and rows of blocks.
func (c *Coder) Regions(blocks image.Point) image.Point {
	return sampling.Grid(blocks.X, blocks.Y, 1<<c.regionShift)
}

// Region returns the index of the region that holds the given column and row of such a chunk's blocks.
func (c *Coder) Region(blocks image.Point, col, row int) int {
	return row>>c.regionShift*((blocks.X-1)>>c.regionShift+1) + col>>c.regionShift
}
