package scene

import "math"

// Clutter is what a detector must learn to pass over. It has no labels, so none of it may be a thing that NWPU VHR-10
// labels: there are no cars, marinas or bridges.

func (p *painter) shadow(shapes ...polygon) { p.wash(rgb(0x10161f), p.shade, shapes...) }

// solid draws a convex shape that stands on the ground.
func (p *painter) solid(top colour, height float64, shape polygon) {
	p.shadow(shape.swept(p.sun * complex(height, 0))...)
	p.fill(top, shape)
}

func (p *painter) concrete() colour { return p.pick(0xa9a69e, 0x96968e, 0xbdb8b0, 0x9d967f, 0x8f8d92) }
func (p *painter) asphalt() colour  { return p.pick(0x55565a, 0x6a6a6c, 0x7d7b78) }

// pave covers a lot, a little past its edges so that no seam shows, with slabs and their stains.
func (p *painter) pave(l lot, surface colour) {
	side := 2 * l.half
	p.fill(surface, l.centred(side+2, side+2))
	for _, slab := range cells(l.frame, side, side, side/9.5, side/9.5) {
		if p.chance(0.3) {
			p.wash(surface.times(p.between(0.8, 1.15)), 0.35, slab.centred(side/9, side/9))
		}
	}
	for range 8 {
		p.wash(surface.times(0.5), p.between(0.05, 0.2), p.blob(p.within(l.frame, side-30, side-30), p.between(2, 9)))
	}
}

// streets runs a road along two sides of each lot, which its neighbours complete to a grid.
func (p *painter) streets(lots []lot, width float64) {
	surface := p.asphalt()
	for _, l := range lots {
		for _, f := range []frame{l.moved(0, -l.half), l.moved(-l.half, 0).turned(math.Pi / 2)} {
			p.wash(rgb(0xa8a494), 0.6, f.centred(2*l.half-width, width+4))
			p.fill(surface, f.centred(2*l.half+width, width))
			p.dashes(f, 2*l.half-2*width, 6, 0.6)
		}
	}
}

func (p *painter) dashes(f frame, length, dash, width float64) {
	for _, centre := range cells(f, length, 1, 2*dash, 1) {
		p.wash(rgb(0xe8e8e0), 0.8, centre.centred(dash, width))
	}
}

// within returns a random place in a rectangle around f's origin.
func (p *painter) within(f frame, width, height float64) frame {
	return f.moved(p.between(-width/2, width/2), p.between(-height/2, height/2))
}

func (p *painter) blob(f frame, radius float64) polygon {
	shape, start := make(polygon, 11), p.heading()
	for i := range shape {
		shape[i] = f.origin + polar(radius*p.between(0.7, 1.15), start+2*math.Pi*float64(i)/float64(len(shape)))
	}
	return shape
}

func (p *painter) tree(f frame, radius float64) {
	leaves, crown := p.pick(0x24381f, 0x2e4426, 0x394c2a, 0x41492c), p.blob(f, radius)
	p.shadow(crown.shifted(p.sun * complex(radius, 0)))
	p.fill(leaves, crown)
	lit := frame{f.origin - p.sun*complex(0.35*radius, 0), f.unit}
	for range 3 {
		p.wash(leaves.times(p.between(1.2, 1.8)), 0.55, p.blob(p.within(lit, 0.8*radius, 0.8*radius), 0.4*radius))
	}
}

func (p *painter) trees(f frame, width, height float64, count int) {
	for range count {
		p.tree(p.within(f, width, height), p.between(4, 11))
	}
}

// building draws a pitched roof, or a flat one with machinery on it.
func (p *painter) building(f frame, width, depth float64) {
	roof := p.pick(0xd8d8d4, 0x9a9a98, 0x707478, 0xb8b0a0, 0x8c5c4a, 0x5a708c, 0x58585a)
	p.solid(roof, p.between(5, 12), f.centred(width, depth))
	if width < 30 || p.chance(0.4) {
		p.fill(roof.times(0.8), f.rect(-width/2, 0, width/2, depth/2))
		for _, rib := range cells(f, width, 1, 9, 1) {
			p.wash(roof.times(0.6), 0.2, rib.centred(1, depth))
		}
		return
	}
	p.fill(roof.times(0.9), f.centred(width-3, depth-3))
	for range int(width * depth / 350) {
		p.solid(p.pick(0xd0d0d0, 0x808488), 2, p.within(f, width-10, depth-10).centred(p.between(2, 7), p.between(2, 4)))
	}
}

// crates scatters small equipment over a rectangle.
func (p *painter) crates(f frame, width, height float64, count int) {
	for range count {
		crate := p.within(f, width, height).turned(p.between(-0.3, 0.3)).centred(p.between(2, 6), p.between(2, 4))
		p.solid(p.pick(0xe0e0dc, 0xc0c0c0, 0x606468, 0x9a8a60), 2, crate)
	}
}

// neighbourhood fills a square that holds no object: with a wood, a field, houses or sheds.
func (p *painter) neighbourhood(f frame, side float64) {
	switch f = f.turned(float64(p.random.IntN(4)) * math.Pi / 2); p.random.IntN(4) {
	case 0:
		p.trees(f, side-16, side-16, int(side*side/p.between(300, 900)))
	case 1:
		soil := p.pick(0x8a7a58, 0x5f7440, 0xa09870, 0x6e6048)
		p.wash(soil, 0.7, f.centred(side, side))
		var furrows []polygon
		for _, furrow := range cells(f, 1, side, 1, p.between(4, 9)) {
			furrows = append(furrows, furrow.centred(side-4, 1.5))
		}
		p.wash(soil.times(0.7), 0.3, furrows...)
		p.trees(f.moved(0, side/2-8), side-16, 4, 12)
	case 2:
		for _, plot := range cells(f, side, side, 42, 48) {
			if p.chance(0.8) {
				p.wash(p.concrete(), 0.8, plot.rect(6, 0, 11, 22))
				p.building(p.within(plot, 6, 8), p.between(18, 29), p.between(14, 22))
			}
			p.trees(plot.moved(0, -16), 30, 6, p.random.IntN(3))
		}
	default:
		p.wash(p.concrete(), 0.85, f.centred(side, side))
		p.crates(f, side-10, side-10, 25)
		for _, plot := range cells(f, side, side, p.between(80, 140), p.between(55, 80)) {
			p.building(plot, p.between(45, 72), p.between(26, 46))
		}
	}
}
