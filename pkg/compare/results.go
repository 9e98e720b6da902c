package compare

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"

	"github.com/sparsight/sparsight/pkg/dataset"
	"github.com/sparsight/sparsight/pkg/eval"
	"github.com/sparsight/sparsight/pkg/model"
)

const resultsVersion = 1

// Results is what results.json holds.
type Results struct {
	Version int      `json:"version"`
	Curves  []Curve  `json:"curves"`
	Savings []Saving `json:"savings"`
}

// Curve is one contender's measurements.
type Curve struct {
	Version int    `json:"version"`
	Name    string `json:"name"`
	// Model, Labels and Libraries identify the detector, the validation set and the codecs that the points hold for.
	Model     string  `json:"model"`
	Labels    string  `json:"labels"`
	Libraries string  `json:"libraries,omitempty"`
	Training  string  `json:"training"`
	Points    []Point `json:"points"`

	contender contender
}

// Point is the scores at one step or quality.
type Point struct {
	Setting float64 `json:"setting"`
	// ContainerBytes is the part of a rival's Bytes that both ends of a link could agree on beforehand.
	ContainerBytes int64 `json:"container_bytes"`
	eval.Report
}

// bareBitsPerPixel leaves out the container.
func (p Point) bareBitsPerPixel() float64 {
	return p.BitsPerPixel * (1 - float64(p.ContainerBytes)/float64(p.Bytes))
}

// digest covers the labels and the images' content, but not where they lie.
func digest(set *dataset.Set) (string, error) {
	h := sha256.New()
	fmt.Fprintf(h, "%q", set.Classes)
	for _, sample := range set.Samples {
		data, err := os.ReadFile(sample.Path)
		if err != nil {
			return "", err
		}
		fmt.Fprintln(h, sha256.Sum256(data))
		for _, object := range sample.Objects {
			fmt.Fprintln(h, object.Class, object.Box, object.Crowd, object.Difficult)
		}
	}
	return hex.EncodeToString(h.Sum(nil)[:8]), nil
}

func (r comparison) curvePath(c contender) string { return filepath.Join(r.Dir, c.name+".points.json") }

// loadCurve returns a curve with those of its saved points that still hold.
func (r comparison) loadCurve(c contender, m *model.Model) (Curve, error) {
	curve := Curve{Version: resultsVersion, Name: c.name, Model: m.ID(), Labels: r.labels, Training: m.Training, contender: c}
	data, err := os.ReadFile(r.curvePath(c))
	if errors.Is(err, fs.ErrNotExist) {
		return curve, nil
	}
	var saved Curve
	if err == nil {
		err = json.Unmarshal(data, &saved)
	}
	if err != nil {
		return curve, fmt.Errorf("%s: %w", r.curvePath(c), err)
	}
	if saved.Version == curve.Version && saved.Model == curve.Model && saved.Labels == curve.Labels {
		curve.Libraries = saved.Libraries
		curve.Points = slices.DeleteFunc(saved.Points, func(p Point) bool { return !slices.Contains(c.ladder, p.Setting) })
		slices.SortFunc(curve.Points, func(a, b Point) int { return cmp.Compare(a.BitsPerPixel, b.BitsPerPixel) })
	}
	return curve, nil
}

// gather reads every curve in the folder, whichever run measured it.
func (r comparison) gather() (*Results, error) {
	results := &Results{Version: resultsVersion}
	for _, c := range contenders() {
		m, err := model.Load(r.modelPath(c))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		curve, err := r.loadCurve(c, m)
		if err != nil {
			return nil, err
		}
		if len(curve.Points) > 0 {
			results.Curves = append(results.Curves, curve)
		}
	}
	results.Savings = savings(results.Curves)
	return results, nil
}

func (r *Results) save(dir string) error {
	return errors.Join(
		writeJSON(filepath.Join(dir, "results.json"), r),
		writeFile(filepath.Join(dir, "results.txt"), r.WriteTable),
		writeFile(filepath.Join(dir, "accuracy.svg"), r.writePlot),
	)
}

func writeJSON[T Curve | *Results](path string, value T) error {
	return writeFile(path, func(w io.Writer) error {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", " ")
		return encoder.Encode(value)
	})
}

func writeFile(path string, write func(io.Writer) error) error {
	var content bytes.Buffer
	if err := write(&content); err != nil {
		return err
	}
	return renameio.WriteFile(path, content.Bytes(), 0o666, renameio.WithTempDir(filepath.Dir(path)))
}
