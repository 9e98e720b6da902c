package batch

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sparsight/sparsight/pkg/dataset"
	"github.com/sparsight/sparsight/pkg/eval"
	"github.com/sparsight/sparsight/pkg/report"
	"github.com/sparsight/sparsight/pkg/wire"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

var errOtherSize = errors.New("the image is not the size that its labels say")

// tally gathers results under a labelled set's own images and classes.
type tally struct {
	*eval.Scorer
	set      *dataset.Set
	classes  []string
	setClass []int
}

func newTally(set *dataset.Set, classes []string, options eval.Options) (tally, error) {
	setClass, err := eval.MatchClasses(classes, set.Classes)
	return tally{eval.NewScorer(set, options), set, classes, setClass}, err
}

func (t tally) add(sample int, result *sparsightv1.Result) error {
	info, labelled := result.GetInfo(), t.set.Samples[sample]
	if labelled.Width != 0 && (int(info.GetWidth()) != labelled.Width || int(info.GetHeight()) != labelled.Height) {
		return fmt.Errorf("%w: it is %d×%d, not %d×%d", errOtherSize, info.GetWidth(), info.GetHeight(), labelled.Width, labelled.Height)
	}
	found, err := wire.Found(result, t.classes)
	if err != nil {
		return fatal(err)
	}
	for j := range found {
		found[j].Class = t.setClass[found[j].Class]
	}
	t.Add(sample, found, int(info.GetSizeBytes()))
	return nil
}

// cocoResults is a COCO results file in the making.
type cocoResults struct {
	tally   tally
	console Console
	samples []int // of each input
}

// newCOCO finds each input's image in the labels, and marks those that have none.
func newCOCO(console Console, set *dataset.Set, classes []string, inputs []Input) (*cocoResults, error) {
	t, err := newTally(set, classes, eval.Options{})
	if err != nil {
		return nil, err
	}
	var left []string
	for i, class := range t.setClass {
		if class < 0 {
			left = append(left, classes[i])
		}
	}
	if len(left) > 0 {
		report.Note(console.Err, "the labels have no id for these classes, which are left out: "+strings.Join(left, ", "))
	}
	byName := map[string][]int{}
	for i, sample := range set.Samples {
		name := Input{Path: strings.ReplaceAll(sample.Path, `\`, "/")}.Name()
		byName[name] = append(byName[name], i)
	}
	c, owners := &cocoResults{t, console, make([]int, len(inputs))}, map[int]string{}
	for i, in := range inputs {
		matches := byName[in.Name()]
		if len(matches) > 1 {
			matches = slices.DeleteFunc(slices.Clone(matches), func(sample int) bool { return !endsWith(in.Path, set.Samples[sample].Path) })
		}
		switch {
		case in.Err != nil:
		case len(matches) != 1:
			inputs[i].Err = fmt.Errorf("%s: it has no id: the labels have %s of that name", in.Path, report.Count(len(byName[in.Name()]), "image"))
		case owners[matches[0]] != "":
			inputs[i].Err = fmt.Errorf("%s: it would share its id with %s", in.Path, owners[matches[0]])
		default:
			c.samples[i], owners[matches[0]] = matches[0], in.Path
		}
	}
	return c, nil
}

// endsWith reports whether a path that labels give is the end of a file's.
func endsWith(path, labelled string) bool {
	absolute, err := filepath.Abs(path)
	return err == nil && strings.HasSuffix(absolute, filepath.Join("/", strings.ReplaceAll(labelled, `\`, "/")))
}

func (c *cocoResults) add(input int, result *sparsightv1.Result) error {
	return c.tally.add(c.samples[input], result)
}

func (c *cocoResults) write() error { return c.tally.WriteCOCO(c.console.Out) }
