package bitstream

import (
	"math"
	"slices"

	"github.com/sparsight/sparsight/pkg/kernel/lanewise"
	"github.com/sparsight/sparsight/pkg/sampling"
)

// regression holds the normal equations of a weighted least-squares fit. The last column is their right-hand side.
type regression [][]float64

// add takes a row of features, and then what they should foretell.
func (r *regression) add(row []float64, weight float64) {
	for len(*r) < len(row)-1 {
		*r = append(*r, make([]float64, len(row)))
	}
	for i, sums := range *r {
		if scaled := weight * row[i]; scaled != 0 {
			for j, v := range row {
				sums[j] += scaled * v
			}
		}
	}
}

// solve returns the weights by Gauss-Seidel sweeps, with a pull toward the prior, each within its bounds.
// What was added so far then counts for less.
func (r regression) solve(prior []float64, bounds func(i int) (low, high float64)) []float64 {
	const pull, sweeps = 10, 64
	x := slices.Clone(prior)
	for range sweeps {
		for i, sums := range r {
			missing := sums[len(x)] + pull*(prior[i]-x[i])
			for j := range x {
				missing -= sums[j] * x[j]
			}
			low, high := bounds(i)
			x[i] = min(max(x[i]+missing/(sums[i]+pull), low), high)
		}
	}
	for _, sums := range r {
		for j := range sums {
			sums[j] /= 2
		}
	}
	return x
}

// lessons are what has been seen of one measurement, in lanes of one parity.
type lessons struct {
	size, lean regression
	// A sample is plenty, and it grows sparser as it goes.
	taken, skip int
}

func (l *lessons) wanted() bool {
	if l.skip--; l.skip >= 0 {
		return false
	}
	l.taken++
	l.skip = l.taken / 512
	return true
}

// Fitter learns the taps and the contexts' frequencies from chunks, in one pass.
type Fitter struct {
	tables, prior Tables
	writer        *Writer
	tally         tally
	lessons       [3][][2]lessons
	dcPlaces      [3][lanewise.Taps]int32
	chunks        int
}

// NewFitter starts from NewTables.
func NewFitter(blockSize int, counts [3]int) (*Fitter, error) {
	tables := NewTables(blockSize, counts)
	coder, err := NewCoder(tables, blockSize, counts)
	if err != nil {
		return nil, err
	}
	f := &Fitter{tables: *tables, prior: *tables, writer: coder.NewWriter()}
	f.writer.tutor = f
	for channel, count := range counts {
		f.lessons[channel] = make([][2]lessons, count)
	}
	return f, nil
}

// Add learns from a chunk, given as to Writer.Append.
func (f *Fitter) Add(m *sampling.Measurements, l Layout) {
	// The taps settle within a few images, and the frequencies that count most were made with the last of them.
	if f.chunks >= 4 && f.chunks&(f.chunks-1) == 0 {
		f.solve()
		f.writer.coder.learn(f.Tables())
		f.tally.fade()
	}
	f.chunks++
	f.writer.write(m, l, &f.tally, nil)
}

// Tables returns what has been learned.
func (f *Fitter) Tables() *Tables {
	t := f.tables
	t.Frequencies, t.Signs = f.tally.frequencies()
	return &t
}

// features returns a lane's taps in its own steps, as its size and its lean weigh them.
func (f *Fitter) features(size, lean []float64, places *[lanewise.Taps]int32, leans []int16, lane int, hidden bool) ([]float64, []float64) {
	s := &f.writer.sheet
	for i, place := range places {
		v := float64(s.planes[int(place)+lane]) / float64(s.ratios[lane])
		if hidden && i >= ownTaps && i < ownTaps+sameTaps {
			v = 0
		}
		if i < lanewise.SizeTaps {
			size = append(size, math.Abs(v))
		}
		if i >= lanewise.Taps-lanewise.LeanTaps {
			lean = append(lean, v)
		}
	}
	return append(size, math.Abs(float64(leans[lane]))/sizeOne), lean
}

