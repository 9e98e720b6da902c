package spool

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"github.com/sparsight/sparsight/pkg/datadir"
)

const (
	fileName = "spool.db"
	version  = 1
	// batchBytes bounds a transaction of a rebuild, which bbolt holds in memory.
	batchBytes = 4 << 20

	framesBucket   = "frames"
	requestsBucket = "requests"
	ageBucket      = "request-order"
	metaBucket     = "meta"
	metaKey        = "meta"
)

// errStructure is damage to the store itself, and not to one record's contents.
var errStructure = errors.New("the spool's structure is damaged")

// meta is written with every change. Its count shows up records that damage has hidden.
type meta struct{ Version, ID, Records uint64 }

func (m meta) put(tx *bbolt.Tx) error {
	data, _ := binary.Append(nil, binary.BigEndian, m)
	return tx.Bucket([]byte(metaBucket)).Put([]byte(metaKey), seal(data))
}

// Open reads the spool in a folder that the caller has locked, or starts one. Damaged records
// become Loss entries.
func Open(folder string, limits Limits, log *zap.Logger) (*Spool, error) {
	s := &Spool{path: filepath.Join(folder, fileName), limits: limits, log: log, changed: make(chan struct{})}
	var err error
	if s.aside, err = openAside(filepath.Join(folder, asideFolder), limits, log); err != nil {
		return nil, err
	}
	if _, err = os.Stat(s.path); errors.Is(err, fs.ErrNotExist) {
		err = s.create(func(func(Entry, []byte) bool) {})
	}
	if err == nil {
		err = s.load()
	}
	if errors.Is(err, errStructure) {
		err = s.rebuild(err)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.path, err)
	}
	return s, nil
}

// guarded turns bbolt's panics on a damaged page into errors.
func guarded(do func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("%w: %v", errStructure, value)
		}
	}()
	return do()
}

// create puts a whole new store in place, so that a power cut leaves no half-made one.
func (s *Spool) create(records iter.Seq2[Entry, []byte]) error {
	fresh := s.path + ".new"
	if err := os.RemoveAll(fresh); err != nil {
		return err
	}
	db, err := bbolt.Open(fresh, 0o600, nil)
	if err != nil {
		return err
	}
	err = guarded(func() error { return s.fill(db, records) })
	if err := errors.Join(err, db.Close()); err != nil {
		return err
	}
	if err := os.Rename(fresh, s.path); err != nil {
		return err
	}
	return datadir.Sync(filepath.Dir(s.path))
}

// fill numbers the records from 1, and writes them to an empty store.
func (s *Spool) fill(db *bbolt.DB, records iter.Seq2[Entry, []byte]) error {
	var batch [][2][]byte // keys and values
	var count uint64
	var size int
	// A rebuilt spool keeps its id if it can, since the detector's receipts are filed under it.
	id := cmp.Or(s.id, rand.Uint64()|1)
	write := func(tx *bbolt.Tx) error {
		for _, name := range []string{framesBucket, requestsBucket, ageBucket, metaBucket} {
			if _, err := tx.CreateBucketIfNotExists([]byte(name)); err != nil {
				return err
			}
		}
		for _, pair := range batch {
			if err := tx.Bucket([]byte(framesBucket)).Put(pair[0], pair[1]); err != nil {
				return err
			}
		}
		batch, size = nil, 0
		return meta{version, id, count}.put(tx)
	}
	for entry, data := range records {
		count++
		entry.ID = count
		batch = append(batch, [2][]byte{entry.key(), entry.record(data)})
		if size += headerBytes + len(data); size >= batchBytes {
			if err := db.Update(write); err != nil {
				return err
			}
		}
	}
	return db.Update(write)
}

func (s *Spool) load() error {
	var damaged []Entry
	s.lanes, s.bytes, s.stale, s.failed = [2][]Entry{}, 0, nil, nil
	err := guarded(func() error {
		db, err := bbolt.Open(s.path, 0o600, &bbolt.Options{Timeout: time.Second})
		if _, system := errors.AsType[unix.Errno](err); system || errors.Is(err, bolterrors.ErrTimeout) {
			return err
		} else if err != nil {
			return fmt.Errorf("%w: %w", errStructure, err)
		}
		s.db = db
		return db.View(func(tx *bbolt.Tx) error {
			if err := checkPages(tx); err != nil {
				return err
			}
			if damaged, err = s.index(tx); err != nil {
				return err
			}
			return checkTrees(tx)
		})
	})
	if err != nil && s.db != nil {
		_ = s.db.Close()
	}
	if err == nil {
		for _, entry := range damaged {
			s.replaceDamaged(entry)
		}
	}
	return err
}

// index lists the entries, and returns those whose records are damaged.
func (s *Spool) index(tx *bbolt.Tx) (damaged []Entry, err error) {
	var stored meta
	body, ok := unseal(tx.Bucket([]byte(metaBucket)).Get([]byte(metaKey)))
	if _, err := binary.Decode(body, binary.BigEndian, &stored); err != nil || !ok {
		return nil, errStructure
	}
	if stored.Version != version {
		return nil, fmt.Errorf("it has format version %d, and this program reads %d", stored.Version, version)
	}
	s.id = stored.ID
	var last uint64
	frames := tx.Bucket([]byte(framesBucket))
	err = frames.ForEach(func(key, record []byte) error {
		entry, _, ok := parseRecord(record)
		if len(key) != keyBytes || ok && !bytes.Equal(key, entry.key()) || frames.Get(key) == nil {
			return errStructure
		}
		if !ok {
			entry = entryOfKey(key)
			damaged = append(damaged, entry)
		}
		if entry.ID <= last {
			return errStructure
		}
		last = entry.ID
		s.insert(entry)
		return nil
	})
	if s.nextID = last + 1; err == nil && uint64(s.count()) != stored.Records {
		err = errStructure
	}
	return damaged, err
}

// rebuild makes a new store of the intact records in a damaged one. Free pages may hold frames
// that were delivered already, which the detector drops as repeats.
func (s *Spool) rebuild(cause error) error {
	s.log.Error("rebuilding the spool from its intact records", zap.Error(cause))
	file, err := mapFile(s.path)
	if err != nil {
		return err
	}
	err = s.create(func(yield func(Entry, []byte) bool) {
		reason := fmt.Appendf(nil, "the encoder's spool was damaged, and rebuilt at %s: frames may be lost", time.Now().UTC().Format(time.RFC3339))
		if !yield(newEntry(0, 0, 0, Loss, reason), reason) {
			return
		}
		found := maps.Collect(scavenge(file))
		for _, entry := range slices.SortedFunc(maps.Keys(found), func(a, b Entry) int { return cmp.Compare(a.ID, b.ID) }) {
			if !yield(entry, found[entry]) {
				return
			}
		}
	})
	_ = unix.Munmap(file) // It fails only for an empty file, which is not mapped.
	if err != nil {
		return err
	}
	s.damaged.Add(1)
	return s.load()
}

// mapFile gives a file's bytes as pages that the system can drop again, since a spool may be larger than memory.
func mapFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil || info.Size() == 0 {
		return nil, err
	}
	return unix.Mmap(int(file.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_SHARED)
}
