// Package ablation measures what scale selection gains and costs, on a labelled set shown at other sizes.
package ablation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"slices"

	"github.com/sparsight/sparsight/pkg/dataset"
	"github.com/sparsight/sparsight/pkg/detect"
	"github.com/sparsight/sparsight/pkg/engine/cpu"
	"github.com/sparsight/sparsight/pkg/eval"
	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/model"
	"github.com/sparsight/sparsight/pkg/scale"
)

// tolerance is how far, in mAP50, a fixed set of levels may fall short and still count as equal.
const tolerance = 0.01

// Study is what to measure.
type Study struct {
	Data     *dataset.Set
	Model    *model.Model
	Selector *scale.Selector
	Encoder  *frame.Encoder
	Options  frame.Options
	// Threads draw and code the images. Detection takes one.
	Threads  int
	Progress io.Writer

	side int // of the canvases, if not the usual
}

// Run makes the canvases and the half-size set, and measures each way of searching them.
func (s Study) Run(ctx context.Context) (r Results, err error) {
	classes, err := eval.MatchClasses(s.Model.Classes, s.Data.Classes)
	if err != nil {
		return r, err
	}
	if len(s.Data.Samples) == 0 {
		return r, errors.New("the labels hold no image")
	}
	native, auto, all := detect.Scales{Levels: scale.Only(scale.Native)}, detect.Scales{Selector: s.Selector}, detect.Scales{Levels: scale.All}
	var t *trial
	open := func(name string, canvases []canvas) (err error) {
		fmt.Fprintf(s.Progress, "coding %d %s\n", len(canvases), name)
		t, err = s.newTrial(ctx, canvases)
		return err
	}
	measure := func(rounds int, ways ...detect.Scales) ([]Row, error) {
		return s.measure(ctx, t, classes, rounds, ways)
	}

	for _, part := range []struct {
		name string
		zoom float64
		rows *[]Row
	}{{"original images", 1, &r.Original}, {"images at half size", 0.5, &r.Half}} {
		if err := open(part.name, apart(s.Data, part.zoom)); err != nil {
			return r, err
		}
		if *part.rows, err = measure(3, native, auto); err != nil {
			return r, err
		}
	}

	canvases := mixed(s.Data, cmp.Or(s.side, canvasSide))
	r.describe(canvases)
	if err := open("canvases", canvases); err != nil {
		return r, err
	}
	if r.Mixed, err = measure(1, native, auto); err != nil {
		return r, err
	}
	ways := []detect.Scales{all}
	if s.Model.Flow != nil {
		ways = append(ways, detect.Scales{Levels: scale.All, Flow: true}, detect.Scales{Selector: s.Selector, Flow: true})
	}
	if r.Ablation, err = measure(1, ways...); err != nil {
		return r, err
	}
	r.Ablation = slices.Insert(r.Ablation, 1, r.Mixed[1])

	// Any set with the double level costs more than all of these, so the whole pyramid stands for those.
	r.Fixed = r.Ablation[0]
	for _, levels := range byCost() {
		fmt.Fprintln(s.Progress, "trying levels", levels)
		rows, err := measure(0, detect.Scales{Levels: levels})
		if err != nil {
			return r, err
		}
		if r.FixedIsEqual = rows[0].MAP50 >= r.Mixed[1].MAP50-tolerance; r.FixedIsEqual || rows[0].MAP50 > r.Fixed.MAP50 {
			r.Fixed = rows[0]
		}
		if r.FixedIsEqual {
			break
		}
	}
	r.FixedIsEqual = r.Fixed.MAP50 >= r.Mixed[1].MAP50-tolerance
	if r.Fixed.Milliseconds == 0 {
		rows, err := measure(1, r.Fixed.scales)
		if err != nil {
			return r, err
		}
		r.Fixed = rows[0]
	}
	return r, nil
}

// byCost lists the sets without the double level, cheapest first. Each level costs more than all coarser ones together.
func byCost() (sets []scale.Set) {
	for s := scale.Only(scale.Native); s < scale.All; s += scale.Only(scale.Native) {
		sets = append(sets, s)
	}
	slices.SortFunc(sets, func(a, b scale.Set) int { return cmp.Compare(bits.Reverse8(uint8(a)), bits.Reverse8(uint8(b))) })
	return sets
}

// measure scores each way, which also warms it up, and then times it in so many rounds.
func (s Study) measure(ctx context.Context, t *trial, classes []int, rounds int, ways []detect.Scales) (rows []Row, err error) {
	var detectors []*detect.Detector
	for _, way := range ways {
		d, err := detect.New(s.Model, cpu.New(1))
		if err != nil {
			return nil, err
		}
		defer d.Close()
		if err := d.UseScales(way); err != nil {
			return nil, err
		}
		report, err := t.score(ctx, d, classes)
		if err != nil {
			return nil, err
		}
		detectors, rows = append(detectors, d), append(rows, newRow(way, report))
	}
	times, err := t.time(ctx, rounds, detectors...)
	for i, took := range times {
		rows[i].Milliseconds = took.Seconds() * 1000
	}
	return rows, err
}
