package eval

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sparsight/sparsight/pkg/box"
	"github.com/sparsight/sparsight/pkg/dataset"
)

// strip is a box 10 high, so that overlaps can be worked out along x alone.
func strip(x0, x1 float32) box.Box { return box.Box{X0: x0, X1: x1, Y1: 10} }

func found(x0, x1, score float32) box.Detection {
	return box.Detection{Box: strip(x0, x1), Score: score}
}

func TestWorkedCases(t *testing.T) {
	one := []dataset.Object{{Box: strip(0, 100)}}
	two := []dataset.Object{{Box: strip(0, 100)}, {Box: strip(200, 300)}}
	for name, c := range map[string]struct {
		truth       []dataset.Object
		found       []box.Detection
		limit       int
		ap50, ap595 float64
	}{
		"perfect":                          {one, []box.Detection{found(0, 100, 1)}, 0, 1, 1},
		"nothing found":                    {one, nil, 0, 0, 0},
		"nothing labelled":                 {nil, []box.Detection{found(0, 100, 1)}, 0, 0, 0},
		"IoU 0.5 passes one threshold":     {one, []box.Detection{found(0, 50, 1)}, 0, 1, 0.1},
		"IoU 0.77 passes six":              {one, []box.Detection{found(0, 77, 1)}, 0, 1, 0.6},
		"half found reaches 51 points":     {two, []box.Detection{found(0, 100, 1)}, 0, 51. / 101, 51. / 101},
		"a tie keeps its order":            {one, []box.Detection{found(500, 600, 1), found(0, 100, 1)}, 0, 0.5, 0.5},
		"the limit drops the worse":        {one, []box.Detection{found(0, 100, 0.5), found(500, 600, 1)}, 1, 0, 0},
		"a class outside the set is unfit": {one, []box.Detection{{Box: strip(0, 100), Class: -1, Score: 1}}, 0, 0, 0},
		"a duplicate is a false alarm": {
			two, []box.Detection{found(0, 100, 0.9), found(0, 100, 0.8), found(200, 300, 0.7)}, 0,
			(51 + 50*2./3) / 101, (51 + 50*2./3) / 101,
		},
		"a difficult object excuses itself, but not a box inside it": {
			[]dataset.Object{{Box: strip(500, 900), Crowd: true, Difficult: true}, {Box: strip(0, 100)}},
			[]box.Detection{found(500, 900, 0.9), found(600, 610, 0.8), found(0, 100, 0.7)}, 0, 0.5, 0.5,
		},
		"a crowd absorbs many, but not a hit": {
			[]dataset.Object{{Box: strip(0, 900), Crowd: true}, {Box: strip(0, 100)}},
			[]box.Detection{found(500, 510, 0.9), found(600, 610, 0.8), found(0, 77, 0.7)}, 0, 1, 0.6,
		},
	} {
		set := &dataset.Set{Classes: []string{"ship", "unlabelled"}, Samples: []dataset.Sample{{Objects: c.truth}}}
		scorer := NewScorer(set, Options{MaxDetections: c.limit})
		scorer.Add(0, c.found, 0)
		if r := scorer.Report(); !(math.Abs(r.MAP50-c.ap50) < 1e-12 && math.Abs(r.MAP5095-c.ap595) < 1e-12) {
			t.Errorf("%s: got %v and %v, want %v and %v", name, r.MAP50, r.MAP5095, c.ap50, c.ap595)
		}
	}
}

func TestOutputs(t *testing.T) {
	truth := []dataset.Object{{Box: strip(0, 100)}}
	scorer := NewScorer(&dataset.Set{
		Classes: []string{"ship", "storage_tank"}, CategoryIDs: []int64{7, 9},
		Samples: []dataset.Sample{
			{ID: 40, Width: 100, Height: 100, Objects: truth},
			{ID: 2, TextID: "P01", Width: 300, Height: 100},
			{ID: 3, Width: 999, Height: 999, Objects: truth},
		},
	}, Options{MaxDetections: 1})
	scorer.Add(0, []box.Detection{found(1, 2, 0.1), found(0, 100, 0.9)}, 700)
	scorer.Add(1, []box.Detection{{Box: strip(2.5, 4), Class: 1, Score: 0.25}}, 300)
	var text strings.Builder
	if err := scorer.Report().WriteTable(&text); err != nil {
		t.Fatal(err)
	}
	if err := scorer.WriteCOCO(&text); err != nil {
		t.Fatal(err)
	}
	want := `class         objects   AP50  AP50:95  VOC07  VOC12
ship                2   50.5     50.5   54.5   50.0
storage_tank        0      -        -      -      -
all (mAP)           2   50.5     50.5   54.5   50.0

Images: 2, in 1000 bytes (0.2000 bits per pixel)
Images without a result, whose objects count as missed: 1
COCO's limit on detections per image and class: 1, which left out 1
[{"image_id":40,"category_id":7,"bbox":[0,0,100,10],"score":0.9},` +
		`{"image_id":40,"category_id":7,"bbox":[1,0,1,10],"score":0.1},` +
		`{"image_id":"P01","category_id":9,"bbox":[2.5,0,1.5,10],"score":0.25}]` + "\n"
	if diff := cmp.Diff(want, text.String()); diff != "" {
		t.Error(diff)
	}
}

func TestMatchClasses(t *testing.T) {
	got, err := MatchClasses([]string{"ship", "storage_tank", "bridge", "tennis_court"}, []string{"Tennis Court", "storage-tank", "Ship", "ship"})
	if err != nil || !slices.Equal(got, []int{3, 1, -1, 0}) {
		t.Errorf("got %v, %v", got, err)
	}
	for want, set := range map[string][]string{"share no class": {"boat"}, "matches both": {"Ship", "SHIP"}} {
		if _, err := MatchClasses([]string{"ship"}, set); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v", set, err)
		}
	}
}
