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
	shapes, err := p.Shapes(nil, inputs)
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

// Shapes gives every slot a shape, for the given shapes of the inputs. Handed its last result, it allocates nothing.
func (p *Program) Shapes(shapes, inputs []nn.Shape) ([]nn.Shape, error) {
	if len(inputs) != len(p.inputs) {
		return nil, fmt.Errorf("got %d shapes for %d inputs", len(inputs), len(p.inputs))
	}
	const mostOperands = 4 // whose shapes lie past the result's end
	shapes = slices.Grow(shapes[:0], len(p.Slots)+mostOperands)[:len(p.Slots)]
	var seeds []Slot
	for slot := range p.Slots {
		if shapes[slot] = p.Slots[slot].Weight.Shape; p.Slots[slot].ShapeOf != NoSlot {
			seeds = append(seeds, Slot(slot))
		}
	}
	set := func(slot Slot, shape nn.Shape) {
		shapes[slot] = shape
		for _, seed := range seeds {
			if p.Slots[seed].ShapeOf == slot {
				shapes[seed] = shape
			}
		}
	}
	for i, shape := range inputs {
		if err := nn.CheckShape(shape); err != nil {
			return nil, fmt.Errorf("input %d: %w", i, err)
		}
		if want := p.Slots[p.inputs[i]].Channels; shape.Channels() != want {
			return nil, fmt.Errorf("input %d has %d channels, not %d", i, shape.Channels(), want)
		}
		set(p.inputs[i], shape)
	}
	for _, steps := range p.Stages {
		for _, step := range steps {
			in := shapes[len(shapes):]
			for _, slot := range step.In {
				in = append(in, shapes[slot])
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
	}
	return shapes, nil
}
