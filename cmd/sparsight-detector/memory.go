package main

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// usualMemory leaves room, under 1 GB, for what the Go runtime does not count.
const usualMemory = 800 << 20

// limitMemory keeps garbage from doubling the memory that a large scene needs. The limit gives way to
// memory that is really in use, since the collector would otherwise run without end.
func limitMemory(ctx context.Context) {
	if os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for ticks := time.Tick(time.Second); ; {
		metrics.Read(live)
		debug.SetMemoryLimit(max(usualMemory, int64(live[0].Value.Uint64())*5/4))
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
	}
}
