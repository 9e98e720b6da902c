package box

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestMergeByHand(t *testing.T) {
	got := new(Merger).Merge([]Detection{
		{Box: Box{0, 0, 30, 30}, Score: 0.5},
		{Box: Box{100, 0, 130, 30}, Score: 0.4},
		{Box: Box{3, 0, 33, 36}, Score: 0.25},   // half the weight, so it pulls a third of the way
		{Box: Box{-4, 0, 26, 30}, Score: 0.125}, // too weak for a say
		{Box: Box{1, 1, 31, 31}, Score: 0.3, Class: 1},
	}, 0.5)
	want := []Detection{
		{Box: Box{1, 0, 31, 32}, Score: 0.5}, {Box: Box{100, 0, 130, 30}, Score: 0.4}, {Box: Box{1, 1, 31, 31}, Score: 0.3, Class: 1},
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func TestOrientedBoxesVoteWhicheverSideIsCalledTheLength(t *testing.T) {
	upright := Box{0, 0, 60, 60}
	got := new(Merger).Merge([]Detection{
		{Box: upright, Score: 0.5, Oriented: Oriented{Point{30, 30}, 60, 20, 0.77}},
		{Box: upright, Score: 0.25, Oriented: Oriented{Point{33, 30}, 23, 54, 0.83 - math.Pi/2}},
		{Box: upright, Score: 0.4},
	}, 0.5)
	if want := (Oriented{Point{31, 30}, 58, 21, 0.79}); len(got) != 1 || OrientedIoU(got[0].Oriented, want) < 0.9999 {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestShipsMooredSideBySideAllSurvive(t *testing.T) {
	const ships = 12
	rng := rand.New(rand.NewPCG(1, 2))
	for degrees := 0; degrees < 180; degrees += 5 {
		first := Oriented{Point{500, 500}, 120, 14, float32(degrees) * math.Pi / 180}
		var turned, upright []Detection
		for i := range 8 * ships {
			noise := func() float32 { return 2*rng.Float32() - 1 }
			o := first.beside(float64(i%ships)).plus(Oriented{Point{noise(), noise()}, 4 * noise(), noise(), noise() / 50}, 1)
			corners := o.Corners()
			d := Detection{Box: Around(corners[:]), Score: 0.7 + noise()/5}
			upright, d.Oriented = append(upright, d), o
			turned = append(turned, d)
		}
		got := new(Merger).Merge(turned, 0.55)
		for i := range ships {
			if !slices.ContainsFunc(got, func(d Detection) bool { return OrientedIoU(d.Oriented, first.beside(float64(i))) > 0.85 }) || len(got) != ships {
				t.Fatalf("at %d°, ship %d is not one of %d", degrees, i, len(got))
			}
		}
		if degrees == 45 && len(new(Merger).Merge(upright, 0.55)) >= ships {
			t.Error("upright boxes alone would have done")
		}
	}
}
