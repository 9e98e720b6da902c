package spool

import (
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"go.etcd.io/bbolt"
)

func TestALargeSpoolIsRebuiltInBatches(t *testing.T) {
	const batches, perBatch = 4, 4
	folder, data := t.TempDir(), make([]byte, batchBytes/perBatch)
	var wreck []byte
	for id := range uint64(batches * perBatch) {
		wreck = append(wreck, newEntry(id+1, 7, id+1, Frame, data).record(data)...)
	}
	must(t, os.WriteFile(filepath.Join(folder, fileName), wreck, 0o600))
	s := open(t, folder, 100)
	must(t, s.db.View(func(tx *bbolt.Tx) error {
		// An empty store's last transaction is number 1.
		if tx.ID() <= batches || s.count() != batches*perBatch+1 {
			t.Errorf("%d records after transaction %d", s.count(), tx.ID())
		}
		return nil
	}))
}

func TestABranchKeyThatOverrunsItsPageIsFoundBeforeItIsRead(t *testing.T) {
	folder := t.TempDir()
	s := open(t, folder, 100)
	add(t, s, false, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10)
	var keySizeAt int
	must(t, s.db.View(func(tx *bbolt.Tx) error {
		keySizeAt = int(tx.Bucket([]byte(framesBucket)).Root())*tx.DB().Info().PageSize + pageHeaderBytes + 4
		return nil
	}))
	must(t, s.Close())
	file, err := os.ReadFile(s.path)
	must(t, err)
	binary.NativeEndian.PutUint32(file[keySizeAt:], 1<<21)
	must(t, os.WriteFile(s.path, file, 0o600))
	db, err := bbolt.Open(s.path, 0o600, nil)
	must(t, err)
	if err := db.View(checkPages); !errors.Is(err, errStructure) {
		t.Errorf("got %v", err)
	}
	must(t, db.Close())
	wantOrder(t, open(t, folder, 100), false, "lost-0 1 2 3 4 5 6 7 8 9 10")
}
