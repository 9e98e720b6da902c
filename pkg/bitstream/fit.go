package bitstream

import (
	"math"
	"slices"

	"github.com/sparsight/sparsight/pkg/sampling"
)

// prior returns a context's probabilities before any data: those of a geometric distribution.
func prior(context int) (p [symbols]float64) {
	if context >= firstGrade && context < kindContext {
		return gradePrior(context)
	}
	mean := priorMean(context)
	ratio, beyond := mean/(1+mean), 1.0
	for s := range p {
		if s >= directSymbols && s%4 == 0 {
			ratio *= ratio
			if s == directSymbols {
				ratio *= ratio
			}
		}
		p[s] = beyond * (1 - ratio)
		if beyond *= ratio; beyond < 1e-9 {
			break
		}
	}
	return p
}

func priorFrequencies() []uint16 {
	frequencies := make([]uint16, 0, contexts*symbols)
	for context := range contexts {
		frequencies = appendFrequencies(frequencies, prior(context))
	}
	return frequencies
}

// appendFrequencies scales weights to whole numbers that add up to probabilityOne, and leaves no symbol impossible.
func appendFrequencies(dst []uint16, weights [symbols]float64) []uint16 {
	total, likeliest := 0.0, 0
	for s, w := range weights {
		total += w
		if w > weights[likeliest] {
			likeliest = s
		}
	}
	var frequencies [symbols]uint16
	left, scale := uint16(probabilityOne), (probabilityOne-symbols)/total
	for s, w := range weights {
		frequencies[s] = 1 + uint16(w*scale)
		left -= frequencies[s]
	}
	frequencies[likeliest] += left
	return append(dst, frequencies[:]...)
}

// Fitter learns the DC predictor and the contexts' frequencies from chunks, in one pass.
type Fitter struct {
	tables Tables
	writer *Writer
	counts [contexts][symbols]float64
	// The normal equations of each channel's DC predictor; the last column is their right-hand side.
	moments      [3][taps][taps + 1]float64
	taps         [3][taps]float64
	seen, chunks int
}

// NewFitter starts from NewTables.
func NewFitter(blockSize int, counts [3]int) (*Fitter, error) {
	tables := NewTables(blockSize, counts)
	coder, err := NewCoder(tables, blockSize, counts)
	if err != nil {
		return nil, err
	}
	f := &Fitter{tables: *tables, writer: coder.NewWriter()}
	f.writer.watchDC = f.watchDC
	return f, nil
}

// Add learns from a chunk, given as to Writer.Append.
func (f *Fitter) Add(m *sampling.Measurements, l Layout) {
	f.writer.tokenise(m, l, nil)
	for _, t := range f.writer.tokens {
		f.counts[t.context][t.symbol]++
	}
	// The predictor settles within a few images, so nearly all counts are made with taps close to the last.
	for channel := range f.taps {
		f.solve(channel)
	}
	// The writer's choices depend on the frequencies too, so it is given the latest now and then.
	if f.chunks++; f.chunks >= 16 && f.chunks&(f.chunks-1) == 0 {
		f.writer.coder.setFrequencies(f.Tables().Frequencies)
	}
}

func (f *Fitter) watchDC(channel int) {
	// A sample is plenty for so few taps. Its period shares no factor with the channels or a chunk's width.
	if f.seen++; f.seen%11 != 0 {
		return
	}
	n := &f.writer.neighbourhood
	step := float64(n.own[channel].step)
	var row [taps + 1]float64
	for i := range taps {
		var unit [taps]int32
		unit[i] = 1
		row[i] = float64(n.dcOffset(channel, &unit)) / step
	}
	row[taps] = float64(n.own[channel].dc-n.left[channel].dc) / step
	// Bits grow with the logarithm of an error, so busy blocks, whose errors are large, count for less.
	weight := 1 / float64(4+n.own[channel].energy+n.left[channel].energy+n.above[channel].energy)
	for i := range taps {
		for j, v := range row {
			f.moments[channel][i][j] += weight * row[i] * v
		}
	}
}

// solve moves a channel's taps toward their least-squares values by Gauss-Seidel sweeps, with a pull toward the prior.
func (f *Fitter) solve(channel int) {
	const pull = 10
	x := &f.taps[channel]
	for range 8 {
		for i, row := range &f.moments[channel] {
			missing := row[taps] + pull*(float64(priorTaps[i])/(1<<tapBits)-x[i])
			for j := range x {
				missing -= row[j] * x[j]
			}
			x[i] += missing / (row[i] + pull)
		}
	}
	for i, tap := range x {
		f.writer.coder.taps[channel][i] = int32(min(max(math.Round(tap*(1<<tapBits)), -maxTap), maxTap))
	}
}

// Tables returns what has been learned. A context that was seldom met stays near its twin in the tier before, or its prior.
func (f *Fitter) Tables() *Tables {
	const priorWeight, twinWeight = 8, 32
	t, learned := f.tables, &f.writer.coder.taps
	t.Taps, t.Frequencies = slices.Concat(learned[0][:], learned[1][:], learned[2][:]), nil
	for context, weights := range &f.counts {
		switch {
		case context >= kindContext:
			// These depend on the options, not on the images.
			weights = prior(context)
		case context >= tierContexts && context < firstGrade:
			for s, frequency := range t.Frequencies[(context-tierContexts)*symbols:][:symbols] {
				weights[s] += twinWeight * float64(frequency-1) / probabilityOne
			}
		default:
			for s, p := range prior(context) {
				weights[s] += priorWeight * p
			}
		}
		t.Frequencies = appendFrequencies(t.Frequencies, weights)
	}
	return &t
}
