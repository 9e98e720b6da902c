package engine

import (
	"fmt"
	"slices"

	"github.com/sparsight/sparsight/pkg/nn"
)

// Layout gives every slot a shape, and each one that is not a weight a place in one arena.
// Slots that are never alive together share memory, and a step's result never overlaps what it reads.
type Layout struct {
	Shapes  []nn.Shape
	Offsets []int // in values, each a multiple of nn.ChannelMultiple; -1 outside the arena
	Size    int
}

// Layout plans memory for the given shapes of the graph's inputs. Gap values are left unused after each tensor.
func (p *Program) Layout(inputs []nn.Shape, gap int) (*Layout, error) {
	steps := slices.Concat(p.Stages...)
	shapes, err := p.shapes(inputs, steps)
	if err != nil {
		return nil, err
	}
	lastRead := make([]int, len(p.Slots))
	for i, step := range steps {
		for _, slot := range step.Reads() {
			lastRead[slot] = i
		}
	}
	layout := &Layout{Shapes: shapes, Offsets: slices.Repeat([]int{-1}, len(p.Slots))}
	var alive []Slot // by offset
	place := func(slot Slot) {
		at, size, i := 0, shapes[slot].Size()+gap, 0
		for ; i < len(alive) && at+size > layout.Offsets[alive[i]]; i++ {
			at = layout.Offsets[alive[i]] + shapes[alive[i]].Size() + gap
		}
		layout.Offsets[slot], layout.Size = at, max(layout.Size, at+size)
		alive = slices.Insert(alive, i, slot)
	}
	for slot, info := range p.Slots {
		if info.Source == Fed {
			place(Slot(slot))
		}
	}
	for i, step := range steps {
		place(step.Out)
		alive = slices.DeleteFunc(alive, func(slot Slot) bool {
			return lastRead[slot] <= i && p.Slots[slot].Source == Computed && !p.Slots[slot].Output
		})
	}
	return layout, nil
}

func (p *Program) shapes(inputs []nn.Shape, steps []Step) ([]nn.Shape, error) {
	if len(inputs) != len(p.inputs) {
		return nil, fmt.Errorf("got %d shapes for %d inputs", len(inputs), len(p.inputs))
	}
	shapes := make([]nn.Shape, len(p.Slots))
	for slot, info := range p.Slots {
		shapes[slot] = info.Weight.Shape
	}
	set := func(slot Slot, shape nn.Shape) {
		shapes[slot] = shape
		for seed, info := range p.Slots {
			if info.ShapeOf == slot {
				shapes[seed] = shape
			}
		}
	}
	for i, shape := range inputs {
		if err := nn.CheckShape(shape); err != nil {
			return nil, fmt.Errorf("input %d: %w", i, err)
		}
		if shape.Channels() != p.inputWidth[i] {
			return nil, fmt.Errorf("input %d has %d channels, not %d", i, shape.Channels(), p.inputWidth[i])
		}
		set(p.inputs[i], shape)
	}
	for _, step := range steps {
		in := make([]nn.Shape, len(step.In))
		for i, slot := range step.In {
			in[i] = shapes[slot]
		}
		shape, err := step.Op.Shape(in)
		if err == nil && step.Addend != NoSlot {
			_, err = nn.Add{}.Shape([]nn.Shape{shape, shapes[step.Addend]})
		}
		if err != nil {
			return nil, fmt.Errorf("%T: %w", step.Op, err)
		}
		set(step.Out, shape)
	}
	return shapes, nil
}
