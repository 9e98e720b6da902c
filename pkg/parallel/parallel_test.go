package parallel

import (
	"sync/atomic"
	"testing"
)

func TestSpansCoverEachIndexOnceWithExclusiveWorkers(t *testing.T) {
	for _, total := range []int{0, 1, 6, 7, 8, 1000} {
		visits := make([]atomic.Int32, total)
		var busy [3]atomic.Bool
		Spans(len(busy), total, 7, func(worker, start, end int) {
			if busy[worker].Swap(true) {
				t.Errorf("worker %d runs twice at once", worker)
			}
			for i := start; i < end; i++ {
				visits[i].Add(1)
			}
			busy[worker].Store(false)
		})
		for i := range visits {
			if n := visits[i].Load(); n != 1 {
				t.Fatalf("index %d of %d visited %d times", i, total, n)
			}
		}
	}
}

func TestPanicReachesTheCaller(t *testing.T) {
	defer func() {
		if cause := recover(); cause != "broken" {
			t.Fatalf("recovered %v", cause)
		}
	}()
	For(4, 100, func(_, _ int) { panic("broken") })
}
