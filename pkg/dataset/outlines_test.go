package dataset

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/sparsight/sparsight/pkg/box"
)

func TestUprightClasses(t *testing.T) {
	b, slanted := box.Box{X1: 9, Y1: 4}, []box.Point{{X: 1}, {X: 9, Y: 1}, {X: 8, Y: 4}, {Y: 3}}
	corners := b.Corners()
	objects := slices.Concat(
		[]Object{{Class: 0, Box: b}, {Class: 0, Outline: slanted}, {Class: 1, Box: b}, {Class: 1, Outline: slanted, Crowd: true}},
		[]Object{{Class: 2, Box: b, Outline: corners[:]}, {Class: 3, Outline: slanted}}, slices.Repeat([]Object{{Class: 3, Box: b}}, 10))
	set := Set{Classes: []string{"outlined", "boxes", "boxes as polygons", "seldom outlined", "absent"}, Samples: []Sample{{Objects: objects}}}
	if got := set.UprightClasses(); !slices.Equal(got, set.Classes[1:]) {
		t.Errorf("got %q", got)
	}
}

func TestRealRotatedLabelsGiveOutlines(t *testing.T) {
	data := os.Getenv("SPARSIGHT_DATA")
	if data == "" {
		t.Skip("SPARSIGHT_DATA is not set")
	}
	for path, rotated := range map[string]bool{
		"dota": true, "dior/Annotations_oriented": true, "hrsc2016": true, "dior/Annotations": false, "kitti": false,
	} {
		set, err := LoadLabels(filepath.Join(data, "label-formats", path))
		check(t, err)
		if upright := set.UprightClasses(); (len(upright) < len(set.Classes)) != rotated {
			t.Errorf("%s: of %q, %q are upright", path, set.Classes, upright)
		}
		for _, sample := range set.Samples {
			for _, o := range sample.Objects {
				if corners := o.Rectangle().Corners(); (len(o.Outline) == 4) != rotated || box.IoU(box.Around(corners[:]), o.Box) < 0.5 {
					t.Errorf("%s: %+v", path, o)
				}
			}
		}
	}
}
