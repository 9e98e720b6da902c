// Package encoder is the edge service: images in, frames out over the link to a detector.
package encoder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/sparsight/sparsight/pkg/client"
	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/identity"
	"github.com/sparsight/sparsight/pkg/inbox"
	"github.com/sparsight/sparsight/pkg/originals"
	"github.com/sparsight/sparsight/pkg/raster"
	"github.com/sparsight/sparsight/pkg/sampler"
	"github.com/sparsight/sparsight/pkg/server"
	"github.com/sparsight/sparsight/pkg/spool"
	"github.com/sparsight/sparsight/pkg/wire"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

const (
	maxWaitingCalls = 256
	callPatience    = 5 * time.Minute
	// The camera is near, so a fixed window costs no speed. It bounds what a waiting call holds.
	streamWindowBytes     = 256 << 10
	connectionWindowBytes = 4 << 20
)

// Config sets up a Service.
type Config struct {
	// Detector is where frames go.
	Detector client.Target
	// Source names this device in its frames, and Version its program.
	Source, Version string
	Kit             sampler.Kit
	// Options and Bands serve calls that name none, and the watched folder.
	Options frame.Options
	Bands   []int
	// Watch, unless empty, is a folder whose images are encoded once they have not changed for WatchSettle.
	Watch       string
	WatchSettle time.Duration
	// Workers is how many images are received and encoded at once.
	Workers int
	// Folder holds the spool. The caller has locked it.
	Folder string
	Spool  spool.Limits
	// OriginalsBytes bounds the images that are kept for closer looks. Zero keeps none.
	OriginalsBytes int64
	// LinkRate, unless zero, is the link's bits per second.
	LinkRate    float64
	NewestFirst bool
}

// Service implements sparsightv1.EncoderServiceServer and server.Service.
type Service struct {
	sparsightv1.UnimplementedEncoderServiceServer

	config    Config
	log       *zap.Logger
	metrics   *metrics
	encoder   *frame.Encoder
	epoch     uint64
	sequence  atomic.Uint64
	gate      *server.Gate
	spool     *spool.Spool
	budget    budget
	uplink    *uplink
	uploads   string
	originals *originals.Store
	inbox     *inbox.Inbox // nil unless a folder is watched
	draining  atomic.Bool
}

// New opens the spool, and draws an epoch. The caller must Close the service.
func New(config Config, log *zap.Logger, registry prometheus.Registerer) (*Service, error) {
	if config.Workers <= 0 || config.Spool.Frames <= 0 || config.Spool.Bytes <= 0 {
		return nil, errors.New("the number of workers and the spool's sizes must be above zero")
	}
	encoder, err := config.Kit.Encoder()
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(encoder.Validate(config.Options), raster.Options{Bands: config.Bands}.Validate()); err != nil {
		return nil, err
	}
	if len(config.Source) > frame.MaxNameBytes || !utf8.ValidString(config.Source) {
		return nil, fmt.Errorf("the source's name must be UTF-8 of at most %d bytes", frame.MaxNameBytes)
	}
	if err := config.Detector.Check(); err != nil {
		return nil, fmt.Errorf("detector: %w", err)
	}
	// What a killed run was receiving was never acknowledged.
	uploads := filepath.Join(config.Folder, uploadsFolder)
	if err := cmp.Or(os.MkdirAll(uploads, 0o700), removeUploads(uploads)); err != nil {
		return nil, err
	}
	kept, err := openOriginals(config)
	if err != nil {
		return nil, err
	}
	frames, err := spool.Open(config.Folder, config.Spool, log)
	if err != nil {
		return nil, err
	}
	s := &Service{
		config: config, log: log, encoder: encoder, uploads: uploads, originals: kept, epoch: newEpoch(), spool: frames,
		gate:   server.NewGate(server.Limit{Running: int64(config.Workers), Waiting: maxWaitingCalls, Patience: callPatience}),
		budget: budget{bytesPerSecond: payloadShare * config.LinkRate / 8},
	}
	if config.Watch != "" {
		if s.inbox, err = inbox.Open(config.Watch, filepath.Join(config.Folder, ledgerFile), config.WatchSettle, log); err != nil {
			return nil, errors.Join(err, frames.Close())
		}
	}
	s.metrics = newMetrics(registry, frames, func() bool { return s.uplink.up.Load() })
	s.uplink = newUplink(config, frames, s.metrics, log.With(zap.String("detector", config.Detector.Address)))
	log.Info("encoding", zap.String("source", config.Source), zap.Uint64("epoch", s.epoch), zap.String("profile", wire.ProfileID(config.Kit.Profile.ID())),
		zap.String("data_dir", config.Folder), zap.Int("spooled_frames", frames.State().Frames))
	return s, nil
}

// Close closes the spool.
func (s *Service) Close() error {
	if s.inbox == nil {
		return s.spool.Close()
	}
	return errors.Join(s.inbox.Close(), s.spool.Close())
}

// newEpoch is random, since an edge device may start with the same clock every time, and its
// spool may be wiped or cloned. It is never zero, and always seven bytes in a frame.
func newEpoch() uint64 { return 1<<48 | rand.Uint64N(1<<48) }

// API implements server.Service.
func (s *Service) API() server.API {
	callers := []identity.Role{identity.Camera, identity.Operator}
	return server.API{
		Description: &sparsightv1.EncoderService_ServiceDesc,
		Role:        identity.Device,
		Callers: map[string][]identity.Role{
			sparsightv1.EncoderService_Encode_FullMethodName:       callers,
			sparsightv1.EncoderService_EncodeStream_FullMethodName: callers,
		},
		Gates: map[string]*server.Gate{
			sparsightv1.EncoderService_Encode_FullMethodName:       s.gate,
			sparsightv1.EncoderService_EncodeStream_FullMethodName: s.gate,
		},
		// One more than the workers' is for all other calls.
		UnfinishedBytes: int64(s.config.Workers+1)*wire.MaxMessageBytes + maxWaitingCalls*streamWindowBytes,
		Options: []grpc.ServerOption{
			grpc.ReadBufferSize(streamWindowBytes / 2),
			grpc.MaxRecvMsgSize(wire.MaxMessageBytes),
			grpc.StaticStreamWindowSize(streamWindowBytes),
			grpc.StaticConnWindowSize(connectionWindowBytes),
		},
	}
}

// Run implements server.Service. It sends the spool to the detector, and fills it from the watched folder.
func (s *Service) Run(ctx context.Context) error {
	var watching sync.WaitGroup
	if s.inbox != nil {
		watching.Go(func() { s.watch(ctx) })
	}
	watching.Go(func() { s.answerOrders(ctx) })
	s.uplink.run(ctx)
	watching.Wait()
	return nil
}

// Drain implements server.Service. It finishes the calls in hand, and goes on sending while the link is up.
func (s *Service) Drain(ctx context.Context) error {
	s.draining.Store(true)
	if s.gate.Close(ctx) != nil {
		s.log.Warn("some calls did not finish in time, and fail")
	}
	state := s.spool.State()
	for ; state.Frames > 0 && !s.uplink.down.Load() && ctx.Err() == nil; state = s.spool.State() {
		select {
		case <-state.Changed:
		case <-time.After(100 * time.Millisecond):
		}
	}
	if state.Frames > 0 {
		s.log.Warn("frames stay in the spool for the next start", zap.Int("frames", state.Frames), zap.String("data_dir", s.config.Folder))
	}
	return nil
}
