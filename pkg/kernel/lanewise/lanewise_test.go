package lanewise

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func random[T any](n int, next func() T) []T {
	values := make([]T, n)
	for i := range values {
		values[i] = next()
	}
	return values
}

func near(tolerance float64) func(a float32, b float64) bool {
	return func(a float32, b float64) bool { return math.Abs(float64(a)-b) <= tolerance }
}

func eachSet(t *testing.T, test func(t *testing.T, s Set, rng *rand.Rand)) {
	for _, s := range Available() {
		t.Run(s.String(), func(t *testing.T) { test(t, s, rand.New(rand.NewPCG(1, 2))) })
	}
}

func TestColourAndGreyMatchTheirDefinitions(t *testing.T) {
	eachSet(t, func(t *testing.T, s Set, rng *rand.Rand) {
		const n, plane = 48, 51
		matrix := [9]float32{0.5, 0.25, -1, 2, 0, 0.125, -0.75, 1, 0.5} // exact in float32
		rgb := random(3*n, func() byte { return byte(min(rng.IntN(400), 255)) })
		wantColour, wantGrey := make([]float32, 3*plane), make([]byte, plane)
		for i, p := range slices.Collect(slices.Chunk(rgb, 3)) {
			wantGrey[i] = byte(math.Round((77*float64(p[0]) + 150*float64(p[1]) + 29*float64(p[2])) / 256))
			for j, weight := range matrix {
				wantColour[j/3*plane+i] += weight * (float32(p[j%3]) - 128)
			}
		}
		colour, grey := make([]float32, 3*plane), make([]byte, plane)
		s.Colour(n, colour, plane, rgb, &matrix)
		s.Grey(n, grey, rgb)
		if !slices.Equal(colour, wantColour) || !slices.Equal(grey, wantGrey) {
			t.Errorf("got %v and %v", colour, grey)
		}
	})
}

