package bitstream

import (
	"errors"
	"image"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"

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
	// Steps are 64, 70, 70, 72.5 and 76, and zero reaches 0.65 of each but the first.
	src := append(make([]float32, 0, 8), -33, 45, -46, 125, 49)
	got := c.Quantise(make([]int16, 8), src, 0, 96)
	if !slices.Equal(got, []int16{-1, 0, -1, 2}) || c.Dequantise(2, 0, 3, 96) != 145 {
		t.Errorf("got %v", got)
	}
}

func TestEveryNumberSurvivesTheEntropyCoder(t *testing.T) {
	c, rng := priorCoder(8), rand.New(rand.NewPCG(1, 1))
	var words []uint32
	// Short runs end in every kind of state. The last run holds every number.
	for trial := 2000; trial >= 0; trial-- {
		numbers := rng.Perm(max(trial%20, 1<<16>>min(trial*17, 17)))
		var tokens []token
		for _, n := range numbers {
			tokens = append(tokens, numberToken(rng.IntN(contexts), uint32(n)))
		}
		s := newSource(appendTokens(nil, tokens, c.distributions, &words))
		for i, want := range numbers {
			if got := s.number(&c.distributions[tokens[i].context]); got != want || s.overrun() {
				t.Fatalf("trial %d: got %d, want %d", trial, got, want)
			}
		}
		if !s.finished() {
			t.Fatalf("trial %d: the reader did not end where the writer began", trial)
		}
	}
}

func TestReciprocalsDivideExactly(t *testing.T) {
	for f := uint64(1); f < probabilityOne; f++ {
		top := math.MaxInt64 / f * f
		for _, x := range []uint64{0, f - 1, f, top - 1, top, math.MaxInt64} {
			if product, _ := bits.Mul64(x<<1, reciprocals()[f]); product>>bits.Len64(f-1) != x/f {
				t.Fatalf("%d / %d is wrong", x, f)
			}
		}
	}
}

func TestChunksSurviveAnyLevelsAndExtremeValues(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	for _, side := range []int{8, 16, 32, 64} {
		counts := [3]int{min(side*side, 300), 3, 17}
		p := must(sampling.NewDCT(side, counts))
		p.Colour[1] = [3]float32{1000, 0, 0} // reaches the clamp
		tables := NewTables(side, counts)
		for i := range tables.Taps {
			tables.Taps[i] = rng.Int32N(2*maxTap) - maxTap
		}
		c, projector := must(NewCoder(tables, side, counts)), sampling.NewProjector(p)
		writer, reader := c.NewWriter(), c.NewReader()
		var m sampling.Measurements
		for trial := range 12 {
			blocks := image.Pt(1+rng.IntN(7), 1+rng.IntN(5))
			img := raster.New(blocks.X*side, blocks.Y*side)
			for i := range img.Pix {
				img.Pix[i] = byte(i/99) + byte(rng.IntN(1<<(trial%9)))
			}
			allowed := make([]uint16, blocks.X*blocks.Y)
			for i := range allowed {
				allowed[i] = uint16(1 + rng.IntN(counts[0]))
			}
			projector.Project(&m, img, image.Rectangle{Max: blocks}, allowed, counts)
			regions := c.Regions(blocks).X * c.Regions(blocks).Y
			l := Layout{Blocks: blocks, Base: uint8(rng.IntN(Levels >> (trial % 6))), Raised: rng.IntN(regions)}
			for range regions * min(trial%4, 1) {
				l.Grades = append(l.Grades, uint8(rng.IntN(Grades)))
			}
			data := writer.Append(nil, &m, l)
			if _, err := reader.Read(data[:len(data)-1], blocks, nil); err == nil {
				t.Errorf("side %d, trial %d: read a chunk that was cut short", side, trial)
			}
			requireSame(t, c, must(reader.Read(data, blocks, nil)), &m, l, side)
		}
	}
}

