package spool

import (
	"errors"
	"os"
	"syscall"
	"testing"
	"time"

	"go.etcd.io/bbolt"
)

// lastSyncFails is what bbolt does when it cannot sync a meta page: the commit fails, and shows all the same.
type lastSyncFails struct{ database }

func (d lastSyncFails) Update(change func(*bbolt.Tx) error) error {
	return errors.Join(d.database.Update(change), syscall.EIO)
}

func TestARetryAfterAFailedSyncIsSent(t *testing.T) {
	folder := t.TempDir()
	s := open(t, folder, 10)
	add(t, s, false, 1)
	sound := s.db
	s.db = lastSyncFails{sound}
	for _, id := range []string{"2", "", "2"} {
		if earlier, err := s.Add(Item{Epoch: 7, Sequence: 9, Data: content(9)}, Request{ID: id}, []byte("answer")); earlier != nil || err == nil {
			t.Errorf("request %q got %q, %v", id, earlier, err)
		}
	}
	s.db = sound
	add(t, s, false, 2, 3, 2)
	wantOrder(t, s, false, "1 2 3")
	must(t, s.Close())
	wantOrder(t, open(t, folder, 10), false, "1 2 3")
}

func TestAFailedRebuildIsTriedAgain(t *testing.T) {
	s := open(t, t.TempDir(), 10)
	add(t, s, false, 1, 2)
	must(t, os.Rename(s.path, s.path+".away"))
	if err := s.repairing(errStructure); !errors.Is(err, os.ErrNotExist) {
		t.Fatalf("got %v", err)
	}
	must(t, os.Rename(s.path+".away", s.path))
	s.lastRebuild = time.Time{}
	wantOrder(t, s, false, "lost-0 1 2")
}
