// Package tiff reads TIFF, BigTIFF and GeoTIFF files by window. Section numbers are those of TIFF 6.0.
package tiff

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/sparsight/sparsight/pkg/raster/band"
)

const (
	maxEntries   = 4096
	maxValues    = 1 << 21 // Of one tag, and so also the most strips or tiles.
	maxTextBytes = 16 << 20
)

// Tag names an entry of a directory.
type Tag uint16

// file is a TIFF structure, which may be the EXIF block of another format.
type file struct {
	io.ReaderAt
	size       int64
	order      binary.ByteOrder
	offsetSize int // 8 in BigTIFF, else 4.
}

// Directory is a list of tags (section 2). A tag that is absent or cannot be read gives no values; Err tells which.
type Directory struct {
	file    *file
	entries map[Tag]entry
	next    uint64
	err     error
}

type entry struct {
	kind  uint16
	count uint64
	value []byte // The values if they fit, else their offset.
}

// Recognise reports whether a file's first bytes are those of TIFF or BigTIFF.
func Recognise(first []byte) bool {
	switch string(first[:min(len(first), 4)]) {
	case "II*\x00", "MM\x00*", "II+\x00", "MM\x00+":
		return true
	}
	return false
}

// First reads a file's first directory.
func First(r io.ReaderAt, size int64) (*Directory, error) {
	f := &file{ReaderAt: r, size: size, order: binary.LittleEndian, offsetSize: 4}
	magic, err := f.read(0, 4)
	if err != nil {
		return nil, err
	}
	if !Recognise(magic) {
		return nil, malformed("it does not start as TIFF does")
	}
	if magic[0] == 'M' {
		f.order = binary.BigEndian
	}
	if f.order.Uint16(magic[2:]) == '+' {
		f.offsetSize = 8
	}
	offset, err := f.read(uint64(f.offsetSize), uint64(f.offsetSize))
	if err != nil {
		return nil, err
	}
	return f.directory(f.unsigned(offset))
}

func malformed(format string, args ...any) error {
	return fmt.Errorf("%w: %s", band.ErrMalformed, fmt.Sprintf(format, args...))
}

func unsupported(format string, args ...any) error {
	return fmt.Errorf("%w: %s", band.ErrUnsupported, fmt.Sprintf(format, args...))
}

func tooLarge(format string, args ...any) error {
	return fmt.Errorf("%w: %s", band.ErrTooLarge, fmt.Sprintf(format, args...))
}

func (f *file) holds(offset, length uint64) bool {
	return offset <= uint64(f.size) && length <= uint64(f.size)-offset
}

func (f *file) read(offset, length uint64) ([]byte, error) {
	if !f.holds(offset, length) {
		return nil, band.ErrTruncated
	}
	data := make([]byte, length)
	_, err := io.ReadFull(io.NewSectionReader(f, int64(offset), int64(length)), data)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = band.ErrTruncated
	}
	return data, err
}

// unsigned reads a number of 1, 2, 4 or 8 bytes.
func (f *file) unsigned(data []byte) uint64 {
	switch len(data) {
	case 1:
		return uint64(data[0])
	case 2:
		return uint64(f.order.Uint16(data))
	case 4:
		return uint64(f.order.Uint32(data))
	}
	return f.order.Uint64(data)
}

func (f *file) directory(offset uint64) (*Directory, error) {
	if offset < 8 {
		return nil, malformed("the TIFF file has no directory; it may not have been written to the end")
	}
	countSize, entrySize := uint64(2), uint64(4+2*f.offsetSize)
	if f.offsetSize == 8 {
		countSize = 8
	}
	data, err := f.read(offset, countSize)
	if err != nil {
		return nil, err
	}
	count := f.unsigned(data)
	if count > maxEntries {
		return nil, malformed("a TIFF directory has %d entries", count)
	}
	if data, err = f.read(offset+countSize, count*entrySize); err != nil {
		return nil, err
	}
	d := &Directory{file: f, entries: make(map[Tag]entry, count)}
	for ; len(data) > 0; data = data[entrySize:] {
		tag := Tag(f.order.Uint16(data))
		if !d.Has(tag) {
			d.entries[tag] = entry{f.order.Uint16(data[2:]), f.unsigned(data[4:][:f.offsetSize]), data[4+f.offsetSize : entrySize]}
		}
	}
	// Some writers of EXIF leave out the last link.
	if next, err := f.read(offset+countSize+count*entrySize, uint64(f.offsetSize)); err == nil {
		d.next = f.unsigned(next)
	}
	return d, nil
}

