package batch

import (
	"fmt"
	"image"
	"io"
	"sync"
	"time"

	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/report"
)

const (
	// largePixels is more than a drone's photograph has.
	largePixels  = 1 << 26
	progressStep = 2 * time.Second
)

// Progress reports the work on large scenes, and lets one be worked on at a time, so that a batch
// takes no more memory than its largest scene.
type Progress struct {
	To   io.Writer
	turn sync.Mutex
}

// begin returns what follows the work on an image, which is nil for a small one. The caller must call done.
func (p *Progress) begin(in Input, size image.Point) (follow func(frame.Progress), done func()) {
	if p == nil || size.X*size.Y <= largePixels {
		return nil, func() {}
	}
	p.turn.Lock()
	var shown frame.Progress
	var shownAt time.Time
	return func(now frame.Progress) {
		if now != shown && (now.Stage != shown.Stage || now.Done == now.Total || time.Since(shownAt) >= progressStep) {
			shown, shownAt = now, time.Now()
			report.Note(p.To, fmt.Sprintf("%s: %s, %d%%", in.Path, now.Stage, 100*now.Done/max(now.Total, 1)))
		}
	}, p.turn.Unlock
}
