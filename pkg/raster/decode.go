package raster

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/sparsight/sparsight/pkg/raster/band"
	"github.com/sparsight/sparsight/pkg/raster/exif"
	"github.com/sparsight/sparsight/pkg/raster/picture"
	"github.com/sparsight/sparsight/pkg/raster/tiff"
)

// Formats names the kinds of file that are read, for messages.
const Formats = "JPEG, PNG, TIFF, WebP or BMP"

// IsImagePath reports whether path has the extension of one of the Formats, in any case.
func IsImagePath(path string) bool {
	switch strings.ToLower(filepath.Ext(path)) {
	case ".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".btf", ".gtiff", ".webp", ".bmp":
		return true
	}
	return false
}

// Open returns the whole picture in a file, read on one thread. Its errors name the file.
func Open(path string) (*Image, error) { return OpenBands(path, nil) }

// OpenBands is Open, with bands as in Options.
func OpenBands(path string, bands []int) (*Image, error) {
	s, err := openScene(path, Options{Bands: bands, Threads: 1}, MaxPixels)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	return ReadAll(s)
}

// Decode is Open for a file's content.
func Decode(data []byte) (*Image, error) {
	s, err := newScene(bytes.NewReader(data), int64(len(data)), Options{Threads: 1}, MaxPixels)
	if err != nil {
		return nil, err
	}
	return ReadAll(s)
}

// OpenSource is NewSource for a file, which stays open until Close. Its errors, and those of Read, name the file.
func OpenSource(path string, o Options) (Source, error) {
	s, err := openScene(path, o, MaxScenePixels)
	if err != nil {
		return nil, err
	}
	return s, nil
}

// NewSource reads a file of any of the Formats, told by its content. TIFF stays in r, which must allow concurrent
// reads, until a window is asked for; the others are decoded now. A JPEG is turned upright by its EXIF orientation.
// Unless o gives the stretch, samples of over 8 bits are all read once now, to choose it.
// Damage that leaves the coding valid passes unnoticed where there is no checksum, as in JPEG and LZW.
func NewSource(r io.ReaderAt, size int64, o Options) (Source, error) {
	s, err := newScene(r, size, o, MaxScenePixels)
	if err != nil {
		return nil, err
	}
	return s, nil
}

// ReadSize returns the upright size of the image in a file, from its header alone.
func ReadSize(path string) (image.Point, error) {
	file, length, err := openFile(path)
	if err != nil {
		return image.Point{}, err
	}
	defer file.Close()
	size, err := readSize(file, length)
	if err == nil {
		err = band.CheckSize(size.X, size.Y, MaxScenePixels)
	}
	return size, named(path, err)
}

func readSize(r io.ReaderAt, length int64) (image.Point, error) {
	first, err := readStart(r, min(length, picture.SniffSize))
	if err != nil {
		return image.Point{}, err
	}
	if tiff.Recognise(first) {
		root, err := tiff.First(r, length)
		if err != nil {
			return image.Point{}, err
		}
		return root.Size(), root.Err()
	}
	format, err := picture.Recognise(first)
	if err != nil {
		return image.Point{}, err
	}
	size, tags, err := format.Header(io.NewSectionReader(r, 0, min(length, MaxFileBytes)))
	if exif.Parse(tags.EXIF, nil).SwapsSides() {
		size.X, size.Y = size.Y, size.X
	}
	return size, err
}

type readerAtCloser interface {
	io.ReaderAt
	io.Closer
}

// piped is the content of a pipe, which cannot be read at an offset.
type piped struct{ *bytes.Reader }

func (piped) Close() error { return nil }

func openFile(path string) (readerAtCloser, int64, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, 0, err
	}
	info, err := file.Stat()
	if err == nil && info.Mode().IsRegular() {
		return file, info.Size(), nil
	}
	defer file.Close()
	if err != nil {
		return nil, 0, err
	}
	data, err := io.ReadAll(io.LimitReader(file, MaxFileBytes+1))
	if len(data) > MaxFileBytes {
		err = named(path, errFileTooLarge())
	}
	return piped{bytes.NewReader(data)}, int64(len(data)), err
}

func errFileTooLarge() error {
	return fmt.Errorf("%w: the file is over %d MiB", ErrTooLarge, MaxFileBytes>>20)
}

func openScene(path string, o Options, maxPixels int) (*scene, error) {
	file, size, err := openFile(path)
	if err != nil {
		return nil, err
	}
	s, err := newScene(file, size, o, maxPixels)
	if err != nil {
		_ = file.Close()
		return nil, named(path, err)
	}
	s.path, s.file = path, file
	return s, nil
}

func named(path string, err error) error {
	if err == nil || path == "" || errors.As(err, new(*fs.PathError)) {
		return err
	}
	return fmt.Errorf("%s: %w", path, err)
}

func readStart(r io.ReaderAt, length int64) ([]byte, error) {
	data := make([]byte, max(length, 0))
	_, err := io.ReadFull(io.NewSectionReader(r, 0, length), data)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = band.ErrTruncated
	}
	return data, err
}
