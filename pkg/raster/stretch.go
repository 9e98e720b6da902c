package raster

import (
	"context"
	"image"
	"math"
	"slices"

	"github.com/sparsight/sparsight/pkg/raster/band"
)

// Stretch maps a sample v of any band to the level 255·((v−Low)/(High−Low))^Gamma, clipped to 0–255.
type Stretch struct{ Low, High, Gamma float64 }

// Level applies the stretch. NaN gives 0.
func (s Stretch) Level(value float64) byte {
	share := (value - s.Low) / (s.High - s.Low)
	if !(share > 0) {
		return 0
	}
	return byte(255*math.Pow(min(share, 1), s.Gamma) + 0.5)
}

// survey sums up a scene's samples in a fixed amount of memory.
type survey struct {
	lowest, highest float64
	// counts is of positive samples, by the top bits of their float32 form: steps of under 1%. Zero is left out, as it
	// is often a border that the file does not declare.
	counts [1 << 15]uint32
}

func newSurvey() *survey { return &survey{lowest: math.Inf(1), highest: math.Inf(-1)} }

// surveyStretch looks at the whole scene, because a sample of its tiles would miss the one that holds the ships.
func (s *scene) surveyStretch(ctx context.Context) (*Stretch, error) {
	const rows = 512
	surveys, bands := make([]*survey, s.threads), slices.Concat(s.layout.Colour, s.layout.Alpha)
	var masked Window
	for y := 0; y < s.layout.Height; y += rows {
		r := image.Rect(0, y, s.layout.Width, min(y+rows, s.layout.Height))
		err := ctx.Err()
		if err == nil && s.mask != nil {
			masked.reset(r, true)
			clear(masked.Missing)
			err = s.mask.Scan(r, []int{0}, s.threads, func(_ int, span band.Span) { applyMask(&masked, span) })
		}
		if err != nil {
			return nil, err
		}
		err = s.samples.Scan(r, bands, s.threads, func(worker int, span band.Span) {
			if surveys[worker] == nil {
				surveys[worker] = newSurvey()
			}
			var missing []bool
			if s.mask != nil {
				_, missing = masked.at(span)
			}
			surveys[worker].add(&s.layout, span, missing)
		})
		if err != nil {
			return nil, err
		}
	}
	total := newSurvey()
	for _, part := range surveys {
		if part != nil {
			total.lowest, total.highest = min(total.lowest, part.lowest), max(total.highest, part.highest)
			for i, count := range part.counts {
				total.counts[i] += count
			}
		}
	}
	return total.stretch(&s.layout), nil
}

// add takes the median of three neighbours from every 4×2 pixels. That drops hot pixels and dead columns, and keeps any
// object of that size.
func (v *survey) add(l *band.Layout, s band.Span, missing []bool) {
	if s.Y%2 != 0 {
		return
	}
	reach := min(2, l.Width-1)
	for x := -s.X & 3; x+reach < s.Width; x += 4 {
		middle := x + reach/2
		if isTransparent(l, s, middle) || missing != nil && missing[middle] {
			continue
		}
		for _, samples := range s.Bands[:len(l.Colour)] {
			a, b, c := l.Type.Value(samples.From(x)), l.Type.Value(samples.From(middle)), l.Type.Value(samples.From(x+reach))
			value := max(min(a, b), min(max(a, b), c))
			if isNoData(l, value) || isFill(value) {
				continue
			}
			if value < v.lowest {
				v.lowest = value
			}
			if value > v.highest {
				v.highest = value
			}
			if value > 0 {
				v.counts[math.Float32bits(float32(value))>>16]++
			}
		}
	}
}

// isFill reports whether a value is one that often marks saturation or absence without being declared.
func isFill(value float64) bool {
	return value == math.MaxUint16 || value == math.MaxInt16 || value == math.MinInt16 || value == -math.MaxInt16 || value == -9999
}

func (v *survey) median() float64 {
	var total, below uint64
	for _, count := range v.counts {
		total += uint64(count)
	}
	for i, count := range v.counts {
		if below += uint64(count); 2*below > total {
			return float64(math.Float32frombits(uint32(i)<<16 | 1<<15))
		}
	}
	return math.NaN()
}

// stretch runs from zero to the top of the sensor's likely range, so that deep samples made from an 8-bit picture give
// that picture. It clips no highlight; a dark scene is lifted by gamma instead.
func (v *survey) stretch(l *band.Layout) *Stretch {
	low, high := v.lowest, v.highest
	switch {
	case !(low <= high) || low == 0 && high == 0:
		return &Stretch{High: 255, Gamma: 1}
	case low < 0 && low < high && -low > high/8, // Heights or decibels.
		low > high*7/8 && low < high && (l.Type.IsFloat() || low > 4095): // Temperatures, far from their zero.
		return &Stretch{Low: low, High: high, Gamma: 1}
	case high <= 0:
		return &Stretch{Low: 2 * low, Gamma: 1}
	}
	s := &Stretch{High: fullScale(l, high), Gamma: 1}
	// The darker the median, the higher it is lifted, starting from nothing at the darkest of ordinary pictures.
	const darkest, brightest, minGamma = 24.0 / 255, 96.0 / 255, 0.2
	if median := v.median() / s.High; median < darkest {
		target := brightest + (darkest-brightest)*median/darkest
		s.Gamma = math.Round(100*max(minGamma, math.Log(target)/math.Log(median))) / 100
	}
	return s
}

// fullScale guesses the largest value that the samples could have had, from the largest that they do have.
func fullScale(l *band.Layout, high float64) float64 {
	switch {
	case l.Type.IsFloat() && 0.25 < high && high <= 1:
		return 1
	case l.Type.IsFloat() && (high <= 64 || high > 255), high > math.MaxUint16:
		return high
	case high <= 255:
		return 255
	}
	const fewestBits = 10
	bits := max(fewestBits, l.Bits, int(math.Ceil(math.Log2(high+1))))
	return float64(int(1)<<bits - 1)
}
