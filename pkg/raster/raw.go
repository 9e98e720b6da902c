package raster

import "fmt"

// PixelFormat is the order of the bytes of one pixel in a camera buffer.
type PixelFormat int

// The fourth byte of FormatRGBA and FormatBGRA is ignored: cameras use it as padding.
const (
	FormatRGB PixelFormat = iota
	FormatBGR
	FormatRGBA
	FormatBGRA
	FormatGray
)

// layout gives a pixel's size and where its colours lie, in bytes.
type layout struct{ size, red, green, blue int }

func (f PixelFormat) layout() (layout, bool) {
	switch f {
	case FormatRGB:
		return layout{3, 0, 1, 2}, true
	case FormatBGR:
		return layout{3, 2, 1, 0}, true
	case FormatRGBA:
		return layout{4, 0, 1, 2}, true
	case FormatBGRA:
		return layout{4, 2, 1, 0}, true
	case FormatGray:
		return layout{1, 0, 0, 0}, true
	}
	return layout{}, false
}

// pack fills the RGB row dst from src.
func (l layout) pack(dst, src []byte) {
	for i := 0; len(dst) >= 3; i, dst = i+l.size, dst[3:] {
		dst[0], dst[1], dst[2] = src[i+l.red], src[i+l.green], src[i+l.blue]
	}
}

func (l layout) convert(pix []byte, width, height, stride int) *Image {
	out := New(width, height)
	for y := range height {
		l.pack(out.Row(y), pix[y*stride:])
	}
	return out
}

// FromRaw reads a camera buffer whose rows start stride bytes apart; 0 means packed rows. The last row may lack its
// padding. A longer buffer is refused, since a wrong format or stride would otherwise give a scrambled picture.
// With FormatRGB the image shares pix; other formats are copied.
func FromRaw(pix []byte, width, height, stride int, format PixelFormat) (*Image, error) {
	l, ok := format.layout()
	if !ok {
		return nil, fmt.Errorf("%w: unknown pixel format %d", ErrUnsupported, format)
	}
	if err := checkSize(width, height); err != nil {
		return nil, err
	}
	row := width * l.size
	if stride == 0 {
		stride = row
	}
	if stride < row {
		return nil, fmt.Errorf("%w: the stride is %d bytes, but a row of %d pixels takes %d", ErrMalformed, stride, width, row)
	}
	// Divisions, because a product with the stride could overflow.
	if len(pix) < row || (len(pix)-row)/stride != height-1 || (len(pix)-1)/stride != height-1 {
		return nil, fmt.Errorf("%w: %d bytes are not %d rows of %d bytes with a stride of %d; check the size, format and stride",
			ErrMalformed, len(pix), height, row, stride)
	}
	if format == FormatRGB {
		return &Image{Pix: pix, Width: width, Height: height, Stride: stride}, nil
	}
	return l.convert(pix, width, height, stride), nil
}
