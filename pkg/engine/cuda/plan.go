package cuda

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"unsafe"

	"github.com/sparsight/sparsight/pkg/engine"
	"github.com/sparsight/sparsight/pkg/engine/cuda/nvidia"
	"github.com/sparsight/sparsight/pkg/nn"
)

// maxSizings is how many input shapes keep their graphs. The one unused for longest gives way.
const maxSizings = 64

type plan struct {
	*Backend
	precision precision
	program   *engine.Program
	module    nvidia.Module
	weights   map[engine.Slot]nvidia.Address
	packed    map[engine.Slot]nvidia.Address // constant filters, in the libraries' order
	owned     resources
	auditing

	request, reply *control // pinned
	control        nvidia.Address

	memory  workingMemory
	sizings []*sizing // the most recently used last
	*sizing           // the current one, or nil
}

// sizing is a plan's state for one set of input shapes.
type sizing struct {
	inputs     []nn.Shape
	shapes     []nn.Shape
	addresses  []nvidia.Address
	mirrors    [][]float32 // pinned, for slots that cross the bus
	hitPixels  [][]uint32  // pinned, for outputs
	recordings map[int]*recording
	held       resources
}

// Load implements engine.Backend. The plan is an engine.Sifter.
func (b *Backend) Load(program *engine.Program) (engine.Plan, error) {
	return b.newPlan(program, auditing{report: b.options.Audit})
}

