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

// Computed returns how many measurements of each channel it takes no more work to have than counts.
func (pr *Projector) Computed(counts [3]int) [3]int {
	for c, count := range counts {
		counts[c] = min(wholeVectors(count), pr.counts[c])
	}
	return counts
}

// BlockBytes returns the memory that Measurements needs for a block with the given counts.
func (pr *Projector) BlockBytes(counts [3]int) (bytes int) {
	for _, count := range pr.Computed(counts) {
		bytes += 4 * wholeVectors(count)
	}
	return bytes
}

// Measurements holds those of a rectangle of blocks. Its memory is reused from one projection to the next.
type Measurements struct {
	values  []float32
	stride  int
	offsets [3]int
	most    [3]int
	counts  [][3]uint16

	planes, products []float32
}

// Blocks returns how many blocks were measured.
func (m *Measurements) Blocks() int { return len(m.counts) }

// Block returns one channel of the i-th block in raster order, masked as in equations 7 and 9.
// Its capacity reaches a whole number of vectors.
func (m *Measurements) Block(i, channel int) []float32 {
	start := i*m.stride + m.offsets[channel]
	return m.values[start : start+int(m.counts[i][channel])]
}

// Project measures the given blocks of img. Each gets its entry in counts, which covers the image's
// whole Grid, but no channel more than its limit or its rows.
func (pr *Projector) Project(m *Measurements, img *raster.Image, blocks image.Rectangle, counts []uint16, limits [3]int) {
	gridCols := Grid(img.Width, img.Height, pr.side).X
	pr.ProjectEach(m, nil, img, blocks, func(col, row int) [3]int {
		count := int(counts[row*gridCols+col])
		return [3]int{min(count, limits[0]), min(count, limits[1]), min(count, limits[2])}
	})
}

// ProjectEach measures the given blocks of img, each channel up to its count or its rows. Vectors of masked measurements are not computed.
// Nor are those in known, which is nil or holds the same blocks, all with the same Computed counts.
func (pr *Projector) ProjectEach(m, known *Measurements, img *raster.Image, blocks image.Rectangle, counts func(col, row int) [3]int) {
	pr.layOut(m, blocks, counts)
	var have [3]int
	if known != nil {
		have = known.most
		for i := range m.counts {
			for c := range have {
				copy(m.Block(i, c), known.Block(i, c))
			}
		}
	}
	// Blocks of like counts share a product. They are sought among few enough that their pixels stay in the cache.
	var waiting [32 * batch]int
	for first := 0; first < len(m.counts); first += len(waiting) {
		some, pending := m.counts[first:min(first+len(waiting), len(m.counts))], 0
		for width := wholeVectors(m.most[0]); width >= 0; width -= kernel.Lanes {
			for i := range some {
				if n := &some[i]; wholeVectors(int(n[0])) == width && (int(n[0]) > have[0] || int(n[1]) > have[1] || int(n[2]) > have[2]) {
					waiting[pending] = first + i
					pending++
				}
			}
		}
		pr.multiply(m, img, blocks, waiting[:pending], have)
	}
}

func (pr *Projector) layOut(m *Measurements, blocks image.Rectangle, counts func(col, row int) [3]int) {
	m.counts, m.most, m.stride = m.counts[:0], [3]int{}, 0
	for row := blocks.Min.Y; row < blocks.Max.Y; row++ {
		for col := blocks.Min.X; col < blocks.Max.X; col++ {
			n := counts(col, row)
			a, b, c := min(n[0], pr.counts[0]), min(n[1], pr.counts[1]), min(n[2], pr.counts[2])
			m.counts = append(m.counts, [3]uint16{uint16(a), uint16(b), uint16(c)})
			m.most[0], m.most[1], m.most[2] = max(m.most[0], a), max(m.most[1], b), max(m.most[2], c)
		}
	}
	for c, most := range m.most {
		m.offsets[c] = m.stride
		m.stride += wholeVectors(most)
	}
	m.values = resized(m.values, len(m.counts)*m.stride)
	m.planes, m.products = resized(m.planes, 3*batch*pr.side*pr.side), resized(m.products, batch*m.stride)
}

// multiply computes the pending blocks' measurements past those that they have.
func (pr *Projector) multiply(m *Measurements, img *raster.Image, blocks image.Rectangle, pending []int, have [3]int) {
	var edge edgeBlock
	set, area, cols := kernel.Best(), pr.side*pr.side, blocks.Dx()
	for ; len(pending) > 0; pending = pending[min(batch, len(pending)):] {
		group := pending[:min(batch, len(pending))]
		for slot, i := range group {
			set.Colour(m.planes[slot*area:], batch*area, edge.pixels(img, pr.side, blocks.Min.X+i%cols, blocks.Min.Y+i/cols), &pr.colour)
		}
		for c, columns := range pr.columns {
			needed := 0
			for _, i := range group {
				needed = max(needed, int(m.counts[i][c]))
			}
			if needed <= have[c] {
				continue
			}
			n := wholeVectors(needed) - have[c]
			set.Multiply(&kernel.Product{
				M: len(group), N: n, K: area,
				A: m.planes[c*batch*area:], ARow: area, ACol: 1,
				B: columns[have[c]:], BRow: wholeVectors(pr.counts[c]),
				C: m.products, CRow: n,
			})
			for slot, i := range group {
				copy(m.values[i*m.stride+m.offsets[c]+have[c]:], m.products[slot*n:][:n])
			}
		}
	}
}

// resized returns n elements of any content, in s's memory if they fit.
func resized[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }
