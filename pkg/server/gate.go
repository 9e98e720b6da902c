package server

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Limit bounds a group of calls across all connections.
type Limit struct {
	// Running calls may read their messages at once.
	Running int64
	// Waiting calls queue for their turn unread. Further ones get RESOURCE_EXHAUSTED.
	Waiting int64
	// Patience, unless zero, is the longest wait for a message, so that a stalled client cannot keep
	// its turn. Waits add up if messages come more slowly than leastBytesPerSecond.
	Patience time.Duration
}

// Gate applies a Limit before a call's first message is read, which an interceptor cannot do.
type Gate struct {
	limit   Limit
	turns   *semaphore.Weighted
	present atomic.Int64
	closed  atomic.Bool
}

// NewGate returns an open gate.
func NewGate(limit Limit) *Gate {
	return &Gate{limit: limit, turns: semaphore.NewWeighted(limit.Running)}
}

// Stopping is the status of a call that a stopping service will not serve.
func Stopping() error {
	return status.Error(codes.Unavailable, "the service is stopping")
}

// Close waits for the calls that have come so far, and refuses later ones.
func (g *Gate) Close(ctx context.Context) error {
	err := g.turns.Acquire(ctx, g.limit.Running)
	g.closed.Store(true)
	if err == nil {
		g.turns.Release(g.limit.Running)
	}
	return err
}

// enter waits for a turn. Unless it fails, the caller must call leave.
func (g *Gate) enter(ctx context.Context) error {
	if most := g.limit.Running + g.limit.Waiting; g.present.Add(1) > most {
		g.present.Add(-1)
		return status.Errorf(codes.ResourceExhausted, "the service already has %d such calls in hand", most)
	}
	if err := g.turns.Acquire(ctx, 1); err != nil {
		g.present.Add(-1)
		return status.FromContextError(err).Err()
	}
	if g.closed.Load() {
		g.leave()
		return Stopping()
	}
	return nil
}

func (g *Gate) leave() {
	g.present.Add(-1)
	g.turns.Release(1)
}
