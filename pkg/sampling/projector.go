package sampling

import (
	"image"
	"slices"

	"github.com/sparsight/sparsight/pkg/kernel"
	"github.com/sparsight/sparsight/pkg/raster"
)

// batch is how many blocks share a matrix product: the height of the kernel's tile.
const batch = 6

// Projector is a Projection arranged for speed. It is safe for concurrent use.
type Projector struct {
	side    int
	colour  [3][3]float32
	counts  [3]int
	columns [3][]float32 // Φ transposed, its width padded to whole vectors
}

// NewProjector copies p, which must be valid.
func NewProjector(p *Projection) *Projector {
	pr := &Projector{side: p.BlockSize, colour: p.Colour, counts: p.Counts()}
	area := pr.side * pr.side
	for c, rows := range p.Rows {
		width := wholeVectors(pr.counts[c])
		padded := make([]float32, width*area)
		copy(padded, rows)
		pr.columns[c] = make([]float32, width*area)
		kernel.Transpose(pr.columns[c], padded, width, area)
	}
	return pr
}

func wholeVectors(n int) int { return (n + kernel.Lanes - 1) / kernel.Lanes * kernel.Lanes }

// Measurements holds those of a rectangle of blocks. Its memory is reused from one projection to the next.
type Measurements struct {
	values  []float32
	stride  int
	offsets [3]int
	limits  [3]int
	counts  []uint16
	planes  []float32
}

// Blocks returns how many blocks were measured.
func (m *Measurements) Blocks() int { return len(m.counts) }

// Block returns one channel of the i-th block in raster order, masked as in equations 7 and 9.
// Its capacity reaches a whole number of vectors.
func (m *Measurements) Block(i, channel int) []float32 {
	start := i*m.stride + m.offsets[channel]
	return m.values[start : start+min(int(m.counts[i]), m.limits[channel])]
}

// Project measures the given blocks of img. Each gets its entry in counts, which covers the image's
// whole Grid, but no channel more than its limit or its rows. Vectors of masked measurements are not computed.
func (pr *Projector) Project(m *Measurements, img *raster.Image, blocks image.Rectangle, counts []uint16, limits [3]int) {
	gridCols := Grid(img.Width, img.Height, pr.side).X
	m.counts = m.counts[:0]
	for row := blocks.Min.Y; row < blocks.Max.Y; row++ {
		m.counts = append(m.counts, counts[row*gridCols:][blocks.Min.X:blocks.Max.X]...)
	}
	most := int(slices.Max(m.counts))
	m.stride = 0
	for c := range limits {
		m.offsets[c], m.limits[c] = m.stride, min(limits[c], pr.counts[c], most)
		m.stride += wholeVectors(m.limits[c])
	}
	area := pr.side * pr.side
	m.values = resized(m.values, len(m.counts)*m.stride)
	m.planes = resized(m.planes, 3*batch*area)

	var edge edgeBlock
	set, at := kernel.Best(), blocks.Min
	for first := 0; first < len(m.counts); first += batch {
		group := m.counts[first:min(first+batch, len(m.counts))]
		for i := range group {
			set.Colour(m.planes[i*area:], batch*area, edge.pixels(img, pr.side, at.X, at.Y), &pr.colour)
			if at.X++; at.X == blocks.Max.X {
				at = image.Pt(blocks.Min.X, at.Y+1)
			}
		}
		needed := int(slices.Max(group))
		for c, columns := range pr.columns {
			if n := min(needed, m.limits[c]); n > 0 {
				set.Multiply(&kernel.Product{
					M: len(group), N: wholeVectors(n), K: area,
					A: m.planes[c*batch*area:], ARow: area, ACol: 1,
					B: columns, BRow: wholeVectors(pr.counts[c]),
					C: m.values[first*m.stride+m.offsets[c]:], CRow: m.stride,
				})
			}
		}
	}
}

// resized returns n elements of any content, in s's memory if they fit.
func resized[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }
