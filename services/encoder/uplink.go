package encoder

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sparsight/sparsight/pkg/identity"
	"github.com/sparsight/sparsight/pkg/spool"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

const (
	// retryPause is short, since a link that comes back may not stay long.
	retryPause = 400 * time.Millisecond
	// refusedPause spares a metered link the handshakes that would fail again.
	refusedPause = 5 * time.Second
	// A silent stream is given up early, because TCP would take as long again as the outage to notice its end.
	leastPatience = 10 * time.Second
	mostPatience  = 2 * time.Minute
)

var errSilent = errors.New("the link has gone silent")

// uplink sends the spool to the detector. A returned Send is not delivery, so a frame leaves the
// spool only when the detector has acknowledged it. No failure of a stream costs a frame.
type uplink struct {
	config  Config
	spool   *spool.Spool
	log     *zap.Logger
	metrics *metrics
	pace    *rate.Limiter
	orders  orders
	// Neither is set until the first attempt has an outcome.
	up, down atomic.Bool
	// patience is how long an answer may take. It grows to suit a very slow link.
	patience time.Duration
}

func newUplink(config Config, frames *spool.Spool, metrics *metrics, log *zap.Logger) *uplink {
	u := &uplink{config: config, spool: frames, metrics: metrics, log: log, patience: leastPatience, pace: rate.NewLimiter(rate.Inf, maxPartBytes)}
	u.orders.arrived = make(chan struct{}, 1)
	if config.LinkRate > 0 {
		perSecond := payloadShare * config.LinkRate / 8
		u.pace = rate.NewLimiter(rate.Limit(perSecond), min(max(int(perSecond/8), leastPartBytes), maxPartBytes))
	}
	return u
}

func (u *uplink) run(ctx context.Context) {
	var lastCode codes.Code
	var lastWarning time.Time
	for {
		err := u.stream(ctx)
		wasUp := u.up.Swap(false)
		u.down.Store(true)
		if ctx.Err() != nil {
			return
		}
		code, pause := status.Code(err), retryPause
		if text := err.Error(); code == codes.PermissionDenied || code == codes.ResourceExhausted || code == codes.Unimplemented ||
			strings.Contains(text, "tls:") || strings.Contains(text, "certificate") {
			code, pause = codes.PermissionDenied, refusedPause
		}
		if errors.Is(err, errSilent) {
			u.patience = min(u.patience*3/2, mostPatience)
		}
		if wasUp || code != lastCode || time.Since(lastWarning) > time.Minute {
			u.log.Warn("no link to the detector: retrying", zap.Int("spooled_frames", u.spool.State().Frames), zap.Error(err))
			lastCode, lastWarning = code, time.Now()
		}
		select {
		case <-time.After(pause/2 + rand.N(pause)):
		case <-ctx.Done():
			return
		}
	}
}

// stream runs one Ingest call, on a connection of its own, until it fails.
func (u *uplink) stream(ctx context.Context) (err error) {
	conn, err := u.config.Detector.Dial(identity.Detector)
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(u.patience, func() { cancel(errSilent) })
	defer watchdog.Stop()
	stream, err := sparsightv1.NewDetectorServiceClient(conn).Ingest(ctx)
	if err == nil {
		err = (&session{uplink: u, stream: stream, watchdog: watchdog, busy: map[uint64]bool{}}).run(ctx)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