func (b *Backend) newPlan(program *engine.Program, a auditing) (engine.Plan, error) {
	p := &plan{
		Backend: b, auditing: a, program: program, precision: choosePrecision(program, b.options.Exact),
		weights: map[engine.Slot]nvidia.Address{}, packed: map[engine.Slot]nvidia.Address{},
	}
	if err := b.do(p.load); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

func (p *plan) load() (err error) {
	if p.module, err = p.loadKernels(p.precision.half()); err != nil {
		return err
	}
	pinned, err := p.pin(&p.owned, 2*int(controlBytes))
	if err != nil {
		return err
	}
	p.request, p.reply = (*control)(pinned), (*control)(unsafe.Add(pinned, controlBytes))
	if p.control, err = p.allocate(&p.owned, int(controlBytes), 0); err != nil {
		return err
	}
	for slot, info := range p.program.Slots {
		if err := p.loadWeight(engine.Slot(slot), info); err != nil {
			return err
		}
	}
	for _, step := range slices.Concat(p.program.Stages...) {
		if err := p.packFilter(step); err != nil {
			return err
		}
	}
	if err := sequence(p.fetchControl, p.wait, p.checkFinite)(); err != nil {
		return fmt.Errorf("load the weights: %w", err)
	}
	return nil
}

func (p *plan) loadWeight(slot engine.Slot, info engine.SlotInfo) (err error) {
	values := info.Weight.Data
	if len(values) == 0 {
		return nil
	}
	if p.weights[slot], err = p.allocate(&p.owned, len(values)*p.precision.valueBytes, 0); err != nil || info.Source != engine.Constant {
		return err
	}
	staged, err := reservePinned[float32](p, &p.memory.staging, len(values))
	if err != nil {
		return err
	}
	copy(staged, values)
	return sequence(p.upload(p.weights[slot], staged), p.wait)()
}

func (p *plan) packFilter(step engine.Step) (err error) {
	if _, conv := step.Op.(nn.Conv); !conv {
		return nil
	}
	slot := step.In[1]
	filter := p.program.Slots[slot]
	if filter.Source != engine.Constant || p.packed[slot] != 0 {
		return nil
	}
	shape := filter.Weight.Shape
	if p.packed[slot], err = p.allocate(&p.owned, shape.Size()*p.precision.valueBytes, 0); err != nil {
		return err
	}
	return p.transpose(p.packed[slot], p.weights[slot], shape.Pixels(), shape.Channels())()
}

func (p *plan) Resize(inputs ...nn.Shape) error {
	if i := slices.IndexFunc(p.sizings, func(s *sizing) bool { return slices.Equal(s.inputs, inputs) }); i >= 0 {
		p.sizing = p.sizings[i]
		p.sizings = append(slices.Delete(p.sizings, i, i+1), p.sizing)
		return nil
	}
	layout, err := p.program.Layout(inputs, 0)
	if err != nil {
		return err
	}
	return p.attempt(func() error {
		p.sizing = nil
		if len(p.sizings) == maxSizings {
			oldest := p.sizings[0]
			p.sizings = slices.Delete(p.sizings, 0, 1)
			if err := oldest.held.release(); err != nil {
				return err
			}
		}
		s := &sizing{inputs: slices.Clone(inputs), shapes: layout.Shapes, recordings: map[int]*recording{}}
		if err := sequence(func() error { return p.place(s, layout) }, func() error { return p.mirror(s) }, p.wait)(); err != nil {
			return errors.Join(err, p.wait(), s.held.release())
		}
		p.sizing, p.sizings = s, append(p.sizings, s)
		return nil
	})
}

// place gives every slot its device memory.
func (p *plan) place(s *sizing, layout *engine.Layout) error {
	for _, shape := range s.shapes {
		if shape.Size() > math.MaxInt32 {
			return fmt.Errorf("%w: a tensor of shape %v is too large for 32-bit indices", engine.ErrOutOfMemory, shape)
		}
	}
	arena, err := p.reserve(&p.memory.arena, layout.Size*p.precision.valueBytes)
	s.addresses = make([]nvidia.Address, len(s.shapes))
	for slot := 0; slot < len(s.shapes) && err == nil; slot++ {
		switch offset := layout.Offsets[slot]; {
		case offset < 0:
			s.addresses[slot] = p.weights[engine.Slot(slot)]
		case p.report != nil:
			const notANumber = 0xff // shows up a value that no step wrote
			s.addresses[slot], err = p.allocate(&s.held, s.shapes[slot].Size()*p.precision.valueBytes, notANumber)
		default:
			s.addresses[slot] = arena + word(offset*p.precision.valueBytes)
		}
	}
	return err
}

// mirror gives pinned memory to the slots that cross the bus.
func (p *plan) mirror(s *sizing) error {
	values, pixels, total := make([]int, len(s.shapes)), make([]int, len(s.shapes)), 0
	for slot, info := range p.program.Slots {
		if info.Source == engine.Fed || info.Source == engine.Variable || info.Output {
			values[slot] = s.shapes[slot].Size()
		}
		if info.Output {
			pixels[slot] = (s.shapes[slot].Pixels() + quad - 1) / quad * quad
		}
		total += values[slot] + pixels[slot]
	}
	free, err := reservePinned[float32](p, &p.memory.mirror, total)
	if err != nil {
		return err
	}
	for slot, count := range values {
		s.mirrors = append(s.mirrors, free[:count:count])
		s.hitPixels = append(s.hitPixels, unsafe.Slice((*uint32)(unsafe.Pointer(unsafe.SliceData(free[count:]))), pixels[slot]))
		free = free[count+pixels[slot]:]
	}
	return nil
}

func (p *plan) Tensor(v nn.Value) nn.Tensor {
	slot := p.program.Slot(v)
	if info := p.program.Slots[slot]; p.sizing == nil || info.Source == engine.Variable || info.Source == engine.Constant {
		return info.Weight
	}
	return nn.Tensor{Shape: p.shapes[slot], Data: p.mirrors[slot]}
}

// attempt is do, but a plan that runs out of memory lets go of all it can, so that smaller shapes have room.
func (p *plan) attempt(work func() error) error {
	return p.do(func() error {
		if p.request == nil {
			return errors.New("the plan is closed")
		}
		err := classify(work())
		if errors.Is(err, engine.ErrOutOfMemory) {
			return errors.Join(err, p.releaseMemory())
		}
		return err
	})
}

func (p *plan) releaseMemory() error {
	err := p.wait()
	for _, s := range p.sizings {
		err = errors.Join(err, s.held.release())
	}
	err = errors.Join(err, p.memory.owned.release())
	p.memory, p.sizings, p.sizing = workingMemory{}, nil, nil
	return err
}

func (p *plan) Close() error {
	return p.do(func() error {
		p.request, p.reply = nil, nil
		return errors.Join(p.releaseMemory(), p.owned.release())
	})
}
