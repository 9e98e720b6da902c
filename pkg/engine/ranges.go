package engine

import (
	"fmt"
	"math"
	"slices"

	"github.com/sparsight/sparsight/pkg/nn"
)

// Ranges holds, by a slot's name, a pair: the least and the greatest value seen in each channel, zero included.
// They belong to one set of weights.
type Ranges map[string]nn.Tensor

// Of returns a slot's range, if it is known.
func (r Ranges) Of(slot SlotInfo) (low, high []float32, known bool) {
	pair := r[slot.Name]
	if pair.Shape != nn.PairShape(slot.Channels) {
		return nil, nil, false
	}
	low, high = pair.Pair()
	return low, high, true
}

// Calibrator is a plan that keeps every tensor, to learn their ranges.
type Calibrator struct {
	Plan
	Ranges Ranges

	slots []SlotInfo
}

// NewCalibrator loads the inference of some outputs.
func NewCalibrator(backend Backend, graph *nn.Graph, outputs []nn.Value) (*Calibrator, error) {
	program, err := Compile(graph, outputs)
	if err != nil {
		return nil, err
	}
	c := &Calibrator{Ranges: Ranges{}}
	for _, step := range program.Stages[0] {
		program.Slots[step.Out].Output = true
	}
	for _, info := range program.Slots {
		if info.Source == Fed || info.Output && info.Source == Computed {
			c.slots, c.Ranges[info.Name] = append(c.slots, info), nn.NewTensor(nn.PairShape(info.Channels))
		}
	}
	c.Plan, err = backend.Load(program)
	return c, err
}

// Observe runs the plan on the inputs that it holds, and widens the ranges.
func (c *Calibrator) Observe() error {
	if err := c.Run(0); err != nil {
		return err
	}
	for _, info := range c.slots {
		low, high := c.Ranges[info.Name].Pair()
		for pixel := range slices.Chunk(c.Tensor(info.Value).Data, info.Channels) {
			for i, v := range pixel {
				if v >= low[i] && v <= high[i] {
					continue
				}
				if math.IsNaN(float64(v)) || math.IsInf(float64(v), 0) {
					return fmt.Errorf("%s: %w", info.Name, ErrNotFinite)
				}
				low[i], high[i] = min(low[i], v), max(high[i], v)
			}
		}
	}
	return nil
}
