package train

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"slices"

	"github.com/sparsight/sparsight/pkg/dataset"
	"github.com/sparsight/sparsight/pkg/model"
	"github.com/sparsight/sparsight/pkg/safetensors"
)

// A checkpoint is a full-precision model file with the optimisers' state added, so it can be scored as it is.
const (
	checkpointVersion = 1
	checkpointKey     = "sparsight.checkpoint"
	statePrefix       = "optimiser."
)

type position struct {
	Version int    `json:"version"`
	Step    int    `json:"step"`
	Recipe  Recipe `json:"recipe"`
	Labels  string `json:"labels"` // a digest
}

type checkpoint struct {
	position
	model *model.Model
	file  *safetensors.File
}

// digest leaves out paths, so that a run can move to another machine.
func digest(set *dataset.Set) string {
	h := sha256.New()
	fmt.Fprintf(h, "%q", set.Classes)
	for _, sample := range set.Samples {
		fmt.Fprintln(h, sample.Width, sample.Height)
		for _, object := range sample.Objects {
			fmt.Fprintln(h, object.Class, object.Box)
		}
	}
	return hex.EncodeToString(h.Sum(nil))
}

func (t *Trainer) allOptimisers() []optimiser {
	if t.projection == nil {
		return t.optimisers
	}
	return slices.Concat(t.optimisers, t.projection.optimisers[:])
}

func (t *Trainer) writeCheckpoint() error {
	text, err := json.Marshal(position{checkpointVersion, t.step, t.job.Recipe, digest(t.job.Data)})
	if err != nil {
		return err
	}
	file := &safetensors.File{Metadata: map[string]string{checkpointKey: string(text)}, Tensors: map[string]safetensors.Tensor{}}
	for _, o := range t.allOptimisers() {
		file.Tensors[statePrefix+o.param.Name] = safetensors.FromFloat32([]int{len(o.state)}, o.state)
	}
	return t.model.SaveWith(t.job.Checkpoint, file)
}

func readCheckpoint(job Job) (*checkpoint, error) {
	data, err := os.ReadFile(job.Checkpoint)
	if err != nil {
		return nil, err
	}
	c, err := parseCheckpoint(data)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: not a usable checkpoint: %w", job.Checkpoint, err)
	case c.Recipe != job.Recipe:
		return nil, fmt.Errorf("%s: the run was started with other settings: %+v", job.Checkpoint, c.Recipe)
	case c.Labels != digest(job.Data):
		return nil, fmt.Errorf("%s: the run was started on other labels", job.Checkpoint)
	}
	return c, nil
}

func parseCheckpoint(data []byte) (c *checkpoint, err error) {
	c = new(checkpoint)
	if c.file, err = safetensors.Parse(data); err != nil {
		return nil, err
	}
	if err := json.Unmarshal([]byte(c.file.Metadata[checkpointKey]), &c.position); err != nil {
		return nil, fmt.Errorf("it records no training run: %w", err)
	}
	if c.Version != checkpointVersion {
		return nil, fmt.Errorf("its format is %d, and this program reads format %d", c.Version, checkpointVersion)
	}
	c.model, err = model.FromFile(c.file)
	return c, err
}

func (t *Trainer) restore(c *checkpoint) error {
	for _, o := range t.allOptimisers() {
		state, err := c.file.Tensors[statePrefix+o.param.Name].Float32s()
		if err != nil || len(state) != len(o.state) {
			return fmt.Errorf("%s: no optimiser state for %s", t.job.Checkpoint, o.param.Name)
		}
		copy(o.state, state)
	}
	t.step = c.Step
	return nil
}
