package bitstream

import (
	"errors"
	"image"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/sparsight/sparsight/pkg/kernel/lanewise"
	"github.com/sparsight/sparsight/pkg/raster"
	"github.com/sparsight/sparsight/pkg/sampling"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func priorCoder(blockSize int) *Coder {
	counts := sampling.DefaultCounts(blockSize)
	return must(NewCoder(NewTables(blockSize, counts), blockSize, counts))
}

func TestQuantiserMatchesCasesWorkedByHand(t *testing.T) {
	c := priorCoder(16)
	if got := []uint8{c.Level(0), c.Level(64), c.Level(65.3), c.Level(65.5), c.Level(1e9)}; !slices.Equal(got, []uint8{0, 96, 96, 97, 255}) {
		t.Errorf("got the levels %v", got)
	}
	half := slices.Index(sampling.Frequencies(16), image.Pt(8, 0))
	if w := c.Weights(0); w[0] != 1 || w[1] != 1.09375 || w[half] != 1.75 || c.Weights(2)[0] != 115./256 {
		t.Errorf("got the weights %v", w[:half+1])
	}
	if got := c.Dequantise(2, 0, 3, 96); got != 145 {
		t.Errorf("two steps of 72.5 are %v", got)
	}
}

func written(c *Coder, tokens []token) []byte {
	s := sink{coder: c}
	s.open()
	s.take(slices.Clone(tokens))
	return s.appendTo(nil)
}

func TestEveryNumberSurvivesTheEntropyCoderAtItsIdealLength(t *testing.T) {
	c, rng := priorCoder(8), rand.New(rand.NewPCG(1, 1))
	// Short runs end in every kind of state. The last run holds every number.
	for trial := 2000; trial >= 0; trial-- {
		numbers := rng.Perm(max(trial%20, 1<<16>>min(trial*17, 17)))
		var tokens []token
		var contexts []int
		for _, n := range numbers {
			contexts = append(contexts, rng.IntN(numberContexts))
			tokens = appendNumber(tokens, contexts[len(contexts)-1], uint32(n), 0)
		}
		s, b := source{coder: c}, bill{coder: c}
		s.open(written(c, tokens))
		for i, want := range numbers {
			if got := s.number(contexts[i]); got != want || s.overrun() {
				t.Fatalf("trial %d: got %d, want %d", trial, got, want)
			}
		}
		b.open(Layout{Blocks: image.Pt(1, 1)})
		b.take(tokens)
		if ideal := float64(b.bits[0]) / 8; !s.finished() || math.Abs(float64(len(s.data))-ideal-0.5) > 0.51+ideal/500 {
			t.Fatalf("trial %d: %d bytes are not %v, or the reader did not end with them", trial, len(s.data), ideal)
		}
	}
}

func TestACarryRunsThroughManyWords(t *testing.T) {
	// Decoding a half makes the numbers whose range closes in on it from below, until the last carry.
	c, half := priorCoder(8), append([]byte{0x80}, make([]byte, 60)...)
	s := source{coder: c}
	var tokens []token
	for s.open(half); s.read < len(half); {
		tokens = appendNumber(tokens, baseContext, uint32(s.number(baseContext)), 0)
	}
	if got := written(c, tokens); !slices.Equal(got[:48], half[:48]) && !slices.Equal(got[1:48], slices.Repeat([]byte{0xff}, 47)) {
		t.Errorf("got %x", got)
	}
}

func TestChunksSurviveAnyLevelsTapsAndExtremeValues(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	for _, side := range []int{8, 16, 32, 64} {
		counts := [3]int{min(side*side, 200), 3, 17}
		p := must(sampling.NewDCT(side, counts))
		p.Colour[1] = [3]float32{1000, 0, 0} // reaches the clamp
		tables := NewTables(side, counts)
		for i := range tables.DCTaps {
			tables.DCTaps[i] = rng.Int32N(2*maxTap) - maxTap
		}
		for i := range tables.Taps {
			if tables.Taps[i] = rng.Int32N(weightOne >> (i % 5)); i%tapWeights >= 2*sizeWeights && i%3 == 0 {
				tables.Taps[i] *= -1
			}
		}
		for i := range tables.Signs {
			tables.Signs[i] = uint16(1 + rng.IntN(tailOne-1))
		}
		c, projector := must(NewCoder(tables, side, counts)), sampling.NewProjector(p)
		writer, reader := c.NewWriter(), c.NewReader()
		var m sampling.Measurements
		for trial := range 12 {
			blocks := image.Pt(1+rng.IntN(min(512/side, 1+3*trial)), 1+rng.IntN(5))
			img := raster.New(blocks.X*side, blocks.Y*side)
			for i := range img.Pix {
				img.Pix[i] = byte(i/99) + byte(rng.IntN(1<<(trial%9)))
			}
			projector.Project(&m, new(sampling.Scratch), img, image.Point{}, image.Rectangle{Max: blocks}, func(dst []int16, _ int, _ image.Point) {
				for i := range dst {
					dst[i] = int16(1 + rng.IntN(counts[0]))
				}
			})
			regions := c.Regions(blocks).X * c.Regions(blocks).Y
			l := Layout{Blocks: blocks, Base: uint8(rng.IntN(Levels >> (trial % 6))), Raised: rng.IntN(regions)}
			for range regions * min(trial%4, 1) {
				l.Grades = append(l.Grades, uint8(rng.IntN(Grades)))
			}
			data := writer.Append(nil, &m, l)
			if _, err := reader.Read(append(slices.Clip(data), 0), blocks, nil); !errors.Is(err, errLeftOut) {
				t.Errorf("side %d, trial %d: a spare byte gave %v", side, trial, err)
			}
			for range 20 {
				damaged := slices.Clone(data)
				for i := rng.IntN(len(data)); i < len(data) && rng.IntN(8) > 0; i++ {
					damaged[i] = byte(min(rng.IntN(512), 255))
				}
				if chunk, err := reader.Read(damaged, blocks, nil); err == nil && chunk.NonZero() > chunk.Sent {
					t.Errorf("side %d, trial %d: a damaged chunk has values past its counts", side, trial)
				}
			}
			requireSame(t, c, must(reader.Read(data, blocks, nil)), &m, l, side)
		}
	}
}

// requireSame checks a chunk against a rehearsal, and against the exact values, which only thrift may depart far from.
func requireSame(t *testing.T, c *Coder, chunk *Chunk, m *sampling.Measurements, l Layout, side int) {
	t.Helper()
	depth := c.counts[0] + c.counts[1] + c.counts[2]
	dense := Dense{Values: make([]float32, l.Blocks.X*l.Blocks.Y*depth), Stride: l.Blocks.X * depth, Reads: c.counts}
	c.NewWriter().Rehearse(dense, Prices{}, m, l)
	for i := range l.Blocks.X * l.Blocks.Y {
		col, row, size := i%l.Blocks.X, i/l.Blocks.X, max(side, RegionSize)
		region := row*side/size*c.Regions(l.Blocks).X + col*side/size
		want := int(l.Base) + 10*int(l.grade(region))
		if len(chunk.Levels)-region <= l.Raised {
			want++
		}
		values, level := chunk.Block(col, row)
		if int(level) != min(want, 255) {
			t.Fatalf("side %d, block %d: got level %d, want %d", side, i, level, want)
		}
		var got [3][200]int16
		for _, v := range values {
			got[v.Channel()][v.Index()] = v.Quantised
		}
		rehearsed, lane := dense.Block(col, row), row*m.Stride+col
		for channel, count := range c.counts {
			for k, v := range got[channel][:count] {
				exact, leeway := 0.0, 0.63
				if k < int(m.Counts(channel)[lane]) {
					exact = float64(m.Plane(channel, k)[lane] / c.Dequantise(1, channel, k, level))
				}
				if k == 0 {
					leeway = 1.52
				} else if v == 0 {
					leeway = 4.5
				}
				exact = min(max(exact, -lanewise.MaxQuantised), lanewise.MaxQuantised)
				if math.Abs(exact-float64(v)) > leeway || c.Dequantise(v, channel, k, level) != rehearsed[k] {
					t.Fatalf("side %d, block %d, measurement %d: got %d for %v, rehearsed %v", side, i, k, v, exact, rehearsed[k])
				}
			}
			rehearsed = rehearsed[count:]
		}
	}
}

func TestPullsMatchCasesWorkedByHand(t *testing.T) {
	// A residual of zero saves 6 bits, which are worth three quarters of a squared step. The others cost alike.
	shares := slices.Repeat([]share{newShare(0, 128)}, symbols)
	shares[0] = newShare(0, 8192)
	p := newPulls(shares)
	for exact, want := range map[float64]int64{0.3: 0, 0.85: 0, 0.9: 1, -0.85: 0, -0.9: -1, 1.45: 1, 1.55: 2, -9.6: -10} {
		if got := p.residual(int64(exact * dcOne)); got != want {
			t.Errorf("%v: got the residual %d, want %d", exact, got, want)
		}
	}
}

func TestLayoutsOutOfRangeAreRefused(t *testing.T) {
	c := priorCoder(16)
	for name, numbers := range map[string][][2]int{
		"kind":   {{kindContext, chunkKinds}, {baseContext, 0}},
		"base":   {{kindContext, 0}, {baseContext, int(zigzag(Levels - usualBase))}},
		"raised": {{kindContext, hasRaised}, {baseContext, 0}, {raisedContext, 0}},
		"grade":  {{kindContext, hasGrades}, {baseContext, 0}, {openingContext, Grades}},
		"count":  {{kindContext, 0}, {baseContext, 0}, {0, 256}},
	} {
		var tokens []token
		for _, n := range numbers {
			tokens = appendNumber(tokens, n[0], uint32(n[1]), 0)
		}
		if _, err := c.NewReader().Read(written(c, tokens), image.Pt(1, 1), nil); !errors.Is(err, errRange) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestBadTablesAreRefused(t *testing.T) {
	counts := sampling.DefaultCounts(8)
	for name, spoil := range map[string]func(*Tables){
		"zero step":         func(t *Tables) { t.Steps[0] = 0 },
		"huge step":         func(t *Tables) { t.Steps[Levels-1] = math.MaxInt32 },
		"falling steps":     func(t *Tables) { t.Steps[9] = 1 },
		"short ladder":      func(t *Tables) { t.Steps = nil },
		"zero weight":       func(t *Tables) { t.Weights[1][2] = 0 },
		"missing weights":   func(t *Tables) { t.Weights[2] = nil },
		"tap of minus one":  func(t *Tables) { t.Taps[tapWeights-1] = -weightOne },
		"negative size":     func(t *Tables) { t.Taps[7] = -1 },
		"huge DC tap":       func(t *Tables) { t.DCTaps[7] = -maxTap - 1 },
		"missing DC taps":   func(t *Tables) { t.DCTaps = nil },
		"certain sign":      func(t *Tables) { t.Signs[7] = tailOne },
		"missing signs":     func(t *Tables) { t.Signs = nil },
		"missing taps":      func(t *Tables) { t.Taps = nil },
		"wrong sum":         func(t *Tables) { t.Frequencies[70]++ },
		"impossible symbol": func(t *Tables) { t.Frequencies[0], t.Frequencies[1] = 0, t.Frequencies[0]+t.Frequencies[1] },
		"missing context":   func(t *Tables) { t.Frequencies = t.Frequencies[symbols:] },
	} {
		tables := NewTables(8, counts)
		spoil(tables)
		if _, err := NewCoder(tables, 8, counts); err == nil {
			t.Errorf("%s: accepted", name)
		}
	}
}
