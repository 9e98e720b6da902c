package scale

import (
	"image"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/sparsight/sparsight/pkg/box"
	"github.com/sparsight/sparsight/pkg/engine/cpu"
	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/profile"
	"github.com/sparsight/sparsight/pkg/scene"
)

func TestSetsAreReadAsTheyAreWritten(t *testing.T) {
	for s := Set(1); s <= All; s++ {
		if got, err := ParseSet(s.String()); got != s || err != nil {
			t.Errorf("%v became %v, %v", s, got, err)
		}
	}
	for text, want := range map[string]Set{"auto": 0, "all": All, "native": Only(Native), "1/2, 2": Only(Double) | Only(Half)} {
		if got, err := ParseSet(text); got != want || err != nil {
			t.Errorf("%q became %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "3", "1,", "1/16"} {
		if _, err := ParseSet(text); err == nil {
			t.Errorf("%q passed", text)
		}
	}
}

func TestNearestLevelAndIndex(t *testing.T) {
	for zoom, want := range map[float64]Level{40: Double, 1.5: Double, 1.4: Native, 0.72: Native, 0.7: Half, 0.25: Quarter, 1e-9: Eighth} {
		if got := Nearest(zoom); got != want {
			t.Errorf("zoom %v: level %v, not %v", zoom, got, want)
		}
	}
	if low, high := Index(WindowSide/64), Index(WindowSide); low != 0 || high != Bins {
		t.Errorf("the index runs from %v to %v", low, high)
	}
}

func TestTheBuiltInSelectorFitsTheProfileAndSurvivesAFile(t *testing.T) {
	s, path := must(Default()), filepath.Join(t.TempDir(), "selector")
	if n := s.Parameters(); n < 750_000 || n > 900_000 || !s.Fits(profile.Default()) || s.Ranges == nil {
		t.Errorf("%d parameters, projection %s, %d ranges", n, s.projection, len(s.Ranges))
	}
	other := profile.Default().Projection.Clone()
	if other.Rows[0][300]++; s.Fits(profile.New(other)) || !s.Fits(profile.New(profile.Default().Projection)) {
		t.Error("it must fit its projection with any tables, and no other")
	}
	if err := s.Save(path); err != nil {
		t.Fatal(err)
	}
	if !reflect.DeepEqual(must(Load(path)), s) {
		t.Error("the file changed the selector")
	}
}

// It would hang if the second survey waited for the first plan.
func TestABusyScoutSurveysWithItsNextPlan(t *testing.T) {
	const side = 512
	encoded := must(frame.NewEncoder(profile.Default()).Encode(scene.Draw(1, side, side).Image, frame.Header{}, frame.Options{}))
	decoded, scout := must(frame.Decode(encoded.Frame, profile.Default(), 1)), must(NewScout(must(Default()), cpu.New(2), cpu.New(1)))
	defer scout.Close()
	var charts [2]Chart
	for i := range charts {
		if err := scout.Survey(&charts[i], decoded, image.Rect(0, 0, side, side)); err != nil {
			t.Fatal(err)
		}
		scout.posts[i].Lock()
	}
	if len(charts[0].landmarks) == 0 || !slices.Equal(charts[0].landmarks, charts[1].landmarks) {
		t.Errorf("the plans found %d and %d landmarks, which must be the same", len(charts[0].landmarks), len(charts[1].landmarks))
	}
}

func sureOf(bin int) []float32 {
	logits := slices.Repeat([]float32{-9}, Bins)
	logits[bin] = 3
	return logits
}

func TestTheNativeLevelIsGivenUpOnlyNearLargeFamiliarObjects(t *testing.T) {
	area, far := image.Rect(0, 0, 8*WindowSide, WindowSide), image.Rect(7*WindowSide, 0, 8*WindowSide, WindowSide)
	object := image.Rect(96, 96, 192, 192)
	for _, test := range []struct {
		bin    int
		priors Priors
		want   Set
	}{
		{UsualBin, Priors{Familiar: true}, Only(Native)},
		{UsualBin - 10, Priors{Familiar: true}, Only(Double) | Only(Native)},
		{UsualBin + 20, Priors{Familiar: true}, Span(Half, Quarter)},
		{UsualBin + 20, Priors{}, Span(Native, Quarter)},
		{UsualBin + 20, Priors{Familiar: true, Whole: Only(Native)}, Span(Native, Quarter)},
	} {
		var c Chart
		c.reset(area)
		for i := range 9 {
			c.add(image.Pt(3+i%3, 3+i/3), sureOf(test.bin))
		}
		c.Choose(test.priors)
		if got, elsewhere := c.Needs(object), c.Needs(far); got != test.want || elsewhere != Only(Native) {
			t.Errorf("%+v: levels %v, and %v far away", test, got, elsewhere)
		}
		if weight := c.Weight(Native, box.Point{X: float32(object.Min.X), Y: float32(object.Min.Y)}); (weight == 1) != test.want.Has(Native) {
			t.Errorf("%+v: the native level's weight is %v", test, weight)
		}
	}
}

func TestTheNativeLevelReturnsUnlessASmallerOneFindsSomething(t *testing.T) {
	object := image.Rect(96, 96, 192, 192)
	near, far := box.Box{X0: 96, Y0: 96, X1: 192, Y1: 192}, box.Box{X0: 7 * WindowSide, X1: 7*WindowSide + 96, Y1: 96}
	for _, test := range []struct {
		found  []box.Detection
		native bool
	}{
		{nil, true},
		{[]box.Detection{{Box: near, Score: 0.4}}, true},
		{[]box.Detection{{Box: far, Score: 0.9}}, true},
		{[]box.Detection{{Box: near, Score: 0.9}}, false},
	} {
		var c Chart
		c.reset(image.Rect(0, 0, 8*WindowSide, WindowSide))
		for i := range 9 {
			c.add(image.Pt(3+i%3, 3+i/3), sureOf(UsualBin+20))
		}
		if c.Choose(Priors{Familiar: true}); !c.Ousts() {
			t.Fatal("large objects did not oust the native level")
		}
		if c.Confirm(test.found); c.Needs(object).Has(Native) != test.native || c.Ousts() == test.native {
			t.Errorf("after %v, the levels are %v", test.found, c.Needs(object))
		}
	}
}

func TestPartsCoverEveryLandmarkOnce(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	var c Chart
	for range 200 {
		c.reset(image.Rect(0, 0, 1+rng.IntN(3000), 1+rng.IntN(3000)).Add(image.Pt(64, 320)))
		cells := make([]image.Point, 1+rng.IntN(1<<rng.IntN(9)))
		for i := range cells {
			cells[i] = image.Pt(rng.IntN(c.cells.X), rng.IntN(c.cells.Y))
			c.add(cells[i], sureOf(Bins-1))
		}
		c.Choose(Priors{})
		parts := c.AppendParts(nil, Only(Eighth))
		for _, cell := range cells {
			if holders := slices.DeleteFunc(slices.Clone(parts), func(r image.Rectangle) bool { return !cell.Mul(CellSide).Add(c.area.Min).In(r) }); len(holders) != 1 {
				t.Fatalf("cell %v is in %v", cell, holders)
			}
		}
		if len(cells) == 1 && max(parts[0].Dx(), parts[0].Dy()) > CellSide {
			t.Fatalf("one landmark takes %v", parts)
		}
	}
}
