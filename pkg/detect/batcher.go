package detect

import (
	"context"
	"errors"
	"math/bits"
	"slices"
	"sync"
	"time"

	"github.com/sparsight/sparsight/pkg/engine"
	"github.com/sparsight/sparsight/pkg/nn"
)

const (
	maxBatch = 16
	// maxBatchPixels bounds a batch's memory, as windowSide does a window's.
	maxBatchPixels = maxBatch << 20
	// shortageLasts is how long batches stay small after the device ran out of memory, which others may since have freed.
	shortageLasts = time.Minute
)

// batcher sends windows of one shape through a GPU together. It has no timer and no goroutine: whichever caller gets
// the turn runs what is waiting at that moment, so a lone frame starts at once.
type batcher struct {
	*Detector
	sifter engine.Sifter

	mutex   sync.Mutex
	waiting []*job // oldest first

	// The turn guards these.
	shortUntil  time.Time
	shortPixels int
}

type job struct {
	patch   patch
	shape   nn.Shape
	entries []engine.Entry
	into    *candidates
	done    chan error
}

func (b *batcher) run(ctx context.Context, p patch, s *search) error {
	j := &job{p, s.shapes[0], s.entries[0], &s.candidates, make(chan error, 1)}
	b.mutex.Lock()
	b.waiting = append(b.waiting, j)
	b.mutex.Unlock()
	for len(j.done) == 0 {
		select {
		case err := <-j.done:
			return err
		case b.turn <- struct{}{}:
			b.useTurn(j)
		case <-ctx.Done():
			b.mutex.Lock()
			defer b.mutex.Unlock()
			b.waiting = slices.DeleteFunc(b.waiting, func(other *job) bool { return other == j })
			return ctx.Err()
		}
	}
	return <-j.done
}

func (b *batcher) useTurn(own *job) {
	defer b.endTurn()
	if len(own.done) > 0 {
		return
	}
	batch := b.nextBatch()
	// Deferred, so that a panic, which a server survives, leaves no other caller waiting.
	outcomes := slices.Repeat([]error{errors.New("the batch that held this frame panicked")}, len(batch))
	defer func() {
		for i, j := range batch {
			j.done <- outcomes[i]
		}
	}()
	b.runOrSplit(batch, outcomes)
}

// nextBatch takes the oldest job and others of its shape. Batches are powers of two, since the device prepares for
// each size that it meets.
func (b *batcher) nextBatch() []*job {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	oldest, pixels := b.waiting[0], maxBatchPixels
	if time.Now().Before(b.shortUntil) {
		pixels = b.shortPixels
	}
	var batch []*job
	for _, j := range b.waiting {
		if j.shape == oldest.shape && len(batch) < min(maxBatch, max(1, pixels/b.pixels(oldest))) {
			batch = append(batch, j)
		}
	}
	batch = batch[:1<<(bits.Len(uint(len(batch)))-1)]
	b.waiting = slices.DeleteFunc(b.waiting, func(j *job) bool { return slices.Contains(batch, j) })
	return batch
}

func (b *batcher) pixels(j *job) int {
	side := b.model.Profile.Projection.BlockSize
	return j.shape.Pixels() * side * side
}

// runOrSplit halves a batch that is too large, or that holds a frame that overflows, so that only such a frame fails.
func (b *batcher) runOrSplit(batch []*job, outcomes []error) {
	err := b.runBatch(batch)
	if half := len(batch) / 2; half > 0 && (errors.Is(err, engine.ErrOutOfMemory) || errors.Is(err, engine.ErrNotFinite)) {
		if errors.Is(err, engine.ErrOutOfMemory) {
			b.shortUntil, b.shortPixels = time.Now().Add(shortageLasts), half*b.pixels(batch[0])
		}
		b.runOrSplit(batch[:half], outcomes[:half])
		b.runOrSplit(batch[half:], outcomes[half:])
		return
	}
	for i := range outcomes {
		outcomes[i] = err
	}
}

func (b *batcher) runBatch(batch []*job) error {
	shape, images, sieve := batch[0].shape, make([][]engine.Entry, len(batch)), b.sieve(batch[0].into.minLogit)
	for i, j := range batch {
		images[i], sieve.Least = j.entries, min(sieve.Least, j.into.minLogit)
	}
	shape[0] = len(batch)
	if err := b.sifter.Resize(shape); err != nil {
		return err
	}
	if err := b.sifter.Sift(images, sieve); err != nil {
		return err
	}
	for output, value := range b.network.Levels {
		size := b.sifter.Tensor(value).Shape
		for _, hit := range b.sifter.Hits(value) {
			j := batch[hit.Pixel/size[2]/size[1]]
			g := j.patch.gridOf(output)
			j.into.addHit(hit, &g)
		}
	}
	return nil
}
