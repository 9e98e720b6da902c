package store

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sparsight/sparsight/pkg/wire"
)

const (
	// recountPause limits how often a source that is held back has its share counted.
	recountPause = 500 * time.Millisecond
	maxShares    = 4096
)

// ErrShareUsed holds a source back until some of its frames have left the queue.
var ErrShareUsed = errors.New("the source has used its share of the queue")

// shares holds what each source has in the queue: the last count, and all that this detector has added since.
type shares struct {
	mu       sync.Mutex
	bySource map[string]*share
}

type share struct {
	mu      sync.Mutex
	frames  int
	bytes   int64
	counted time.Time
	// refused is whether the last count left no room.
	refused bool
}

func (s *shares) of(source string) *share {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.bySource[source] == nil {
		if s.bySource == nil || len(s.bySource) >= maxShares {
			s.bySource = map[string]*share{} // Each is counted again on its next use.
		}
		s.bySource[source] = &share{}
	}
	return s.bySource[source]
}

// CheckSize fails for a frame that could not be queued even if nothing else were.
func (s *Store) CheckSize(size int) error {
	if int64(size) > s.config.SourceBytes || storedBytes(size) > s.config.QueueBytes {
		return fmt.Errorf("a frame of %d bytes does not fit the detector's --source-mib and --queue-mib", size)
	}
	return nil
}

// storedBytes allows for the subjects and headers of a frame and its pieces.
func storedBytes(size int) int64 { return int64(size + size/pieceBytes<<10 + 16<<10) }

// checkQueueRoom spares a large frame from being written in part, and taken back, at each try.
func (s *Store) checkQueueRoom(ctx context.Context, size int) error {
	info, err := s.queue.Info(ctx)
	if err == nil && int64(info.State.Bytes)+storedBytes(size) > s.config.QueueBytes {
		err = errors.New("the queue has no room for the frame")
	}
	return err
}

// Crowded says whether a source should send only urgent frames for now. Those, and the frames
// that it has sent already, may overdraw its share, and have the last eighth of the queue.
func (s *Store) Crowded(ctx context.Context, source string) bool {
	if usage := s.Usage(); int64(usage.QueueBytes) > s.config.QueueBytes/8*7 || usage.QueueMessages > maxQueueMessages/8*7 {
		return true
	}
	used := s.shares.of(token(source))
	used.mu.Lock()
	defer used.mu.Unlock()
	return errors.Is(s.checkShare(ctx, used, token(source), s.config.SourceFrames, s.config.SourceBytes-1), ErrShareUsed)
}

func (s *Store) claimShare(ctx context.Context, source string, size int64, overdraw bool) error {
	frames, bytes := s.config.SourceFrames, s.config.SourceBytes
	if overdraw {
		frames, bytes = frames+2*wire.IngestWindow, bytes+bytes/2
	}
	used := s.shares.of(source)
	used.mu.Lock()
	defer used.mu.Unlock()
	if err := s.checkShare(ctx, used, source, frames, bytes-size); err != nil {
		return err
	}
	used.frames++
	used.bytes += size
	return nil
}

// checkShare fails unless a source has fewer than so many frames, and at most so many bytes. The caller locks the share.
func (s *Store) checkShare(ctx context.Context, used *share, source string, frames int, bytes int64) error {
	fits := func() bool { return used.frames < frames && used.bytes <= bytes }
	if used.counted.IsZero() || !fits() && (!used.refused || time.Since(used.counted) >= recountPause) {
		info, err := s.queue.Info(ctx, jetstream.WithSubjectFilter(fmt.Sprintf("%s.frame.*.%s.>", queueSubjects, source)))
		if err != nil {
			return err
		}
		used.frames, used.bytes, used.counted = len(info.State.Subjects), 0, time.Now()
		for subject := range info.State.Subjects {
			size, _ := strconv.ParseInt(path.Ext(subject)[1:], 10, 64)
			used.bytes += size
		}
		used.refused = !fits()
	}
	if !fits() {
		return ErrShareUsed
	}
	return nil
}
