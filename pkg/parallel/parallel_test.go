package parallel

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func TestSpansCoverEachIndexOnceWithExclusiveWorkers(t *testing.T) {
	requireCover(t, func(total, size int, body func(worker, start, end int)) { Spans(3, total, size, body) })
	team := NewTeam(3)
	for range 200 {
		requireCover(t, team.Spans)
	}
}

func requireCover(t *testing.T, spans func(total, size int, body func(worker, start, end int))) {
	for _, total := range []int{0, 1, 6, 7, 8, 1000} {
		visits := make([]atomic.Int32, total)
		var busy [3]atomic.Bool
		spans(total, 7, func(worker, start, end int) {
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
	broken := func(_, _ int) { panic("broken") }
	for _, run := range []func(){func() { For(4, 100, broken) }, func() { NewTeam(4).For(100, broken) }} {
		func() {
			defer func() {
				if cause := recover(); cause != "broken" {
					t.Errorf("recovered %v", cause)
				}
			}()
			run()
		}()
	}
}

// Each item waits for the others, so a helper that did not come would hang the test, and so would one that never left.
func TestTeamHelpersComeAndGo(t *testing.T) {
	team := NewTeam(3)
	for range 3 {
		var met sync.WaitGroup
		met.Add(3)
		team.For(3, func(worker, item int) {
			if worker != item {
				t.Errorf("worker %d started on item %d", worker, item)
			}
			met.Done()
			met.Wait()
		})
		for team.awake[1].Load() || team.awake[2].Load() {
			time.Sleep(linger)
		}
	}
}