func TestTallyCountsGreyLevels(t *testing.T) {
	eachSet(t, func(t *testing.T, s Set, rng *rand.Rand) {
		const n = Lanes * Lanes
		var got, want [256 * Lanes]int32
		for range 50 {
			rgb, grey := random(3*n, func() byte { return byte(min(max(rng.IntN(600)-150, 0), 255)) }), make([]byte, n)
			Portable.Grey(n, grey, rgb)
			for i, level := range grey {
				want[int(level)*Lanes+i/Lanes]++
			}
			s.Tally(Lanes, &got, random(n, rng.Int32), rgb, rgb[:Lanes])
		}
		if got != want {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestTotalAddsEachRung(t *testing.T) {
	eachSet(t, func(t *testing.T, s Set, rng *rand.Rand) {
		const pitch = 21
		sums, got := random((Rungs-1)*pitch+Lanes, func() int16 { return int16(rng.Int32()) }), slices.Repeat([]float32{1}, Rungs*Lanes)
		s.Total(Lanes, got, sums, pitch)
		for i, total := range got {
			if want := 1 + float32(sums[i/Lanes*pitch+i%Lanes]); total != want {
				t.Fatalf("total %d is %v, want %v", i, total, want)
			}
		}
	})
}

func TestConcentrationSumsAndClears(t *testing.T) {
	eachSet(t, func(t *testing.T, s Set, rng *rand.Rand) {
		counts := random(Bins*Lanes, func() int32 { return rng.Int32N(1 << rng.IntN(8)) })
		got, want := slices.Repeat([]float32{1}, Lanes), slices.Repeat([]float64{1}, Lanes)
		for i, c := range counts {
			want[i%Lanes] += float64(c) * math.Log2(float64(max(c, 1)))
		}
		if s.Concentration(Lanes, got, counts); !slices.EqualFunc(got, want, near(0.02)) || slices.Max(counts) != 0 {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestAcrossTransposes(t *testing.T) {
	eachSet(t, func(t *testing.T, s Set, rng *rand.Rand) {
		const n, row, apart = 32, 35, 11
		src, got, want := random((n-1)*apart+8, rng.Float32), make([]float32, 8*row), make([]float32, 8*row)
		for i := range 8 * n {
			want[i%8*row+i/8] = src[i/8*apart+i%8]
		}
		if s.Across(n, got, row, src, apart); !slices.Equal(got, want) {
			t.Errorf("got %v", got)
		}
	})
}

// wave is the DCT-II by its definition.
func wave(frequency int, value func(x int) float64) (sum float64) {
	for x := range WaveSide {
		sum += value(x) * math.Cos(math.Pi*float64(frequency)*(float64(x)+0.5)/WaveSide)
	}
	return sum * math.Sqrt(float64(min(frequency, 1)+1)/WaveSide)
}

func TestWavesAreTheLowestOfTheDCT(t *testing.T) {
	eachSet(t, func(t *testing.T, s Set, rng *rand.Rand) {
		const n, stride, line = 48, 53, 3 * WaveSide * WaveBlocks
		for waves := 1; waves <= WaveSide; waves++ {
			src := random(15*stride+n, func() byte { return byte(rng.Uint32()) })
			got, want := make([]float32, WaveSide*line), make([]float64, WaveSide*line)
			for i := range waves * n {
				want[i/n*line+i%n] = wave(i/n, func(y int) float64 { return float64(src[y*stride+i%n]) - 128 })
			}
			if s.ColumnWaves(n, got, src, stride, waves); !slices.EqualFunc(got, want, near(2e-4)) {
				t.Fatalf("%d waves down are wrong", waves)
			}

			rgb, matrix, chroma := random(line, rng.Float32), [9]float32(random(9, rng.Float32)), make([]float32, 2*WaveSide*WaveBlocks)
			var places [WaveSide]int32
			for u, rank := range rng.Perm(WaveSide) {
				places[u] = int32(17 * rank)
			}
			for c := range 3 {
				got, want = make([]float32, 17*WaveSide), make([]float64, 17*WaveSide)
				for i := range waves * WaveBlocks {
					want[int(places[i/WaveBlocks])+i%WaveBlocks] = wave(i/WaveBlocks, func(x int) float64 {
						p := rgb[3*(i%WaveBlocks*WaveSide+x):]
						return float64(p[0]*matrix[3*c] + p[1]*matrix[3*c+1] + p[2]*matrix[3*c+2])
					})
				}
				if c == 0 {
					s.LumaWaves(WaveBlocks, chroma, rgb, &matrix, got, new(NewWavePlaces(places)), waves)
					lone := make([]float32, len(got))
					if s.LoneLumaWaves(WaveBlocks, rgb, &matrix, lone, new(NewWavePlaces(places)), waves); !slices.Equal(lone, got) {
						t.Fatalf("%d waves across differ without chroma", waves)
					}
				} else {
					s.RowWaves(WaveBlocks, chroma[(c-1)*WaveSide*WaveBlocks:], got, new(NewWavePlaces(places)), waves)
				}
				if !slices.EqualFunc(got, want, near(1e-5)) {
					t.Fatalf("%d waves across are wrong in channel %d", waves, c)
				}
			}
		}
	})
}

// coded runs the coder's kernels on random lanes, and returns all that they wrote, by name.
func coded(s Set, seed uint64) map[string][]int16 {
	const lanes = 4 * GroupLanes
	rng, groups := rand.New(rand.NewPCG(seed, 0)), []int32{0, 3 * GroupLanes, GroupLanes}
	signed := func() int16 { return int16(rng.Uint32()) >> rng.IntN(16) }
	positive := func() int16 { return int16(rng.IntN(1 << rng.IntN(16))) }
	pairs := func(n int, next func() int16) []Pair {
		return random(n, func() Pair { return Pair{max(next(), -math.MaxInt16), max(next(), -math.MaxInt16)} })
	}
	values := random(lanes, func() float32 { return float32(math.Ldexp(rng.NormFloat64(), rng.IntN(24)-4)) })
	inverses, counts, planes := random(lanes, rng.Float32), random(lanes, func() int16 { return int16(rng.IntN(20)) }), random(2*lanes, signed)
	places, out := random(Taps, func() int32 { return rng.Int32N(lanes) }), map[string][]int16{}
	output := func(name string, n int) []int16 {
		out[name] = random(n*lanes, positive)
		return out[name]
	}
	s.Census(groups, output("sums", Rungs), lanes, values, inverses, 0.3, counts, Both(5))
	s.Gauge(groups, output("gauged", 1), output("reaches", 1), values, inverses, 0.3, counts, Both(5))
	s.Choose(groups, output("chosen", 1), output("balances", 1), output("ends", 1), planes, (*[1 + Witnesses]int32)(places),
		(*[Witnesses / 2]Pair)(pairs(Witnesses/2, positive)), (*[5]Pair)(pairs(5, positive)), values, inverses, 0.3, 0.4, Both(77))
	s.Rescale(groups, output("rescaled", 1), planes, random(lanes, positive), random(lanes, positive), counts, Both(5))
	s.Weigh(groups, output("sizes", 1), output("leans", 1), planes, (*[Taps]int32)(places),
		(*[SizeTaps + 2]Pair)(pairs(SizeTaps+2, positive)), (*[LeanTaps]Pair)(pairs(LeanTaps, signed)), random(lanes, positive))
	s.Classify(groups, output("symbols", 1), output("signs", 1), planes, out["sizes"], out["leans"], counts,
		&[...]Pair{Both(2), Both(4), Both(7), Both(9), Both(15)}, &[2]Pair{Both(3072), Both(512)})
	return out
}

func TestEverySetCodesAlike(t *testing.T) {
	eachSet(t, func(t *testing.T, s Set, _ *rand.Rand) {
		for seed := range uint64(200) {
			got := coded(s, seed)
			for name, want := range coded(Portable, seed) {
				if !slices.Equal(got[name], want) {
					t.Fatalf("seed %d: the %s are %v, want %v", seed, name, got[name], want)
				}
			}
		}
	})
}

func group[T any](first ...T) []T { return append(first, make([]T, GroupLanes-len(first))...) }

func TestCodingMatchesCasesWorkedByHand(t *testing.T) {
	eachSet(t, func(t *testing.T, s Set, _ *rand.Rand) {
		require := func(name string, got []int16, want ...int16) {
			t.Helper()
			if !slices.Equal(got[:len(want)], want) {
				t.Errorf("the %s are %v, want %v", name, got[:len(want)], want)
			}
		}
		first, ones := []int32{0}, slices.Repeat([]float32{1}, GroupLanes)
		values, counts := group[float32](1.75, -1.75, -1.75, 8, -1e9, 50, 0.5), group[int16](4, 4, 4, 4, 4, 3, 4)
		sums, gauged, ends := make([]int16, Rungs*GroupLanes), make([]int16, 2*GroupLanes), group[int16]()
		s.Census(first, sums, GroupLanes, values, ones, 0.5, counts, Both(3))
		require("sums", sums[GroupLanes:], 0, 0, 0, RungUnit)
		s.Gauge(first, gauged, ends, values, ones, 0.5, counts, Both(3))
		require("gauged", gauged, 56, -56, -56, 256, -512, 0, 16)
		require("reaches", ends, 4, 4, 4, 4, 4, 0, 0)

		// Sending 7/8 saves 3/4. Alone it costs 1, but a half beside a neighbour of 2. The third lane owes too much to reach it.
		copy(gauged[GroupLanes:], []int16{0, 128, 128})
		chosen, balances, ends := group[int16](), group[int16](0, 0, -512), group[int16](1, 1, 1, 1, 1, 1, 1)
		s.Choose(first, chosen, balances, ends, gauged, &[1 + Witnesses]int32{0, GroupLanes, GroupLanes},
			&[Witnesses / 2]Pair{Both(4096)}, &[5]Pair{Both(64), Both(8), Both(16)}, values, ones, 0.5, 0.4, Both(4))
		require("chosen", chosen, 0, -1, -1, 4, -MaxQuantised, 0, 0)
		require("ends", ends, 1, 4, 1, 4, 4, 1, 1)
		require("balances", balances, -16, 0, -272, 0)

		plane, sizes, leans := group[int16](), group[int16](), group[int16]()
		s.Rescale(first, plane, chosen, slices.Repeat([]int16{3}, GroupLanes), slices.Repeat([]int16{128}, GroupLanes), ends, Both(3))
		require("rescaled", plane, 0, -128, 0, 384, -384)
		s.Weigh(first, sizes, leans, plane, new([Taps]int32), &[SizeTaps + 2]Pair{0: {8192, 16384}, SizeTaps + 1: Both(5)},
			&[LeanTaps]Pair{Both(-8192)}, slices.Repeat([]int16{16384}, GroupLanes))
		require("sizes", sizes, 5, 37, 5, 101, 53)
		require("leans", leans, 0, 16, 0, -48, 48)

		// The second lane has size class 8, and lean class 2.
		symbols, signs := group[int16](), group[int16]()
		s.Classify(first, symbols, signs, chosen, sizes, leans, group[int16](4, 7), &[...]Pair{Both(4), Both(6), Both(7), Both(9), Both(15)}, new([2]Pair))
		require("symbols", symbols, 1*Magnitudes, (2*SizeClasses+8)*Magnitudes+1)
		require("signs", signs, 0, math.MinInt16+((2*SignSizes+2)*SignMagnitudes+1)*2+1)
	})
}

func TestReachingOutsideABufferPanics(t *testing.T) {
	words, floats, bytes := make([]int16, GroupLanes), make([]float32, 8*Lanes), make([]byte, 3*Lanes)
	for name, call := range map[string]func(Set){
		"short source":    func(s Set) { s.Grey(Lanes, bytes, bytes[1:]) },
		"partial vector":  func(s Set) { s.Grey(Lanes-1, bytes, bytes) },
		"long stride":     func(s Set) { s.Across(Lanes, floats, Lanes, floats, 9) },
		"negative stride": func(s Set) { s.Across(Lanes, floats, -1, floats, 8) },
		"late group":      func(s Set) { s.Rescale([]int32{2, 0}, words, words, words, words, words, Pair{}) },
		"negative place": func(s Set) {
			s.Weigh([]int32{0}, words, words, words, &[Taps]int32{5: -1}, new([SizeTaps + 2]Pair), new([LeanTaps]Pair), words)
		},
	} {
		func() {
			defer func() {
				if recover() == nil {
					t.Errorf("%s: no panic", name)
				}
			}()
			call(Best())
		}()
	}
}
