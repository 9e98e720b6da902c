package originals

import (
	"bytes"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"testing"

	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

func image(sequence uint64, size int) []byte { return bytes.Repeat([]byte{byte(sequence)}, size) }

func keep(s *Store, sequence uint64, size int) error {
	return s.Keep(Original{
		Frame:   &sparsightv1.Frame{Epoch: 7, Sequence: sequence, Width: 5, Chunks: [][]byte{make([]byte, 1<<20)}},
		Request: &sparsightv1.EncodeRequest{Name: "../a"}, Image: io.NewSectionReader(bytes.NewReader(image(sequence, size)), 0, int64(size)),
	})
}

func check(t *testing.T, s *Store, sequence uint64, want error) {
	t.Helper()
	err := s.Use(7, sequence, func(o Original) error {
		data, err := io.ReadAll(o.Image)
		if !bytes.Equal(data, image(sequence, 8000)) || o.Frame.GetWidth() != 5 || o.Request.GetName() != "../a" {
			t.Errorf("original %d came back as %d bytes, with %v and %v", sequence, len(data), o.Frame, o.Request)
		}
		return err
	})
	if !errors.Is(err, want) {
		t.Errorf("original %d: %v, want %v", sequence, err, want)
	}
}

func TestTheLatestStayAcrossARestart(t *testing.T) {
	folder := t.TempDir()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	s, err := Open(folder, Limits{Bytes: 3 * 8192})
	must(err)
	for _, sequence := range []uint64{9, 8, 7, 6} {
		must(keep(s, sequence, 8000))
	}
	if err := keep(s, 1, 3*8192); !errors.Is(err, ErrNoRoom) {
		t.Errorf("an image over the limit: %v", err)
	}
	check(t, s, 9, ErrGone)
	check(t, s, 8, nil)

	unfinished, others := filepath.Join(folder, "."+filepath.Base(s.path(file{count: 9}))+"123"), filepath.Join(folder, "notes.txt")
	must(errors.Join(os.WriteFile(unfinished, nil, 0o600), os.WriteFile(others, nil, 0o600)))
	s, err = Open(folder, Limits{Bytes: 2 * 8192})
	must(err)
	check(t, s, 8, ErrGone)
	check(t, s, 7, nil)
	if left, _ := os.ReadDir(folder); len(left) != 3 || left[2].Name() != "notes.txt" {
		t.Errorf("the folder holds %v", left)
	}
	must(keep(s, 5, 8000))
	check(t, s, 7, ErrGone)
	check(t, s, 6, nil)

	for _, size := range []int64{5000, 0} {
		must(os.Truncate(s.path(s.files[0]), size))
		check(t, s, 6, ErrDamaged)
	}
	s.limits.LeaveFree = math.MaxInt64 / 2
	if err := keep(s, 4, 8000); !errors.Is(err, ErrNoRoom) {
		t.Errorf("on a full disk: %v", err)
	}
	check(t, s, 5, nil)
}
