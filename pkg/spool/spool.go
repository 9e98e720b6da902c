// Package spool keeps an encoder's frames on disk until the detector has acknowledged them.
// docs/delivery.md describes the stored format.
package spool

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"go.etcd.io/bbolt"
	"go.uber.org/zap"

	"github.com/sparsight/sparsight/pkg/wire"
)

// The kinds of failure, for errors.Is.
var (
	ErrFull     = errors.New("the spool is full")
	ErrTooLarge = errors.New("the frame is larger than the whole spool")
	ErrConflict = errors.New("the request id was used before, with other content")
	// ErrChanged reports an entry that is gone or has become a Loss.
	ErrChanged = errors.New("the entry has changed")
)

// maxStale keeps the frames that a crash would bring back within the detector's receipts.
const maxStale = wire.IngestWindow / 2

const rebuildPause = 10 * time.Second

// Limits bound the frames that wait. Those set aside have the same limits again.
type Limits struct {
	Frames int
	Bytes  int64
}

// Spool is a bounded queue that drops nothing. It is safe for concurrent use.
type Spool struct {
	path    string
	limits  Limits
	log     *zap.Logger
	aside   *aside
	damaged atomic.Uint64

	mu     sync.Mutex
	db     database
	id     uint64
	nextID uint64
	lanes  [2][]Entry // urgent and ordinary, each by ID
	bytes  int64
	// stale entries are settled, and their records are yet to be deleted.
	stale   []Entry
	changed chan struct{} // closed and replaced at each change

	// failed holds the ids of requests that were not synced, and are yet to be deleted.
	failed []string
	// broken is why the store is closed, while it awaits another rebuild.
	broken      error
	lastRebuild time.Time
}

// database is a bbolt.DB, whose disk a test can make fail.
type database interface {
	View(func(*bbolt.Tx) error) error
	Update(func(*bbolt.Tx) error) error
	Close() error
}

// Close ends the use of the spool.
func (s *Spool) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.flush()
	s.broken = nil
	return s.db.Close()
}

// ID is drawn at random when a spool is made.
func (s *Spool) ID() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.id
}

// State is a spool at one moment.
type State struct {
	Frames int
	Bytes  int64
	// Fill is the larger share, of frames or of bytes, that is used.
	Fill float64
	// Oldest is how long the oldest entry has waited.
	Oldest   time.Duration
	SetAside int
	// Damaged counts the damage found since the spool was opened.
	Damaged uint64
	// Changed is closed when an entry comes or goes.
	Changed <-chan struct{}
}

// State describes the spool.
func (s *Spool) State() State {
	s.mu.Lock()
	defer s.mu.Unlock()
	state := State{Frames: s.count(), Bytes: s.bytes, SetAside: len(s.aside.files), Damaged: s.damaged.Load(), Changed: s.changed}
	state.Fill = max(float64(state.Frames)/float64(s.limits.Frames), float64(s.bytes)/float64(s.limits.Bytes))
	for _, lane := range s.lanes {
		if len(lane) > 0 {
			state.Oldest = max(state.Oldest, time.Since(time.UnixMilli(lane[0].AddedUnixMilli)))
		}
	}
	return state
}

// CheckRoom says whether a frame of this size could be added now.
func (s *Spool) CheckRoom(size int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.checkRoom(size)
}

func (s *Spool) checkRoom(size int) error {
	switch {
	case int64(size) > s.limits.Bytes:
		return fmt.Errorf("%w (%d bytes against %d): ask for fewer bits per pixel", ErrTooLarge, size, s.limits.Bytes)
	case s.count() >= s.limits.Frames || s.bytes+int64(size) > s.limits.Bytes:
		return fmt.Errorf("%w: %d frames (%d bytes) await the detector", ErrFull, s.count(), s.bytes)
	}
	return nil
}

// Item is a frame to add.
type Item struct {
	Epoch, Sequence uint64
	Urgent          bool
	Data            []byte
	// Overdraw lets it in though a backlog has filled the spool, up to twice the limits.
	Overdraw bool
}

