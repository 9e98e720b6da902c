package dataset

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

type tally struct{ Objects, Difficult, Edges float64 }

type summary struct {
	Files   int
	Classes map[string]tally
}

func summarise(set *Set) summary {
	s := summary{len(set.Samples), map[string]tally{}}
	for _, sample := range set.Samples {
		for _, o := range sample.Objects {
			if o.Crowd && !o.Difficult {
				continue
			}
			name, width, height := set.Classes[o.Class], 1.0, 1.0
			if set.Format == YOLO || set.Format == NWPU {
				name = fmt.Sprint(set.CategoryIDs[o.Class])
			}
			if set.Format == YOLO {
				width, height = float64(sample.Width), float64(sample.Height)
			}
			t := s.Classes[name]
			if t.Objects++; o.Difficult {
				t.Difficult++
			}
			t.Edges += float64(o.Box.X0+3*o.Box.X1)/width + float64(2*o.Box.Y0+4*o.Box.Y1)/height
			s.Classes[name] = t
		}
	}
	return s
}

func TestRealLabelsAgreeWithAnotherCount(t *testing.T) {
	data, python := os.Getenv("SPARSIGHT_DATA"), os.Getenv("SPARSIGHT_PYTHON")
	if data == "" || python == "" {
		t.Skip("SPARSIGHT_DATA or SPARSIGHT_PYTHON is not set")
	}
	for _, c := range []struct {
		format        Format
		given, labels string
		hasImages     bool
	}{
		{VOC, "label-formats/dior", "Annotations", true},
		{VOC, "label-formats/dior/Annotations_oriented", ".", true},
		{DOTA, "label-formats/dota", "labelTxt", true},
		{DOTA, "label-formats/dota/labels_without_images", ".", false},
		{HRSC, "label-formats/hrsc2016", "Annotations", false},
		{KITTI, "label-formats/kitti", "label_2", true},
		{YOLO, "label-formats/yolo/data.yaml", "../labels", true},
		{NWPU, "nwpu-vhr10/ground_truth", ".", true},
	} {
		given := filepath.Join(data, c.given)
		set, err := Load(given, "")
		if !c.hasImages {
			wantError(t, err, "name the images' folder")
			set, err = LoadLabels(given)
		}
		check(t, err)
		output, err := exec.CommandContext(t.Context(), python, "../../tests/peers/count_labels.py", string(c.format), filepath.Join(given, c.labels)).Output()
		check(t, err)
		var want summary
		check(t, json.Unmarshal(output, &want))
		if diff := cmp.Diff(want, summarise(set), cmpopts.EquateApprox(1e-6, 0)); diff != "" || set.Format != c.format {
			t.Errorf("%s, read as %s:\n%s", c.given, set.Format, diff)
		}
		var objects float64
		for _, class := range want.Classes {
			objects += class.Objects
		}
		t.Logf("%s: %d files, %g objects; %q", c.given, want.Files, objects, set.Notes)
		if c.hasImages {
			_, err = set.Samples[len(set.Samples)-1].Open()
			check(t, err)
		}
	}
}