// Err returns the first failure to read a tag.
func (d *Directory) Err() error { return d.err }

func (d *Directory) fail(tag Tag, err error) {
	if d.err == nil {
		d.err = fmt.Errorf("%w (TIFF tag %d)", err, tag)
	}
}

// Has reports whether the tag is there.
func (d *Directory) Has(tag Tag) bool {
	_, ok := d.entries[tag]
	return ok
}

// Child returns the directory that a tag points to, or an empty one.
func (d *Directory) Child(tag Tag) *Directory {
	if offsets := d.uints(tag); len(offsets) > 0 {
		child, err := d.file.directory(offsets[0])
		if err == nil {
			return child
		}
		d.fail(tag, err)
	}
	return &Directory{}
}

// The types of value: section 2, and BigTIFF's.
const (
	kindByte, kindASCII, kindShort, kindLong, kindRational                      = 1, 2, 3, 4, 5
	kindSByte, kindUndefined, kindSShort, kindSLong, kindSRational              = 6, 7, 8, 9, 10
	kindFloat, kindDouble, kindIFD, kindLong8, kindSLong8, kindIFD8, kindsKnown = 11, 12, 13, 16, 17, 18, 19
)

// values returns a tag's bytes, and the size of one value.
func (d *Directory) values(tag Tag, limit uint64) ([]byte, int) {
	e, ok := d.entries[tag]
	if !ok {
		return nil, 1
	}
	size := [kindsKnown + 1]uint64{
		kindByte: 1, kindASCII: 1, kindSByte: 1, kindUndefined: 1, kindShort: 2, kindSShort: 2,
		kindLong: 4, kindSLong: 4, kindFloat: 4, kindIFD: 4,
		kindRational: 8, kindSRational: 8, kindDouble: 8, kindLong8: 8, kindSLong8: 8, kindIFD8: 8,
	}[min(e.kind, kindsKnown)]
	switch {
	case size == 0:
		d.fail(tag, malformed("values of unknown type %d", e.kind))
	case e.count > limit:
		d.fail(tag, tooLarge("%d values, and the limit is %d", e.count, limit))
	case e.count*size <= uint64(len(e.value)):
		return e.value[:e.count*size], int(size)
	default:
		data, err := d.file.read(d.file.unsigned(e.value), e.count*size)
		if err == nil {
			return data, int(size)
		}
		d.fail(tag, err)
	}
	return nil, 1
}

// Bytes returns a tag's values as they are stored.
func (d *Directory) Bytes(tag Tag) []byte {
	data, _ := d.values(tag, maxTextBytes)
	return data
}

// Text returns a tag's string, without padding.
func (d *Directory) Text(tag Tag) string { return strings.Trim(string(d.Bytes(tag)), "\x00 ") }

func (d *Directory) uints(tag Tag) []uint64 {
	data, size := d.values(tag, maxValues)
	switch d.entries[tag].kind {
	case kindASCII, kindRational, kindSRational, kindFloat, kindDouble:
		d.fail(tag, malformed("values that are not whole numbers"))
		return nil
	}
	out := make([]uint64, len(data)/size)
	for i := range out {
		out[i] = d.file.unsigned(data[i*size:][:size])
	}
	return out
}

// Int returns a tag's first value, at most math.MaxInt32, or the fallback if it has none.
func (d *Directory) Int(tag Tag, fallback int) int {
	if values := d.uints(tag); len(values) > 0 {
		return int(min(values[0], math.MaxInt32))
	}
	return fallback
}

// Floats returns a tag's numbers, of any type.
func (d *Directory) Floats(tag Tag) []float64 {
	data, size := d.values(tag, maxValues)
	out := make([]float64, len(data)/size)
	for i := range out {
		value := data[i*size:][:size]
		switch bits, order := d.file.unsigned(value), d.file.order; d.entries[tag].kind {
		case kindRational:
			out[i] = float64(order.Uint32(value)) / float64(order.Uint32(value[4:]))
		case kindSRational:
			out[i] = float64(int32(order.Uint32(value))) / float64(int32(order.Uint32(value[4:])))
		case kindFloat:
			out[i] = float64(math.Float32frombits(uint32(bits)))
		case kindDouble:
			out[i] = math.Float64frombits(bits)
		case kindSByte, kindSShort, kindSLong, kindSLong8:
			out[i] = float64(int64(bits<<(64-8*size)) >> (64 - 8*size))
		default:
			out[i] = float64(bits)
		}
	}
	return out
}
