// Package integer holds the vector routines of 8-bit inference. Every instruction set gives the same bytes: sums are
// exact, and each float32 product and sum is rounded on its own.
// Routines check their bounds, run on the calling goroutine and are safe for concurrent use.
package integer

//go:generate go run -C ../gen ./integer -out ../integer/kernels_amd64.s -stubs ../integer/kernels_amd64.go -pkg integer
//go:generate go run -C ../gen ./integer/neon ../integer

import "slices"

// Panel is how many output channels are packed together. Channel counts are multiples of it.
const Panel = 16

// Set is an instruction set.
type Set struct {
	name string
	// signed kernels subtract 128 from each input byte.
	signed bool
	// tiles[p] lists the kernels that make p+1 panels at once, tallest first and down to one pixel.
	tiles [][]tile
	// gather makes one panel, and wideGather makes widePanels.
	gather, wideGather gatherKernel
	widePanels         int
	quantise           func(x *float32, terms *float32, out *byte, pixels, channels int, top float32)
	combine            func(dst, x *byte, length, xRow, lastRow int)
}

type tile struct {
	pixels int
	run    func(x *byte, w *int8, offsets *int32, terms *float32, out, out2, addend, addend2 *byte,
		tiles, rows, depth, xStep, xRow, panelBytes, channels int, top float32, paired, wide bool)
}

type gatherKernel func(entries *uint32, w *float32, terms *float32, out *byte, count, first, pixels, inputs, wRow, outStep int, top float32)

// Portable is plain Go.
func Portable() *Set { return &Set{name: "portable"} }

// Available returns every set that this processor runs, slowest first.
func Available() []*Set { return slices.Insert(vectorSets(), 0, Portable()) }

// Best returns the fastest set that this processor runs.
func Best() *Set {
	all := Available()
	return all[len(all)-1]
}

func (s *Set) String() string { return s.name }

func (s *Set) portable() bool { return s.tiles == nil }
