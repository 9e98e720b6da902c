// Package engine compiles a Gorgonia graph from package nn into a fused program, which a back end then runs.
// Fusion, constant folding, shapes and memory planning are done here, once, for every back end.
package engine

import (
	"errors"

	"github.com/sparsight/sparsight/pkg/nn"
)

// Backend runs programs on one device.
type Backend interface {
	// Name identifies the device and kernels for logs and benchmarks.
	Name() string
	// Load prepares a program. Call Resize on the plan before anything else.
	Load(program *Program) (Plan, error)
}

// Plan is a loaded program with its memory. It is not safe for concurrent use.
type Plan interface {
	// Resize sets the shapes of the graph's inputs, in order. It compiles nothing, and memory only ever grows.
	// It voids the tensors handed out before.
	Resize(inputs ...nn.Shape) error
	// Tensor returns the host memory of an input, a gradient seed or an output.
	// Inputs and seeds keep their values; an output holds its own until the first stage runs again.
	Tensor(v nn.Value) nn.Tensor
	// Run computes one stage's outputs. Stages run in order, and plain Go may work between them.
	Run(stage int) error
	// Close frees what the garbage collector cannot.
	Close() error
}

// Sifter is a plan on the far side of a bus, where moving whole tensors would cost more than computing them.
// Such a device also gains from batches.
type Sifter interface {
	Plan
	// Sift runs a program of one input and one stage. Each image of the batch is zero but for its entries.
	// It neither reads nor fills the tensors that Tensor returns, and may overwrite the outputs among them.
	Sift(images [][]Entry, sieve Sieve) error
	// Hits returns the pixels of an output that passed the sieve, in order. They last until the plan is next used.
	Hits(output nn.Value) []Hit
}

// Entry is one value of an image, by its place in that image's part of the tensor.
type Entry struct {
	Index uint32
	Value float32
}

// Sieve passes the pixels where any of a range of channels is at least Least.
type Sieve struct {
	FirstChannel, Channels int
	Least                  float32
}

// Hit is a pixel, counted through the whole batch, with all its channels.
type Hit struct {
	Pixel  int
	Values []float32
}

// Slot indexes a program's tensors.
type Slot int

// NoSlot marks an absent operand.
const NoSlot Slot = -1

// Source says where a slot's values come from.
type Source uint8

// The sources.
const (
	Computed Source = iota // a step writes it
	Fed                    // the caller writes it
	Variable               // a weight that may change between runs
	Constant               // a weight that never changes, so a back end may repack it once
)

// SlotInfo describes a slot.
type SlotInfo struct {
	Source  Source
	Weight  nn.Tensor // of a Variable or a Constant
	ShapeOf Slot      // for a gradient seed, the output whose shape it follows
	Output  bool      // the caller reads it
}

// Step is an op with the work fused after it: Out = ReLU(Op(In) + Bias + Addend·AddendScale).
// nn.Conv, nn.ConvInputGrad, nn.Affine and nn.GlobalMeanGrad take an Addend and a ReLU, and nn.Depthwise a ReLU.
// Only nn.Conv and nn.Depthwise take a Bias, and only nn.Affine an AddendScale.
type Step struct {
	Op          nn.Op
	In          []Slot
	Out         Slot
	Bias        Slot // one value per channel
	Addend      Slot
	AddendScale Slot // a pair, whose first row is used
	ReLU        bool
}

// Reads lists every slot that the step reads.
func (s *Step) Reads() []Slot {
	reads := append([]Slot(nil), s.In...)
	for _, slot := range []Slot{s.Bias, s.Addend, s.AddendScale} {
		if slot != NoSlot {
			reads = append(reads, slot)
		}
	}
	return reads
}

// Program is a compiled graph. It holds no sizes, and does not change once loaded, so plans may share it.
type Program struct {
	Slots  []SlotInfo
	Stages [][]Step
	// Numbers is a wish, made between Compile and Load. A back end grants it where it can, and computes the rest as
	// it would have anyway.
	Numbers Numbers

	inputs     []Slot
	inputWidth []int // each input's channels, which are fixed
	slotOf     map[nn.Value]Slot
}

// Slot returns the slot of an input, a gradient seed or an output, and panics on any other value.
func (p *Program) Slot(v nn.Value) Slot {
	slot, ok := p.slotOf[v]
	if !ok || (p.Slots[slot].Source != Fed && !p.Slots[slot].Output) {
		panic("engine: the value is neither an input nor an output")
	}
	return slot
}

// Load compiles the graph and loads it on the back end.
func Load(backend Backend, graph *nn.Graph, stages ...[]nn.Value) (Plan, error) {
	program, err := Compile(graph, stages...)
	if err != nil {
		return nil, err
	}
	return backend.Load(program)
}

var (
	// ErrNotSized reports a Run before any Resize.
	ErrNotSized = errors.New("the plan has no input shapes yet")
	// ErrOutOfMemory reports shapes too large for the device. The plan needs a Resize, and smaller ones may fit.
	ErrOutOfMemory = errors.New("out of device memory")
	// ErrNotFinite reports a network that overflowed, which must not pass for an empty scene.
	ErrNotFinite = errors.New("the network's values are not finite")
	// ErrDeviceFault reports a device that failed while it ran. It stays unusable until the process restarts.
	ErrDeviceFault = errors.New("device fault")
)
