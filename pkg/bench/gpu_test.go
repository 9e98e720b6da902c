package bench

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sparsight/sparsight/pkg/device"
)

// The peer stops if its folded network disagrees with ours.
func TestTheGPUSuiteOnTheCPU(t *testing.T) {
	o := smallOptions(t, GPU)
	o.Model, o.Match = "", regexp.MustCompile(`batch 1$`)
	o.Peers, o.Python = peersDir, pythonWith(t, "torch", "safetensors")
	r, err := Run(t.Context(), o)
	check(t, err)
	if c := r.Comparisons[0]; len(c.Results) != 2 || len(c.Goals) != 1 || !strings.Contains(c.Goals[0].Text, "eager") {
		t.Errorf("%+v", c)
	}
}

func TestTheGPUSuiteNeedsANamedDevice(t *testing.T) {
	o := smallOptions(t, GPU)
	o.Device = device.Choice{}
	if _, err := Run(t.Context(), o); err == nil || !strings.Contains(err.Error(), "name one") {
		t.Errorf("got %v", err)
	}
}

func TestTheGPUGoalsAreJudged(t *testing.T) {
	milliseconds := [][]float64{{2.5, 0.4}, {1, 3, 0.5}, {0.1, 0.15, 0.2}}
	var verdicts []bool
	for i, c := range gpuComparisons(1) {
		var workers []*worker
		for k, one := range c.contenders {
			workers = append(workers, &worker{contender: one, GPU: "G", passes: []pass{{Seconds: milliseconds[i][k] / 1000}}})
		}
		for _, goal := range summariseComparison(c, inputs{}, workers).Goals {
			verdicts = append(verdicts, goal.Met)
		}
	}
	if want := []bool{false, true, true, false, false, true}; !slices.Equal(verdicts, want) {
		t.Errorf("got %v, want %v", verdicts, want)
	}
}