// Add returns once the frame, and the request with its answer, are synced. If the request is
// known, it adds nothing and returns the earlier answer.
func (s *Spool) Add(item Item, request Request, answer []byte) (earlier []byte, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if earlier, err := s.recall(request); earlier != nil || err != nil {
		return earlier, err
	}
	overdraws := item.Overdraw && s.count()/2 < s.limits.Frames && (s.bytes+int64(len(item.Data)))/2 <= s.limits.Bytes
	if err := s.checkRoom(len(item.Data)); err != nil && !overdraws {
		return nil, err
	}
	kind := Frame
	if item.Urgent {
		kind = UrgentFrame
	}
	entry := newEntry(s.nextID, item.Epoch, item.Sequence, kind, item.Data)
	s.nextID++
	err = s.update(1, func(tx *bbolt.Tx) error {
		return errors.Join(tx.Bucket([]byte(framesBucket)).Put(entry.key(), entry.record(item.Data)), request.remember(tx, answer))
	})
	if err != nil {
		s.retract(entry, request)
	}
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return nil, fmt.Errorf("%w: its disk has no room", ErrFull)
	}
	if err == nil {
		s.insert(entry)
	}
	return nil, err
}

// retract undoes a failed Add. bbolt shows a commit whose last sync failed, so a retry would be
// answered as a repeat of a frame that nothing sends.
func (s *Spool) retract(entry Entry, request Request) {
	shown := false
	_ = s.view(func(tx *bbolt.Tx) error {
		shown = tx.Bucket([]byte(framesBucket)).Get(entry.key()) != nil
		return nil
	})
	if shown && !s.holds(entry) {
		s.stale, s.failed = append(s.stale, entry), append(s.failed, request.ID)
	}
}

// Next returns the first wanted entry: an urgent one if there is any, and the oldest or the newest of its lane.
func (s *Spool) Next(newest bool, wanted func(Entry) bool) (Entry, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, lane := range s.lanes {
		order := slices.All(lane)
		if newest {
			order = slices.Backward(lane)
		}
		for _, entry := range order {
			if wanted(entry) {
				return entry, true
			}
		}
	}
	return Entry{}, false
}

// Find returns the entries that have one of the digests.
func (s *Spool) Find(digests ...uint64) (found []Entry) {
	s.Next(false, func(entry Entry) bool {
		if slices.Contains(digests, entry.Digest) {
			found = append(found, entry)
		}
		return false
	})
	return found
}

// Read returns an entry's data. A damaged record becomes a Loss, and the error is ErrChanged.
func (s *Spool) Read(entry Entry) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.holds(entry) {
		return nil, ErrChanged
	}
	record, err := s.record(entry)
	if err != nil {
		return nil, err
	}
	if stored, data, ok := parseRecord(record); ok && stored == entry {
		return data, nil
	}
	if entry.Kind == Loss { // A full disk kept it from being written.
		return []byte(damageReason), nil
	}
	s.replaceDamaged(entry)
	return nil, ErrChanged
}

func (s *Spool) record(entry Entry) (record []byte, err error) {
	err = s.view(func(tx *bbolt.Tx) error {
		if record = bytes.Clone(tx.Bucket([]byte(framesBucket)).Get(entry.key())); record == nil {
			return errStructure
		}
		return nil
	})
	return record, err
}

const damageReason = "the frame was damaged in the encoder's spool"

func (s *Spool) replaceDamaged(entry Entry) {
	s.damaged.Add(1)
	record, err := s.record(entry)
	if err == nil {
		err = s.aside.keep(entry, damagedExtension, record)
	}
	loss := newEntry(entry.ID, entry.Epoch, entry.Sequence, Loss, []byte(damageReason))
	if s.drop(entry) {
		s.insert(loss)
		err = errors.Join(err, s.update(0, func(tx *bbolt.Tx) error {
			return tx.Bucket([]byte(framesBucket)).Put(loss.key(), loss.record([]byte(damageReason)))
		}))
	}
	s.log.Error("a spool record is damaged: its frame is lost, and subscribers will be told",
		zap.Uint64("epoch", entry.Epoch), zap.Uint64("sequence", entry.Sequence), zap.Error(err))
}

