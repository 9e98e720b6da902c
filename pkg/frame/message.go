// Package frame turns images into frames of coded block measurements, and frames back into measurements.
// docs/frame-format.md describes the format.
package frame

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"slices"
	"sync"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/sparsight/sparsight/pkg/sampling"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

// Frame is the message that crosses the link.
type Frame = sparsightv1.Frame

const (
	// Version is the version of the format that this package reads and writes.
	Version = 1
	// Extension ends the name of a file that holds one frame.
	Extension = ".sps"
	// ChunkSize is the side in pixels of a square that decodes on its own.
	ChunkSize = 512

	// MaxSide and MaxPixels limit an image.
	MaxSide, MaxPixels = 65535, 1 << 30
	// MaxNameBytes limits a frame's name and its source.
	MaxNameBytes = 255
	// MaxBytes limits a whole frame.
	MaxBytes = 256 << 20
	// MaxDecodedValues limits the measurements, other than zeros, that one call decodes. They take 1 GiB.
	MaxDecodedValues = 1 << 28

	checksumField = 15
	checksumBytes = 5
	maxFields     = checksumField + (MaxSide/ChunkSize+1)*(MaxSide/ChunkSize+1)
)

// The kinds of failure, for errors.Is.
var (
	ErrMalformed      = errors.New("malformed frame")
	ErrUnsupported    = errors.New("unsupported frame version")
	ErrUnknownProfile = errors.New("unknown sensing profile")
	ErrTooLarge       = errors.New("frame too large")
	ErrBadOptions     = errors.New("bad encoding options")
)

// Marshal returns the bytes of a .sps file, which are those that cross the link.
func Marshal(f *Frame) ([]byte, error) { return proto.MarshalOptions{Deterministic: true}.Marshal(f) }

// Unmarshal parses and checks the bytes of a .sps file.
func Unmarshal(data []byte) (*Frame, error) {
	if len(data) > MaxBytes {
		return nil, errTooManyBytes()
	}
	if err := skim(data); err != nil {
		return nil, err
	}
	f := new(Frame)
	if err := proto.Unmarshal(data, f); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	if err := Check(f); err != nil {
		return nil, err
	}
	// Protobuf ignores a few bits, such as a varint's excess, which the checksum therefore cannot see.
	if again, err := Marshal(f); err != nil || !bytes.Equal(again, data) {
		return nil, fmt.Errorf("%w: it is corrupted, or its fields are out of order", ErrMalformed)
	}
	return f, nil
}

// skim walks the fields without allocating, since parsing millions of empty chunks would take far more memory than they do.
func skim(data []byte) error {
	if number, kind, _ := protowire.ConsumeTag(data); number != 1 || kind != protowire.VarintType {
		return fmt.Errorf("%w: it does not start as a %s file does", ErrMalformed, Extension)
	}
	for fields := 0; len(data) > 0; fields++ {
		_, _, n := protowire.ConsumeField(data)
		if n < 0 || fields > maxFields {
			return fmt.Errorf("%w: it is cut short or corrupted", ErrMalformed)
		}
		data = data[n:]
	}
	return nil
}

// ReadFile reads and checks a .sps file. Its errors name the file.
func ReadFile(path string) (*Frame, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.Size() > MaxBytes {
		return nil, fmt.Errorf("%s: %w", path, errTooManyBytes())
	}
	data, err := io.ReadAll(io.LimitReader(file, MaxBytes+1))
	if err != nil {
		return nil, err
	}
	f, err := Unmarshal(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return f, nil
}

func errTooManyBytes() error {
	return fmt.Errorf("%w: it is over the limit of %d MiB", ErrTooLarge, MaxBytes>>20)
}

// Check tests a frame's version, limits and checksum, without decoding it.
func Check(f *Frame) error {
	if f.GetVersion() == 0 {
		return fmt.Errorf("%w: it has no version", ErrMalformed)
	}
	if f.Version != Version {
		return fmt.Errorf("%w %d: this program reads version %d", ErrUnsupported, f.Version, Version)
	}
	if err := checkSize(int64(f.Width), int64(f.Height), ErrMalformed); err != nil {
		return err
	}
	if grid := sampling.Grid(int(f.Width), int(f.Height), ChunkSize); len(f.Chunks) != grid.X*grid.Y {
		return fmt.Errorf("%w: it is cut short or corrupted, with %d chunks where %d×%d pixels need %d",
			ErrMalformed, len(f.Chunks), f.Width, f.Height, grid.X*grid.Y)
	}
	if slices.ContainsFunc(f.Chunks, func(chunk []byte) bool { return len(chunk) == 0 }) {
		return fmt.Errorf("%w: it has an empty chunk", ErrMalformed)
	}
	if proto.Size(f) > MaxBytes {
		return errTooManyBytes()
	}
	if err := checkHeader(f); err != nil {
		return fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	if sum, err := checksum(f); err != nil || sum != f.Checksum {
		return fmt.Errorf("%w: it is cut short or corrupted, since its checksum does not match", ErrMalformed)
	}
	return nil
}

// checkSize wraps ifEmpty for an image of no pixels.
func checkSize(width, height int64, ifEmpty error) error {
	if width < 1 || height < 1 {
		return fmt.Errorf("%w: an image of %d×%d pixels is empty", ifEmpty, width, height)
	}
	if width > MaxSide || height > MaxSide || width*height > MaxPixels {
		return fmt.Errorf("%w: %d×%d pixels is over the limit of %d a side and %d in all", ErrTooLarge, width, height, MaxSide, MaxPixels)
	}
	return nil
}

func checkHeader(f *Frame) error {
	switch {
	case len(f.Name) > MaxNameBytes || len(f.Source) > MaxNameBytes:
		return fmt.Errorf("the name and the source may each have at most %d bytes", MaxNameBytes)
	case !utf8.ValidString(f.Name) || !utf8.ValidString(f.Source):
		return errors.New("the name and the source must be UTF-8")
	case f.CaptureTime != nil && !f.CaptureTime.IsValid():
		return errors.New("the capture time is not in the years 1 to 9999")
	}
	_, err := metadataOf(f)
	return cmp.Or(err, checkParent(f), eachRun(f, func(_, _ int) {}))
}

// Seal sets the checksum of a frame that was built or changed by hand.
func Seal(f *Frame) (err error) {
	f.Checksum, err = checksum(f)
	return err
}

var checksumBuffers sync.Pool

// checksum leaves f as it is, since others may be reading it.
func checksum(f *Frame) (uint32, error) {
	buffer, _ := checksumBuffers.Get().(*[]byte)
	if buffer == nil {
		buffer = new([]byte)
	}
	data, err := proto.MarshalOptions{Deterministic: true}.MarshalAppend((*buffer)[:0], f)
	if err != nil {
		return 0, err
	}
	*buffer = data
	defer checksumBuffers.Put(buffer)
	// Fields that this version does not know follow the checksum.
	end := len(data) - len(f.ProtoReflect().GetUnknown())
	start := end
	if f.Checksum != 0 {
		start -= checksumBytes
	}
	table := crc32.MakeTable(crc32.Castagnoli)
	return crc32.Update(crc32.Checksum(data[:start], table), table, data[end:]), nil
}
