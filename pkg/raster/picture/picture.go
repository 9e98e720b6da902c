// Package picture decodes the formats that can only be read whole: JPEG, PNG, WebP and BMP.
package picture

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/jpeg"
	"image/png"
	"io"
	"strings"

	"golang.org/x/image/bmp"
	"golang.org/x/image/webp"

	"github.com/sparsight/sparsight/pkg/raster/band"
)

// SniffSize is how many of a file's first bytes Recognise needs.
const SniffSize = 12

// Tags is a JPEG file's metadata, unparsed.
type Tags struct{ EXIF, XMP []byte }

// Format is one kind of file.
type Format struct {
	name   string
	config func(io.Reader) (image.Config, error)
	decode func(io.Reader) (image.Image, error)
}

// JPEG returns that format.
func JPEG() Format { return Format{"JPEG", jpeg.DecodeConfig, jpeg.Decode} }

// WebP returns that format.
func WebP() Format { return Format{"WebP", webp.DecodeConfig, webp.Decode} }

// Recognise tells a format from a file's first bytes.
func Recognise(first []byte) (Format, error) {
	const jpegMagic, pngMagic = "\xff\xd8\xff", "\x89PNG\r\n\x1a\n"
	head := string(first)
	has := func(offset int, magic string) bool { return strings.HasPrefix(head[min(offset, len(head)):], magic) }
	switch {
	case head == "":
		return Format{}, fmt.Errorf("%w: the file is empty", band.ErrMalformed)
	case has(0, jpegMagic):
		return JPEG(), nil
	case has(0, pngMagic):
		return Format{"PNG", png.DecodeConfig, png.Decode}, nil
	case has(0, "RIFF") && has(8, "WEBP"):
		return WebP(), nil
	case has(0, "BM"):
		return Format{"BMP", bmp.DecodeConfig, bmp.Decode}, nil
	case strings.HasPrefix(jpegMagic, head), strings.HasPrefix(pngMagic, head):
		return Format{}, band.ErrTruncated
	}
	name := "no known image format"
	for _, other := range []struct {
		offset      int
		magic, name string
	}{{0, "GIF8", "GIF"}, {4, "jP  ", "JPEG 2000"}, {4, "ftypavif", "AVIF"}, {4, "ftyphei", "HEIC"}, {0, "NITF", "NITF"}} {
		if has(other.offset, other.magic) {
			name = other.name
		}
	}
	return Format{}, fmt.Errorf("%w: this is %s; JPEG, PNG, TIFF, WebP and BMP are read", band.ErrUnsupported, name)
}

// Header reads no further than it must to find the stored size and the tags.
func (f Format) Header(r io.Reader) (image.Point, Tags, error) {
	var head bytes.Buffer
	config, err := f.config(io.TeeReader(r, &head))
	if err != nil {
		return image.Point{}, Tags{}, classify(err)
	}
	var tags Tags
	if f.name == "JPEG" {
		tags, _ = inspectJPEG(head.Bytes()) // It is cut short, and the tags come first.
	}
	return image.Pt(config.Width, config.Height), tags, nil
}

// Picture is a decoded file. Call one of its methods, once.
type Picture struct {
	decoded image.Image
	isWebP  bool
}

// Grid returns the samples, as stored.
func (p Picture) Grid() *band.Grid { return adopt(p.decoded, p.isWebP) }

// Scanner gives the same samples, and for most JPEG files takes a third of the memory.
func (p Picture) Scanner() (band.Layout, band.Scanner) {
	if src, ok := p.decoded.(*image.YCbCr); ok {
		return newGrid(src.Rect, band.Uint8, nil, 0, 3, 3).Layout, newPlanes(src, p.isWebP)
	}
	grid := p.Grid()
	return grid.Layout, grid
}

// Decode reads a whole file. The decoders allocate whatever a header asks for, so it first refuses
// a size that is over maxPixels or that the file is too short to hold.
func (f Format) Decode(data []byte, maxPixels int) (Picture, Tags, error) {
	config, err := f.config(bytes.NewReader(data))
	if err != nil {
		return Picture{}, Tags{}, classify(err)
	}
	if err := band.CheckSize(config.Width, config.Height, maxPixels); err != nil {
		return Picture{}, Tags{}, err
	}
	var tags Tags
	pixelsPerByte := maxPixels // A flat WebP of any size takes a few bytes.
	switch f.name {
	case "JPEG":
		pixelsPerByte = 64 * 8 // Even a flat progressive file spends a bit on each 8×8 block (T.81 G.1.2.1).
		tags, err = inspectJPEG(data)
	case "PNG":
		pixelsPerByte, err = pngPixelsPerByte(data)
	case "BMP":
		pixelsPerByte = 8
	}
	if err != nil {
		return Picture{}, Tags{}, err
	}
	if config.Width*config.Height/pixelsPerByte > len(data) {
		return Picture{}, Tags{}, fmt.Errorf("%w: the header claims %d×%d pixels, which %d bytes cannot hold; the file is truncated or corrupt",
			band.ErrMalformed, config.Width, config.Height, len(data))
	}
	if f.name == "WebP" && len(data) > 20 && string(data[12:16]) == "VP8X" && data[20]&2 != 0 {
		return Picture{}, Tags{}, fmt.Errorf("%w: the WebP file is animated", band.ErrUnsupported)
	}
	decoded, err := f.decode(bytes.NewReader(data))
	if err != nil {
		return Picture{}, Tags{}, classify(err)
	}
	return Picture{decoded, f.name == "WebP"}, tags, nil
}

// pngPixelsPerByte gives the best compression, from a header that png.DecodeConfig has accepted (PNG 11.2.1).
func pngPixelsPerByte(data []byte) (int, error) {
	if string(data[12:16]) != "IHDR" {
		return 0, fmt.Errorf("%w: the PNG file does not start with its header", band.ErrMalformed)
	}
	const bestRatio = 1032 // Deflate's best is a 258-byte match in two bits (RFC 1951 3.2.5).
	samplesByColourType := [...]int{0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
	return bestRatio * 8 / (int(data[24]) * samplesByColourType[data[25]]), nil
}

// classify gives a decoder's error its sentinel.
func classify(err error) error {
	switch {
	case errors.As(err, new(jpeg.UnsupportedError)), errors.As(err, new(png.UnsupportedError)), errors.Is(err, bmp.ErrUnsupported):
		return fmt.Errorf("%w: %w", band.ErrUnsupported, err)
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF):
		return band.ErrTruncated
	}
	return fmt.Errorf("%w: %w", band.ErrMalformed, err)
}
