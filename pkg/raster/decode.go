package raster

import (
	"bytes"
	"errors"
	"fmt"
	"image/jpeg"
	"image/png"
	"io"
	"os"
	"path/filepath"
	"strings"
)

// MaxFileBytes is the largest file that Open reads.
const MaxFileBytes = 1 << 30

const (
	jpegMagic = "\xff\xd8\xff"
	pngMagic  = "\x89PNG\r\n\x1a\n"
	sniffSize = 12
)

// IsImagePath reports whether path has a JPEG or PNG extension, in any case.
func IsImagePath(path string) bool {
	switch strings.ToLower(filepath.Ext(path)) {
	case ".jpg", ".jpeg", ".jpe", ".jfif", ".png":
		return true
	}
	return false
}

// Open decodes the file at path as Decode does. Its errors name the file.
func Open(path string) (*Image, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	// The first bytes come alone, so that a large file of another kind is never loaded.
	var data bytes.Buffer
	if _, err := data.ReadFrom(io.LimitReader(file, sniffSize)); err != nil {
		return nil, err
	}
	decode, err := decoderFor(data.Bytes())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if info.Size() > MaxFileBytes {
		return nil, fmt.Errorf("%s: %w: the file is over %d MiB", path, ErrTooLarge, MaxFileBytes>>20)
	}
	data.Grow(int(info.Size()) + bytes.MinRead)
	if _, err := data.ReadFrom(io.LimitReader(file, MaxFileBytes)); err != nil {
		return nil, err
	}
	img, err := decode(data.Bytes())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return img, nil
}

// Decode reads a JPEG or PNG file. A JPEG is turned upright by its EXIF orientation. Transparent pixels are laid over
// black, as missing data is in aerial imagery, and 16-bit samples keep their high byte.
// JPEG has no checksum, so damage that leaves its coding valid, as a flipped bit often does, passes unnoticed.
func Decode(data []byte) (*Image, error) {
	decode, err := decoderFor(data)
	if err != nil {
		return nil, err
	}
	return decode(data)
}

func decoderFor(data []byte) (func([]byte) (*Image, error), error) {
	head := string(data[:min(len(data), sniffSize)])
	switch {
	case head == "":
		return nil, fmt.Errorf("%w: the file is empty", ErrMalformed)
	case strings.HasPrefix(head, jpegMagic):
		return decodeJPEG, nil
	case strings.HasPrefix(head, pngMagic):
		return decodePNG, nil
	case strings.HasPrefix(jpegMagic, head), strings.HasPrefix(pngMagic, head):
		return nil, truncated()
	}
	return nil, fmt.Errorf("%w: this is %s; only JPEG and PNG are read", ErrUnsupported, formatName(head))
}

func formatName(head string) string {
	for _, format := range []struct {
		offset      int
		magic, name string
	}{
		{0, "II*\x00", "TIFF"}, {0, "MM\x00*", "TIFF"}, {0, "II+\x00", "BigTIFF"}, {0, "MM\x00+", "BigTIFF"},
		{8, "WEBP", "WebP"}, {0, "GIF8", "GIF"}, {0, "BM", "BMP"}, {4, "jP  ", "JPEG 2000"},
		{4, "ftypavif", "AVIF"}, {4, "ftyphei", "HEIC"},
	} {
		if strings.HasPrefix(head[min(format.offset, len(head)):], format.magic) {
			return format.name
		}
	}
	return "no known image format"
}

func decodeJPEG(data []byte) (*Image, error) {
	config, err := jpeg.DecodeConfig(bytes.NewReader(data))
	if err != nil {
		return nil, classify(err)
	}
	// Even a flat progressive file spends a bit on each 8×8 block (T.81 G.1.2.1).
	if err := checkClaim(config.Width, config.Height, 64*8, len(data)); err != nil {
		return nil, err
	}
	orientation, err := inspectJPEG(data)
	if err != nil {
		return nil, err
	}
	decoded, err := jpeg.Decode(bytes.NewReader(data))
	if err != nil {
		return nil, classify(err)
	}
	return upright(FromImage(decoded), orientation), nil
}

func decodePNG(data []byte) (*Image, error) {
	config, err := png.DecodeConfig(bytes.NewReader(data))
	if err != nil {
		return nil, classify(err)
	}
	bits, err := pngPixelBits(data)
	if err != nil {
		return nil, err
	}
	// Deflate's best is a 258-byte match in two bits (RFC 1951 3.2.5).
	const bestRatio = 1032
	if err := checkClaim(config.Width, config.Height, bestRatio*8/bits, len(data)); err != nil {
		return nil, err
	}
	decoded, err := png.Decode(bytes.NewReader(data))
	if err != nil {
		return nil, classify(err)
	}
	return FromImage(decoded), nil
}

// pngPixelBits reads a pixel's stored size from a header that png.DecodeConfig has accepted (PNG 11.2.1).
func pngPixelBits(data []byte) (int, error) {
	if string(data[12:16]) != "IHDR" {
		return 0, fmt.Errorf("%w: the PNG file does not start with its header", ErrMalformed)
	}
	samplesByColourType := [...]int{0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
	return int(data[24]) * samplesByColourType[data[25]], nil
}

// checkClaim refuses a size that is over the limits or that the file is too short to hold, since the standard
// decoders allocate whatever the header asks for.
func checkClaim(width, height, maxPixelsPerByte, fileBytes int) error {
	if err := checkSize(width, height); err != nil {
		return err
	}
	if width*height/maxPixelsPerByte > fileBytes {
		return fmt.Errorf("%w: the header claims %d×%d pixels, which %d bytes cannot hold; the file is truncated or corrupt",
			ErrMalformed, width, height, fileBytes)
	}
	return nil
}

func truncated() error {
	return fmt.Errorf("%w: the file is truncated", ErrMalformed)
}

// classify gives a standard decoder's error its sentinel.
func classify(err error) error {
	switch {
	case errors.As(err, new(jpeg.UnsupportedError)), errors.As(err, new(png.UnsupportedError)):
		return fmt.Errorf("%w: %w", ErrUnsupported, err)
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF):
		return truncated()
	}
	return fmt.Errorf("%w: %w", ErrMalformed, err)
}
