package store

import (
	"context"
	"errors"
	"maps"
	"path"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sparsight/sparsight/pkg/wire"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

const (
	// queueKey, in the log's metadata, holds the queue's id. So a loss shows to any detector, at any later time.
	queueKey = "sparsight.queue"
	// sweepInterval is far longer than a live writer takes over one piece.
	sweepInterval = time.Minute
)

// Audit watches the queue until ctx ends. It tells subscribers if the queue has been lost, and frees
// the pieces that killed detectors have left in it.
func (s *Store) Audit(ctx context.Context) {
	var orphans map[string]int
	var swept time.Time
	for ticks := time.Tick(time.Second); ; {
		err := s.reportLostQueue(ctx)
		if time.Since(swept) >= sweepInterval {
			var sweepErr error
			orphans, sweepErr = s.sweep(ctx, orphans)
			swept, err = time.Now(), errors.Join(err, sweepErr)
		}
		if err != nil {
			s.log.Debug("the queue could not be checked", zap.Error(err))
		}
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
	}
}

func (s *Store) reportLostQueue(ctx context.Context) error {
	log, err := s.events.Info(ctx)
	if err != nil {
		return err
	}
	queue, err := s.queue.Info(ctx)
	if err != nil {
		return err
	}
	known, current := log.Config.Metadata[queueKey], queue.Config.Metadata[idKey]
	if known == current {
		return nil
	}
	if known != "" {
		cause := status.Error(codes.DataLoss, "the detector's queue was lost, with any frames that waited in it")
		lost := &sparsightv1.Failure{Info: &sparsightv1.FrameInfo{}, Refusal: wire.Refusal(cause)}
		if _, err := s.Append(ctx, "queue-"+known, &sparsightv1.SubscribeResponse{Event: &sparsightv1.SubscribeResponse_Failure{Failure: lost}}); err != nil {
			return err
		}
		s.log.Error("the queue was lost, and subscribers have been told")
	}
	config := log.Config
	config.Metadata = maps.Clone(config.Metadata)
	config.Metadata[queueKey] = current
	_, err = s.js.UpdateStream(ctx, config)
	return err
}

// sweep counts the pieces of each set that no frame names, and drops the sets that have not grown since the last count.
func (s *Store) sweep(ctx context.Context, last map[string]int) (orphans map[string]int, err error) {
	info, err := s.queue.Info(ctx, jetstream.WithSubjectFilter(queuePieces+">"))
	if err != nil {
		return nil, err
	}
	orphans = map[string]int{}
	for subject := range info.State.Subjects {
		orphans[withoutLastToken(subject)]++
	}
	for pieces, count := range orphans {
		frame, err := s.queue.GetLastMsgForSubject(ctx, queueFrames+strings.TrimPrefix(withoutLastToken(pieces), queuePieces))
		switch {
		case err != nil && !errors.Is(err, jetstream.ErrMsgNotFound):
			return nil, err
		case err == nil && frame.Header.Get(piecesHeader) == pieces:
			delete(orphans, pieces)
		case last[pieces] == count:
			if err := s.queue.purgePieces(ctx, pieces); err != nil {
				return nil, err
			}
			delete(orphans, pieces)
		}
	}
	return orphans, nil
}

func withoutLastToken(subject string) string { return strings.TrimSuffix(subject, path.Ext(subject)) }
