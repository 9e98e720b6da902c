package bitstream

import (
	"math"

	"github.com/sparsight/sparsight/pkg/kernel/lanewise"
)

// tally counts the symbols and tails that were written.
type tally struct {
	symbols [certainSymbol + 1]float64
	tails   [tails]float64
}

func (t *tally) add(token token) {
	t.symbols[token.symbol]++
	t.tails[token.tail]++
}

func (t *tally) take(tokens []token) {
	for _, token := range tokens {
		t.add(token)
	}
}

func (t *tally) takeAC(lanes []uint16, v *verdicts) (going int, escapes bool) {
	return takeOneByOne(t.add, lanes, v)
}

// fade makes what was counted so far count for less.
func (t *tally) fade() {
	for _, counts := range [][]float64{t.symbols[:], t.tails[:]} {
		for i := range counts {
			counts[i] /= 2
		}
	}
}

// frequencies returns Tables.Frequencies and Tables.Signs.
// A context that was seldom met stays near its twin in the tier before, or its prior.
func (t *tally) frequencies() (frequencies, signs []uint16) {
	const priorWeight, twinWeight = 8, 32
	frequencies = make([]uint16, 0, certainSymbol)
	for context := range magnitudeContexts + numberContexts {
		var all [symbols]float64
		start, end := symbolsOf(context)
		weights, number, twin := all[:end-start], context-magnitudeContexts, -1
		switch {
		case number < 0:
			twin = context - magnitudeContexts/2
		case number >= tierContexts && number < firstGrade:
			twin = context - tierContexts
		}
		// The last contexts depend on the options, not on the images.
		if number < kindContext {
			copy(weights, t.symbols[start:end])
		}
		if twin >= 0 {
			first, _ := symbolsOf(twin)
			for s := range weights {
				weights[s] += twinWeight * float64(frequencies[first+s]-1) / probabilityOne
			}
		} else {
			p := prior(context)
			for s := range weights {
				weights[s] += priorWeight * p[s]
			}
		}
		frequencies = appendFrequencies(frequencies, weights)
	}
	for context := range signContexts {
		agrees, differs := t.tails[firstSign+2*context]+priorWeight/2, t.tails[firstSign+2*context+1]+priorWeight/2
		signs = append(signs, uint16(min(max(math.Round(tailOne*agrees/(agrees+differs)), 1), tailOne-1)))
	}
	return frequencies, signs
}

// appendFrequencies scales weights to whole numbers that add up to probabilityOne, and leaves no symbol impossible.
func appendFrequencies(dst []uint16, weights []float64) []uint16 {
	total, likeliest := 0.0, 0
	for s, w := range weights {
		total += w
		if w > weights[likeliest] {
			likeliest = s
		}
	}
	first, left, scale := len(dst), uint16(probabilityOne), float64(probabilityOne-len(weights))/total
	for _, w := range weights {
		dst = append(dst, 1+uint16(w*scale))
		left -= dst[len(dst)-1]
	}
	dst[first+likeliest] += left
	return dst
}

// prior returns a context's probabilities before any data: those of a geometric distribution.
func prior(context int) (p [symbols]float64) {
	number := context - magnitudeContexts
	if number >= firstGrade && number < firstExcess {
		return gradePrior(number)
	}
	mean := 0.1 * math.Exp2(0.25*float64(context%lanewise.SizeClasses))
	if number >= 0 {
		mean = priorMean(number)
	}
	ratio, beyond := mean/(1+mean), 1.0
	for s := range p {
		if s >= directSymbols && s%4 == 0 {
			ratio *= ratio
			if s == directSymbols {
				ratio = math.Pow(ratio, 4)
			}
		}
		if number < 0 && s == escape {
			ratio = 0
		}
		p[s] = beyond * (1 - ratio)
		if beyond *= ratio; beyond < 1e-9 {
			break
		}
	}
	// A block's last measurement is never zero.
	if number < 0 && context%bandContexts < lanewise.SizeClasses {
		p[0] = 0
	}
	return p
}

// priorMean is a rough guess at the mean of the numbers coded in a context.
func priorMean(context int) float64 {
	switch {
	case context >= kindContext:
		return [...]float64{2, 32, 128, 8}[context-kindContext]
	case context >= firstExcess:
		return 8 + math.Exp2(float64(context-firstExcess))
	}
	switch context %= tierContexts; {
	case context < countKinds*countClasses:
		return math.Exp2(float64(context%countClasses) * 0.31)
	case context < firstDC:
		return 0.3 * math.Exp2(float64(context%countClasses)*0.2)
	}
	return 0.1 * math.Exp2(float64((context-firstDC)/doubts%spreadClasses)/2.5)
}
