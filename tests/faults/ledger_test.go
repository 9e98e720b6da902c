//go:build linux

package faults

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sparsight/sparsight/pkg/client"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

// ledger is what one subscriber has been told.
type ledger struct {
	mu      sync.Mutex
	results map[string]int // by name
	bytes   int
	latency []time.Duration
	sizes   []int
	others  []string
}

func (s *site) subscribe(ctx context.Context, target client.Target) *ledger {
	detector, err := client.ConnectDetector(ctx, target, patience)
	s.must(err)
	events, err := detector.Subscribe(ctx, &sparsightv1.SubscribeRequest{})
	s.must(err)
	l := &ledger{results: map[string]int{}}
	go func() {
		defer detector.Close()
		for err == nil {
			var event *sparsightv1.SubscribeResponse
			event, err = events.Next()
			l.mu.Lock()
			if info := event.GetResult().GetInfo(); info != nil {
				l.results[info.GetName()]++
				l.bytes += int(info.GetSizeBytes())
				l.latency, l.sizes = append(l.latency, time.Since(info.GetCaptureTime().AsTime())), append(l.sizes, int(info.GetSizeBytes()))
			} else if ctx.Err() == nil {
				l.others = append(l.others, fmt.Sprint(event, err))
			}
			l.mu.Unlock()
		}
	}()
	return l
}

func (l *ledger) count() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.results)
}

func (l *ledger) check(s *site, frames int) {
	s.Helper()
	l.mu.Lock()
	defer l.mu.Unlock()
	var twice []string
	for name, times := range l.results {
		if times > 1 {
			twice = append(twice, name)
		}
	}
	if len(l.results) != frames || len(twice)+len(l.others) > 0 {
		s.Errorf("%d of %d frames came; these came twice: %v; and these were no results: %v", len(l.results), frames, twice, l.others)
	}
}

// trial sends frames through faults, and checks that a Go subscriber and `sparsight watch` each got every one once.
type trial struct {
	*site
	encoder, watch *process
	link           *link
}

func (t *trial) run(subscribers string, frames, rounds int, faults map[string]func()) {
	seen := t.subscribe(t.Context(), t.target(subscribers, "subscriber"))
	t.watch = t.site.run(&process{program: "sparsight", ready: "watching", args: []string{"watch", "--tls", "certs/subscriber", "--detector", subscribers, "--format", "json", "--wait", "1m"}})
	camera := t.camera(t.encoder.Address)
	var accepted, retried atomic.Int64
	var cameras sync.WaitGroup
	due := make(chan int, frames)
	for range 2 {
		cameras.Go(func() {
			for i := range due {
				request := noise(fmt.Sprint(i), 16)
				if i%25 == 0 {
					request = noise(fmt.Sprint(i), 192) // It goes in parts.
				}
				request.Urgent = i%31 == 0
				response, err := camera.Encode(t.Context(), request)
				if err != nil && t.Context().Err() == nil {
					t.Errorf("frame %d: %v", i, err)
				}
				if accepted.Add(1); response.GetRepeat() {
					retried.Add(1)
				}
				time.Sleep(4 * time.Millisecond)
			}
		})
	}
	schedule := slices.Repeat(slices.Sorted(maps.Keys(faults)), rounds)
	t.random.Shuffle(len(schedule), func(i, j int) { schedule[i], schedule[j] = schedule[j], schedule[i] })
	next, began := 0, time.Now()
	for step, name := range schedule {
		// Each fault strikes while frames are on their way, all along the path.
		before := seen.count()
		for ; next < frames*(step+1)/len(schedule); next++ {
			due <- next
		}
		t.eventually("results before "+name, func() bool { return seen.count() > before || seen.count() == next })
		time.Sleep(time.Duration(t.random.IntN(40)) * time.Millisecond)
		faults[name]()
		t.eventually("the camera to catch up after "+name, func() bool { return int(accepted.Load()) >= next-frames/len(schedule) })
	}
	close(due)
	cameras.Wait()
	// A busy machine may have a long backlog by now, so only a standstill is a failure.
	for before := seen.count(); before < frames; before = seen.count() {
		t.eventually(fmt.Sprint("more than ", before, " frames"), func() bool { return seen.count() > before })
	}
	// A frame that a killed detector held comes again within this time, and must then be dropped.
	time.Sleep(11 * time.Second)
	t.eventually("watch", func() bool { return t.watch.said(`{"name"`) >= frames })
	seen.check(t.site, frames)
	watched := &ledger{results: map[string]int{}}
	for _, line := range t.watch.output() {
		if strings.HasPrefix(line, "{") {
			watched.results[t.parseJSON[struct{ Name string }]([]byte(line)).Name]++
		} else if !strings.Contains(line, "watching") && !strings.Contains(line, "resume") {
			watched.others = append(watched.others, line)
		}
	}
	watched.check(t.site, frames)
	t.Logf("%d frames, %d faults (%d each of %s) in %v; %d cuts fell within a transfer, and %d retried calls were known as repeats",
		frames, len(schedule), rounds, strings.Join(slices.Sorted(maps.Keys(faults)), ", "), time.Since(began).Round(time.Second), t.link.cuts.Load(), retried.Load())
}

