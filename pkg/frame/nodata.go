package frame

import (
	"encoding/binary"
	"errors"
	"image"
	"slices"

	"github.com/sparsight/sparsight/pkg/parallel"
	"github.com/sparsight/sparsight/pkg/sampling"
)

// NodataCell is the side in pixels of the squares by which a frame records its nodata.
const NodataCell = 16

// mend marks the band's cells that are mostly nodata, and smooths over the border, whose edges would cost bytes.
func (j *job) mend() {
	grid, cells := sampling.Grid(j.size.X, j.size.Y, NodataCell), Covering(j.band.Bounds, NodataCell)
	if len(j.nodata) == 0 {
		j.nodata = resized(j.nodata, grid.X*grid.Y)
		clear(j.nodata)
	}
	j.band.Own()
	parallel.For(j.threads, cells.Dy(), func(_, row int) {
		for x, y := cells.Min.X, cells.Min.Y+row; x < cells.Max.X; x++ {
			j.nodata[y*grid.X+x] = j.band.Infill(image.Rect(0, 0, NodataCell, NodataCell).Add(image.Pt(x, y).Mul(NodataCell))) > 0.5
		}
	})
}

// runsOf codes the frame's nodata field.
func runsOf(nodata []bool) (runs []byte) {
	for start := slices.Index(nodata, true); start >= 0; start = slices.Index(nodata, true) {
		length := slices.Index(nodata[start:], false)
		if length < 0 {
			length = len(nodata) - start
		}
		runs, nodata = binary.AppendUvarint(binary.AppendUvarint(runs, uint64(start)), uint64(length)), nodata[start+length:]
	}
	return runs
}

// eachRun visits the runs of cells that are nodata.
func eachRun(f *Frame, visit func(start, end int)) error {
	grid := sampling.Grid(int(f.Width), int(f.Height), NodataCell)
	for runs, at, absent := f.Nodata, 0, false; len(runs) > 0 || absent; absent = !absent {
		length, n := binary.Uvarint(runs)
		if n <= 0 || length > uint64(grid.X*grid.Y-at) || length == 0 && (absent || at > 0) {
			return errors.New("the runs of nodata do not fit the image")
		}
		if absent {
			visit(at, at+int(length))
		}
		runs, at = runs[n:], at+int(length)
	}
	return nil
}

// Nodata tells where a frame has no data. Nil stands for nowhere.
type Nodata struct {
	bounds image.Rectangle
	stride int
	sums   []int32 // of the cells above and to the left of each corner
}

// Nodata builds the frame's map of nodata, which takes 4 bytes a cell, in the memory of n unless that is nil.
func (r *Decoder) Nodata(n *Nodata) *Nodata {
	if len(r.frame.Nodata) == 0 {
		return nil
	}
	grid := sampling.Grid(r.Width, r.Height, NodataCell)
	if n == nil {
		n = new(Nodata)
	}
	*n = Nodata{r.Bounds(), grid.X + 1, resized(n.sums, (grid.X+1)*(grid.Y+1))}
	clear(n.sums)
	_ = eachRun(r.frame, func(start, end int) { // NewDecoder checked them.
		for i := start; i < end; i++ {
			n.sums[(i/grid.X+1)*n.stride+i%grid.X+1] = 1
		}
	})
	for y := 1; y <= grid.Y; y++ {
		for i := y*n.stride + 1; i < (y+1)*n.stride; i++ {
			n.sums[i] += n.sums[i-1] + n.sums[i-n.stride] - n.sums[i-n.stride-1]
		}
	}
	return n
}

// Share returns how many of the cells under some pixels are nodata, from 0 to 1.
// Pixels outside the frame count as the nearest inside it.
func (n *Nodata) Share(pixels image.Rectangle) float64 {
	if n == nil {
		return 0
	}
	nearest := func(x, y int) image.Point {
		return image.Pt(min(max(x, 0), n.bounds.Max.X-1), min(max(y, 0), n.bounds.Max.Y-1)).Div(NodataCell)
	}
	from, to := nearest(pixels.Min.X, pixels.Min.Y), nearest(pixels.Max.X-1, pixels.Max.Y-1).Add(image.Pt(1, 1))
	top, bottom := n.sums[from.Y*n.stride:], n.sums[to.Y*n.stride:]
	return float64(bottom[to.X]-bottom[from.X]-top[to.X]+top[from.X]) / float64(max((to.X-from.X)*(to.Y-from.Y), 1))
}
