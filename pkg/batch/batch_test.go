package batch

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sparsight/sparsight/pkg/box"
	"github.com/sparsight/sparsight/pkg/dataset"
	"github.com/sparsight/sparsight/pkg/eval"
	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/profile"
	"github.com/sparsight/sparsight/pkg/raster"
	"github.com/sparsight/sparsight/pkg/report"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

type capture struct{ out, err strings.Builder }

func (c *capture) console() Console { return Console{&c.out, &c.err, report.JSON} }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// folder holds a 64×48 image under each name, but text under those that start with "bad".
func folder(t *testing.T, names ...string) string {
	t.Helper()
	dir := t.TempDir()
	picture, err := raster.New(64, 48).PNG()
	must(t, err)
	for _, name := range names {
		data := picture
		if strings.HasPrefix(name, "bad") {
			data = []byte("not an image")
		}
		must(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
	}
	return dir
}

func listing(t *testing.T, dir string) (names []string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	must(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

var theShip = box.Box{X0: 4, Y0: 4, X1: 20, Y1: 30}

func fakePipeline() Local {
	return Local{
		Encoder: frame.NewEncoder(profile.Default()), ModelClasses: []string{"airplane", "ship"},
		Detect: func(context.Context, *sparsightv1.Frame, float32, func(frame.Progress)) ([]box.Detection, error) {
			return []box.Detection{{Box: theShip, Class: 1, Score: 0.9}, {Box: theShip, Class: 0, Score: 0.5}}, nil
		},
	}
}

func TestPolygonsReachJSONAndDOTAFiles(t *testing.T) {
	pipeline, out := fakePipeline(), filepath.Join(t.TempDir(), "new")
	pipeline.Detect = func(context.Context, *sparsightv1.Frame, float32, func(frame.Progress)) ([]box.Detection, error) {
		return []box.Detection{{Box: theShip, Class: 1, Score: 0.5, Oriented: theShip.Oriented()}}, nil
	}
	var c capture
	console := c.console()
	console.Format = report.JSON
	if _, err := Detect(t.Context(), console, Images([]string{folder(t, "a.png", "b c.png")}), pipeline, Outputs{DOTAFolder: out}); !errors.Is(err, FailedError{1, 2}) {
		t.Errorf("got %v, want one failed file", err)
	}
	ships, err := os.ReadFile(filepath.Join(out, "Task1_ship.txt"))
	must(t, err)
	if string(ships) != "a 0.5 20.00 4.00 20.00 30.00 4.00 30.00 4.00 4.00\n" || len(listing(t, out)) != 2 ||
		!strings.Contains(c.out.String(), `"box":[4,4,20,30],"polygon":[[20,4],[20,30],[4,30],[4,4]]`) {
		t.Errorf("got %q and %s", ships, &c.out)
	}
}

func TestEncodeGoesOnPastBadFilesAndClashes(t *testing.T) {
	in := folder(t, "a.png", "bad.png", "twin.png", "Twin.jpg", "z.v2.PNG", "notes.txt", "._a.png")
	empty, missing, out := t.TempDir(), filepath.Join(in, "missing.png"), filepath.Join(t.TempDir(), "new")
	var c capture
	err := Encode(t.Context(), c.console(), Images([]string{missing, in, empty}), fakePipeline().Encoding, out)
	if want := (FailedError{Failed: 5, Total: 7}); !errors.Is(err, want) {
		t.Errorf("got %v, want %v", err, want)
	}
	if got := listing(t, out); !slices.Equal(got, []string{"a.sps", "z.v2.sps"}) {
		t.Errorf("wrote %v", got)
	}
	for _, want := range []string{"missing.png", "bad.png", "twin.png: it has the same name", "Twin.jpg: it has the same name", empty} {
		if !strings.Contains(c.err.String(), want) {
			t.Errorf("the errors lack %q:\n%s", want, &c.err)
		}
	}
}

func TestTheLongestNameIsEncodedAndDrawn(t *testing.T) {
	name, out, pipeline := strings.Repeat("n", 251), t.TempDir(), fakePipeline()
	in := []string{folder(t, name+".png")}
	var c capture
	must(t, Encode(t.Context(), c.console(), Images(in), pipeline.Encoding, out))
	_, err := Detect(t.Context(), c.console(), Images(in), pipeline, Outputs{DrawFolder: out})
	must(t, err)
	if got := listing(t, out); !slices.Equal(got, []string{name + ".png", name + ".sps"}) {
		t.Errorf("wrote %v", got)
	}
}

func TestAFramesNameCannotChooseWhereItIsDrawn(t *testing.T) {
	dir, pipeline := t.TempDir(), fakePipeline()
	encoded, err := pipeline.Encoder.Encode(raster.New(40, 30), frame.Header{Name: "../outside"}, frame.Options{})
	must(t, err)
	data, err := frame.Marshal(encoded.Frame)
	must(t, err)
	must(t, os.WriteFile(filepath.Join(dir, "...sps"), data, 0o600))
	var c capture
	_, err = Detect(t.Context(), c.console(), ImagesAndFrames([]string{filepath.Join(dir, "...sps")}), pipeline, Outputs{DrawFolder: filepath.Join(dir, "drawn"), Profile: profile.Default()})
	must(t, err)
	if got := listing(t, dir); !slices.Equal(got, []string{"...sps", "drawn"}) {
		t.Errorf("the folder holds %v", got)
	}
	if canvas, err := raster.Open(filepath.Join(dir, "drawn", "...png")); err != nil || canvas.Width != 40 {
		t.Errorf("the canvas: %v", err)
	}
}

func TestDrawingNeverOverwritesItsImage(t *testing.T) {
	dir := folder(t, "a.png")
	before, err := os.ReadFile(filepath.Join(dir, "a.png"))
	must(t, err)
	var c capture
	if _, err := Detect(t.Context(), c.console(), Images([]string{dir}), fakePipeline(), Outputs{DrawFolder: dir + "/."}); err == nil {
		t.Error("no error")
	}
	if after, _ := os.ReadFile(filepath.Join(dir, "a.png")); !slices.Equal(before, after) {
		t.Error("the image changed")
	}
}

func TestDrawingReplacesOnlyItsOwnPictures(t *testing.T) {
	images, out := folder(t, "a.png", "b.png"), folder(t, "a.png")
	before, err := os.ReadFile(filepath.Join(out, "a.png"))
	must(t, err)
	for range 2 {
		var c capture
		if _, err := Detect(t.Context(), c.console(), Images([]string{images}), fakePipeline(), Outputs{DrawFolder: out}); !errors.Is(err, FailedError{1, 2}) {
			t.Errorf("got %v, want one failed file", err)
		}
		if after, _ := os.ReadFile(filepath.Join(out, "a.png")); !slices.Equal(before, after) {
			t.Error("the user's file changed")
		}
		_, err = raster.Open(filepath.Join(out, "b.png"))
		must(t, err)
	}
}

func TestRunOverlapsYetKeepsOrderAndStopsAtAFatalError(t *testing.T) {
	inputs := []Input{{Path: "0"}, {Path: "1"}, {Path: "2"}, {Path: "3"}}
	secondStarted, broken := make(chan struct{}), errors.New("broken")
	var finished []string
	var c capture
	err := run(t.Context(), c.console(), inputs, func(_ context.Context, in Input) (string, error) {
		switch in.Path {
		case "0":
			<-secondStarted
		case "1":
			close(secondStarted)
		case "2":
			return "", fatal(broken)
		}
		return in.Path, nil
	}, func(_ int, path string) error {
		finished = append(finished, path)
		return nil
	})
	if !errors.Is(err, broken) || !slices.Equal(finished, []string{"0", "1"}) {
		t.Errorf("finished %v with %v", finished, err)
	}
}

func TestEvaluateMatchesClassesByNameAndCountsAFailedImageAsMissed(t *testing.T) {
	dir := folder(t, "a.png", "resized.png")
	ship := []dataset.Object{{Class: 0, Box: theShip}}
	set := &dataset.Set{Classes: []string{"Ship"}, CategoryIDs: []int64{7}, Samples: []dataset.Sample{
		{ID: 1, Path: filepath.Join(dir, "a.png"), Width: 64, Height: 48, Objects: ship},
		{ID: 2, Path: filepath.Join(dir, "resized.png"), Width: 128, Height: 96, Objects: ship},
	}}
	var c capture
	saved := filepath.Join(dir, "found.json")
	if err := Evaluate(t.Context(), c.console(), set, fakePipeline(), eval.Options{}, saved); !errors.Is(err, FailedError{1, 2}) {
		t.Errorf("got %v, want one failed file", err)
	}
	var scores eval.Report
	must(t, json.Unmarshal([]byte(c.out.String()), &scores))
	// Full precision up to recall 0.5, which is 51 of COCO's 101 points.
	if math.Abs(scores.MAP50-51.0/101) > 1e-9 || scores.MissingImages != 1 {
		t.Errorf("got %+v", scores)
	}
	data, err := os.ReadFile(saved)
	must(t, err)
	var results []struct {
		Image    int `json:"image_id"`
		Category int `json:"category_id"`
	}
	must(t, json.Unmarshal(data, &results))
	if len(results) != 1 || results[0].Image != 1 || results[0].Category != 7 {
		t.Errorf("saved %s", data)
	}
}
