package detect

import "image"

const (
	// windowSide bounds the network's memory whatever the size of the frame.
	windowSide = 3072
	// leastWindowSide is as far as windows shrink on a device that is short of memory.
	leastWindowSide = 768
	// windowMargin is context that a window sees but does not answer for. It is half the largest object that the
	// default model is trained on, so an object is whole in the window that owns its centre.
	windowMargin = 256
)

// window is a part of a frame. The owned parts of a frame's windows tile it.
type window struct{ seen, owned image.Rectangle }

// windows cuts a frame into as few windows of at most side pixels as it can, with corners on multiples of alignment.
func windows(size image.Point, side, alignment int) []window {
	var all []window
	rows, cols := cuts(size.Y, side, alignment), cuts(size.X, side, alignment)
	for i := range len(rows) - 1 {
		for j := range len(cols) - 1 {
			owned := image.Rect(cols[j], rows[i], cols[j+1], rows[i+1])
			all = append(all, window{owned.Inset(-windowMargin).Intersect(image.Rectangle{Max: size}), owned})
		}
	}
	return all
}

// cuts returns the borders of the owned parts along one axis. The outer windows need a margin on one side only.
func cuts(length, side, alignment int) []int {
	inner, most := length-2*windowMargin, side-2*windowMargin
	parts := max(1, (inner+most-1)/most)
	step := ((inner+parts-1)/parts + alignment - 1) / alignment * alignment
	borders := []int{0}
	for i := 1; i < parts && windowMargin+i*step < length; i++ {
		borders = append(borders, windowMargin+i*step)
	}
	return append(borders, length)
}
