package eval

import (
	"math"
	"strings"
	"testing"

	"github.com/sparsight/sparsight/pkg/box"
	"github.com/sparsight/sparsight/pkg/dataset"
)

func score(options Options, truth []dataset.Object, detections ...box.Detection) *Scorer {
	scorer := NewScorer(&dataset.Set{Classes: []string{"ship"}, CategoryIDs: []int64{1}, Samples: []dataset.Sample{{Objects: truth}}}, options)
	scorer.Add(0, detections, 0)
	return scorer
}

func TestVOCByHand(t *testing.T) {
	first, second := dataset.Object{Box: strip(0, 100)}, dataset.Object{Box: strip(200, 300)}
	neighbour, hard := dataset.Object{Box: strip(20, 120)}, dataset.Object{Box: strip(20, 120), Crowd: true, Difficult: true}
	for name, c := range map[string]struct {
		truth        []dataset.Object
		found        []box.Detection
		voc07, voc12 float64
	}{
		"IoU 0.5 is too little":     {[]dataset.Object{first}, []box.Detection{found(0, 50, 1)}, 0, 0},
		"half reaches six recalls":  {[]dataset.Object{first, second}, []box.Detection{found(0, 51, 1)}, 6. / 11, 0.5},
		"hit, repeat, hit":          {[]dataset.Object{first, second}, []box.Detection{found(0, 100, 0.9), found(0, 99, 0.8), found(200, 300, 0.7)}, (6 + 5*2./3) / 11, (1 + 2./3) / 2},
		"a miss first":              {[]dataset.Object{first, second}, []box.Detection{found(500, 600, 0.9), found(0, 100, 0.8), found(200, 300, 0.7)}, 2. / 3, 2. / 3},
		"no second choice":          {[]dataset.Object{first, neighbour}, []box.Detection{found(0, 100, 0.9), found(5, 105, 0.8)}, 6. / 11, 0.5},
		"difficult, found twice":    {[]dataset.Object{hard, second}, []box.Detection{found(20, 120, 0.9), found(20, 119, 0.8), found(200, 300, 0.7)}, 1, 1},
		"difficult, and nearer":     {[]dataset.Object{first, hard}, []box.Detection{found(15, 115, 0.9)}, 0, 0},
		"difficult excuses no part": {[]dataset.Object{hard, second}, []box.Detection{found(20, 30, 0.9), found(200, 300, 0.7)}, 0.5, 0.5},
		"a crowd excuses, only":     {[]dataset.Object{{Box: strip(0, 900), Crowd: true}, first}, []box.Detection{found(500, 510, 0.9), found(0, 90, 0.7)}, 1, 1},
	} {
		for _, oriented := range []bool{false, true} {
			got := score(Options{MaxDetections: 1, Oriented: oriented}, c.truth, c.found...).Report()
			if math.Abs(got.VOC07-c.voc07) > 1e-12 || math.Abs(got.VOC12-c.voc12) > 1e-12 {
				t.Errorf("%s, oriented %v: got %v and %v, want %v and %v", name, oriented, got.VOC07, got.VOC12, c.voc07, c.voc12)
			}
		}
	}
}

func TestOrientedScoresTellHeadingsApart(t *testing.T) {
	// A hull with a pointed bow, whose smallest rectangle is 100 × 10 along (3, 4).
	outline := []box.Point{{X: 4, Y: -3}, {X: 58, Y: 69}, {X: 60, Y: 80}, {X: 50, Y: 75}, {X: -4, Y: 3}}
	truth, angle := []dataset.Object{{Box: box.Around(outline), Outline: outline}}, float32(math.Atan2(4, 3))
	for name, c := range map[string]struct {
		oriented   box.Oriented
		ap50, mean float64
	}{
		"exact":              {box.Oriented{Centre: box.Point{X: 30, Y: 40}, Length: 100, Width: 10, Angle: angle}, 1, 1},
		"IoU 0.72":           {box.Oriented{Centre: box.Point{X: 30, Y: 40}, Length: 72, Width: 10, Angle: angle}, 1, 0.5},
		"the other diagonal": {box.Oriented{Centre: box.Point{X: 30, Y: 40}, Length: 100, Width: 10, Angle: -angle}, 0, 0},
		"none":               {},
	} {
		d := box.Detection{Box: truth[0].Box, Score: 1, Oriented: c.oriented}
		scorer := score(Options{Oriented: true}, truth, d)
		if got := scorer.Report(); got.MAP50 != c.ap50 || got.VOC12 != c.ap50 || got.MAP5095 != c.mean || score(Options{}, truth, d).Report().MAP5095 != 1 {
			t.Errorf("%s: got %+v", name, got)
		}
		var saved strings.Builder
		check(t, scorer.WriteCOCO(&saved))
		if strings.Contains(saved.String(), `"segmentation":[[`) != (name != "none") {
			t.Errorf("%s: saved %s", name, &saved)
		}
	}
}
