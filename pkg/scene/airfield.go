package scene

import "math"

// airfield repeats a cross-section: apron, terminal, apron, runway, apron, outskirts.
func (p *painter) airfield() {
	p.grassland()
	lots, apron, runway := p.lots(p.between(236, 260)), p.concrete(), p.asphalt()
	strip := func(l lot) int { return (l.row%6 + 6) % 6 }
	for _, l := range lots {
		switch strip(l) {
		case 2:
			p.runway(l, runway, apron)
		case 4:
			p.neighbourhood(l.frame, 2*l.half-16)
		default:
			p.pave(l, apron)
		}
	}
	for _, l := range lots {
		switch strip(l) {
		case 0, 3:
			p.stands(l, p.chance(0.6))
		case 1:
			p.stands(l, false)
		case 5:
			l.frame = l.turned(math.Pi)
			p.stands(l, true)
		}
	}
}

func (p *painter) runway(l lot, surface, taxiway colour) {
	length := 2*l.half + 2
	if p.chance(0.5) {
		p.fill(taxiway, l.rect(-16, -l.half-1, 16, l.half+1))
		p.wash(rgb(0xd8c050), 0.7, l.centred(0.9, length))
	}
	p.fill(surface, l.centred(length, 76))
	for range 10 {
		p.wash(surface.times(0.5), 0.15, p.within(l.frame, 80, 30).centred(p.between(60, 160), p.between(1, 4)))
	}
	p.wash(rgb(0xe8e8e0), 0.8, l.moved(0, 34).centred(length-2, 1.4), l.moved(0, -34).centred(length-2, 1.4))
	p.dashes(l.frame, length, 24, 1.8)
}

// stands draws a row of aircraft that face a terminal or open ground, and a taxi lane behind them.
func (p *painter) stands(l lot, terminal bool) {
	side, yellow, front := 2*l.half, rgb(0xd8c050), 48-l.half
	lane := l.moved(0, l.half-38)
	p.wash(rgb(0x303030), 0.08, lane.centred(side, 14))
	p.wash(yellow, 0.7, lane.centred(side, 0.9))
	if terminal {
		p.building(l.moved(0, front-24), side-p.between(0, 40), 36)
	}
	longest := p.between(52, 110)
	for _, stand := range cells(l.moved(0, front), side, 1, longest*1.05, 1) {
		p.wash(yellow, 0.6, stand.rect(-0.4, 0, 0.4, side-86))
		p.crates(stand.moved(0.35*longest, 14), 0.2*longest, 22, p.random.IntN(6))
		length := p.between(max(45, 0.75*longest), longest)
		if terminal {
			p.solid(p.pick(0xd0d0cc), 4, stroke(3.5, stand.path(-0.3*length, -6, -0.06*length, 8+0.14*length))[0])
		}
		if p.chance(0.72) {
			p.aircraft(stand.moved(0, 8+length/2).turned(-math.Pi/2+p.between(-0.2, 0.2)), length)
		}
	}
	if p.chance(0.3) {
		p.aircraft(p.within(lane, side/2, 0).turned(float64(p.random.IntN(2))*math.Pi), p.between(45, 68))
	}
}

// aircraft draws an airliner with its nose towards +x.
func (p *painter) aircraft(f frame, length float64) {
	f = f.scaled(length)
	body, span, sweep, root := p.between(0.042, 0.056), p.between(0.42, 0.49), p.between(0.17, 0.29), p.between(0.09, 0.15)
	tip, tail := root-sweep, p.between(0.15, 0.19)
	outline := f.mirrored(0.5, 0.008, 0.47, 0.6*body, 0.4, body,
		root, body, tip, span, tip-0.04, span, root-0.18, 0.17, root-0.19, body,
		-0.3, body, -0.38, 0.7*body, -0.465, tail, -0.5, tail, -0.47, 0.02, -0.5, 0.008)
	if !p.label(classAirplane, outline) {
		return
	}
	p.shadow(outline.shifted(p.sun * complex(0.09*length, 0)))
	skin := p.pick(0xf4f4f4, 0xf4f4f4, 0xf0f0ec, 0xdcdee2)
	wings, livery := skin.times(p.between(0.8, 1)), p.pick(0x28407c, 0xa83030, 0xe8e8e8, 0xe8e8e8, 0x30709c)
	engines := []float64{0.16, -0.16}
	if length > 85 && p.chance(0.5) {
		engines = append(engines, 0.29, -0.29)
	}
	for _, y := range engines {
		edge := root - sweep*(math.Abs(y)-body)/(span-body)
		p.solid(skin.times(0.88), 0.03*length, f.rect(edge-0.02, y-0.02, edge+0.07, y+0.02))
	}
	p.fill(wings, outline)
	fuselage := f.mirrored(0.5, 0.008, 0.47, 0.6*body, 0.4, body, -0.3, body, -0.5, 0.008)
	p.wash(rgb(0x202830), 0.35, fuselage.shifted(p.sun*complex(0.025*length, 0)))
	if p.chance(0.15) {
		skin = livery
	}
	p.fill(skin, fuselage)
	p.fill(livery, f.mirrored(-0.31, 0.003, -0.42, 0.016, -0.5, 0.008))
	p.wash(rgb(0x202830), 0.6, f.rect(0.44, -0.5*body, 0.455, 0.5*body))
}
