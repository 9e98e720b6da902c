package train

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/sparsight/sparsight/pkg/box"
	"github.com/sparsight/sparsight/pkg/nn"
)

func randomLevels(rng *rand.Rand, spread float64) []nn.Tensor {
	levels := []nn.Tensor{nn.NewTensor(nn.Shape{1, 8, 8, 16}), nn.NewTensor(nn.Shape{1, 4, 4, 16})}
	for _, level := range levels {
		nn.Normal(spread)(level, rng)
	}
	return levels
}

func TestLossGradientMatchesFiniteDifferences(t *testing.T) {
	const classes, step = 2, 1e-3
	rng := rand.New(rand.NewPCG(1, 2))
	levels, seeds, spare := randomLevels(rng, 0.3), randomLevels(rng, 1), randomLevels(rng, 1)
	targets := []target{
		{class: 0, box: box.Box{X0: 5, Y0: 7, X1: 31, Y1: 30}, oriented: &box.Oriented{Centre: box.Point{X: 17, Y: 19}, Length: 25, Width: 9, Angle: 1}},
		{class: 1, box: box.Box{X0: 30, Y0: 28, X1: 60, Y1: 61}},
		{class: 1, box: box.Box{X0: 20, Y0: 40, X1: 50, Y1: 64}, ignored: true},
	}
	matches := assign(levels, 0, classes, targets)
	cropLoss(levels, seeds, 0, classes, targets, matches, 0.5)
	for l, level := range levels {
		for i, v := range level.Data {
			lossAt := func(value float32) float64 {
				level.Data[i] = value
				return cropLoss(levels, spare, 0, classes, targets, matches, 0.5).Total()
			}
			slope := (lossAt(v+step) - lossAt(v-step)) / (2 * step)
			level.Data[i] = v
			// Complete IoU holds its α constant, which finite differences do not.
			if got := float64(seeds[l].Data[i]); math.Abs(got-slope) > 0.006+0.02*math.Abs(slope) {
				t.Fatalf("level %d, value %d (channel %d): gradient %v, finite differences %v", l, i, i%16, got, slope)
			}
		}
	}
}

func TestCompleteIoUByHand(t *testing.T) {
	// Squares of side 2, one unit apart on both axes: IoU 1/7, centres √2 apart, enclosing diagonal √18.
	loss, _ := completeIoULoss(box.Box{X1: 2, Y1: 2}, box.Box{X0: 1, Y0: 1, X1: 3, Y1: 3})
	if want := 1 - 1./7 + 2./18; math.Abs(loss-want) > 1e-6 {
		t.Fatalf("got %v, want %v", loss, want)
	}
}

func TestAssignmentPrefersTheBestPredictionAndSharesNone(t *testing.T) {
	levels := randomLevels(rand.New(rand.NewPCG(3, 4)), 0.3)
	exact := cell{0, 3, 3}
	copy(exact.in(levels, 0), []float32{1, 1, 1, 1})
	targets := []target{
		{box: exact.in(levels, 0).Box(0, exact.anchor())},
		{box: box.Box{X0: 10, Y0: 10, X1: 52, Y1: 50}},
		{box: box.Box{X0: 57, Y0: 1, X1: 59, Y1: 3}}, // holds no anchor
	}
	taken, perTarget := map[cell]match{}, make([]int, len(targets))
	for _, m := range assign(levels, 0, 1, targets) {
		if _, twice := taken[m.cell]; twice {
			t.Fatalf("%v is assigned twice", m.cell)
		}
		taken[m.cell] = m
		perTarget[m.target]++
	}
	if m := taken[exact]; m.target != 0 || m.weight < 0.999 {
		t.Errorf("the exact prediction got %+v", m)
	}
	for i, n := range perTarget {
		if n == 0 || n > anchorsPerObject {
			t.Errorf("target %d has %d predictions", i, n)
		}
	}
}
