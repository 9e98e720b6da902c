// Package raster turns image files and camera buffers into pixels.
package raster

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/png"
)

// The largest image that is accepted.
const (
	MaxSide   = 65535
	MaxPixels = 1 << 28
)

// Every refusal of a file's or a buffer's content wraps one of these.
var (
	ErrMalformed   = errors.New("malformed image")
	ErrUnsupported = errors.New("unsupported image")
	ErrTooLarge    = errors.New("image too large")
)

// Image is 8-bit RGB. Pixel (x, y) starts at Pix[y*Stride+3*x].
type Image struct {
	Pix           []byte
	Width, Height int
	Stride        int
}

// New returns a black image.
func New(width, height int) *Image {
	return &Image{Pix: make([]byte, 3*width*height), Width: width, Height: height, Stride: 3 * width}
}

// Row returns row y's pixels, without padding.
func (m *Image) Row(y int) []byte {
	return m.Pix[y*m.Stride:][:3*m.Width]
}

// RGBA returns an opaque copy in the standard library's layout.
func (m *Image) RGBA() *image.RGBA {
	out := image.NewRGBA(image.Rect(0, 0, m.Width, m.Height))
	for y := range m.Height {
		dst := out.Pix[y*out.Stride:]
		for src := m.Row(y); len(src) >= 3 && len(dst) >= 4; src, dst = src[3:], dst[4:] {
			dst[0], dst[1], dst[2], dst[3] = src[0], src[1], src[2], 0xff
		}
	}
	return out
}

// PNG returns the image as a PNG file, compressed for speed.
func (m *Image) PNG() ([]byte, error) {
	var file bytes.Buffer
	encoder := png.Encoder{CompressionLevel: png.BestSpeed}
	if err := encoder.Encode(&file, m.RGBA()); err != nil {
		return nil, fmt.Errorf("encoding PNG: %w", err)
	}
	return file.Bytes(), nil
}

func checkSize(width, height int) error {
	if width <= 0 || height <= 0 {
		return fmt.Errorf("%w: its size is %d×%d", ErrMalformed, width, height)
	}
	if width > MaxSide || height > MaxSide || int64(width)*int64(height) > MaxPixels {
		return fmt.Errorf("%w: %d×%d, and the limits are %d a side and %d megapixels",
			ErrTooLarge, width, height, MaxSide, MaxPixels/1_000_000)
	}
	return nil
}
