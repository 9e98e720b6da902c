package encoder

import (
	"context"
	"slices"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sparsight/sparsight/pkg/server"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

// queued is a marshalled frame that the detector has yet to answer.
type queued struct {
	info *sparsightv1.FrameInfo
	data []byte
}

// queue holds frames, oldest first, until the detector answers them. It never drops one.
type queue struct {
	maxFrames, maxBytes int

	mu      sync.Mutex
	frames  []queued
	bytes   int
	removed uint64 // frames removed so far, which is the position of frames[0]
	closed  bool
	changed chan struct{} // closed and replaced at each change
}

func newQueue(maxFrames, maxBytes int) *queue {
	return &queue{maxFrames: maxFrames, maxBytes: maxBytes, changed: make(chan struct{})}
}

// checkRoom says whether a frame of this size could be pushed now.
func (q *queue) checkRoom(size int) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.checkRoomLocked(size)
}

func (q *queue) checkRoomLocked(size int) error {
	switch {
	case q.closed:
		return server.Stopping()
	case size > q.maxBytes:
		return status.Errorf(codes.InvalidArgument, "the frame is %d bytes and the whole queue holds %d: ask for fewer bits per pixel", size, q.maxBytes)
	case len(q.frames) >= q.maxFrames || q.bytes+size > q.maxBytes:
		return status.Errorf(codes.ResourceExhausted, "the queue is full: %d frames (%d bytes) await the detector", len(q.frames), q.bytes)
	}
	return nil
}

// push adds a frame and returns the queue's new length.
func (q *queue) push(frame queued) (int, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if err := q.checkRoomLocked(len(frame.data)); err != nil {
		return 0, err
	}
	q.frames = append(q.frames, frame)
	q.bytes += len(frame.data)
	q.announce()
	return len(q.frames), nil
}

// oldest is the position of the first frame still held.
func (q *queue) oldest() uint64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.removed
}

// await returns the frame at position, once it exists and is among the oldest window frames.
func (q *queue) await(ctx context.Context, position uint64, window int) (frame queued, err error) {
	err = q.wait(ctx, func() bool {
		index := position - q.removed
		ready := index < uint64(min(window, len(q.frames)))
		if ready {
			frame = q.frames[index]
		}
		return ready
	})
	return frame, err
}

// removeOldest frees the first frame, which must exist.
func (q *queue) removeOldest() queued {
	q.mu.Lock()
	defer q.mu.Unlock()
	frame := q.frames[0]
	q.frames[0] = queued{}
	q.frames = q.frames[1:]
	q.bytes -= len(frame.data)
	q.removed++
	q.announce()
	return frame
}

// drain refuses new frames, waits for the queue to empty, and returns what is left if ctx ends first.
func (q *queue) drain(ctx context.Context) []queued {
	q.mu.Lock()
	q.closed = true
	q.mu.Unlock()
	if q.wait(ctx, func() bool { return len(q.frames) == 0 }) == nil {
		return nil
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.Clone(q.frames)
}

func (q *queue) size() (frames, bytes int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.frames), q.bytes
}

// wait calls done under the lock, again after each change, until it returns true.
func (q *queue) wait(ctx context.Context, done func() bool) error {
	for {
		q.mu.Lock()
		finished, changed := done(), q.changed
		q.mu.Unlock()
		if finished {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (q *queue) announce() {
	close(q.changed)
	q.changed = make(chan struct{})
}
