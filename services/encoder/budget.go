package encoder

import (
	"sync"
	"time"
)

const (
	// payloadShare is what TCP, TLS and gRPC leave of a link's rate.
	payloadShare = 0.94
	// horizon is the backlog, in seconds of the link, at which frames are given no more than their share of it.
	horizon = 4.0
	// leastShare is how much of the link new frames keep while a long backlog drains.
	leastShare = 0.5
	// leastBitsPerPixel is where the link stops lowering quality, since nothing can be found below it.
	leastBitsPerPixel = 0.005
)

// budget sizes frames to fit a link.
type budget struct {
	bytesPerSecond float64 // zero without a limit

	mu       sync.Mutex
	last     time.Time
	interval float64 // a running mean of the seconds between frames
}

// bytes is the ceiling for a frame that comes now, behind a backlog, or zero if there is none.
// The frame gets half the room that is left below the horizon, which settles the backlog where
// frames just fill the link, or else its share of the time between frames.
func (b *budget) bytes(now time.Time, backlogBytes int64, pixels int) int {
	if b.bytesPerSecond == 0 {
		return 0
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.last.IsZero() {
		// After a pause, the mean must not promise a burst the whole of it for each frame.
		gap := now.Sub(b.last).Seconds()
		b.interval = min((b.interval+gap)/2, 2*gap)
	}
	b.last = now
	backlog := float64(backlogBytes) / b.bytesPerSecond
	seconds := max((horizon-backlog)/2, b.interval*max(leastShare, 0.9*horizon/(horizon+backlog)))
	return int(min(max(seconds*b.bytesPerSecond, leastBitsPerPixel*float64(pixels)/8, 1), 1<<30))
}