// Remove frees entries. Their records go with the next change, or Flush, which spares each frame two syncs.
func (s *Spool) Remove(entries ...Entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, entry := range entries {
		if s.drop(entry) {
			s.stale = append(s.stale, entry)
		}
	}
	if len(s.stale) >= maxStale {
		s.flush()
	}
}

// Flush deletes the records of the entries that have been freed.
func (s *Spool) Flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.flush()
}

func (s *Spool) flush() {
	if len(s.stale) == 0 {
		return
	}
	if err := s.update(0, func(*bbolt.Tx) error { return nil }); err != nil {
		s.log.Warn("could not free delivered frames yet", zap.Error(err))
	}
}

// SetAside moves a frame out of the spool and into a file of its own.
func (s *Spool) SetAside(entry Entry) error {
	data, err := s.Read(entry)
	if err != nil {
		return err
	}
	s.mu.Lock()
	err = s.aside.keep(entry, frameExtension, data)
	s.mu.Unlock()
	if err == nil {
		s.Remove(entry)
		s.Flush()
	}
	return err
}

func (s *Spool) view(read func(*bbolt.Tx) error) error {
	if err := s.usable(); err != nil {
		return err
	}
	return s.repairing(guarded(func() error { return s.db.View(read) }))
}

// update commits a change that adds this many records.
func (s *Spool) update(added int, change func(*bbolt.Tx) error) error {
	if err := s.usable(); err != nil {
		return err
	}
	err := guarded(func() error {
		return s.db.Update(func(tx *bbolt.Tx) error {
			for _, id := range s.failed {
				if err := tx.Bucket([]byte(requestsBucket)).Delete([]byte(id)); err != nil {
					return err
				}
			}
			for _, entry := range s.stale {
				if err := tx.Bucket([]byte(framesBucket)).Delete(entry.key()); err != nil {
					return err
				}
			}
			return errors.Join(change(tx), meta{version, s.id, uint64(s.count() + added)}.put(tx))
		})
	})
	if err == nil {
		s.stale, s.failed = nil, nil
	}
	return s.repairing(err)
}

// repairing rebuilds the store if err says that it is damaged. The caller's work has still failed.
func (s *Spool) repairing(err error) error {
	if errors.Is(err, errStructure) {
		return errors.Join(err, s.db.Close(), s.repair(err))
	}
	return err
}

func (s *Spool) repair(cause error) error {
	s.broken = nil
	s.broken, s.lastRebuild = s.rebuild(cause), time.Now()
	return s.broken
}

// usable tries a failed rebuild again, since what stopped it, such as a full disk, may have passed.
// As with repairing, the caller's work fails even so: its entries have new ids.
func (s *Spool) usable() error {
	if s.broken == nil || time.Since(s.lastRebuild) < rebuildPause {
		return s.broken
	}
	return errors.Join(errStructure, s.repair(s.broken))
}

func (s *Spool) count() int { return len(s.lanes[0]) + len(s.lanes[1]) }

func (s *Spool) locate(entry Entry) (lane *[]Entry, index int) {
	lane = &s.lanes[0]
	if entry.Kind == Frame {
		lane = &s.lanes[1]
	}
	index, _ = slices.BinarySearchFunc(*lane, entry, func(a, b Entry) int { return cmp.Compare(a.ID, b.ID) })
	return lane, index
}

func (s *Spool) holds(entry Entry) bool {
	lane, index := s.locate(entry)
	return index < len(*lane) && (*lane)[index] == entry
}

func (s *Spool) insert(entry Entry) {
	lane, index := s.locate(entry)
	*lane = slices.Insert(*lane, index, entry)
	s.bytes += int64(entry.Size)
	s.announce()
}

func (s *Spool) drop(entry Entry) bool {
	if !s.holds(entry) {
		return false
	}
	if lane, index := s.locate(entry); index == 0 {
		*lane = (*lane)[1:]
	} else {
		*lane = slices.Delete(*lane, index, index+1)
	}
	s.bytes -= int64(entry.Size)
	s.announce()
	return true
}

func (s *Spool) announce() {
	close(s.changed)
	s.changed = make(chan struct{})
}
