package scene

import "math"

// port is open water, most often with a strip of land whose quays have ships alongside.
func (p *painter) port() {
	const period, landRows = 9, 2
	p.sea()
	lots, quay, coast := p.lots(p.between(170, 200)), p.concrete(), p.chance(0.7)
	isLand := func(row int) bool { return coast && ((row-1)%period+period)%period < landRows }
	for _, l := range lots {
		if isLand(l.row) {
			p.pave(l, quay)
		}
	}
	for _, l := range lots {
		switch {
		case isLand(l.row) && p.chance(0.5):
			p.containerYard(l.frame, 2*l.half-30)
		case isLand(l.row):
			p.neighbourhood(l.frame, 2*l.half-24)
		case isLand(l.row + 1):
			p.berth(l)
		case isLand(l.row - 1):
			l.frame = l.turned(math.Pi)
			p.berth(l)
		case p.chance(0.5):
			length := p.between(40, 140)
			room := 2*l.half - length - 8
			p.ship(p.within(l.frame, room, room).turned(p.heading()), length, p.chance(0.4))
		}
	}
}

// berth draws the water beside a quay that lies towards +y.
func (p *painter) berth(l lot) {
	p.shadow(l.rect(-l.half, l.half-3, l.half, l.half-1))
	if length := p.between(70, 140); p.chance(0.65) {
		f := p.within(l.moved(0, l.half-6-0.1*length), 2*l.half-length-8, 0)
		p.ship(f.turned(float64(p.random.IntN(2))*math.Pi), length, false)
	}
	if p.chance(0.35) {
		p.ship(p.within(l.moved(0, -l.half/3), l.half, 20).turned(p.heading()), p.between(40, 80), true)
	}
}

func (p *painter) container() colour {
	return p.pick(0x9c4838, 0x8a5040, 0x3c5880, 0xc8c8c4, 0x787c80, 0xb07840, 0x48705c)
}

func (p *painter) containerYard(f frame, side float64) {
	for _, stack := range cells(f, side, side, 34, 30) {
		if p.chance(0.25) {
			continue
		}
		p.solid(rgb(0x44464a), 4, stack.centred(28, 18))
		for _, place := range cells(stack, 28, 18, 14, 3.5) {
			p.fill(p.container(), place.centred(13, 3))
		}
	}
}

// ship draws a tanker, a bulk carrier or a container ship with its bow towards +x.
func (p *painter) ship(f frame, length float64, underWay bool) {
	f = f.scaled(length)
	beam := p.between(0.075, 0.1) // Half of it.
	hull := f.mirrored(0.5, 0.004, 0.47, 0.45*beam, 0.42, 0.8*beam, 0.34, beam, -0.42, beam, -0.48, 0.85*beam, -0.5, 0.6*beam)
	if !p.label(classShip, hull) {
		return
	}
	if underWay {
		for _, reach := range []float64{0.6, 0.75, 0.95, 1.2} {
			p.wash(rgb(0xd0e0e4), 0.08, f.mirrored(-0.4, beam, -reach, beam*p.between(0.3, 1.1)))
		}
		p.wash(rgb(0xe0ecf0), 0.2, f.mirrored(0.52, 0.01, 0.42, 1.3*beam, 0, 1.7*beam, -0.3, beam))
	}
	deck := p.pick(0x9c5444, 0x8a5a48, 0xa86060, 0x5c7864, 0x90908c, 0xb8ac98)
	p.solid(deck, 0.04*length, hull)
	p.wash(deck.times(1.5), 0.5, stroke(0.8, hull.closed())...)
	hold := f.moved(0.03, 0)
	switch p.random.IntN(3) {
	case 0:
		p.wash(deck.times(0.6), 0.7, hold.centred(0.74, 0.018))
		for _, pipe := range cells(hold, 0.7, 1, p.between(0.08, 0.2), 1) {
			p.wash(deck.times(1.4), 0.6, pipe.centred(0.01, 1.7*beam))
		}
	case 1:
		cover := deck.times(p.between(0.7, 1.4))
		for _, hatch := range cells(hold, 0.7, 1, p.between(0.115, 0.17), 1) {
			p.solid(cover, 1.2, hatch.centred(0.09, 1.2*beam))
		}
	default:
		for _, place := range cells(hold, 0.68, 1.7*beam, 0.08, 0.55*beam) {
			p.fill(p.container(), place.centred(0.072, 0.52*beam))
		}
	}
	white := p.pick(0xe8e8e4)
	p.solid(white.times(0.9), 0.05*length, f.rect(-0.43, -0.6*beam, -0.35, 0.6*beam))
	p.fill(white, f.rect(-0.37, -beam, -0.345, beam))
	p.fill(rgb(0x383c40), f.rect(-0.45, -0.2*beam, -0.415, 0.2*beam))
}
