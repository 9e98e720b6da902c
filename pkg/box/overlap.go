package box

import "math"

// OrientedIoU is the area of the rectangles' intersection over that of their union. It is always from 0 to 1.
func OrientedIoU(a, b Oriented) float64 {
	shared := a.Shared(b)
	if shared == 0 {
		return 0
	}
	return shared / (a.Area() + b.Area() - shared)
}

// Shared is the area that both rectangles cover. It is 0 if either is empty or not finite, or if they only touch.
func (o Oriented) Shared(other Oriented) float64 {
	dx, dy := float64(other.Centre.X)-float64(o.Centre.X), float64(other.Centre.Y)-float64(o.Centre.Y)
	// Half sides. Working in o's own axes keeps precision far from the origin, and makes o an upright box.
	own, its := vector{float64(o.Length) / 2, float64(o.Width) / 2}, vector{float64(other.Length) / 2, float64(other.Width) / 2}
	least, reach := o.Area(), own.x+own.y+its.x+its.y
	if area := other.Area(); area < least {
		least = area
	}
	if !(least > 0 && reach < math.MaxFloat64 && dx*dx+dy*dy < reach*reach) {
		return 0
	}
	sin, cos := math.Sincos(float64(o.Angle))
	centre := vector{dx*cos + dy*sin, dy*cos - dx*sin}
	sin, cos = math.Sincos(float64(other.Angle) - float64(o.Angle))
	along, across := vector{its.x * cos, its.x * sin}, vector{-its.y * sin, its.y * cos}

	// An overlap along some side's normal that is thinner than float32 can place an edge is only a touch.
	const resolution, mostOfASide = 0x1p-22, 1e-3
	touch := resolution * (math.Abs(float64(o.Centre.X)) + math.Abs(float64(o.Centre.Y)) + 4*reach)
	depth := min(
		own.x+math.Abs(along.x)+math.Abs(across.x)-math.Abs(centre.x),
		own.y+math.Abs(along.y)+math.Abs(across.y)-math.Abs(centre.y),
		its.x+math.Abs(own.x*cos)+math.Abs(own.y*sin)-math.Abs(centre.x*cos+centre.y*sin),
		its.y+math.Abs(own.x*sin)+math.Abs(own.y*cos)-math.Abs(centre.y*cos-centre.x*sin),
	)
	if !(depth > touch || depth > mostOfASide*min(own.x, own.y, its.x, its.y)) {
		return 0
	}

	var shared float64
	from := vector{centre.x - along.x + across.x, centre.y - along.y + across.y}
	for _, side := range [4]vector{{-across.x, -across.y}, along, across, {-along.x, -along.y}} {
		to := vector{from.x + 2*side.x, from.y + 2*side.y}
		shared, from = shared+areaUnder(from, to, own), to
	}
	if shared = math.Abs(shared); shared > least*(1-1e-12) {
		return least
	}
	return shared
}

type vector struct{ x, y float64 }

// areaUnder integrates an edge's y along x, with both held within ±half. By Green's theorem, the sum round a polygon
// is the area that it shares with that box. No corners are listed or sorted, so edges that coincide need no care.
func areaUnder(from, to, half vector) float64 {
	x0, x1 := clamp(from.x, half.x), clamp(to.x, half.x)
	if x0 == x1 {
		return 0
	}
	slope := (to.y - from.y) / (to.x - from.x)
	y0, y1 := from.y+slope*(x0-from.x), from.y+slope*(x1-from.x)
	held0, held1 := clamp(y0, half.y), clamp(y1, half.y)
	if held0 == held1 {
		return (x1 - x0) * held0
	}
	// The edge is level at held0, then slopes, then is level at held1.
	return (x1 - x0) * ((held0-y0)*held0 + (held1-held0)*(held0+held1)/2 + (y1-held1)*held1) / (y1 - y0)
}

func clamp(v, limit float64) float64 {
	switch {
	case v > limit:
		return limit
	case v < -limit:
		return -limit
	}
	return v
}
