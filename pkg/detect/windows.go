package detect

import "image"

const (
	// windowSide bounds the network's memory whatever the size of the frame. The larger it is, the less goes on margins.
	windowSide = 4608
	// leastWindowSide is as far as windows shrink on a device that is short of memory.
	leastWindowSide = windowSide / 4
	// windowMargin is context that a window sees but does not answer for.
	windowMargin = 192
)

// window is a part of a frame. The owned parts of a frame's windows tile it.
type window struct{ seen, owned image.Rectangle }

// windows cuts a frame into as few windows of at most side pixels as it can, with corners on multiples of alignment.
// Once padded they all have one shape, so the network's memory is laid out once.
func windows(size image.Point, side, alignment int) []window {
	var all []window
	cols := cuts(size.X, side, alignment)
	for _, row := range cuts(size.Y, side, alignment) {
		for _, col := range cols {
			all = append(all, window{
				seen:  image.Rect(col.seen[0], row.seen[0], col.seen[1], row.seen[1]),
				owned: image.Rect(col.owned[0], row.owned[0], col.owned[1], row.owned[1]),
			})
		}
	}
	return all
}

// cut is where a window starts and ends along one axis.
type cut struct{ seen, owned [2]int }

// cuts divides one axis. The outer windows need a margin on one side only.
func cuts(length, side, alignment int) (all []cut) {
	if length <= side {
		return []cut{{[2]int{0, length}, [2]int{0, length}}}
	}
	aligned := func(n int) int { return (n + alignment - 1) / alignment * alignment }
	margin := aligned(windowMargin)
	inner, most := length-2*margin, (side-2*margin)/alignment*alignment
	parts := (inner + most - 1) / most
	step := aligned((inner + parts - 1) / parts)
	for from := 0; from < length; {
		start := min(len(all)*step, aligned(length)-step-2*margin)
		end := min(start+step+2*margin, length)
		to := end - margin
		if end == length {
			to = length
		}
		all, from = append(all, cut{[2]int{start, end}, [2]int{from, to}}), to
	}
	return all
}
