package scene

import (
	"math"
	"math/cmplx"
)

func (p *painter) tankFarm() {
	p.grassland()
	lots := p.lots(p.between(190, 240))
	p.streets(lots, 10)
	for _, l := range lots {
		if side := 2*l.half - 26; p.chance(0.5) {
			p.bund(l.frame, side)
		} else {
			p.neighbourhood(l.frame, side)
		}
	}
}

// bund draws a walled square of like tanks, with their pipes.
func (p *painter) bund(f frame, side float64) {
	floor, wall := p.pick(0x9c9478, 0x8a8c60, 0xa8a4a0, 0x6c7050, 0x77726a), p.concrete()
	p.wash(floor, 0.75, f.centred(side, side))
	diameter, paint := p.between(28, 60), p.pick(0xf4f4f2, 0xf4f4f2, 0xe6e4dc, 0xcfd2d4)
	pitch := diameter * p.between(1.3, 1.6)
	places, size := cells(f, side, side, pitch, pitch), side/math.Floor(side/pitch)
	for _, place := range places {
		walls := stroke(1.6, place.centred(size, size).closed())
		p.wash(wall.times(1.1), 0.7, walls...)
		p.wash(p.pick(0x505050, 0xc8c8c8), 0.7, place.rect(0, -0.7, size/2, 0.7))
		p.crates(place.moved(0.4*size, 0.4*size), 5, 5, p.random.IntN(3))
	}
	// All shadows first, since one may reach under the next tank.
	var standing []frame
	fall := p.sun * complex(diameter*p.between(0.2, 0.45), 0)
	for _, place := range places {
		if rim := place.circle(diameter / 2); p.chance(0.88) && p.label(classTank, rim) {
			p.shadow(rim.swept(fall)...)
			standing = append(standing, place)
		}
	}
	floating := p.chance(0.3)
	for _, place := range standing {
		p.tank(place.turned(p.heading()).scaled(diameter/2), paint.times(p.between(0.94, 1.02)), floating)
	}
}

// tank draws a roof of radius 1: a shallow cone, or a deck that floats below the rim.
func (p *painter) tank(f frame, paint colour, floating bool) {
	p.fill(paint, f.circle(1))
	away := frame{f.origin, p.sun * complex(cmplx.Abs(f.unit)/cmplx.Abs(p.sun), 0)}
	if floating {
		depth := p.between(0.04, 0.16)
		p.shadow(f.circle(0.92))
		p.fill(paint.times(p.between(0.72, 0.95)), away.moved(depth/2, 0).circle(0.91-depth/2))
	} else {
		for _, spread := range []float64{0.6, 1.1, 1.6} {
			p.wash(paint.times(0.5), 0.05, append(away.arc(1, -spread, spread), f.origin))
		}
	}
	for range p.random.IntN(4) {
		from := p.heading()
		p.wash(rgb(0x9a7040), p.between(0.05, 0.25), append(f.arc(p.between(0.5, 0.9), from, from+0.3), f.origin))
	}
	p.wash(rgb(0x505458), 0.4, f.circle(0.06))
	p.wash(rgb(0x505458), 0.35, f.rect(p.between(0, 0.7), -0.025, 1, 0.025))
}
