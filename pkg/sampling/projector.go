package sampling

import (
	"image"
	"slices"

	"github.com/sparsight/sparsight/pkg/kernel"
	"github.com/sparsight/sparsight/pkg/kernel/lanewise"
	"github.com/sparsight/sparsight/pkg/raster"
)

// Projector is a Projection arranged for speed. It is safe for concurrent use.
type Projector struct {
	projection *Projection
	counts     [3]int
	// waves is set if the projection is the DCT that the kernels know. Any other takes a matrix product.
	waves *waves
}

// NewProjector keeps p, which must be valid and must not change.
func NewProjector(p *Projection) *Projector {
	return &Projector{projection: p, counts: p.Counts(), waves: findWaves(p)}
}

// BlockBytes returns about the memory that Measurements needs for a block with the given counts.
func (pr *Projector) BlockBytes(counts [3]int) (bytes int) {
	for c, count := range counts {
		bytes += 4 * min(count, pr.counts[c])
	}
	return bytes
}

// Project measures the given blocks of an image, each channel up to its count or its rows. img starts at the block origin.
// Neighbours are measured together, and nothing is computed that none of them needs.
func (pr *Projector) Project(m *Measurements, s *Scratch, img *raster.Image, origin image.Point, blocks image.Rectangle, counter Counter) {
	defer s.release()
	m.layOut(blocks, counter, pr.counts)
	together, within := productBlocks, blocks.Sub(origin)
	if pr.waves != nil {
		together = lanewise.WaveBlocks
		pr.waves.locate(&s.places, m)
	}
	for row := range m.Blocks.Y {
		for col := 0; col < m.Blocks.X; col += together {
			n, lane := min(together, m.Blocks.X-col), row*m.Stride+col
			var needed [3]int
			for c, counts := range m.counts {
				needed[c] = int(slices.Max(counts[lane:][:n]))
			}
			s.cut(img, pr.projection.BlockSize, within, within.Min.Add(image.Pt(col, row)), n)
			if pr.waves != nil {
				pr.waves.transform(m, s, lane, needed)
			} else {
				pr.multiply(m, s, lane, roundUp(n, lanewise.Lanes), needed)
			}
		}
	}
}

// productBlocks is how many blocks share a matrix product.
const productBlocks = 2 * lanewise.Lanes

// multiply measures the strip into n lanes, from the given one on.
func (pr *Projector) multiply(m *Measurements, s *Scratch, lane, n int, needed [3]int) {
	set, side, matrix := lanewise.Best(), pr.projection.BlockSize, flatten(pr.projection.Colour)
	s.floats, s.pixels = resized(s.floats, 3*n*side), resized(s.pixels, 3*side*side*n)
	for y := range side {
		s.fetchNext(y, side)
		set.Colour(s.width, s.floats, n*side, s.row(y), &matrix)
		for c := range needed {
			for x := 0; x < side; x += 8 {
				set.Across(n, s.pixels[((c*side+y)*side+x)*n:], n, s.floats[c*n*side+x:], side)
			}
		}
	}
	for c, count := range needed {
		if count > 0 {
			kernel.Best().Multiply(&kernel.Product{
				M: count, N: n, K: side * side,
				A: pr.projection.Rows[c], ARow: side * side, ACol: 1,
				B: s.pixels[c*side*side*n:], BRow: n,
				C: m.from(c, 0)[lane:], CRow: m.pitch(),
			})
		}
	}
}
