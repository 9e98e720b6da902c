package tiff

import (
	"image"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sparsight/sparsight/pkg/parallel"
	"github.com/sparsight/sparsight/pkg/raster/band"
)

// Scan implements band.Scanner. Windows that go down the image decompress each strip once, however tall it is.
func (m *Image) Scan(window image.Rectangle, bands []int, threads int, visit band.Visit) error {
	var planes []int
	for _, b := range bands {
		if !slices.Contains(planes, b/m.blockBands) {
			planes = append(planes, b/m.blockBands)
		}
	}
	m.cursors.keepOnly(window)
	first := image.Pt(window.Min.X/m.block.X, window.Min.Y/m.block.Y)
	across, down := (window.Max.X-1)/m.block.X-first.X+1, (window.Max.Y-1)/m.block.Y-first.Y+1
	var failure atomic.Pointer[error]
	// However many cores there are, the cursors in use stay within a budget.
	affordable := max(1, cursorBudget/(len(planes)*m.cursorBytes()))
	threads = min(threads, affordable)
	waiting := 0 // Tiles that are both tall and too many to keep open are read again from their tops.
	if across <= affordable {
		waiting = affordable * len(planes)
	}
	parallel.For(threads, across*down, func(worker, i int) {
		if failure.Load() != nil {
			return
		}
		index := (first.Y+i/across)*m.blocks.X + first.X + i%across
		if err := m.scanBlock(index, window, bands, planes, waiting, func(s band.Span) { visit(worker, s) }); err != nil {
			failure.CompareAndSwap(nil, &err)
		}
	})
	if err := failure.Load(); err != nil {
		return *err
	}
	return nil
}

// scanBlock reads the blocks of several planes in step. The index is that of the first plane's block.
// Up to waiting cursors keep their place for the next window.
func (m *Image) scanBlock(index int, window image.Rectangle, bands, planes []int, waiting int, visit func(band.Span)) error {
	whole := m.bounds(index)
	part := whole.Intersect(window)
	cursors := make([]*cursor, len(planes))
	for i, plane := range planes {
		var err error
		if cursors[i], err = m.cursors.take(m, plane*m.blocks.X*m.blocks.Y+index, part.Min.Y-whole.Min.Y); err != nil {
			return err
		}
	}
	s := band.Span{X: part.Min.X, Width: part.Dx(), Bands: make([]band.Samples, len(bands))}
	for s.Y = part.Min.Y; s.Y < part.Max.Y; s.Y++ {
		for _, c := range cursors {
			if err := c.advance(s.Y - whole.Min.Y); err != nil {
				return err
			}
		}
		for i, b := range bands {
			s.Bands[i] = cursors[slices.Index(planes, b/m.blockBands)].samples(b%m.blockBands, part.Min.X-whole.Min.X)
		}
		visit(s)
	}
	for _, c := range cursors {
		if part.Max.Y < whole.Max.Y {
			m.cursors.park(c, waiting)
			continue
		}
		if err := c.finish(); err != nil {
			return err
		}
		m.cursors.park(c, 0)
	}
	return nil
}

// cursorBudget bounds the bytes of the cursors in use, and again of those that wait part-way down a block.
const cursorBudget = 32 << 20

// cursorBytes is about what one cursor takes.
func (m *Image) cursorBytes() int {
	switch {
	case m.holdsPictures():
		return 2 * m.rowBytes * m.block.Y
	case m.compression == compressionZstd:
		return 2*m.rowBytes + 5<<20 // The window at GDAL's usual level.
	}
	return 2*m.rowBytes + 128<<10
}

// cursorPool keeps cursors for reuse.
type cursorPool struct {
	lock    sync.Mutex
	waiting map[int]*cursor // Part-way down a block, by its index.
	idle    []*cursor
}

// take returns a cursor at or above a row of a block.
func (p *cursorPool) take(m *Image, index, row int) (*cursor, error) {
	p.lock.Lock()
	c, resumed := p.waiting[index]
	delete(p.waiting, index)
	if last := len(p.idle) - 1; !resumed && last >= 0 {
		c, p.idle = p.idle[last], p.idle[:last]
	}
	p.lock.Unlock()
	if c == nil {
		c = &cursor{Image: m}
	}
	if resumed && c.nextRow <= row && m.compression != compressionNone {
		return c, nil
	}
	return c, c.start(index, row)
}

// park keeps a cursor's place if fewer than limit are waiting, and otherwise only its memory.
func (p *cursorPool) park(c *cursor, limit int) {
	p.lock.Lock()
	defer p.lock.Unlock()
	if len(p.waiting) >= limit {
		c.picture, c.row, p.idle = nil, band.Samples{}, append(p.idle, c)
		return
	}
	if p.waiting == nil {
		p.waiting = map[int]*cursor{}
	}
	p.waiting[c.index] = c
}

// keepOnly forgets the places in blocks that lie above or below a window.
func (p *cursorPool) keepOnly(window image.Rectangle) {
	for index, c := range p.waiting {
		if b := c.bounds(index); b.Max.Y <= window.Min.Y || b.Min.Y >= window.Max.Y {
			delete(p.waiting, index)
			p.park(c, 0)
		}
	}
}
