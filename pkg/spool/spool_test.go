package spool

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.uber.org/zap"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, folder string, frames int) *Spool {
	t.Helper()
	s, err := Open(folder, Limits{Frames: frames, Bytes: 1 << 20}, zap.NewNop())
	must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func content(sequence uint64) []byte {
	return bytes.Repeat(fmt.Appendf(nil, "<frame %03d>", sequence), 1+int(sequence*37%200))
}

func add(t *testing.T, s *Spool, urgent bool, sequences ...uint64) {
	t.Helper()
	for _, sequence := range sequences {
		_, err := s.Add(Item{Epoch: 7, Sequence: sequence, Urgent: urgent, Data: content(sequence)}, Request{ID: fmt.Sprint(sequence)}, []byte("answer"))
		must(t, err)
	}
}

// readAll gives the entries in the order in which they would be sent.
func readAll(t *testing.T, s *Spool, newest bool) (got []string) {
	t.Helper()
	for read := map[Entry]bool{}; ; {
		entry, ok := s.Next(newest, func(e Entry) bool { return !read[e] })
		if !ok {
			return got
		}
		data, err := s.Read(entry)
		switch read[entry] = true; {
		case errors.Is(err, ErrChanged):
		case errors.Is(err, errStructure):
			return readAll(t, s, newest) // It has been rebuilt.
		case entry.Kind == Loss:
			got = append(got, fmt.Sprint("lost-", entry.Sequence))
		case err != nil || !bytes.Equal(data, content(entry.Sequence)):
			t.Fatalf("frame %d is wrong: %v", entry.Sequence, err)
		default:
			got = append(got, fmt.Sprint(entry.Sequence))
		}
	}
}

func wantOrder(t *testing.T, s *Spool, newest bool, want string) {
	t.Helper()
	if got := strings.Join(readAll(t, s, newest), " "); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func first(s *Spool) Entry {
	entry, _ := s.Next(false, func(Entry) bool { return true })
	return entry
}

func TestOrderLimitsAndRequestsOutliveARestart(t *testing.T) {
	folder := t.TempDir()
	s := open(t, folder, 4)
	add(t, s, false, 1, 2)
	s.Remove(first(s))
	add(t, s, true, 3)
	add(t, s, false, 4, 5)
	id := s.ID()
	must(t, s.Close())

	s = open(t, folder, 4)
	wantOrder(t, s, false, "3 2 4 5")
	wantOrder(t, s, true, "3 5 4 2")
	if _, err := s.Add(Item{Data: []byte{1}}, Request{}, nil); !errors.Is(err, ErrFull) || s.ID() != id || s.State().Fill != 1 {
		t.Errorf("a full spool gave %v", err)
	}
	if earlier, err := s.Add(Item{Data: []byte{1}}, Request{ID: "1"}, nil); string(earlier) != "answer" || err != nil {
		t.Errorf("the retry of a delivered frame gave %q, %v", earlier, err)
	}
	if _, err := s.Recall(Request{ID: "1", Content: [32]byte{1}}); !errors.Is(err, ErrConflict) {
		t.Errorf("other content gave %v", err)
	}
	if err := s.CheckRoom(2 << 20); !errors.Is(err, ErrTooLarge) {
		t.Errorf("a huge frame gave %v", err)
	}
}

func TestFramesSetAsideAreKeptWithinLimitsOfTheirOwn(t *testing.T) {
	folder := t.TempDir()
	s := open(t, folder, 2)
	for sequence := range uint64(3) {
		add(t, s, false, sequence)
		must(t, s.SetAside(first(s)))
	}
	add(t, s, false, 8, 9)
	kept, _ := filepath.Glob(filepath.Join(folder, asideFolder, "*.sps"))
	if len(kept) != 2 || s.State().SetAside != 2 {
		t.Fatalf("kept %v", kept)
	}
	if data, _ := os.ReadFile(kept[1]); !bytes.Equal(data, content(2)) {
		t.Error("the file is not the frame")
	}
}

func TestADamagedRecordIsNamedAndCostsNoOther(t *testing.T) {
	for _, running := range []bool{false, true} {
		folder := t.TempDir()
		s := open(t, folder, 10)
		add(t, s, false, 1, 2, 3)
		path := filepath.Join(folder, fileName)
		file, err := os.ReadFile(path)
		must(t, err)
		writer, err := os.OpenFile(path, os.O_WRONLY, 0)
		must(t, err)
		_, err = writer.Write(bytes.ReplaceAll(file, []byte("<frame 002>"), []byte("<frame 00X>")))
		must(t, errors.Join(err, writer.Close()))
		if !running {
			must(t, s.Close())
			s = open(t, folder, 10)
		}
		got := readAll(t, s, false)
		slices.Sort(got)
		if state := s.State(); fmt.Sprint(got) != "[1 3 lost-2]" || state.Damaged != 1 || state.SetAside != 1 {
			t.Errorf("got %v and %+v", got, state)
		}
	}
}

// The start of a page holds bbolt's own structure, so half of the damage is aimed there.
func TestDamageAnywhereCostsAtMostOneFrameAndIsReported(t *testing.T) {
	const frames, trials = 20, 300
	folder := t.TempDir()
	s := open(t, folder, 100)
	for sequence := range uint64(frames) {
		add(t, s, false, 1+sequence)
	}
	must(t, s.Close())
	file, err := os.ReadFile(filepath.Join(folder, fileName))
	must(t, err)
	random, used, reported := rand.New(rand.NewPCG(1, 2)), len(bytes.TrimRight(file, "\x00")), 0
	for trial := range trials {
		damaged, at := slices.Clone(file), random.IntN(used)
		if trial%2 == 0 {
			at = at&^4095 + random.IntN(80)
		}
		damaged[at] ^= 1 << random.IntN(8)
		folder := t.TempDir()
		must(t, os.WriteFile(filepath.Join(folder, fileName), damaged, 0o600))
		s := open(t, folder, 100)
		if _, err := s.Add(Item{Sequence: 99, Data: content(99)}, Request{ID: "99"}, nil); errors.Is(err, errStructure) {
			add(t, s, false, 99)
		}
		got := readAll(t, s, false)
		intact := slices.DeleteFunc(slices.Clone(got), func(name string) bool { return strings.HasPrefix(name, "lost") })
		if len(intact) < frames || len(intact) == frames && len(got) == frames {
			t.Errorf("damage at byte %d left %v", at, got)
		}
		reported += len(got) - len(intact)
		must(t, s.Close())
	}
	if reported == 0 {
		t.Error("no damage hit anything")
	}
}

func FuzzParseRecord(f *testing.F) {
	f.Add(newEntry(1, 2, 3, Frame, []byte("data")).record([]byte("data")))
	f.Fuzz(func(t *testing.T, stored []byte) {
		if entry, data, ok := parseRecord(stored); ok && !bytes.HasPrefix(stored, entry.record(data)) {
			t.Error("the record does not round-trip")
		}
	})
}