func (t *trial) aWhile() { time.Sleep(time.Duration(300+t.random.IntN(1200)) * time.Millisecond) }

func (t *trial) linkFaults() map[string]func() {
	return map[string]func(){
		"killed encoder": t.encoder.restart,
		"link cut":       func() { t.link.cutAfter.Store(1 + t.random.Int64N(8000)); t.aWhile() },
		"stalled link": func() {
			t.link.stalled.Store(true)
			if t.aWhile(); long() && t.random.IntN(4) == 0 {
				time.Sleep(11 * time.Second) // The encoder gives the stream up.
			}
			t.link.stalled.Store(false)
		},
		"frozen subscriber": func() { t.watch.signal(syscall.SIGSTOP); t.aWhile(); t.watch.signal(syscall.SIGCONT) },
	}
}

// smallDisk mounts a file system, if it may, and returns a fault that fills it for a while.
func (t *trial) smallDisk(name string) (fill func()) {
	t.must(os.Mkdir(t.path(name), 0o700))
	if os.Getenv(mountsVariable) == "" || unix.Mount("tmpfs", t.path(name), "tmpfs", 0, "size=96m") != nil {
		t.Logf("there are no user namespaces here, so %s cannot be filled", name)
		return nil
	}
	t.Cleanup(func() { _ = unix.Unmount(t.path(name), unix.MNT_DETACH) })
	return func() {
		ballast, err := os.Create(filepath.Join(t.path(name), "ballast"))
		t.must(err)
		// The link stalls at first, so that the spool has to grow.
		t.link.stalled.Store(name == "edge")
		var end int64
		for step := int64(16 << 20); step >= 4096; step /= 4 {
			for unix.Fallocate(int(ballast.Fd()), 0, end, step) == nil {
				end += step
			}
		}
		t.aWhile()
		t.link.stalled.Store(false)
		t.aWhile()
		t.must(ballast.Close())
		t.must(os.Remove(ballast.Name()))
	}
}

// failWrites makes every write to a file fail for a while, with no warning from the disk's free space.
func (t *trial) failWrites(p *process) {
	t.must(unix.Prlimit(p.cmd.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 1, Max: unix.RLIM_INFINITY}, nil))
	t.aWhile()
	t.must(unix.Prlimit(p.cmd.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: unix.RLIM_INFINITY, Max: unix.RLIM_INFINITY}, nil))
}

func TestLedger(test *testing.T) {
	test.Parallel()
	t := &trial{site: newSite(test)}
	fillEdge, fillGround := t.smallDisk("edge"), t.smallDisk("ground")
	detector := t.detector("--data-dir", "ground/state")
	t.link = t.newLink(0, 0, detector.Address)
	t.encoder = t.site.encoder(t.link.Address, "--data-dir", "edge/state")
	faults := t.linkFaults()
	faults["killed detector"] = detector.restart
	faults["failing encoder disk"] = func() { t.failWrites(t.encoder) }
	faults["failing detector disk"] = func() { t.failWrites(detector) }
	if fillEdge != nil {
		faults["full encoder disk"], faults["full detector disk"] = fillEdge, fillGround
	}
	t.run(detector.Address, size(600, 10000), size(1, 13), faults)
	t.Logf("the encoder found its disk full %d times; the detector restarted its store %d times, and held senders back %d times",
		t.encoder.said("no room"), detector.said("restarting the in-process"), detector.said("the store is down"))
}
