package encoder

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"

	"github.com/sparsight/sparsight/pkg/wire"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

// retryPause is the time between streams. The connection has a backoff of its own.
const retryPause = 200 * time.Millisecond

// uplink sends the queue to the detector. A returned Send is not delivery, so a frame leaves the
// queue only when the detector has answered it, and each new stream starts from the oldest.
type uplink struct {
	detector sparsightv1.DetectorServiceClient
	queue    *queue
	log      *zap.Logger
	metrics  *metrics
	up       atomic.Bool
}

func (u *uplink) run(ctx context.Context) {
	var lastReason string
	for {
		err := u.stream(ctx)
		wasUp := u.up.Swap(false)
		if ctx.Err() != nil {
			return
		}
		if wasUp || err.Error() != lastReason {
			frames, _ := u.queue.size()
			u.log.Warn("no link to the detector: retrying", zap.Int("queued_frames", frames), zap.Error(err))
			lastReason = err.Error()
		}
		select {
		case <-time.After(retryPause):
		case <-ctx.Done():
			return
		}
	}
}

// stream runs one Ingest call until it fails.
func (u *uplink) stream(ctx context.Context) error {
	var sender sync.WaitGroup
	defer sender.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := u.detector.Ingest(ctx)
	if err != nil {
		return err
	}
	// A call that ends without headers shows its reason in Recv.
	if header, _ := stream.Header(); header != nil {
		u.up.Store(true)
		u.log.Info("linked to the detector")
	}

	var sent atomic.Uint64
	first := u.queue.oldest()
	sender.Go(func() {
		for {
			frame, err := u.queue.await(ctx, first+sent.Load(), wire.IngestWindow)
			if err != nil {
				return
			}
			sent.Add(1)
			if stream.Send(&sparsightv1.IngestRequest{Frame: frame.data}) != nil {
				return // Recv reports why.
			}
			u.metrics.sentBytes.Add(float64(len(frame.data)))
		}
	})

	for next := uint64(0); ; next++ {
		answer, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return errors.New("the detector ended the stream")
		}
		if err != nil {
			return err
		}
		if answer.GetIndex() != next || next >= sent.Load() {
			return fmt.Errorf("the detector answered frame %d out of turn", answer.GetIndex())
		}
		u.settle(answer.GetRefusal())
	}
}

func (u *uplink) settle(refusal *sparsightv1.Refusal) {
	frame := u.queue.removeOldest()
	if refusal == nil {
		u.metrics.delivered.Inc()
		return
	}
	u.metrics.refused.Inc()
	u.log.Error("the detector refused a frame", wire.LogFrame(frame.info),
		zap.Stringer("code", codes.Code(refusal.GetCode())), zap.String("reason", refusal.GetMessage()))
}
