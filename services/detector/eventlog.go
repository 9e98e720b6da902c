package detector

import (
	"context"
	"errors"
	"sync"
	"unsafe"

	"google.golang.org/protobuf/proto"

	"github.com/sparsight/sparsight/pkg/box"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

// eventOverhead is about what an event's structures take beside their contents.
const eventOverhead = 512

var errLogClosed = errors.New("the log is closed")

// event is what became of one ingested frame. It is never changed once in the log.
type event struct {
	info    *sparsightv1.FrameInfo // nil for a frame too damaged to say
	found   []box.Detection
	refusal *sparsightv1.Refusal // nil for a result
}

func (e *event) size() int {
	return eventOverhead + proto.Size(e.info) + proto.Size(e.refusal) + cap(e.found)*int(unsafe.Sizeof(box.Detection{}))
}

// eventLog keeps the newest events within a budget of bytes. Readers only hold an offset,
// so a slow one costs the writers and the other readers nothing.
type eventLog struct {
	maxBytes int

	mu      sync.Mutex
	events  []*event
	bytes   int
	first   uint64 // the offset of events[0]
	closed  bool
	changed chan struct{} // closed and replaced at each change
}

const firstOffset = 1

func newEventLog(maxBytes int) *eventLog {
	return &eventLog{maxBytes: maxBytes, first: firstOffset, changed: make(chan struct{})}
}

func (l *eventLog) append(e *event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.events = append(l.events, e)
	l.bytes += e.size()
	for l.bytes > l.maxBytes && len(l.events) > 1 {
		l.bytes -= l.events[0].size()
		l.events[0] = nil
		l.events = l.events[1:]
		l.first++
	}
	l.announce()
}

// next is the offset that the next event will have.
func (l *eventLog) next() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.first + uint64(len(l.events))
}

// read waits for the first event at or after offset, and returns it with its own offset.
// A closed log still gives the events that it holds.
func (l *eventLog) read(ctx context.Context, offset uint64) (*event, uint64, error) {
	for {
		l.mu.Lock()
		offset = max(offset, l.first)
		if index := offset - l.first; index < uint64(len(l.events)) {
			e := l.events[index]
			l.mu.Unlock()
			return e, offset, nil
		}
		closed, changed := l.closed, l.changed
		l.mu.Unlock()
		if closed {
			return nil, 0, errLogClosed
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, 0, ctx.Err()
		}
	}
}

func (l *eventLog) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	l.announce()
}

func (l *eventLog) announce() {
	close(l.changed)
	l.changed = make(chan struct{})
}
