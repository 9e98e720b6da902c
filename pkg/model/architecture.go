// Package model defines the detection network and the files that hold it.
package model

import (
	"fmt"

	"github.com/sparsight/sparsight/pkg/nn"
	"github.com/sparsight/sparsight/pkg/sampling"
)

// Architecture is all that is needed, beside the classes and the profile, to rebuild a network.
type Architecture struct {
	Backbone string `json:"backbone"`
	Head     string `json:"head"`
	// Reads is how many of each colour channel's first measurements the network takes from a block.
	Reads     [3]int  `json:"reads"`
	StemWidth int     `json:"stem_width"`
	Stages    []Stage `json:"stages"` // at strides 8, 16, 32, ...
	NeckWidth int     `json:"neck_width"`
}

// Stage is one resolution of the backbone.
type Stage struct {
	Width  int `json:"width"`
	Blocks int `json:"blocks"`
}

// Compact returns the default architecture for a projection.
func Compact(projection *sampling.Projection) Architecture {
	cells := projection.BlockSize * projection.BlockSize / (cellSide * cellSide)
	a := Architecture{
		Backbone: "compact", Head: "dense",
		StemWidth: 128, Stages: []Stage{{64, 1}, {96, 2}, {160, 2}}, NeckWidth: 64,
	}
	for channel, rows := range projection.Counts() {
		a.Reads[channel] = min(rows, cells*cellReads[channel])
	}
	return a
}

// InputWidth is the number of measurements that the network takes from a block.
func (a Architecture) InputWidth() int { return a.Reads[0] + a.Reads[1] + a.Reads[2] }

// validate bounds a file's claims before a graph is built from them.
func (a Architecture) validate(projection *sampling.Projection) error {
	const maxStages, maxBlocks = 5, 64
	if a.Backbone != "compact" || a.Head != "dense" {
		return fmt.Errorf("unknown backbone %q or head %q", a.Backbone, a.Head)
	}
	if len(a.Stages) < 1 || len(a.Stages) > maxStages {
		return fmt.Errorf("%d stages: a network has 1 to %d", len(a.Stages), maxStages)
	}
	for _, stage := range a.Stages {
		if stage.Blocks < 0 || stage.Blocks > maxBlocks {
			return fmt.Errorf("%d blocks in a stage: the limit is %d", stage.Blocks, maxBlocks)
		}
	}
	for channel, rows := range projection.Counts() {
		if a.Reads[channel] < 0 || a.Reads[channel] > rows {
			return fmt.Errorf("the network reads %d measurements of channel %d, but the profile has %d", a.Reads[channel], channel, rows)
		}
	}
	return nn.CheckShape(nn.Shape{1, 1, 1, a.InputWidth()})
}
