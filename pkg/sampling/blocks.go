package sampling

import (
	"image"
	"slices"

	"github.com/sparsight/sparsight/pkg/kernel/lanewise"
	"github.com/sparsight/sparsight/pkg/raster"
)

// Grid returns the columns and rows of blocks that cover an image.
func Grid(width, height, blockSize int) image.Point {
	return image.Pt((width+blockSize-1)/blockSize, (height+blockSize-1)/blockSize)
}

func roundUp(n, multiple int) int { return (n + multiple - 1) / multiple * multiple }

// resized returns n elements of any content, in s's memory if they fit.
func resized[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

// strip is the pixels of some blocks in a row, widened to whole vectors.
type strip struct {
	rgb           []byte
	stride, width int
	copied        []byte
	// next is the strip that will follow. The processor cannot foresee its short rows, so they are fetched as this one is worked on.
	next raster.Image
}

// cut finds n of some blocks, from the first on, and expects those after them to follow.
// Past the image's edges it repeats the last pixels.
func (s *strip) cut(img *raster.Image, side int, blocks image.Rectangle, first image.Point, n int) {
	if first.X+n < blocks.Max.X {
		s.foresee(img, side, first.X+n, first.Y, n)
	} else {
		s.foresee(img, side, blocks.Min.X, first.Y+1, max(n, min(lanewise.Lanes, blocks.Dx())))
	}
	left, top := first.X*side, first.Y*side
	if s.width = roundUp(n*side, lanewise.Lanes); left+s.width <= img.Width && top+side <= img.Height {
		s.rgb, s.stride = img.Pix[top*img.Stride+3*left:], img.Stride
		return
	}
	s.stride = 3 * s.width
	s.copied = resized(s.copied, side*s.stride)
	s.rgb = s.copied
	inside := 3 * min(s.width, img.Width-left)
	for y := range side {
		line := s.row(y)[:s.stride]
		copy(line[:inside], img.Pix[min(top+y, img.Height-1)*img.Stride+3*left:])
		for i := inside; i < len(line); i++ {
			line[i] = line[i-3]
		}
	}
}

// foresee says which strip comes next, if the image has it.
func (s *strip) foresee(img *raster.Image, side, col, row, n int) {
	if s.next = (raster.Image{}); col*side < img.Width && row*side < img.Height {
		s.next = raster.Image{
			Pix: img.Pix[row*side*img.Stride+3*col*side:], Stride: img.Stride,
			Width: min(n*side, img.Width-col*side), Height: min(side, img.Height-row*side),
		}
	}
}

// fetchNext asks for one of so many parts of the next strip.
func (s *strip) fetchNext(part, parts int) {
	lanes := 3 * s.next.Width / 4 &^ (lanewise.Lanes - 1)
	for y := part; y < s.next.Height && lanes > 0; y += parts {
		lanewise.Best().Fetch(lanes, s.next.Pix[y*s.next.Stride:])
	}
}

func (s *strip) row(y int) []byte { return s.rgb[y*s.stride:] }

// Scratch is one thread's working memory. Its zero value is ready for use.
type Scratch struct {
	strip
	grey           []byte
	floats, pixels []float32
	places         places
	histograms     *histograms
}

// release lets go of the image.
func (s *Scratch) release() { s.rgb, s.next = nil, raster.Image{} }

// Blocks writes what Rows[channel] is applied to: BlockSize² values for each block, in raster order.
func (p *Projection) Blocks(dst []float32, img *raster.Image, channel int) {
	side, grid := p.BlockSize, Grid(img.Width, img.Height, p.BlockSize)
	var s strip
	line := make([]float32, roundUp(grid.X*side, lanewise.Lanes))
	// With no distance between the planes, each pixel keeps the last of three equal values.
	matrix := flatten([3][3]float32{p.Colour[channel], p.Colour[channel], p.Colour[channel]})
	for row := range grid.Y {
		s.cut(img, side, image.Rectangle{Max: grid}, image.Pt(0, row), grid.X)
		for y := range side {
			lanewise.Best().Colour(s.width, line, 0, s.row(y), &matrix)
			for col := range grid.X {
				copy(dst[((row*grid.X+col)*side+y)*side:][:side], line[col*side:])
			}
		}
	}
}

func flatten(m [3][3]float32) (flat [9]float32) {
	for c := range m {
		copy(flat[3*c:], m[c][:])
	}
	return flat
}
