package parallel

import (
	"runtime"
	"sync/atomic"
	"time"
)

// linger is how long a team's goroutine watches for work before it gives up its core. Waking a core takes about as long
// as a layer of a network does.
const linger = 150 * time.Microsecond

// Team is For, for one caller with many short loops in a row. Its helpers stay awake from one loop to the next, and each
// worker starts on the same share of every loop, so that it finds what it wrote in its own cache.
// Helpers end by themselves, so there is nothing to close. It allocates nothing, and is not safe for concurrent use.
type Team struct {
	loop
	loops   atomic.Uint64 // how many have started
	awake   []atomic.Bool // for each worker
	helpers []func()      // made once, since a go statement with arguments allocates
}

// NewTeam returns a team of Threads(threads) workers, of which the caller is one.
func NewTeam(threads int) *Team {
	workers := Threads(threads)
	t := &Team{shares: make([]share, workers), done: make(chan struct{}, 1), awake: make([]atomic.Bool, workers)}
	for worker := range workers {
		t.helpers = append(t.helpers, func() { t.help(worker) })
	}
	return t
}

// loop is the one in progress. Whoever takes an item of it sees the body that was set before the shares.
type loop struct {
	body    func(worker, item int)
	shares  []share
	left    atomic.Int64
	done    chan struct{}
	reraise atomic.Pointer[func()]
}

// share is a range of items, on a cache line of its own: the first in the low half, and the end in the high.
type share struct {
	atomic.Uint64
	_ [56]byte
}

// take removes the first item for the share's owner, and the last for anyone else.
func (s *share) take(own bool) (item int, ok bool) {
	for {
		both := s.Load()
		switch first, end := uint32(both), uint32(both>>32); {
		case first == end:
			return 0, false
		case own && s.CompareAndSwap(both, both+1):
			return int(first), true
		case !own && s.CompareAndSwap(both, both-1<<32):
			return int(end - 1), true
		}
	}
}

// For is the package's For.
func (t *Team) For(items int, body func(worker, item int)) {
	workers := min(len(t.awake), items)
	if workers <= 1 {
		for item := range items {
			body(0, item)
		}
		return
	}
	t.body = body
	t.left.Store(int64(items))
	for worker := workers - 1; worker >= 0; worker-- { // helpers that are awake may start at once, on their own
		t.shares[worker].Store(uint64(worker*items/workers) | uint64((worker+1)*items/workers)<<32)
	}
	t.loops.Add(1)
	for worker := 1; worker < workers; worker++ {
		if t.awake[worker].CompareAndSwap(false, true) {
			go t.helpers[worker]()
		}
	}
	t.work(0)
	watch(func() bool { return t.left.Load() == 0 })
	for t.left.Load() > 0 {
		<-t.done // which may be an earlier loop's
	}
	t.body = nil
	if reraise := t.reraise.Swap(nil); reraise != nil {
		(*reraise)()
	}
}

// Spans is the package's Spans.
func (t *Team) Spans(total, size int, body func(worker, start, end int)) {
	t.For((total+size-1)/size, func(worker, item int) { body(worker, item*size, min((item+1)*size, total)) })
}

// help may miss a loop that starts just as it leaves. The other workers then take its share.
func (t *Team) help(worker int) {
	defer t.awake[worker].Store(false)
	var last, next uint64
	for watch(func() bool { next = t.loops.Load(); return next != last }) {
		t.work(worker)
		last = next
	}
}

func (l *loop) work(worker int) {
	var count int64
	for i := range l.shares {
		share := &l.shares[(worker+i)%len(l.shares)]
		for item, ok := share.take(i == 0); ok; item, ok = share.take(i == 0) {
			l.call(worker, item)
			count++
		}
	}
	if count > 0 && l.left.Add(-count) == 0 {
		select {
		case l.done <- struct{}{}:
		default:
		}
	}
}

func (l *loop) call(worker, item int) {
	defer keepPanic(&l.reraise)
	l.body(worker, item)
}

// watch reports whether something comes true within the lingering time. Goroutines and programs with real work run meanwhile.
func watch(happened func() bool) bool {
	const looks = 4096 // a few microseconds' worth
	for start := time.Now(); time.Since(start) < linger; runtime.Gosched() {
		for range looks {
			if happened() {
				return true
			}
		}
		yieldCore()
	}
	return happened()
}
