package preview

import (
	"image"
	"math"
	"slices"

	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/kernel/integer"
	"github.com/sparsight/sparsight/pkg/parallel"
	"github.com/sparsight/sparsight/pkg/raster"
	"github.com/sparsight/sparsight/pkg/sampling"
)

// canvas is part of a reduced picture. A block is grey plus a pattern for each of its measurements, few of which are
// not zero. The patterns are reduced, so no pixel is made at full size.
type canvas struct {
	img      *raster.Image
	shown    image.Rectangle // in the reduced frame
	shrink   int
	painters []painter

	block    int
	counts   [3]int
	side     int       // of a reduced block, at least 1
	width    int       // a reduced block's bytes, in whole panels
	patterns []float32 // in RGB, for each measurement
	kernels  *integer.Set
	finish   *integer.Finish
}

// painter is one thread's memory.
type painter struct {
	entries []integer.Entry
	blocks  []byte
}

func newCanvas(p *sampling.Projection, shown image.Rectangle, shrink int) *canvas {
	side := max(p.BlockSize/shrink, 1)
	c := &canvas{
		img: raster.New(shown.Dx(), shown.Dy()), shown: shown, shrink: shrink, painters: make([]painter, parallel.Threads(0)),
		block: p.BlockSize, counts: p.Counts(), side: side, width: (3*side*side + integer.Panel - 1) / integer.Panel * integer.Panel,
		kernels: integer.Best(),
	}
	by, places := c.block/side, make([]int, c.block*c.block)
	for i := range places {
		places[i] = 3 * (i/c.block/by*side + i%c.block/by)
	}
	c.finish = integer.NewFinish(slices.Repeat([]integer.Terms{{Scale: 1 / float32(by*by), Bias: 128}}, c.width), math.MaxUint8)
	c.patterns = make([]float32, c.depth()*c.width)
	pattern := c.patterns
	for channel, rows := range p.Rows {
		red, green, blue := p.Colour[channel][0], p.Colour[channel][1], p.Colour[channel][2]
		for row := range slices.Chunk(rows, len(places)) {
			for i, weight := range row {
				pixel := (*[3]float32)(pattern[places[i]:])
				pixel[0], pixel[1], pixel[2] = pixel[0]+red*weight, pixel[1]+green*weight, pixel[2]+blue*weight
			}
			pattern = pattern[c.width:]
		}
	}
	return c
}

func (c *canvas) depth() int { return c.counts[0] + c.counts[1] + c.counts[2] }

// paintChunk paints what is shown of a chunk's pixels.
func (c *canvas) paintChunk(p *painter, d *frame.Decoded, chunk image.Rectangle) {
	if p.blocks == nil {
		p.blocks = make([]byte, frame.ChunkSize/c.block*c.width)
	}
	pixels := chunk.Intersect(scaled(c.shown, c.shrink)).Intersect(image.Rect(0, 0, d.Width, d.Height))
	blocks, pooled := frame.Covering(pixels, c.block), max(c.shrink/c.block, 1)
	cols := (blocks.Dx() + pooled - 1) / pooled
	// A strip is a row of blocks, or as many as make one row of pixels.
	for top := blocks.Min.Y; top < blocks.Max.Y; top += pooled {
		p.entries = c.appendMeans(p.entries[:0], d, image.Rect(blocks.Min.X, top, blocks.Max.X, min(top+pooled, blocks.Max.Y)), pooled)
		c.kernels.Gather(&integer.Gathering{
			Entries: p.entries, Pixels: cols, Inputs: c.depth(), Weights: c.patterns, Finish: c.finish, Out: p.blocks, OutStep: c.width,
		})
		corner := image.Pt(blocks.Min.X, top).Mul(c.block).Div(c.shrink)
		c.place(p.blocks, image.Rect(0, 0, cols*c.side, c.side).Add(corner))
	}
}

// appendMeans adds the terms of the mean measurements of each n columns of some blocks.
func (c *canvas) appendMeans(dst []integer.Entry, d *frame.Decoded, blocks image.Rectangle, n int) []integer.Entry {
	depth := uint32(c.depth())
	for first, x := uint32(0), blocks.Min.X; x < blocks.Max.X; first, x = first+depth, x+n {
		cols := min(n, blocks.Max.X-x)
		share := 1 / float32(cols*blocks.Dy())
		for at, value := range d.NonZero(x, blocks.Min.Y, cols, blocks.Dy(), c.counts) {
			dst = append(dst, integer.Entry{Index: first + uint32(at)%depth, Value: value * share})
		}
	}
	return dst
}

// place copies a strip of the reduced frame from its blocks.
func (c *canvas) place(blocks []byte, strip image.Rectangle) {
	seen := strip.Intersect(c.shown)
	hidden := seen.Min.X - strip.Min.X // less than a block
	for y := seen.Min.Y; y < seen.Max.Y; y++ {
		line := c.img.Row(y - c.shown.Min.Y)[3*(seen.Min.X-c.shown.Min.X) : 3*(seen.Max.X-c.shown.Min.X)]
		for at, skip := 3*(y-strip.Min.Y)*c.side, 3*hidden; len(line) > 0; at, skip = at+c.width, 0 {
			line = line[copy(line, blocks[at+skip:at+3*c.side]):]
		}
	}
}
