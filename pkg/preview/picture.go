// Package preview draws frames for people to look at. Detection never uses these pictures.
package preview

import (
	"image"

	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/kernel"
	"github.com/sparsight/sparsight/pkg/parallel"
	"github.com/sparsight/sparsight/pkg/profile"
	"github.com/sparsight/sparsight/pkg/raster"
	"github.com/sparsight/sparsight/pkg/sampling"
)

// Picture returns Φᵀy, which undoes an orthonormal projection but for what was not sent. p is the profile that d was decoded with.
func Picture(d *frame.Decoded, p *profile.Profile) *raster.Image {
	img, chunks := raster.New(d.Width, d.Height), sampling.Grid(d.Width, d.Height, frame.ChunkSize)
	painters := make([]painter, parallel.Threads(0))
	parallel.For(len(painters), chunks.X*chunks.Y, func(worker, i int) {
		left, top := i%chunks.X*frame.ChunkSize, i/chunks.X*frame.ChunkSize
		for y := top; y < min(top+frame.ChunkSize, d.Height); y += p.Projection.BlockSize {
			painters[worker].strip(img, d, p.Projection, image.Pt(left, y))
		}
	})
	return img
}

// painter is one thread's memory.
type painter struct{ values, planes []float32 }

// strip paints one row of a chunk's blocks, from the pixel at corner.
func (p *painter) strip(img *raster.Image, d *frame.Decoded, projection *sampling.Projection, corner image.Point) {
	side, counts := projection.BlockSize, projection.Counts()
	area, depth, plane := side*side, counts[0]+counts[1]+counts[2], frame.ChunkSize*side
	if p.values == nil {
		p.values, p.planes = make([]float32, frame.ChunkSize/side*depth), make([]float32, 3*plane)
	}
	width := min(frame.ChunkSize, img.Width-corner.X)
	cols, values := (width+side-1)/side, p.values
	d.Window(values, corner.X/side, corner.Y/side, cols, 1, counts)
	for c, rows := range projection.Rows {
		kernel.Best().Multiply(&kernel.Product{
			M: cols, N: area, K: counts[c], A: values, ARow: depth, ACol: 1, B: rows, BRow: area, C: p.planes[c*plane:], CRow: area,
		})
		values = values[counts[c]:]
	}
	colour := &projection.Colour
	for y := range min(side, img.Height-corner.Y) {
		line := img.Row(corner.Y + y)[3*corner.X:]
		for x := range width {
			i := x/side*area + y*side + x%side
			for c := range 3 {
				level := 128.5 + colour[0][c]*p.planes[i] + colour[1][c]*p.planes[plane+i] + colour[2][c]*p.planes[2*plane+i]
				line[3*x+c] = byte(min(max(level, 0), 255))
			}
		}
	}
}
