package sampling

import (
	"image"

	"github.com/sparsight/sparsight/pkg/kernel"
	"github.com/sparsight/sparsight/pkg/raster"
)

// Grid returns the columns and rows of blocks that cover an image.
func Grid(width, height, blockSize int) image.Point {
	return image.Pt((width+blockSize-1)/blockSize, (height+blockSize-1)/blockSize)
}

// edgeBlock holds a block that reaches past the image.
type edgeBlock [3 * MaxBlockSize * MaxBlockSize]byte

// pixels returns the block in the given column and row. Past the image's edges it repeats the last pixels.
func (e *edgeBlock) pixels(img *raster.Image, side, col, row int) kernel.Pixels {
	left, top := col*side, row*side
	if left+side <= img.Width && top+side <= img.Height {
		return kernel.Pixels{RGB: img.Pix[top*img.Stride+3*left:], Stride: img.Stride, Side: side}
	}
	inside := 3 * min(side, img.Width-left)
	for y := range side {
		line := e[3*side*y:][:3*side]
		copy(line[:inside], img.Pix[min(top+y, img.Height-1)*img.Stride+3*left:])
		for i := inside; i < len(line); i++ {
			line[i] = line[i-3]
		}
	}
	return kernel.Pixels{RGB: e[:], Stride: 3 * side, Side: side}
}

// Blocks writes what Rows[channel] is applied to: BlockSize² values for each block, in raster order.
func (p *Projection) Blocks(dst []float32, img *raster.Image, channel int) {
	var edge edgeBlock
	// With no distance between the planes, each pixel keeps the last of three equal values.
	matrix := [3][3]float32{p.Colour[channel], p.Colour[channel], p.Colour[channel]}
	side := p.BlockSize
	grid := Grid(img.Width, img.Height, side)
	for i := range grid.X * grid.Y {
		kernel.Best().Colour(dst[i*side*side:], 0, edge.pixels(img, side, i%grid.X, i/grid.X), &matrix)
	}
}
