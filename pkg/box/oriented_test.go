package box

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestSmallestAroundRecoversARectangle(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		want := Oriented{Point{rng.Float32() * 500, rng.Float32() * 500}, 5 + rng.Float32()*90, 5 + rng.Float32()*90, rng.Float32() * 7}
		corners := want.Corners()
		points := append(corners[:], want.Centre, corners[1])
		rng.Shuffle(len(points), func(i, j int) { points[i], points[j] = points[j], points[i] })
		for _, got := range SmallestAround(points).Corners() {
			near := func(p Point) bool { return math.Hypot(float64(p.X-got.X), float64(p.Y-got.Y)) < 0.02 }
			if !slices.ContainsFunc(corners[:], near) {
				t.Fatalf("corner %v is not one of %v", got, want)
			}
		}
	}
}

func TestSmallestAroundAPointAndALine(t *testing.T) {
	if got := SmallestAround([]Point{{3, 4}, {3, 4}}); got != (Oriented{Centre: Point{3, 4}}) {
		t.Errorf("a point gives %v", got)
	}
	if got := SmallestAround([]Point{{0, 0}, {3, 4}, {6, 8}}); math.Abs(float64(got.Length-10)) > 1e-5 || got.Width > 1e-5 {
		t.Errorf("a line gives %v", got)
	}
}

func TestCornersRunClockwiseFromALongSide(t *testing.T) {
	if got := (Detection{Oriented: Oriented{Point{10, 20}, 2, 8, 0}}).Scaled(2).Polygon(); !slices.Equal(got, []float32{22, 32, 22, 48, 18, 48, 18, 32}) {
		t.Errorf("got %v", got)
	}
}

func TestWithinKeepsTheAngle(t *testing.T) {
	o := Oriented{Point{}, 100, 10, math.Pi / 4}
	// The edge x = 0 cuts its sides 5 before and 5 after its centre.
	want := Oriented{Point{22.5 / math.Sqrt2, 22.5 / math.Sqrt2}, 55, 10, math.Pi / 4}
	if got := o.Within(Box{0, -99, 99, 99}); OrientedIoU(got, want) < 0.9999 || OrientedIoU(o.Within(Box{-99, -99, 99, 99}), o) < 0.9999 {
		t.Errorf("got %v, want %v", got, want)
	}
}
