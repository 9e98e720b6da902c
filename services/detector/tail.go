package detector

import (
	"context"
	"errors"
	"sort"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sparsight/sparsight/services/detector/store"
)

const (
	tailBytes   = 4 << 20
	tailEntries = 512
	// tailPoll covers for a lost hint that the log has grown.
	tailPoll = 500 * time.Millisecond
	// tailCheck is how long the reader trusts its place: less than a log takes to be restored and grow past it.
	tailCheck = 100 * time.Millisecond
)

var (
	errLogEnded    = errors.New("the log has ended")
	errLogReplaced = errors.New("the log has been replaced")
)

// tail reads the end of the log once, for all the subscribers that keep up. The rest read the
// store at their own pace, so a slow one costs nobody else anything.
type tail struct {
	store  *store.Store
	ending chan struct{}

	mu      sync.Mutex
	start   store.Cursor // entries come after this
	entries []*store.Entry
	bytes   int
	ended   bool
	era     int           // counts the times that the log has been replaced or restored
	changed chan struct{} // closed and replaced at each change
}

func newTail(s *store.Store, end store.Cursor) *tail {
	return &tail{store: s, start: end, ending: make(chan struct{}), changed: make(chan struct{})}
}

// finish ends the readers once they have all that the log now holds.
func (t *tail) finish() { close(t.ending) }

func (t *tail) follow(ctx context.Context) {
	defer t.change(func() { t.ended = true })
	at, ticks := t.start, time.Tick(tailPoll)
	var checked time.Time
	for ending, hinted := false, false; ; {
		entry, _ := t.store.Read(ctx, at)
		if time.Since(checked) >= tailCheck || t.store.LogID() != at.Log {
			switch resumed, replaced, err := t.store.Resume(ctx, at); {
			case err != nil:
				entry = nil
			case replaced:
				at = resumed
				t.change(func() { t.start, t.entries, t.bytes, t.era = at, nil, 0, t.era+1 })
				continue
			default:
				checked = time.Now()
			}
		}
		if entry != nil {
			at = entry.Cursor
			t.change(func() { t.push(entry) })
			// A lone hint is for this event alone, which spares a read that would find nothing.
			if !hinted || entry.Event == nil || len(t.store.Appended()) > 0 {
				hinted = false
				continue
			}
		} else if ending {
			return
		}
		select {
		case <-t.store.Appended():
			hinted = true
		case <-ticks:
			hinted = false
		case <-t.ending:
			ending, hinted = true, false
		case <-ctx.Done():
			return
		}
	}
}

func (t *tail) change(do func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	do()
	close(t.changed)
	t.changed = make(chan struct{})
}

func (t *tail) push(entry *store.Entry) {
	t.entries, t.bytes = append(t.entries, entry), t.bytes+proto.Size(entry.Event)
	for len(t.entries) > tailEntries || t.bytes > tailBytes && len(t.entries) > 1 {
		t.start, t.bytes = t.entries[0].Cursor, t.bytes-proto.Size(t.entries[0].Event)
		t.entries[0] = nil
		t.entries = t.entries[1:]
	}
}

func (t *tail) currentEra() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.era
}

// next waits for the step after a cursor that was found in an era.
func (t *tail) next(ctx context.Context, era int, after store.Cursor) (*store.Entry, error) {
	for {
		t.mu.Lock()
		start, ended, changed, replaced := t.start, t.ended, t.changed, t.era != era
		var entry *store.Entry
		if i := sort.Search(len(t.entries), func(i int) bool { return t.entries[i].Cursor.Sequence > after.Sequence }); i < len(t.entries) {
			entry = t.entries[i]
		}
		t.mu.Unlock()
		switch {
		case replaced || after.Log != start.Log:
			return nil, errLogReplaced
		case (after.Sequence < start.Sequence || t.store.Expired(after)) && !ended:
			if entry, _ := t.store.Read(ctx, after); entry != nil {
				return entry, nil
			}
			if !store.Pause(ctx) {
				return nil, ctx.Err()
			}
			continue
		case entry != nil && after.Sequence >= start.Sequence:
			return &store.Entry{Cursor: entry.Cursor, Event: entry.Event, Missed: min(entry.Missed, entry.Cursor.Sequence-after.Sequence)}, nil
		case ended:
			return nil, errLogEnded
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