// requireSame checks a chunk against a rehearsal, and against plain quantisation, which only thrift may depart from.
func requireSame(t *testing.T, c *Coder, chunk *Chunk, m *sampling.Measurements, l Layout, side int) {
	t.Helper()
	depth := c.counts[0] + c.counts[1] + c.counts[2]
	dense := Dense{Values: make([]float32, m.Blocks()*depth), Stride: l.Blocks.X * depth, Reads: c.counts}
	c.NewWriter().Rehearse(dense, m, l)
	for i := range m.Blocks() {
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
		var got, plain [3][304]int16
		for _, v := range values {
			got[v.Channel()][v.Index()] = v.Quantised
		}
		rehearsed := dense.Block(col, row)
		for channel, count := range c.counts {
			c.Quantise(plain[channel][:], m.Block(i, channel), channel, level)
			for k, v := range got[channel][:count] {
				change := plain[channel][k] - v
				if max(change, -change) > 1 || change != 0 && k > 0 && v != 0 || c.Dequantise(v, channel, k, level) != rehearsed[k] {
					t.Fatalf("side %d, block %d: got %d, quantised %d, rehearsed %v", side, i, v, plain[channel][k], rehearsed[k])
				}
			}
			rehearsed = rehearsed[count:]
		}
	}
}

func TestThriftMatchesCasesWorkedByHand(t *testing.T) {
	var even, peaked distribution
	even.set(slices.Repeat([]uint16{512}, symbols))
	peaked.set(append([]uint16{1<<15 - 63*128}, slices.Repeat([]uint16{128}, 63)...))
	ones := slices.Repeat([]float32{1}, 8)
	// Dropping x adds 2|x| − 1 of error. It saves 4 bits and half a bit for each zero, each worth an eighth.
	for _, c := range []struct {
		exact []float32
		want  int
	}{
		{[]float32{5, 2, 0.7}, 2}, {[]float32{5, 2, -0.8}, 3}, {[]float32{5, 2, 0, 0, 0, 0, -0.8}, 2},
		{[]float32{5, 0.66, 0.77}, 1}, {[]float32{5, 0.66, 2}, 3},
	} {
		var values []int16
		for _, v := range c.exact {
			values = append(values, int16(math.Round(float64(v))))
		}
		if got := (&unrounded{c.exact, ones, 1}).trim(values, &even); len(got) != c.want {
			t.Errorf("%v: kept %v", c.exact, got)
		}
	}
	// A residual of zero saves 7.6 bits, which are worth 0.95.
	for exact, want := range map[float32]int{10.6: 0, 10.9: 0, 11.1: 1, 9.1: 0, 8.9: -1, 11.6: 2} {
		if got := (&unrounded{[]float32{exact}, ones, 1}).pull(10, int(exact+0.5)-10, 1, &peaked); got != want {
			t.Errorf("%v: got the residual %d, want %d", exact, got, want)
		}
	}
}

func TestLayoutsOutOfRangeAreRefused(t *testing.T) {
	c := priorCoder(16)
	for name, tokens := range map[string][]token{
		"kind":   {numberToken(kindContext, chunkKinds), numberToken(baseContext, 0)},
		"base":   {numberToken(kindContext, 0), numberToken(baseContext, zigzag(Levels-usualBase))},
		"raised": {numberToken(kindContext, hasRaised), numberToken(baseContext, 0), numberToken(raisedContext, 0)},
		"grade":  {numberToken(kindContext, hasGrades), numberToken(baseContext, 0), numberToken(openingContext, Grades)},
	} {
		if _, err := c.NewReader().Read(appendTokens(nil, tokens, c.distributions, new([]uint32)), image.Pt(1, 1), nil); !errors.Is(err, errRange) {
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
		"own parent":        func(t *Tables) { t.Parents[5*parents] = 5 },
		"missing parents":   func(t *Tables) { t.Parents = nil },
		"huge tap":          func(t *Tables) { t.Taps[7] = -maxTap - 1 },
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
