package quantised

import (
	"sync"
	"sync/atomic"
)

// spins is how often a worker looks, for about as long as a few bands take, before it sleeps until a layer is done.
const spins = 1 << 17

// crew has workers make some layers in order. It waits for bands and never for workers, so one that comes late holds
// nobody up. Each starts on its own part of a layer, whose input its core's cache is likeliest to hold.
type crew struct {
	layers  []layer
	workers []worker
	// For each layer: the bands that are left, then those taken of each worker's part.
	counters []counter

	failed   atomic.Bool
	sleepers atomic.Int32
	mutex    sync.Mutex
	awake    sync.Cond
}

type counter struct {
	atomic.Int32
	_ [60]byte // the rest of a cache line
}

func (l *layer) bands() (each, all int) {
	each = (l.out.shape[1] + l.rows - 1) / l.rows
	return each, each * l.out.shape[0]
}

func (c *crew) prepare(workers []worker) {
	c.workers, c.awake.L = workers, &c.mutex
	c.counters = sized(c.counters, len(c.layers)*(1+len(workers)))
	clear(c.counters)
	for i := range c.layers {
		_, all := c.layers[i].bands()
		c.counters[i*(1+len(workers))].Store(int32(all))
	}
	c.failed.Store(false)
}

// work is one worker's share of a run.
func (c *crew) work(_, self int) {
	finished := false
	defer func() {
		if !finished { // a panic must leave nobody waiting
			c.failed.Store(true)
			c.wake()
		}
	}()
	for i := 0; i < len(c.layers) && !c.failed.Load(); i++ {
		counters := c.counters[i*(1+len(c.workers)):]
		left := &counters[0]
		if made := c.share(&c.layers[i], counters[1:], self); made > 0 && left.Add(-made) == 0 {
			c.wake()
		}
		c.await(left)
	}
	finished = true
}

// share makes bands until none is left to take, and returns how many it made.
func (c *crew) share(l *layer, taken []counter, self int) (made int32) {
	each, all := l.bands()
	for turn := range c.workers {
		owner := (self + turn) % len(c.workers)
		first, end := all*owner/len(c.workers), all*(owner+1)/len(c.workers)
		for first+int(taken[owner].Load()) < end {
			i := first + int(taken[owner].Add(1)) - 1
			if i >= end {
				break
			}
			b := band{i / each, i % each * l.rows, min((i%each+1)*l.rows, l.out.shape[1])}
			if l.make(&c.workers[self], b); l.bytes {
				l.out.fence(b.image, b.first, b.end)
			}
			made++
		}
	}
	return made
}

func (c *crew) await(left *counter) {
	for range spins {
		if left.Load() == 0 {
			return
		}
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.sleepers.Add(1)
	for left.Load() > 0 && !c.failed.Load() {
		c.awake.Wait()
	}
	c.sleepers.Add(-1)
}

func (c *crew) wake() {
	if c.sleepers.Load() > 0 {
		c.mutex.Lock()
		defer c.mutex.Unlock()
		c.awake.Broadcast()
	}
}
