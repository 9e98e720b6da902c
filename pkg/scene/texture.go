package scene

import (
	"math/rand/v2"
	"slices"
)

// octave is value noise: random values on a lattice, interpolated smoothly. It is read row by row, from the top.
type octave struct {
	random       *rand.Rand
	width        int // Of a lattice cell, in pixels.
	height       int
	amplitude    float32
	above, below []float32 // The lattice rows around the current row, already interpolated across.
}

func smoothstep(i, n int) float32 {
	t := float32(i) / float32(n)
	return t * t * (3 - 2*t)
}

func (o *octave) nextLatticeRow(length int) {
	o.above, o.below = o.below, slices.Grow(o.above[:0], length)[:length]
	right := o.amplitude * (2*o.random.Float32() - 1)
	for cell := range slices.Chunk(o.below, o.width) {
		left := right
		right = o.amplitude * (2*o.random.Float32() - 1)
		for i := range cell {
			cell[i] = left + (right-left)*smoothstep(i, o.width)
		}
	}
}

// noise is a sum of octaves, around 0.
type noise struct {
	octaves []octave
	values  []float32
}

// grain describes an octave by its cell's size in pixels and its amplitude.
type grain struct {
	width, height int
	amplitude     float64
}

func (p *painter) noise(grains ...grain) noise {
	n := noise{values: make([]float32, p.img.Width)}
	for _, g := range grains {
		o := octave{random: p.random, width: g.width, height: g.height, amplitude: float32(g.amplitude)}
		o.nextLatticeRow(p.img.Width)
		n.octaves = append(n.octaves, o)
	}
	return n
}

func (n noise) row(y int) []float32 {
	clear(n.values)
	for i := range n.octaves {
		o := &n.octaves[i]
		if y%o.height == 0 {
			o.nextLatticeRow(len(n.values))
		}
		t, above, below := smoothstep(y%o.height, o.height), o.above[:len(n.values)], o.below[:len(n.values)]
		for x := range n.values {
			n.values[x] += above[x] + (below[x]-above[x])*t
		}
	}
	return n.values
}

// cover fills the picture with patches that range from one colour to the other.
func (p *painter) cover(a, b colour, patches noise) {
	var ramp [256][3]byte
	for i := range ramp {
		for c := range 3 {
			ramp[i][c] = toByte(float32(a[c] + (b[c]-a[c])*float64(i)/255))
		}
	}
	for y := range p.img.Height {
		row := p.img.Row(y)
		for x, v := range patches.row(y) {
			*(*[3]byte)(row[3*x:]) = ramp[toByte(128+128*v)]
		}
	}
}

func (p *painter) grassland() {
	p.cover(p.pick(0x3a5232, 0x4b6238, 0x56663f, 0x6b7048), p.pick(0x687a4a, 0x80805a, 0x958a68, 0x5c7044),
		p.noise(grain{151, 139, 0.7}, grain{37, 41, 0.4}, grain{11, 10, 0.3}, grain{3, 3, 0.25}))
}

func (p *painter) sea() {
	water, waves := p.pick(0x1f2f40, 0x263a3a, 0x35606b, 0x2c4652, 0x38504a), p.between(0.1, 0.5)
	p.cover(water.times(0.78), water.times(1.25),
		p.noise(grain{263, 241, 0.5}, grain{53, 43, 0.15}, grain{7, 3, waves}, grain{2, 3, waves / 2}))
}

// photograph does what weather, air and a camera do to flat paint: stains, blur, haze, a colour cast and sensor noise.
func (p *painter) photograph() {
	stains := p.noise(grain{59, 67, 0.035}, grain{13, 11, 0.025}, grain{2, 2, p.between(0.015, 0.04)})
	haze, exposure, blur := p.between(0, 0.14), p.between(0.9, 1.1), float32(p.between(0.04, 0.13))
	var gain, lift [3]float32
	for c := range 3 {
		gain[c], lift[c] = float32((1-haze)*exposure*p.between(0.97, 1.03)), float32(haze*(150+12*float64(c)))
	}
	// The rows as they were painted; here has a pixel of margin at each end.
	size := 3 * p.img.Width
	above, here := make([]byte, size+6), make([]byte, size+6)
	copy(above[3:], p.img.Row(0))
	for y := range p.img.Height {
		row, below := p.img.Row(y), p.img.Row(min(y+1, p.img.Height-1))
		copy(here, row[:3])
		copy(here[3:], row)
		copy(here[size+3:], row[size-3:])
		for x, stain := range stains.row(y) {
			out, up, level, down := row[3*x:3*x+3], above[3*x+3:3*x+6], here[3*x:3*x+9], below[3*x:3*x+3]
			own, near := (1+stain)*(1-4*blur), (1+stain)*blur
			for c := range 3 {
				around := int32(up[c]) + int32(down[c]) + int32(level[c]) + int32(level[c+6])
				out[c] = toByte((own*float32(level[c+3])+near*float32(around))*gain[c] + lift[c])
			}
		}
		above, here = here, above
	}
}
