package integer

import "unsafe"

// Entry is a value that is not zero, with its place among the channels of a row of pixels.
type Entry = struct {
	Index uint32
	Value float32
}

// Gathering is a 1×1 convolution in float32 of pixels that are zero but for their entries. Its results are bytes.
type Gathering struct {
	// Entries are in order of Index, and First is the index of the first pixel's first channel.
	// From the first entry that lies before its pixel or past the last, the rest are ignored.
	Entries        []Entry
	First          int
	Pixels, Inputs int
	Weights        []float32 // inputs × outputs
	Finish         *Finish
	Out            []byte
	OutStep        int
}

// Gather computes g.
func (s *Set) Gather(g *Gathering) {
	outputs := g.Finish.channels()
	if g.Pixels < 1 || g.Inputs < 1 || g.OutStep < 0 {
		panic("integer: bad gathering dimensions")
	}
	_, _ = g.Weights[g.Inputs*outputs-1], g.Out[(g.Pixels-1)*g.OutStep+outputs-1]
	for p := 0; p < len(g.Finish.panels); {
		run, panels := s.gather, 1
		switch {
		case s.portable():
			g.portable(p * Panel)
			p++
			continue
		case len(g.Finish.panels)-p >= s.widePanels:
			run, panels = s.wideGather, s.widePanels
		}
		run((*uint32)(unsafe.Pointer(unsafe.SliceData(g.Entries))), &g.Weights[p*Panel], &g.Finish.panels[p].scale[0], &g.Out[p*Panel],
			len(g.Entries), g.First, g.Pixels, g.Inputs, 4*outputs, g.OutStep, g.Finish.top)
		p += panels
	}
}

func (g *Gathering) portable(firstChannel int) {
	entries, outputs := g.Entries, g.Finish.channels()
	for pixel := range g.Pixels {
		var sums [Panel]float32
		for ; len(entries) > 0; entries = entries[1:] {
			input := int(entries[0].Index) - g.First - pixel*g.Inputs
			if input < 0 || input >= g.Inputs {
				break
			}
			for i, w := range g.Weights[input*outputs+firstChannel:][:Panel] {
				sums[i] += float32(w * entries[0].Value)
			}
		}
		for i, sum := range sums {
			g.Out[pixel*g.OutStep+firstChannel+i] = g.Finish.narrow(g.Finish.result(firstChannel+i, sum, 0))
		}
	}
}
