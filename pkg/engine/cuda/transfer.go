package cuda

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"github.com/sparsight/sparsight/pkg/engine"
	"github.com/sparsight/sparsight/pkg/engine/cuda/nvidia"
	"github.com/sparsight/sparsight/pkg/nn"
	"github.com/sparsight/sparsight/pkg/parallel"
)

// control carries what changes between replays of one graph. It goes up before each run and comes back after.
// It matches Control in kernels/transfer.cu.
type control struct {
	entries                nvidia.Address
	entryCount             uint32
	firstChannel, channels uint32
	least                  float32
	notFinite              uint32
	hits                   [15]uint32 // for each output
}

const (
	controlBytes = unsafe.Sizeof(control{})
	// siftKey is the recording of Sift, beside those of the stages.
	siftKey = -1
)

func (p *plan) sendControl() error {
	return p.driver.Upload(p.control, unsafe.Pointer(p.request), controlBytes, p.stream)
}

func (p *plan) fetchControl() error {
	return p.driver.Download(unsafe.Pointer(p.reply), p.control, controlBytes, p.stream)
}

func (p *plan) checkFinite() error {
	if p.reply.notFinite != 0 {
		return fmt.Errorf("%w in %s precision", engine.ErrNotFinite, p.precision.name)
	}
	return nil
}

func (p *plan) upload(to nvidia.Address, pinned []float32) launch {
	quads := len(pinned) / quad
	return p.kernel("upload", quads, to, addressOf(pinned), word(quads), p.control)
}

func (p *plan) download(pinned []float32, from nvidia.Address) launch {
	quads := len(pinned) / quad
	return p.kernel("download", quads, addressOf(pinned), from, word(quads), p.control)
}

func (p *plan) zero(start nvidia.Address, bytes int) launch {
	return func() error { return p.driver.Fill(start, 0, uintptr(bytes), p.stream) }
}

func (p *plan) watch(slot engine.Slot) launch {
	quads := p.shapes[slot].Size() / quad
	return p.kernel("watch", quads, p.addresses[slot], word(quads), p.control)
}

func (p *plan) Sift(images [][]engine.Entry, sieve engine.Sieve) error {
	if p.sizing == nil {
		return engine.ErrNotSized
	}
	if len(p.inputs) != 1 || len(images) != p.inputs[0][0] {
		return fmt.Errorf("got %d images for inputs of shapes %v", len(images), p.inputs)
	}
	if p.recordings[siftKey] == nil && (len(p.program.Stages) != 1 || len(p.uploads(0)) != 1 || len(p.outputs(0)) > len(control{}.hits)) {
		return errors.New("only a program of one stage, one input, constant weights and at most 15 outputs can be sifted")
	}
	return p.attempt(func() error {
		entries, err := p.stageEntries(images)
		if err != nil {
			return err
		}
		*p.request = control{
			entries: addressOf(entries), entryCount: uint32(len(entries)),
			firstChannel: uint32(sieve.FirstChannel), channels: uint32(sieve.Channels), least: sieve.Least,
		}
		return p.play(siftKey, p.siftTasks)
	})
}

// stageEntries copies the images' entries to pinned memory, indexed through the whole batch.
func (p *plan) stageEntries(images [][]engine.Entry) ([]engine.Entry, error) {
	const entriesPerThread = 1 << 16 // fewer take less time than waking a thread does
	starts, imageSize := make([]int, len(images)+1), uint32(p.inputs[0].Size()/len(images))
	for i, entries := range images {
		starts[i+1] = starts[i] + len(entries)
	}
	staged, err := reservePinned[engine.Entry](p, &p.memory.staging, starts[len(images)])
	if err != nil {
		return nil, err
	}
	last := make([]uint32, len(images))
	parallel.For(1+len(staged)/entriesPerThread, len(images), func(_, i int) {
		last[i] = shiftEntries(staged[starts[i]:], images[i], uint32(i)*imageSize)
	})
	if index := slices.Max(last); index >= imageSize {
		return nil, fmt.Errorf("entry %d lies outside an image of %d values", index, imageSize)
	}
	return staged, nil
}

// shiftEntries returns the highest index that it read.
func shiftEntries(to, from []engine.Entry, offset uint32) (highest uint32) {
	to = to[:len(from)]
	for i, entry := range from {
		to[i], highest = engine.Entry{Index: offset + entry.Index, Value: entry.Value}, max(highest, entry.Index)
	}
	return highest
}

func (p *plan) siftTasks() []task {
	slot := p.uploads(0)[0]
	input, size := p.addresses[slot], p.shapes[slot].Size()
	const typicalSparsity = 16
	tasks := append([]task{transfer("scatter", sequence(
		p.zero(input, size*p.precision.valueBytes),
		p.kernel("scatter", size/typicalSparsity, input, p.control),
	))}, p.stepTasks(0)...)
	for i, slot := range p.outputs(0) {
		shape := p.shapes[slot]
		tasks = append(tasks, transfer(fmt.Sprint("sift ", shape), p.kernel("sift", shape.Pixels(),
			addressOf(p.mirrors[slot]), addressOf(p.hitPixels[slot]), p.addresses[slot],
			word(shape.Pixels()), word(shape.Channels()/quad), word(i), p.control)))
	}
	return tasks
}

func (p *plan) Hits(output nn.Value) []engine.Hit {
	slot := p.program.Slot(output)
	hits, width := make([]engine.Hit, p.reply.hits[slices.Index(p.outputs(0), slot)]), p.shapes[slot].Channels()
	for i := range hits {
		hits[i] = engine.Hit{Pixel: int(p.hitPixels[slot][i]), Values: p.mirrors[slot][i*width:][:width]}
	}
	slices.SortFunc(hits, func(a, b engine.Hit) int { return cmp.Compare(a.Pixel, b.Pixel) })
	return hits
}
