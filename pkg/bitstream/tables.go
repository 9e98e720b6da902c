// Package bitstream quantises the measurements of a chunk of blocks and entropy codes them.
// Decoding uses integers only. docs/frame-format.md describes the stream.
package bitstream

import (
	"errors"
	"image"
	"math"
	"math/bits"
	"slices"

	"github.com/sparsight/sparsight/pkg/kernel/lanewise"
	"github.com/sparsight/sparsight/pkg/sampling"
)

// Tables is all that the quantiser and the coder depend on.
type Tables struct {
	// Steps is the ladder: each level's step in 256ths.
	Steps []int32
	// Weights scales the step of each measurement of each channel, in 256ths.
	Weights [3][]uint16
	// Taps holds the weights that foretell each measurement of each channel from others, in 32768ths.
	Taps []int32
	// DCTaps holds the weights that foretell each channel's DC from its neighbours, in 4096ths.
	DCTaps []int32
	// Frequencies holds each context's count for each symbol, out of 32768.
	Frequencies []uint16
	// Signs holds, for each context, how often a value has the sign of its lean, out of 256.
	Signs []uint16
}

// NewTables returns tables that suit a DCT and need no images. A Fitter improves on them.
func NewTables(blockSize int, counts [3]int) *Tables {
	// The step grows by weightRise up to the frequency where an image of half the size would end.
	// Chroma is small in orthonormal units, yet it tells a court from its surroundings, so it takes finer steps.
	const weightRise, chromaWeight = 0.75, 0.45
	t := new(Tables)
	t.Frequencies, t.Signs = new(tally).frequencies()
	for level := range Levels {
		t.Steps = append(t.Steps, int32(math.Round(fixedOne*math.Exp2(float64(level)/LevelsPerOctave))))
	}
	frequencies := sampling.Frequencies(blockSize)[:slices.Max(counts[:])]
	for c, count := range counts {
		for k, f := range frequencies[:count] {
			weight := 1 + weightRise*math.Hypot(float64(f.X), float64(f.Y))/float64(blockSize/2)
			if c > 0 {
				weight *= chromaWeight
			}
			t.Weights[c] = append(t.Weights[c], uint16(math.Round(fixedOne*weight)))
			taps := priorTaps(k)
			t.Taps = append(t.Taps, taps[:]...)
		}
		t.DCTaps = append(t.DCTaps, priorDCTaps[:]...)
	}
	return t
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
	if len(t.Taps) != tapWeights*(counts[0]+counts[1]+counts[2]) || slices.Min(t.Taps) <= -weightOne || slices.Max(t.Taps) >= weightOne {
		return errors.New("the coder's taps have the wrong size or range")
	}
	for weights := range slices.Chunk(t.Taps, tapWeights) {
		if slices.Min(weights[:2*sizeWeights]) < 0 {
			return errors.New("a measurement's size has a negative weight")
		}
	}
	if len(t.DCTaps) != 3*dcTaps || slices.Min(t.DCTaps) < -maxTap || slices.Max(t.DCTaps) > maxTap {
		return errors.New("the DC predictor has the wrong size or range")
	}
	if len(t.Frequencies) != certainSymbol || len(t.Signs) != signContexts {
		return errors.New("the coder has the wrong number of contexts")
	}
	if slices.Min(t.Signs) < 1 || slices.Max(t.Signs) >= tailOne {
		return errors.New("a sign is impossible")
	}
	for context := range magnitudeContexts + numberContexts {
		start, end := symbolsOf(context)
		sum := 0
		for _, f := range t.Frequencies[start:end] {
			sum += int(f)
		}
		if sum != probabilityOne || slices.Contains(t.Frequencies[start:end], 0) {
			return errors.New("a context's frequencies are not a distribution")
		}
	}
	return nil
}

// Coder is Tables arranged for speed. It is safe for concurrent use.
type Coder struct {
	Quantiser
	counts      [3]int
	regionShift int // log₂ of a region's side in blocks
	positions   [3][]position
	dcTaps      [3][dcTaps]int64
	shares      [certainSymbol + 1]share
	tails       [tails]share
	dcScales    [3]float32
	pulls       [tiers * tierContexts]pulls
}

// NewCoder checks and copies tables for a valid projection's block size and counts.
func NewCoder(t *Tables, blockSize int, counts [3]int) (*Coder, error) {
	if err := t.validate(counts); err != nil {
		return nil, err
	}
	c := &Coder{
		Quantiser: newQuantiser(t), counts: counts, regionShift: bits.Len(uint(RegionSize/blockSize) >> 1),
	}
	spectrum := newSpectrum(blockSize, counts)
	for channel, count := range counts {
		c.positions[channel], c.dcScales[channel] = make([]position, count), dcOne*c.scales[channel][0]
		for k := range count {
			c.positions[channel][k] = spectrum.position(channel, k)
		}
	}
	c.shares[certainSymbol] = newShare(0, probabilityOne)
	for tail := uint16(noTail); tail < firstSign; tail++ {
		size := uint16(firstSign) >> bits.Len16(tail)
		c.tails[tail] = newShare(tail*size-tailOne, size)
	}
	c.learn(t)
	return c, nil
}

// learn takes the parts of valid tables that a Fitter changes.
func (c *Coder) learn(t *Tables) {
	taps := t.Taps
	for channel, positions := range c.positions {
		for k := range positions {
			positions[k].setWeights(k, taps[:tapWeights])
			taps = taps[tapWeights:]
		}
		for i := range dcTaps {
			c.dcTaps[channel][i] = int64(t.DCTaps[channel*dcTaps+i])
		}
	}
	for context := range magnitudeContexts + numberContexts {
		first, end := symbolsOf(context)
		var start uint16
		for symbol, size := range t.Frequencies[first:end] {
			c.shares[first+symbol] = newShare(start, size)
			start += size
		}
	}
	for context := range c.pulls {
		c.pulls[context] = newPulls(c.shares[numberSymbol(context, 0):])
	}
	for context, agrees := range t.Signs {
		pair := c.tails[firstSign+2*context:]
		if pair[0], pair[1] = newShare(0, agrees), newShare(agrees, tailOne-agrees); context%lanewise.SignMagnitudes == 0 {
			// Zero has no sign.
			pair[0], pair[1] = c.tails[noTail], c.tails[noTail]
		}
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
