package scene

import (
	"math"
	"math/cmplx"
)

// point is a position x + iy; as a complex number, one product turns and scales it.
type point = complex128

type polygon []point

func polar(length, angle float64) point { return cmplx.Rect(length, angle) }

// frame is a system of coordinates, so that a shape is described once, lying along x, and drawn at any place, heading and size.
type frame struct{ origin, unit point }

func (f frame) at(x, y float64) point      { return f.origin + f.unit*complex(x, y) }
func (f frame) moved(x, y float64) frame   { return frame{f.at(x, y), f.unit} }
func (f frame) turned(angle float64) frame { return frame{f.origin, f.unit * polar(1, angle)} }
func (f frame) scaled(by float64) frame    { return frame{f.origin, f.unit * complex(by, 0)} }

func (f frame) rect(x0, y0, x1, y1 float64) polygon {
	return polygon{f.at(x0, y0), f.at(x1, y0), f.at(x1, y1), f.at(x0, y1)}
}

// centred is a rectangle around the origin.
func (f frame) centred(width, height float64) polygon {
	return f.rect(-width/2, -height/2, width/2, height/2)
}

// path takes x, y pairs.
func (f frame) path(xy ...float64) polygon {
	path := make(polygon, 0, len(xy))
	for i := 0; i < len(xy); i += 2 {
		path = append(path, f.at(xy[i], xy[i+1]))
	}
	return path
}

// mirrored is the shape that has path on one side of the x axis and its reflection on the other.
func (f frame) mirrored(xy ...float64) polygon {
	shape := f.path(xy...)
	for i := len(xy) - 2; i >= 0; i -= 2 {
		shape = append(shape, f.at(xy[i], -xy[i+1]))
	}
	return shape
}

func (f frame) arc(radius, from, to float64) polygon {
	steps := 4 + int(math.Abs(to-from)*math.Sqrt(radius*cmplx.Abs(f.unit)))
	arc := make(polygon, steps+1)
	for i := range arc {
		arc[i] = f.origin + f.unit*polar(radius, from+(to-from)*float64(i)/float64(steps))
	}
	return arc
}

func (f frame) circle(radius float64) polygon { return f.arc(radius, 0, 2*math.Pi)[1:] }

func (s polygon) shifted(by point) polygon {
	moved := make(polygon, len(s))
	for i, v := range s {
		moved[i] = v + by
	}
	return moved
}

// closed is the path around the polygon and back to its start.
func (s polygon) closed() polygon { return append(s[:len(s):len(s)], s[0]) }

// stroke returns the rectangles that trace the paths with a pen of the given width in pixels.
func stroke(width float64, paths ...polygon) []polygon {
	var pieces []polygon
	for _, path := range paths {
		for i := 1; i < len(path); i++ {
			a, b := path[i-1], path[i]
			if length := cmplx.Abs(b - a); length > 0 {
				side := (b - a) * complex(0, width/2/length)
				pieces = append(pieces, polygon{a - side, b - side, b + side, a + side})
			}
		}
	}
	return pieces
}

// swept returns pieces that cover all that a convex shape passes over as it moves: the shadow of a solid.
func (s polygon) swept(by point) []polygon {
	pieces := []polygon{s.shifted(by)}
	for i, a := range s {
		b := s[(i+1)%len(s)]
		// Only edges that face one way, so that all pieces wind alike and add up.
		if imag(cmplx.Conj(b-a)*by) > 0 {
			pieces = append(pieces, polygon{a, b, b + by, a + by})
		}
	}
	return pieces
}
