package scale

import (
	"image"

	"github.com/sparsight/sparsight/pkg/frame"
)

// Margin is the context, in the frame's pixels, that a level needs round the parts that it answers for.
func (l Level) Margin() int { return l.rule().margin << l >> 1 }

// AppendParts adds rectangles of the frame, none overlapping, that cover where any of the levels is needed.
// They are chosen to cost least, with their margins.
func (c *Chart) AppendParts(parts []image.Rectangle, levels Set) []image.Rectangle {
	if levels&c.whole != 0 {
		return append(parts, c.area)
	}
	c.count(levels)
	first := len(parts)
	parts, _ = c.split(parts, image.Rectangle{Max: c.cells}, (levels.Finest().Margin()+CellSide-1)/CellSide)
	for i, cells := range parts[first:] {
		parts[first+i] = image.Rectangle{Min: cells.Min.Mul(CellSide), Max: cells.Max.Mul(CellSide)}.Add(c.area.Min).Intersect(c.area)
	}
	return parts
}

// Needs returns the levels that are needed in a part.
func (c *Chart) Needs(part image.Rectangle) Set {
	levels, cells := c.whole, frame.Covering(part.Sub(c.area.Min), CellSide)
	for y := cells.Min.Y; y < cells.Max.Y; y++ {
		for x := cells.Min.X; x < cells.Max.X; x++ {
			levels |= c.needs(image.Pt(x, y))
		}
	}
	return levels
}

func (c *Chart) needs(cell image.Point) Set {
	w := c.window(cell)
	if n := c.at[cell.Y*c.cells.X+cell.X]; n > 0 {
		return w.covered | c.landmarks[n-1].asks&w.chosen
	}
	return w.covered
}

// count makes a summed-area table of the cells that need any of the levels.
func (c *Chart) count(levels Set) {
	stride := c.cells.X + 1
	c.sums = cleared(c.sums, stride*(c.cells.Y+1))
	for y := range c.cells.Y {
		var inRow int32
		for x := range c.cells.X {
			if c.needs(image.Pt(x, y))&levels != 0 {
				inRow++
			}
			c.sums[(y+1)*stride+x+1] = c.sums[y*stride+x+1] + inRow
		}
	}
}

func (c *Chart) needed(r image.Rectangle) int {
	top, bottom := c.sums[r.Min.Y*(c.cells.X+1):], c.sums[r.Max.Y*(c.cells.X+1):]
	return int(bottom[r.Max.X] - bottom[r.Min.X] - top[r.Max.X] + top[r.Min.X])
}

// halves cuts r across an axis, which is a unit vector, at so many cells from its start.
func halves(r image.Rectangle, axis image.Point, at int) (first, second image.Rectangle) {
	first, second = r, r
	first.Max = first.Max.Sub(axis.Mul(length(r, axis) - at))
	second.Min = second.Min.Add(axis.Mul(at))
	return first, second
}

func length(r image.Rectangle, axis image.Point) int { return r.Dx()*axis.X + r.Dy()*axis.Y }

// split covers the needed cells of r, whole or in halves, whichever has the smaller area with its margins.
func (c *Chart) split(parts []image.Rectangle, r image.Rectangle, margin int) (_ []image.Rectangle, cost int) {
	total := c.needed(r)
	if total == 0 {
		return parts, 0
	}
	// Trim r, and find its widest empty strip. Failing one, the longer side is cut in the middle.
	cutAxis, cutAt, widest := image.Point{}, 0, 0
	for _, axis := range [...]image.Point{{1, 0}, {0, 1}} {
		start, end, before := 0, 0, 0
		for at := 1; before < total; at++ {
			head, _ := halves(r, axis, at)
			if upTo := c.needed(head); upTo > before {
				if before == 0 {
					start = at - 1
				} else if gap := at - 1 - end; gap > widest {
					cutAxis, cutAt, widest = axis, end-start, gap
				}
				end, before = at, upTo
			}
		}
		r, _ = halves(r, axis, end)
		_, r = halves(r, axis, start)
	}
	if widest == 0 {
		if cutAxis = image.Pt(1, 0); r.Dy() > r.Dx() {
			cutAxis = image.Pt(0, 1)
		}
		cutAt = length(r, cutAxis) / 2
	}
	seen := r.Inset(-margin).Intersect(image.Rectangle{Max: c.cells})
	if cost = seen.Dx() * seen.Dy(); total < r.Dx()*r.Dy() && length(r, cutAxis) > 2*margin {
		first, second := halves(r, cutAxis, cutAt)
		apart, firstCost := c.split(parts, first, margin)
		apart, secondCost := c.split(apart, second, margin)
		if firstCost+secondCost < cost {
			return apart, firstCost + secondCost
		}
		parts = apart[:len(parts)]
	}
	return append(parts, r), cost
}
