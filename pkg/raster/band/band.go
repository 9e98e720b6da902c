// Package band describes an image's samples as they are stored, whatever the file's format.
package band

import (
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	"math"

	"github.com/x448/float16"
)

// Every refusal of a file's content wraps one of these.
var (
	ErrMalformed   = errors.New("malformed image")
	ErrUnsupported = errors.New("unsupported image")
	ErrTooLarge    = errors.New("image too large")
	ErrTruncated   = fmt.Errorf("%w: the file is truncated", ErrMalformed)
)

// MaxSide is the longest side of any image.
const MaxSide = 65535

// CheckSize refuses an empty image, and one over MaxSide or maxPixels.
func CheckSize(width, height, maxPixels int) error {
	if width <= 0 || height <= 0 {
		return fmt.Errorf("%w: its size is %d×%d", ErrMalformed, width, height)
	}
	if width > MaxSide || height > MaxSide || int64(width)*int64(height) > int64(maxPixels) {
		return fmt.Errorf("%w: %d×%d, and the limits are %d a side and %d megapixels", ErrTooLarge, width, height, MaxSide, maxPixels/1_000_000)
	}
	return nil
}

// Type is a sample's little-endian form in memory.
type Type int

// The types of sample.
const (
	Uint8 Type = iota
	Int8
	Uint16
	Int16
	Float16
	Uint32
	Int32
	Float32
	Float64
)

// Size is in bytes.
func (t Type) Size() int { return [...]int{1, 1, 2, 2, 2, 4, 4, 4, 8}[t] }

// IsFloat reports whether samples can be fractions.
func (t Type) IsFloat() bool { return t == Float16 || t == Float32 || t == Float64 }

// Value returns the sample at the start of data.
func (t Type) Value(data []byte) float64 {
	switch le := binary.LittleEndian; t {
	case Uint8:
		return float64(data[0])
	case Int8:
		return float64(int8(data[0]))
	case Uint16:
		return float64(le.Uint16(data))
	case Int16:
		return float64(int16(le.Uint16(data)))
	case Float16:
		return float64(float16.Frombits(le.Uint16(data)).Float32())
	case Uint32:
		return float64(le.Uint32(data))
	case Int32:
		return float64(int32(le.Uint32(data)))
	case Float32:
		return float64(math.Float32frombits(le.Uint32(data)))
	default:
		return math.Float64frombits(le.Uint64(data))
	}
}

// Bytes returns a sample that holds v, if the type can.
func (t Type) Bytes(v float64) []byte {
	bits := uint64(int64(v))
	switch t {
	case Float16:
		bits = uint64(float16.Fromfloat32(float32(v)).Bits())
	case Float32:
		bits = uint64(math.Float32bits(float32(v)))
	case Float64:
		bits = math.Float64bits(v)
	}
	return binary.LittleEndian.AppendUint64(nil, bits)[:t.Size()]
}

// Layout says what an image's bands are. Bands count from 0.
type Layout struct {
	Width, Height, Bands int
	Type                 Type
	// Bits is how many of a sample's bits the file stores, if not all.
	Bits int
	// Colour is the bands that make the picture: grey; red, green and blue; or cyan, magenta, yellow and black.
	Colour []int
	// Alpha is the band, if any, that is 0 where a pixel is missing.
	Alpha []int
	// NoData, if set, is the value of a missing sample.
	NoData *float64
	// Palette, if set, gives the red, green and blue of each value.
	Palette *[3][]byte
	// WhiteIsZero is set for a negative.
	WhiteIsZero bool
}

// Samples is part of a row of one band. Sample i starts at Data[i*Step].
type Samples struct {
	Data []byte
	Step int
}

// From returns the bytes from sample i on.
func (s Samples) From(i int) []byte { return s.Data[i*s.Step:] }

// Span is Width pixels of a row, from (X, Y), in the bands that were asked for.
type Span struct {
	X, Y, Width int
	Bands       []Samples
}

// Visit is given each span once, in any order, and must not keep it. No two running calls share a worker.
type Visit func(worker int, s Span)

// Scanner gives an image's samples.
type Scanner interface {
	// Scan visits a window that lies inside the image, with workers numbered below threads.
	Scan(window image.Rectangle, bands []int, threads int, visit Visit) error
}

// Grid is an image in memory. Pixel (x, y) starts at Pix[y*Stride+x*Step], and its bands follow one another.
type Grid struct {
	Layout
	Pix          []byte
	Stride, Step int
}

// Scan implements Scanner, on one thread.
func (g *Grid) Scan(window image.Rectangle, bands []int, _ int, visit Visit) error {
	s := Span{X: window.Min.X, Width: window.Dx(), Bands: make([]Samples, len(bands))}
	for s.Y = window.Min.Y; s.Y < window.Max.Y; s.Y++ {
		for i, b := range bands {
			s.Bands[i] = Samples{g.Pix[s.Y*g.Stride+s.X*g.Step+b*g.Type.Size():], g.Step}
		}
		visit(0, s)
	}
	return nil
}

// Reverse changes the byte order of samples of the given size.
func Reverse(data []byte, size int) {
	le, be := binary.LittleEndian, binary.BigEndian
	switch size {
	case 2:
		for ; len(data) >= 2; data = data[2:] {
			data[0], data[1] = data[1], data[0]
		}
	case 4:
		for ; len(data) >= 4; data = data[4:] {
			le.PutUint32(data, be.Uint32(data))
		}
	case 8:
		for ; len(data) >= 8; data = data[8:] {
			le.PutUint64(data, be.Uint64(data))
		}
	}
}
