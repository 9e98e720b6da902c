package quantised

import (
	"sort"

	"github.com/sparsight/sparsight/pkg/engine"
	"github.com/sparsight/sparsight/pkg/kernel/integer"
	"github.com/sparsight/sparsight/pkg/nn"
)

// layer makes a tensor in bands of rows, which workers share out.
type layer struct {
	out   *tensor
	rows  int
	bytes bool      // it writes out's bytes
	reads []*tensor // as bytes
	make  func(w *worker, b band)
}

// bands counts those of one image.
func (l *layer) bands() int { return (l.out.shape[1] + l.rows - 1) / l.rows }

// worker is what one goroutine works with.
type worker struct {
	*plan
	runs        []run
	convolution integer.Convolution
	_           [64]byte // keeps neighbours off each other's cache lines
}

// needed returns the runs to compute. A short gap costs less to compute than to skip.
func (w *worker) needed(t *tensor, b band) []run {
	const gap = 4
	w.runs = appendRuns(w.runs[:0], &w.mask, t, t.need, b, gap)
	return w.runs
}

// convolution is the only layer that computes on bytes. Sums, ReLUs and scalings are convolutions with a diagonal filter.
type convolution struct {
	in, addend, out *tensor
	size, stride    int
	filter          *integer.Filter
	finish          *integer.Finish
}

func (l *convolution) make(w *worker, b band) {
	c, margin := &w.convolution, l.size/2
	c.Filter, c.Finish, c.XStep, c.XRow = l.filter, l.finish, l.stride*l.in.shape.Channels(), l.in.rowBytes()
	for _, r := range w.needed(l.out, b) {
		c.Pixels, c.X, c.Rows = r.end-r.start, l.in.bytesAt(b.image, b.first*l.stride-margin, r.start*l.stride-margin), [2]integer.Row{}
		for i := range b.end - b.first {
			if l.out.asFloats {
				c.Rows[i].Floats = l.out.floatsAt(b.image, b.first+i, r.start)
			} else {
				c.Rows[i].Bytes = l.out.bytesAt(b.image, b.first+i, r.start)
			}
			if l.addend != nil {
				c.Rows[i].Addend = l.addend.bytesAt(b.image, b.first+i, r.start)
			}
		}
		w.kernels.Convolve(c)
	}
}

func quantise(out, in *tensor, finish *integer.Finish) layer {
	return layer{out: out, rows: 1, bytes: true, make: func(w *worker, b band) {
		for _, r := range w.needed(out, b) {
			values := in.floatsAt(b.image, b.first, r.start)[:(r.end-r.start)*in.shape.Channels()]
			w.kernels.Quantise(out.bytesAt(b.image, b.first, r.start), values, finish)
		}
	}}
}

func upsample(out, in *tensor, factor int) layer {
	return layer{out: out, rows: factor, bytes: true, reads: []*tensor{in}, make: func(w *worker, b band) {
		channels := out.shape.Channels()
		for _, r := range w.needed(out, b) {
			from, end := r.start/factor, (r.end+factor-1)/factor
			source, line := in.bytesAt(b.image, b.first/factor, from), out.bytesAt(b.image, b.first, from*factor)[:(end-from)*factor*channels]
			for rest := line; len(rest) > 0; source = source[channels:] {
				for range factor {
					rest = rest[copy(rest, source[:channels]):]
				}
			}
			for row := b.first + 1; row < b.end; row++ {
				copy(out.bytesAt(b.image, row, from*factor), line)
			}
		}
	}}
}

// gather makes a square of factor×factor pixels from each of the input's, with a filter for each place in it.
func gather(out *tensor, factor int, filters []nn.Tensor, finish *integer.Finish) layer {
	return layer{out: out, rows: factor, bytes: true, make: func(w *worker, b band) {
		entries, inputs := w.images[b.image], filters[0].Shape[2]
		for _, r := range w.needed(out, b) {
			from, end := r.start/factor, (r.end+factor-1)/factor
			g := integer.Gathering{
				First: (b.first/factor*(out.shape[2]/factor) + from) * inputs, Pixels: end - from, Inputs: inputs,
				Finish: finish, OutStep: factor * out.shape.Channels(),
			}
			g.Entries = entries[sort.Search(len(entries), func(i int) bool { return int(entries[i].Index) >= g.First }):]
			for place, filter := range filters {
				g.Weights, g.Out = filter.Data, out.bytesAt(b.image, b.first+place/factor, from*factor+place%factor)
				w.kernels.Gather(&g)
			}
		}
	}}
}

// output is a tensor that the caller reads, with the pixels that passed the last sieve.
type output struct {
	*tensor
	passed []byte
	hits   []engine.Hit
}

// sift marks the pixels of the index-th output that pass the plan's sieve.
func (o *output) sift(index int) layer {
	return layer{out: o.tensor, rows: 1, make: func(w *worker, b band) {
		width, channels, sieve := o.shape[2], o.shape.Channels(), w.sieve
		passed, values := o.passed[(b.image*o.shape[1]+b.first)*width:][:width], o.floatsAt(b.image, b.first, 0)
		clear(passed)
		if sieve.Channels == 0 {
			return
		}
		w.runs = appendRuns(w.runs[:0], &w.mask, o.tensor, need{skips: index}, b, 1)
		for _, r := range w.runs {
			for col := r.start; col < r.end; col++ {
				for _, v := range values[col*channels+sieve.FirstChannel:][:sieve.Channels] {
					if v >= sieve.Least {
						passed[col] = 1
						break
					}
				}
			}
		}
	}}
}
