// Package parallel spreads a loop over cores.
package parallel

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// Threads returns the requested count, or every core when it is not positive.
func Threads(requested int) int {
	if requested > 0 {
		return requested
	}
	return runtime.GOMAXPROCS(0)
}

// For calls body for each item in [0, items) and returns when all are done.
// No two running calls share a worker, which is below Threads(threads), so it can index scratch memory.
// A panic in body is raised again on the caller's goroutine, where a server can recover from it.
func For(threads, items int, body func(worker, item int)) {
	workers := min(Threads(threads), items)
	if workers <= 1 {
		for item := range items {
			body(0, item)
		}
		return
	}
	var shared struct {
		next    atomic.Int64
		done    sync.WaitGroup
		reraise atomic.Pointer[func()]
	}
	work := func(worker int) {
		defer shared.done.Done()
		defer keepPanic(&shared.reraise)
		for item := shared.next.Add(1) - 1; item < int64(items); item = shared.next.Add(1) - 1 {
			body(worker, int(item))
		}
	}
	shared.done.Add(workers)
	for worker := 1; worker < workers; worker++ {
		go work(worker)
	}
	work(0)
	shared.done.Wait()
	if reraise := shared.reraise.Load(); reraise != nil {
		(*reraise)()
	}
}

// keepPanic, when deferred, stops a panic and leaves a function that raises it again.
func keepPanic(in *atomic.Pointer[func()]) {
	if cause := recover(); cause != nil {
		reraise := func() { panic(cause) }
		in.Store(&reraise)
	}
}

// Spans is For over [0, total) cut into spans of at most size.
func Spans(threads, total, size int, body func(worker, start, end int)) {
	For(threads, (total+size-1)/size, func(worker, item int) {
		body(worker, item*size, min((item+1)*size, total))
	})
}
