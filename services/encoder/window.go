package encoder

import (
	"time"

	"github.com/sparsight/sparsight/pkg/wire"
)

const (
	leastPartBytes = 4 << 10
	maxPartBytes   = 256 << 10
	leastWindow    = 4 * leastPartBytes
)

// window limits the bytes in flight to about a second more than the link holds. Otherwise the
// socket's buffers would take minutes of a slow link, and an urgent frame would wait behind them.
type window struct {
	leastRoundTrip time.Duration
	recent         []delivery
	recentBytes    int
}

type delivery struct {
	at    time.Time
	bytes int
}

func (w *window) acknowledged(sent, now time.Time, bytes int) {
	if trip := now.Sub(sent); w.leastRoundTrip == 0 || trip < w.leastRoundTrip {
		w.leastRoundTrip = trip
	}
	w.recent, w.recentBytes = append(w.recent, delivery{now, bytes}), w.recentBytes+bytes
	for now.Sub(w.recent[0].at) > time.Second+2*w.leastRoundTrip {
		w.recent, w.recentBytes = w.recent[1:], w.recentBytes-w.recent[0].bytes
	}
}

func (w *window) bytes() int { return min(max(w.recentBytes, leastWindow), wire.IngestWindowBytes) }

func (w *window) partBytes() int { return min(max(w.bytes()/8, leastPartBytes), maxPartBytes) }
