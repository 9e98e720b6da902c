package spool

import (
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
