package raster

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/sparsight/sparsight/pkg/raster/band"
)

// painter turns stored samples into 8-bit RGB.
type painter struct {
	band.Layout
	bands []int // To scan: the colours, then any alpha.
	// levels gives each channel's level for a sample of 8 or 16 bits, or for a wider one's place in the stretch.
	levels     [3][]byte
	low, scale float64

	canMiss bool
	isCopy  bool // The first three bands are the picture as they stand.
	isPlain bool // Samples are levels.
}

const curvePoints = 1 << 16

func newPainter(l band.Layout, stretch *Stretch) *painter {
	p := &painter{Layout: l, bands: slices.Concat(l.Colour, l.Alpha), canMiss: canMiss(l)}
	p.isPlain = stretch == nil && l.Palette == nil && !l.WhiteIsZero
	p.isCopy = p.isPlain && !p.canMiss && slices.Equal(l.Colour, []int{0, 1, 2})
	if l.Palette != nil {
		p.levels = *l.Palette
		return p
	}
	if stretch == nil {
		stretch = &Stretch{High: 255, Gamma: 1}
	}
	p.low, p.scale = stretch.Low, (curvePoints-1)/(stretch.High-stretch.Low)
	levels := make([]byte, 1<<(8*min(l.Type.Size(), 2)))
	for i := range levels {
		value := p.low + float64(i)/p.scale
		if l.Type.Size() <= 2 {
			value = l.Type.Value([]byte{byte(i), byte(i >> 8)})
		}
		if levels[i] = stretch.Level(value); l.WhiteIsZero {
			levels[i] ^= 0xff
		}
	}
	p.levels = [3][]byte{levels, levels, levels}
	return p
}

func canMiss(l band.Layout) bool { return l.Alpha != nil || l.NoData != nil || l.Type.IsFloat() }

// isNoData includes the values near float32's ends, which stand for nodata whether or not the file says so.
func isNoData(l *band.Layout, value float64) bool {
	return l.NoData != nil && value == *l.NoData || !(math.Abs(value) < 1e38)
}

// isTransparent is for a span whose last band is the layout's alpha, if it has one. Partial alpha counts as opaque:
// a fourth band that is really infrared must not fade the picture.
func isTransparent(l *band.Layout, s band.Span, x int) bool {
	return l.Alpha != nil && l.Type.Value(s.Bands[len(s.Bands)-1].From(x)) == 0
}

// at returns the window's pixels and mask under a span.
func (w *Window) at(s band.Span) (pixels []byte, missing []bool) {
	x, y := s.X-w.Bounds.Min.X, s.Y-w.Bounds.Min.Y
	if len(w.Missing) > 0 {
		missing = w.Missing[y*w.Image.Width+x:][:s.Width]
	}
	return w.Image.Row(y)[3*x:][:3*s.Width], missing
}

func (p *painter) paint(w *Window, s band.Span) {
	pixels, missing := w.at(s)
	colours := s.Bands[:len(p.Colour)]
	switch n := len(colours); {
	case n == 4:
		paintInks(pixels, colours)
	case p.isPlain && n == 3 && colours[0].Step == 3 && slices.Equal(p.Colour, []int{0, 1, 2}):
		copy(pixels, colours[0].Data)
	default:
		for c := range 3 {
			p.paintChannel(pixels[c:], colours[c%n], p.levels[c])
		}
	}
	if clear(missing); !p.canMiss {
		return
	}
	hasNoData := p.NoData != nil || p.Type.IsFloat()
	for x := range missing {
		// As in GDAL's mask of a whole data set, a pixel with data in any band is kept.
		absent := hasNoData
		for c := 0; absent && c < len(colours); c++ {
			absent = isNoData(&p.Layout, p.Type.Value(colours[c].From(x)))
		}
		if absent || isTransparent(&p.Layout, s, x) {
			missing[x] = true
			*(*[3]byte)(pixels[3*x:]) = [3]byte{MissingGrey, MissingGrey, MissingGrey}
		}
	}
}

// paintChannel writes every third byte of dst.
func (p *painter) paintChannel(dst []byte, src band.Samples, levels []byte) {
	data, step := src.Data, src.Step
	switch p.Type.Size() {
	case 1:
		table := (*[256]byte)(levels)
		for to, from := 0, 0; to < len(dst); to, from = to+3, from+step {
			dst[to] = table[data[from]]
		}
	case 2:
		table := (*[1 << 16]byte)(levels)
		for to, from := 0, 0; to < len(dst); to, from = to+3, from+step {
			dst[to] = table[binary.LittleEndian.Uint16(data[from:from+2])]
		}
	default:
		for to, from := 0, 0; to < len(dst); to, from = to+3, from+step {
			place := (p.Type.Value(data[from:])-p.low)*p.scale + 0.5
			if !(place > 0) { // NaN too.
				place = 0
			}
			dst[to] = levels[int(min(place, curvePoints-1))]
		}
	}
}

// paintInks converts CMYK with no colour profile, as image/color does.
func paintInks(dst []byte, inks []band.Samples) {
	for x := range len(dst) / 3 {
		white := 255 - uint(inks[3].From(x)[0])
		for c := range 3 {
			dst[3*x+c] = byte(((255-uint(inks[c].From(x)[0]))*white + 127) / 255)
		}
	}
}

// applyMask greys the pixels where a span of a mask is 0.
func applyMask(w *Window, s band.Span) {
	pixels, missing := w.at(s)
	for x := range missing {
		if s.Bands[0].From(x)[0] == 0 {
			missing[x] = true
			*(*[3]byte)(pixels[3*x:]) = [3]byte{MissingGrey, MissingGrey, MissingGrey}
		}
	}
}
