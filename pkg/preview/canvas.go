package preview

import (
	"image"

	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/kernel"
	"github.com/sparsight/sparsight/pkg/parallel"
	"github.com/sparsight/sparsight/pkg/raster"
	"github.com/sparsight/sparsight/pkg/sampling"
)

// canvas is part of a reduced picture. The projection's rows are reduced, so no pixel is made at full size.
type canvas struct {
	img      *raster.Image
	shown    image.Rectangle // in the reduced frame
	shrink   int
	painters []painter

	projection *sampling.Projection
	side       int          // of a reduced block, at least 1
	width      int          // of a reduced row, in whole vectors
	rows       [3][]float32 // reduced
}

// painter is one thread's memory.
type painter struct{ values, planes []float32 }

func newCanvas(p *sampling.Projection, shown image.Rectangle, shrink int) *canvas {
	side := max(p.BlockSize/shrink, 1)
	c := &canvas{
		img: raster.New(shown.Dx(), shown.Dy()), shown: shown, shrink: shrink, painters: make([]painter, parallel.Threads(0)),
		projection: p, side: side, width: (side*side + kernel.Lanes - 1) / kernel.Lanes * kernel.Lanes, rows: p.Rows,
	}
	if shrink == 1 {
		return c
	}
	by, area := p.BlockSize/side, p.BlockSize*p.BlockSize
	for channel, rows := range p.Rows {
		c.rows[channel] = make([]float32, len(rows)/area*c.width)
		for i, weight := range rows {
			c.rows[channel][i/area*c.width+i%area/p.BlockSize/by*side+i%p.BlockSize/by] += weight / float32(by*by)
		}
	}
	return c
}

// paintChunk paints what is shown of a chunk's pixels.
func (c *canvas) paintChunk(p *painter, d *frame.Decoded, chunk image.Rectangle) {
	block, counts := c.projection.BlockSize, c.projection.Counts()
	depth, plane := counts[0]+counts[1]+counts[2], frame.ChunkSize/block*c.width
	if p.values == nil {
		p.values, p.planes = make([]float32, frame.ChunkSize/block*depth), make([]float32, 3*plane)
	}
	pixels := chunk.Intersect(scaled(c.shown, c.shrink)).Intersect(image.Rect(0, 0, d.Width, d.Height))
	blocks, pooled := frame.Covering(pixels, block), max(c.shrink/block, 1)
	// A strip is a row of blocks, or as many as make one row of pixels.
	for top := blocks.Min.Y; top < blocks.Max.Y; top += pooled {
		cols := c.pool(p.values, d, image.Rect(blocks.Min.X, top, blocks.Max.X, min(top+pooled, blocks.Max.Y)), pooled)
		values := p.values
		for channel, rows := range c.rows {
			kernel.Best().Multiply(&kernel.Product{
				M: cols, N: c.width, K: counts[channel], A: values, ARow: depth, ACol: 1, B: rows, BRow: c.width, C: p.planes[channel*plane:], CRow: c.width,
			})
			values = values[counts[channel]:]
		}
		corner := image.Pt(blocks.Min.X, top).Mul(block).Div(c.shrink)
		c.colour(p.planes, plane, image.Rect(0, 0, cols*c.side, c.side).Add(corner))
	}
}

// pool writes the mean measurements of each n columns of some blocks, and returns how many means there are.
func (c *canvas) pool(dst []float32, d *frame.Decoded, blocks image.Rectangle, n int) int {
	counts := c.projection.Counts()
	depth, means := counts[0]+counts[1]+counts[2], (blocks.Dx()+n-1)/n
	if n == 1 {
		d.Window(dst, blocks.Min.X, blocks.Min.Y, means, 1, counts)
		return means
	}
	clear(dst[:means*depth])
	for i := range means {
		cols := min(n, blocks.Dx()-i*n)
		for at, value := range d.NonZero(blocks.Min.X+i*n, blocks.Min.Y, cols, blocks.Dy(), counts) {
			dst[i*depth+at%depth] += value / float32(cols*blocks.Dy())
		}
	}
	return means
}

// colour paints a strip of the reduced frame from its blocks' three planes.
func (c *canvas) colour(planes []float32, plane int, strip image.Rectangle) {
	matrix, seen := &c.projection.Colour, strip.Intersect(c.shown)
	for y := seen.Min.Y; y < seen.Max.Y; y++ {
		line := c.img.Row(y - c.shown.Min.Y)[3*(seen.Min.X-c.shown.Min.X):]
		for x := seen.Min.X - strip.Min.X; x < seen.Max.X-strip.Min.X; x, line = x+1, line[3:] {
			i := x/c.side*c.width + (y-strip.Min.Y)*c.side + x%c.side
			for k := range 3 {
				level := 128.5 + matrix[0][k]*planes[i] + matrix[1][k]*planes[plane+i] + matrix[2][k]*planes[2*plane+i]
				line[k] = byte(min(max(level, 0), 255))
			}
		}
	}
}
