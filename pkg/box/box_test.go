package box

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestOverlap(t *testing.T) {
	a := Box{0, 0, 4, 2}
	for _, c := range []struct {
		b, shared Box
		iou       float32
	}{
		{a, a, 1},
		{Box{2, 1, 7, 3}, Box{2, 1, 4, 2}, 2. / 16},
		{Box{4, 0, 8, 2}, Box{}, 0},
		{Box{9, 9, 12, 12}, Box{}, 0},
		{Box{3, 2, 1, 0}, Box{}, 0},
		{Box{float32(math.NaN()), 0, 4, 2}, Box{}, 0},
	} {
		if a.Intersect(c.b) != c.shared || IoU(a, c.b) != c.iou || IoU(c.b, a) != c.iou {
			t.Errorf("%v: shares %v, IoU %v", c.b, a.Intersect(c.b), IoU(a, c.b))
		}
	}
	if inverted := (Box{3, 2, 1, 0}); inverted.Area() != 0 || IoU(Box{}, Box{}) != 0 {
		t.Error("an empty box has an area or an overlap")
	}
}

func TestAround(t *testing.T) {
	if got := Around([]Point{{3, 5}, {-1, 7}, {2, 4}}); got != (Box{-1, 4, 3, 7}) || Around(nil) != (Box{}) {
		t.Errorf("got %v", got)
	}
}

// keep is Merge before the boxes move.
func (m *Merger) keep(d []Detection, maxIoU float32) []Detection {
	m.suppress(d, maxIoU)
	return m.kept
}

func TestSuppressedBoxesSuppressNothing(t *testing.T) {
	d := []Detection{
		{Box: Box{6, 0, 16, 10}, Score: 0.7}, {Box: Box{3, 0, 13, 10}, Score: 0.8},
		{Box: Box{0, 0, 10, 10}, Score: 0.9}, {Box: Box{0, 0, 10, 10}, Class: 1, Score: 0.7},
	}
	if got := new(Merger).keep(d, 0.5); !slices.Equal(got, []Detection{d[2], d[0], d[3]}) {
		t.Errorf("got %v", got)
	}
}

func suppressSlowly(d []Detection, maxIoU float32) (kept []Detection) {
	d = slices.Clone(d)
	slices.SortStableFunc(d, func(a, b Detection) int { return cmp.Compare(b.Score, a.Score) })
	for _, c := range d {
		if !slices.ContainsFunc(kept, func(k Detection) bool { return k.Class == c.Class && repeats(&c, &k, maxIoU) }) {
			kept = append(kept, c)
		}
	}
	return kept
}

// candidates come in clusters, with sizes over several octaves and many equal scores.
func candidates(random *rand.Rand, count int, side float32) []Detection {
	d := make([]Detection, count)
	var x, y, size float32
	for i := range d {
		if i%5 == 0 {
			x, y, size = (random.Float32()-0.5)*side, (random.Float32()-0.5)*side, float32(math.Exp2(1+7*random.Float64()))
		}
		reach := func() float32 { return float32(int(size * (0.2 + 0.5*random.Float32()))) }
		d[i] = Detection{Box: Box{x - reach(), y - reach(), x + reach(), y + reach()}, Class: random.IntN(2), Score: float32(random.IntN(50))}
		if i%3 > 0 {
			d[i].Oriented = Oriented{d[i].Box.Centre(), size, reach(), 7 * random.Float32()}
		}
	}
	return d
}

func TestSuppressAgreesWithTheQuadraticWay(t *testing.T) {
	var merger Merger
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		d := candidates(random, random.IntN(1200), float32(math.Exp2(4+8*random.Float64())))
		for _, odd := range []Box{{}, {5, 5, 1, 1}, {-1e18, -1e18, 1e18, 1e18}, {0, 0, 1e-20, 1e-20}, {0, 0, float32(math.Inf(1)), 9}} {
			d = append(d, Detection{Box: odd, Score: float32(random.IntN(50))})
		}
		original := slices.Clone(d)
		maxIoU := []float32{0, 0.05, 0.3, 0.5, 0.7, 0.95, 1}[seed%7]
		if got, want := merger.keep(d, maxIoU), suppressSlowly(d, maxIoU); !slices.Equal(got, want) {
			t.Errorf("seed %d: kept %d, want %d", seed, len(got), len(want))
		}
		if !slices.Equal(d, original) {
			t.Errorf("seed %d: the input was changed", seed)
		}
	}
}

func BenchmarkMerge(b *testing.B) {
	var merger Merger
	for _, count := range []int{1000, 100_000, 1_000_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			d := candidates(rand.New(rand.NewPCG(1, 0)), count, 40*float32(math.Sqrt(float64(count))))
			for b.Loop() {
				merger.Merge(d, 0.6)
			}
		})
	}
}
