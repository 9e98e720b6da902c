package train

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"reflect"
	"strings"

	"github.com/sparsight/sparsight/pkg/dataset"
	"github.com/sparsight/sparsight/pkg/nn"
	"github.com/sparsight/sparsight/pkg/safetensors"
	"github.com/sparsight/sparsight/pkg/weightfile"
)

// A checkpoint is a full-precision model or sampler file with the optimisers' state added, so it can be scored as it is.
var section = weightfile.Section[position]{Name: "checkpoint", Prefix: "optimiser.", Version: 1}

type position struct {
	Step   int    `json:"step"`
	Recipe Recipe `json:"recipe"`
	Labels string `json:"labels"` // a digest
	// Survey is the last one, of weights that a resumed run no longer has.
	Survey survey `json:"survey"`
	// Fresh is as in model.Model.
	Fresh []string `json:"fresh,omitempty"`
	// Teacher is the ID of the job's, if it has one.
	Teacher string `json:"teacher,omitempty"`
}

type checkpoint struct {
	position
	states map[string]nn.Tensor
}

// digest leaves out paths, so that a run can move to another machine.
func digest(set *dataset.Set) string {
	h := sha256.New()
	fmt.Fprintf(h, "%q", set.Classes)
	for _, sample := range set.Samples {
		fmt.Fprintln(h, sample.Width, sample.Height)
		for _, band := range sample.Bands {
			fmt.Fprint(h, band, ",")
		}
		for _, object := range sample.Objects {
			fmt.Fprintln(h, object.Class, object.Box)
		}
	}
	return hex.EncodeToString(h.Sum(nil))
}

// states presents the optimisers' own memory as parameters to store.
func (t *course) states() (states []*nn.Param) {
	for _, o := range t.pupil.optimisers() {
		states = append(states, &nn.Param{Name: o.param.Name, Shape: nn.Shape{1, 1, 1, len(o.state)}, Data: o.state})
	}
	return states
}

func (t *course) writeCheckpoint() error {
	file := weightfile.New()
	if err := section.Store(file, position{t.step, t.job.Recipe, digest(t.job.Data), t.survey, t.fresh, t.job.teacherID()}, t.states(), weightfile.Full); err != nil {
		return err
	}
	if err := t.pupil.store(file); err != nil {
		return err
	}
	return weightfile.Write(t.job.Checkpoint, file)
}

// readCheckpoint has read find the weights that were being trained.
func readCheckpoint[Trained any](job Job, read func(*safetensors.File) (*Trained, error)) (trained *Trained, c *checkpoint, err error) {
	file, err := weightfile.Open(job.Checkpoint)
	if err != nil {
		return nil, nil, err
	}
	c = new(checkpoint)
	if c.position, c.states, err = section.Read(file); err == nil {
		trained, err = read(file)
	}
	switch {
	case err != nil:
		return nil, nil, fmt.Errorf("%s: %w", job.Checkpoint, err)
	case c.Recipe != job.Recipe:
		return nil, nil, fmt.Errorf("%s: the run was started with other settings: %s", job.Checkpoint, c.Recipe.changesIn(job.Recipe))
	case c.Teacher != job.teacherID():
		return nil, nil, fmt.Errorf("%s: the run was started with other settings: teacher %s, not %s", job.Checkpoint, cmp.Or(c.Teacher, "unset"), cmp.Or(job.teacherID(), "unset"))
	case c.Labels != digest(job.Data):
		return nil, nil, fmt.Errorf("%s: the run was started on other labels or bands", job.Checkpoint)
	}
	return trained, c, nil
}

// changesIn names the settings that differ, such as "steps 100, not 200".
func (r Recipe) changesIn(other Recipe) string {
	var changes []string
	was, now := reflect.ValueOf(r), reflect.ValueOf(other)
	for i := range was.NumField() {
		if !was.Field(i).Equal(now.Field(i)) {
			name := strings.ReplaceAll(was.Type().Field(i).Tag.Get("json"), "_", " ")
			changes = append(changes, fmt.Sprintf("%s %s, not %s", name, setting(was.Field(i)), setting(now.Field(i))))
		}
	}
	return strings.Join(changes, "; ")
}

func setting(value reflect.Value) string { return cmp.Or(fmt.Sprint(value), "unset") }

func (t *course) restore(c *checkpoint) error {
	for _, state := range t.states() {
		saved := c.states[state.Name]
		if saved.Shape != state.Shape {
			return fmt.Errorf("%s: no optimiser state for %s", t.job.Checkpoint, state.Name)
		}
		copy(state.Data, saved.Data)
	}
	t.step, t.survey = c.Step, c.Survey
	return nil
}
