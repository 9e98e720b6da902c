package scene

import "math"

func (p *painter) sportsGround() {
	p.grassland()
	lots := p.lots(p.between(210, 260))
	p.streets(lots, 14)
	for _, l := range lots {
		if side := 2*l.half - 24; p.chance(0.6) {
			p.courts(l.turned(float64(p.random.IntN(4))*math.Pi/2), side)
		} else {
			p.neighbourhood(l.frame, side)
		}
	}
}

// courts fills a square with banks of courts that lie side by side, and a line of trees.
func (p *painter) courts(f frame, side float64) {
	p.trees(f.moved(0, side/2-8), side-16, 4, 6+p.random.IntN(12))
	length := p.between(55, 110)
	depth := 1.32 * length
	for _, bank := range cells(f.moved(0, -13), 1, side-26, 1, depth) {
		court, pitch := p.tennisCourt, 0.66*length
		if p.chance(0.42) {
			court, pitch = p.basketballCourt, 0.7*length
		}
		most := int((side - 12) / pitch)
		width := pitch * (float64(max(1, most-p.random.IntN(2))) + 0.01)
		surround := p.pick(0x9c5a48, 0x486850, 0x5c7058, 0x6c6c6c, 0x8c5a50)
		surface := p.pick(0x52705a, 0x66785e, 0x485888, 0x4a6a90, 0x8c5448, 0x5e6668)
		fence := bank.centred(width+6, depth-4)
		p.wash(rgb(0x10161f), 0.4, fence.swept(p.sun*3)...)
		p.fill(surround, fence)
		for _, place := range cells(bank, width, 1, pitch, 1) {
			court(place.turned(math.Pi/2), length, surface)
		}
	}
}

func (p *painter) courtLines(paths ...polygon) {
	p.wash(rgb(0xf0f0ea), p.between(0.6, 0.9), stroke(p.between(0.8, 1.1), paths...)...)
}

// tennisCourt is drawn in feet: 78 by 36.
func (p *painter) tennisCourt(f frame, length float64, surface colour) {
	f = f.scaled(length / 78)
	outline := f.centred(78, 36)
	if !p.label(classTennis, outline) {
		return
	}
	p.fill(surface, outline)
	p.courtLines(outline.closed(), f.path(-39, 13.5, 39, 13.5), f.path(-39, -13.5, 39, -13.5),
		f.path(-21, -13.5, -21, 13.5), f.path(21, -13.5, 21, 13.5), f.path(-21, 0, 21, 0))
	net := f.centred(0.9, 42)
	p.shadow(net.shifted(p.sun * 2))
	p.wash(rgb(0xd8d8d8), 0.5, net)
}

// basketballCourt is drawn in metres: 28 by 15.
func (p *painter) basketballCourt(f frame, length float64, surface colour) {
	f = f.scaled(length / 28)
	outline := f.centred(28, 15)
	if !p.label(classBasketball, outline) {
		return
	}
	p.fill(surface, outline)
	keys := surface
	if p.chance(0.6) {
		keys = p.pick(0xa85848, 0x486088, 0x58785c)
	}
	p.fill(keys, f.circle(1.8))
	lines := []polygon{outline.closed(), f.path(0, -7.5, 0, 7.5), f.circle(1.8).closed()}
	for _, end := range []frame{f.moved(-14, 0), f.turned(math.Pi).moved(-14, 0)} {
		key := end.rect(0, -2.2, 5.8, 2.2)
		p.fill(keys, key)
		p.solid(rgb(0xe0e0e0), 3, end.rect(0.8, -0.9, 1.1, 0.9))
		threePoint := append(end.path(0, -6.4), end.moved(1.6, 0).arc(6.4, -math.Pi/2, math.Pi/2)...)
		lines = append(lines, key, end.moved(5.8, 0).arc(1.8, -math.Pi/2, math.Pi/2), append(threePoint, end.at(0, 6.4)))
	}
	p.courtLines(lines...)
}