// trust weighs a lesson by the size foretold. Bits grow with the logarithm of an error, so large ones count for less.
func trust(size float64) float64 { return 1 / ((size + 0.2) * (size + 4)) }

func (f *Fitter) watchAC(channel, k int, values []int16) {
	s := &f.writer.sheet
	var room [2][sizeWeights + 1]float64
	for parity, lanes := range s.active {
		l := &f.lessons[channel][k][parity]
		for _, lane := range lanes {
			if !l.wanted() {
				continue
			}
			size, lean := f.features(room[0][:0], room[1][:0], &s.places, s.leans, int(lane), parity == 0)
			value, weight := float64(values[lane]), trust(float64(s.sizes[lane])/sizeOne)
			// The last is known not to be zero, which would mislead.
			if l.lean.add(append(lean, value), weight); int(s.counts[channel][lane]) > k+1 {
				l.size.add(append(size, 1, math.Abs(value)), weight)
			}
		}
	}
}

func (f *Fitter) learnDC(channel, lane int, d dcLesson) {
	l := &f.lessons[channel][0][0]
	if !l.wanted() {
		return
	}
	var room [2][sizeWeights + dcTaps]float64
	size, lean := f.features(room[0][:0], room[1][:0], &f.dcPlaces[channel], f.writer.dcLanes[channel].leans, lane, false)
	for _, v := range d.spreads {
		size = append(size, float64(v)/dcOne)
	}
	for _, v := range d.differences {
		lean = append(lean, float64(v)/dcOne)
	}
	weight := trust(float64(max(d.spread, 0)) / dcOne)
	l.size.add(append(size, float64(d.missed)/dcOne), weight)
	l.lean.add(append(lean, float64(d.fromLeft)/dcOne), weight)
}

// slot is a weight in the tables.
type slot struct {
	weight   *int32
	prior    int32
	one      float64
	low, top int32
}

func (r regression) fill(slots []slot) {
	prior := make([]float64, len(slots))
	for i, s := range slots {
		prior[i] = float64(s.prior) / s.one
	}
	for i, x := range r.solve(prior, func(i int) (low, high float64) {
		return float64(slots[i].low) / slots[i].one, float64(slots[i].top) / slots[i].one
	}) {
		*slots[i].weight = int32(math.Round(x * slots[i].one))
	}
}

func (f *Fitter) solve() {
	t := &f.tables
	t.Taps, t.DCTaps = slices.Clone(t.Taps), slices.Clone(t.DCTaps)
	first := 0
	for channel, all := range f.lessons {
		for k := range all {
			taps := func(parity, from, n int, one float64, low int32) (slots []slot) {
				for i := first + 2*from + parity; len(slots) < n; i += 2 {
					slots = append(slots, slot{&t.Taps[i], f.prior.Taps[i], one, low, weightOne - 1})
				}
				return slots
			}
			dc := func(from, n int, low int32) (slots []slot) {
				for i := channel*dcTaps + from; len(slots) < n; i++ {
					slots = append(slots, slot{&t.DCTaps[i], f.prior.DCTaps[i], 1 << tapBits, low, maxTap})
				}
				return slots
			}
			for parity := 0; parity < 2 && k > 0; parity++ {
				all[k][parity].size.fill(slices.Concat(taps(parity, 0, sizeWeights-1, weightOne, 0), taps(parity, sizeWeights-1, 1, sizeOne, 0)))
				all[k][parity].lean.fill(taps(parity, sizeWeights, leanWeights, weightOne, 1-weightOne))
			}
			if k == 0 {
				all[0][0].size.fill(slices.Concat(taps(0, 0, sizeWeights-1, weightOne, 0), dc(predictionTaps, spreadTaps, 0)))
				all[0][0].lean.fill(slices.Concat(taps(0, sizeWeights, leanWeights, weightOne*dcOne/sizeOne, 1-weightOne), dc(0, predictionTaps, -maxTap)))
				for i := first; i < first+tapWeights; i += 2 {
					t.Taps[i+1] = t.Taps[i]
				}
			}
			first += tapWeights
		}
	}
}
