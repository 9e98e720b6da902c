package inbox

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"time"

	"go.etcd.io/bbolt"
)

// bucket carries the format's version.
const bucket = "taken-1"

// record is the last file that was taken from a path.
type record struct {
	Stamp stamp
	ID    [sha256.Size]byte
}

// ledger keeps the records on disk.
type ledger struct {
	db      *bbolt.DB
	taken   map[string]record
	unsaved []string
}

func openLedger(path string) (*ledger, error) {
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{Timeout: time.Second})
	if err != nil {
		return nil, err
	}
	l := &ledger{db: db, taken: map[string]record{}}
	err = db.View(func(tx *bbolt.Tx) error {
		return tx.ForEach(func(name []byte, records *bbolt.Bucket) error {
			if string(name) != bucket {
				return fmt.Errorf("its version is %.40q, and this program reads %q", name, bucket)
			}
			return records.ForEach(func(path, value []byte) error {
				var r record
				_, err := binary.Decode(value, binary.BigEndian, &r)
				l.taken[string(path)] = r
				return err
			})
		})
	})
	if err != nil {
		_ = db.Close()
		return nil, err
	}
	return l, nil
}

func (l *ledger) add(path string, r record) { l.taken[path], l.unsaved = r, append(l.unsaved, path) }

// forgetAbsent drops the records of files that are gone, once there are too many.
func (l *ledger) forgetAbsent(present map[string]bool, most int) error {
	if len(l.taken) <= len(present)+most {
		return nil
	}
	for path := range l.taken {
		if !present[path] {
			delete(l.taken, path)
			l.unsaved = append(l.unsaved, path)
		}
	}
	return l.flush()
}

// flush syncs what has changed.
func (l *ledger) flush() error {
	if len(l.unsaved) == 0 {
		return nil
	}
	err := l.db.Update(func(tx *bbolt.Tx) error {
		records, err := tx.CreateBucketIfNotExists([]byte(bucket))
		for i := 0; err == nil && i < len(l.unsaved); i++ {
			err = l.save(records, l.unsaved[i])
		}
		return err
	})
	if err == nil {
		l.unsaved = nil
	}
	return err
}

func (l *ledger) save(records *bbolt.Bucket, path string) error {
	r, ok := l.taken[path]
	if !ok {
		return records.Delete([]byte(path))
	}
	value, err := binary.Append(nil, binary.BigEndian, r)
	if err != nil {
		return err
	}
	return records.Put([]byte(path), value)
}
