// Package originals keeps an encoder's latest images on disk, as they came, for closer looks.
// docs/ground-station.md describes the stored format.
package originals

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

const (
	// magic starts every file, and ends with the format's version.
	magic = "SPORIGN1"
	// nameFormat holds a count, which orders the files whatever the clock says, and the frame's epoch and sequence.
	nameFormat = "%016x-%x-%x.sparsight-original"
	blockBytes = 4 << 10
	maxFiles   = 1 << 18
)

// The kinds of failure, for errors.Is.
var (
	ErrGone    = errors.New("the encoder does not have the original: newer ones have replaced it, or it was never kept")
	ErrNoRoom  = errors.New("there is no room for the original")
	ErrDamaged = errors.New("the original is damaged on the encoder's disk")
)

// Limits bound a Store.
type Limits struct {
	Bytes int64
	// LeaveFree is how much of the disk is left for other things.
	LeaveFree int64
}

type file struct {
	count, epoch, sequence uint64
	bytes                  int64
}

// Store drops its oldest images to make room. It is safe for concurrent use.
type Store struct {
	folder string
	limits Limits

	// writing is held for the whole of a Keep, so that files in the making stay within the limit too.
	writing sync.Mutex
	bytes   int64
	count   uint64

	mu    sync.Mutex
	files []file // oldest first
}

// Open makes the folder if need be, and drops what is over the limit.
func Open(folder string, limits Limits) (*Store, error) {
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(folder)
	if err != nil {
		return nil, err
	}
	s := &Store{folder: folder, limits: limits}
	for _, entry := range entries {
		var f file
		name, unfinished := strings.CutPrefix(entry.Name(), ".")
		if _, err := fmt.Sscanf(name, nameFormat, &f.count, &f.epoch, &f.sequence); err != nil {
			continue // It is not ours.
		}
		if unfinished {
			_ = os.Remove(filepath.Join(folder, entry.Name()))
		} else if info, err := entry.Info(); err == nil {
			f.bytes = onDisk(info.Size())
			s.files, s.bytes, s.count = append(s.files, f), s.bytes+f.bytes, f.count
		}
	}
	return s, s.shrinkTo(limits.Bytes)
}

func onDisk(size int64) int64 { return (size + blockBytes - 1) / blockBytes * blockBytes }

func (s *Store) path(f file) string {
	return filepath.Join(s.folder, fmt.Sprintf(nameFormat, f.count, f.epoch, f.sequence))
}

func (s *Store) shrinkTo(limit int64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.files) > 0 && (s.bytes > limit || len(s.files) >= maxFiles) {
		if err := os.Remove(s.path(s.files[0])); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		s.bytes, s.files = s.bytes-s.files[0].bytes, s.files[1:]
	}
	return nil
}

// Original is an image with what is needed to read it again.
type Original struct {
	// Frame is what was made of it. Its chunks are not kept.
	Frame *sparsightv1.Frame
	// Request gives its layout and bands, and holds no image.
	Request *sparsightv1.EncodeRequest
	Image   *io.SectionReader
}

// Keep returns once the original is synced. One that cannot fit drops nothing.
func (s *Store) Keep(o Original) error {
	header, f := bytes.NewBufferString(magic), o.Frame
	for _, message := range []proto.Message{o.Request, &sparsightv1.Frame{
		Source: f.GetSource(), Epoch: f.GetEpoch(), Sequence: f.GetSequence(), Name: f.GetName(), CaptureTime: f.GetCaptureTime(),
		Width: f.GetWidth(), Height: f.GetHeight(), Georeference: f.GetGeoreference(), Stretch: f.GetStretch(),
	}} {
		if _, err := protodelim.MarshalTo(header, message); err != nil {
			return err
		}
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	var disk unix.Statfs_t
	if err := unix.Statfs(s.folder, &disk); err != nil {
		return err
	}
	s.count++
	added := file{s.count, f.GetEpoch(), f.GetSequence(), onDisk(int64(header.Len()) + o.Image.Size() + crc32.Size)}
	room := min(s.limits.Bytes, s.bytes+int64(disk.Bavail*uint64(disk.Bsize))-s.limits.LeaveFree)
	if added.bytes > room {
		return fmt.Errorf("%w: it has %d bytes, and the store and its disk allow %d", ErrNoRoom, added.bytes, max(0, room))
	}
	if err := s.shrinkTo(room - added.bytes); err != nil {
		return err
	}
	if err := s.write(added, io.MultiReader(header, io.NewSectionReader(o.Image, 0, o.Image.Size()))); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.files, s.bytes = append(s.files, added), s.bytes+added.bytes
	return nil
}

func (s *Store) write(f file, content io.Reader) error {
	pending, err := renameio.NewPendingFile(s.path(f), renameio.WithTempDir(s.folder), renameio.WithPermissions(0o600))
	if err != nil {
		return err
	}
	defer func() { _ = pending.Cleanup() }()
	sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	if _, err := io.Copy(io.MultiWriter(pending, sum), content); err != nil {
		return err
	}
	if _, err := pending.Write(sum.Sum(nil)); err != nil {
		return err
	}
	return pending.CloseAtomicallyReplace()
}

// Use checks a frame's original and lends it to use. It stays readable meanwhile, even if it is dropped.
func (s *Store) Use(epoch, sequence uint64, use func(Original) error) error {
	opened, err := s.open(epoch, sequence)
	if errors.Is(err, fs.ErrNotExist) {
		return ErrGone
	}
	if err != nil {
		return err
	}
	defer opened.Close()
	info, err := opened.Stat()
	if err != nil {
		return err
	}
	o, err := read(opened, info.Size())
	if err != nil {
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return use(o)
}

func (s *Store) open(epoch, sequence uint64) (*os.File, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.files, func(f file) bool { return f.epoch == epoch && f.sequence == sequence })
	if i < 0 {
		return nil, fs.ErrNotExist
	}
	return os.Open(s.path(s.files[i]))
}

func read(stored io.ReaderAt, size int64) (Original, error) {
	end := max(0, size-crc32.Size)
	sum, want := crc32.New(crc32.MakeTable(crc32.Castagnoli)), make([]byte, crc32.Size)
	if _, err := io.Copy(sum, io.NewSectionReader(stored, 0, end)); err != nil {
		return Original{}, err
	}
	if _, err := stored.ReadAt(want, end); err != nil || !bytes.Equal(sum.Sum(nil), want) {
		return Original{}, errors.New("its checksum is wrong")
	}
	body := io.NewSectionReader(stored, 0, end)
	header, start := bufio.NewReader(body), make([]byte, len(magic))
	if _, err := io.ReadFull(header, start); err != nil || string(start) != magic {
		return Original{}, errors.New("its format is another version's")
	}
	o := Original{Frame: &sparsightv1.Frame{}, Request: &sparsightv1.EncodeRequest{}}
	if err := errors.Join(protodelim.UnmarshalFrom(header, o.Request), protodelim.UnmarshalFrom(header, o.Frame)); err != nil {
		return Original{}, err
	}
	offset, err := body.Seek(-int64(header.Buffered()), io.SeekCurrent)
	o.Image = io.NewSectionReader(stored, offset, end-offset)
	return o, err
}
