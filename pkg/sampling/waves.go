package sampling

import (
	"slices"

	"github.com/sparsight/sparsight/pkg/kernel/lanewise"
)

const waveSide = lanewise.WaveSide

// waves is the DCT, taken down the columns and then along the rows, in a tenth of the work of its matrix.
type waves struct {
	colour [9]float32
	// ranks holds the index of the measurement with each frequency, down and across.
	ranks [waveSide][waveSide]int
	// extents holds how many frequencies across the first so many measurements have, for each frequency down.
	extents [waveSide*waveSide + 1][waveSide]uint8
}

// findWaves returns nil unless p's rows are NewDCT's.
func findWaves(p *Projection) *waves {
	if p.BlockSize != waveSide {
		return nil
	}
	dct, err := NewDCT(waveSide, p.Counts())
	if err != nil {
		return nil
	}
	for c, rows := range p.Rows {
		// Processors may differ in the last bit of a cosine.
		if !slices.EqualFunc(rows, dct.Rows[c], func(a, b float32) bool { return a-b < 1e-7 && b-a < 1e-7 }) {
			return nil
		}
	}
	w := &waves{colour: flatten(p.Colour)}
	for k, f := range Frequencies(waveSide) {
		w.ranks[f.Y][f.X], w.extents[k+1] = k, w.extents[k]
		w.extents[k+1][f.Y]++
	}
	return w
}

// places holds where each measurement of each channel goes, by its frequency down and across.
type places [3][waveSide]lanewise.WavePlaces

func (w *waves) locate(p *places, m *Measurements) {
	for c, depth := range m.depth {
		for v := range waveSide {
			var at [waveSide]int32
			for u, k := range w.ranks[v][:w.extents[depth][v]] {
				at[u] = int32((m.first[c] + k) * m.pitch())
			}
			p[c][v] = lanewise.NewWavePlaces(at)
		}
	}
}

// transform measures the strip into the lanes from the given one on.
func (w *waves) transform(m *Measurements, s *Scratch, lane int, needed [3]int) {
	const blocks, channel = lanewise.WaveBlocks, waveSide * lanewise.WaveBlocks
	set, down, dst := lanewise.Best(), 0, m.values[lane:]
	for most := &w.extents[max(needed[0], needed[1], needed[2])]; down < waveSide && most[down] > 0; {
		down++
	}
	s.floats, s.pixels = resized(s.floats, waveSide*3*channel), resized(s.pixels, 2*channel)
	set.ColumnWaves(3*s.width, s.floats, s.rgb, s.stride, down)
	for v := range down {
		s.fetchNext(v, down)
		// The kernels always write one wave. Where that is not wanted, it goes to the first plane, which comes last.
		v = down - 1 - v
		src, lumas := s.floats[v*3*channel:], int(w.extents[needed[0]][v])
		if w.extents[max(needed[1], needed[2])][v] == 0 {
			set.LoneLumaWaves(blocks, src, &w.colour, dst, &s.places[0][v], lumas)
			continue
		}
		set.LumaWaves(blocks, s.pixels, src, &w.colour, dst, &s.places[0][v], lumas)
		for c := 1; c < 3; c++ {
			if across := w.extents[needed[c]][v]; across > 0 {
				set.RowWaves(blocks, s.pixels[(c-1)*channel:], dst, &s.places[c][v], int(across))
			}
		}
	}
}
