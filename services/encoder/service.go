// Package encoder is the edge service: images in, frames out over the link to a detector.
package encoder

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/sparsight/sparsight/pkg/client"
	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/profile"
	"github.com/sparsight/sparsight/pkg/server"
	"github.com/sparsight/sparsight/pkg/wire"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

const (
	maxWaitingCalls = 256
	callTimeout     = 5 * time.Minute
	// The camera is near, so a fixed window costs no speed. It bounds what a waiting call holds.
	streamWindowBytes     = 256 << 10
	connectionWindowBytes = 4 << 20
)

// Config sets up a Service.
type Config struct {
	// Detector is the address that frames go to.
	Detector string
	// Source names this device in its frames.
	Source  string
	Profile *profile.Profile
	// Options serve calls that name none.
	Options frame.Options
	// Workers is how many images are received and encoded at once.
	Workers int
	// QueueFrames and QueueBytes bound what awaits the detector's answer.
	QueueFrames, QueueBytes int
}

// Service implements sparsightv1.EncoderServiceServer and server.Service.
type Service struct {
	sparsightv1.UnimplementedEncoderServiceServer

	config   Config
	log      *zap.Logger
	metrics  *metrics
	encoder  *frame.Encoder
	epoch    uint64
	sequence atomic.Uint64
	gate     *server.Gate
	queue    *queue
	uplink   *uplink
	conn     *grpc.ClientConn
}

// New returns a service with an empty queue and an epoch of its own.
func New(config Config, log *zap.Logger, registry prometheus.Registerer) (*Service, error) {
	if config.Workers <= 0 || config.QueueFrames <= 0 || config.QueueBytes <= 0 {
		return nil, errors.New("the number of workers and the queue's sizes must be above zero")
	}
	if err := config.Options.Validate(); err != nil {
		return nil, err
	}
	if len(config.Source) > frame.MaxNameBytes || !utf8.ValidString(config.Source) {
		return nil, fmt.Errorf("the source's name must be UTF-8 of at most %d bytes", frame.MaxNameBytes)
	}
	conn, err := client.Dial(config.Detector)
	if err != nil {
		return nil, fmt.Errorf("detector: %w", err)
	}
	s := &Service{
		config: config, log: log, conn: conn, encoder: frame.NewEncoder(config.Profile), epoch: newEpoch(),
		gate:  server.NewGate(server.Limit{Running: int64(config.Workers), Waiting: maxWaitingCalls, Timeout: callTimeout}),
		queue: newQueue(config.QueueFrames, config.QueueBytes),
	}
	s.metrics = newMetrics(registry, s.queue, func() bool { return s.uplink.up.Load() })
	s.uplink = &uplink{
		detector: sparsightv1.NewDetectorServiceClient(conn), queue: s.queue, metrics: s.metrics,
		log: log.With(zap.String("detector", config.Detector)),
	}
	log.Info("encoding", zap.String("source", config.Source), zap.Uint64("epoch", s.epoch), zap.String("profile", wire.ProfileID(config.Profile.ID())))
	return s, nil
}

// newEpoch is random, since an edge device may start with the same clock every time. It is
// never zero, and always seven bytes in a frame.
func newEpoch() uint64 { return 1<<48 | rand.Uint64N(1<<48) }

// API implements server.Service.
func (s *Service) API() server.API {
	return server.API{
		Description: &sparsightv1.EncoderService_ServiceDesc,
		Gates: map[string]*server.Gate{
			sparsightv1.EncoderService_Encode_FullMethodName:       s.gate,
			sparsightv1.EncoderService_EncodeStream_FullMethodName: s.gate,
		},
		Options: []grpc.ServerOption{
			grpc.MaxRecvMsgSize(wire.MaxMessageBytes),
			grpc.StaticStreamWindowSize(streamWindowBytes),
			grpc.StaticConnWindowSize(connectionWindowBytes),
		},
	}
}

// Run implements server.Service. It sends the queue to the detector.
func (s *Service) Run(ctx context.Context) error {
	s.uplink.run(ctx)
	return s.conn.Close()
}

// Drain implements server.Service. It finishes the calls in hand and waits for the detector to answer the queue.
func (s *Service) Drain(ctx context.Context) error {
	if s.gate.Close(ctx) != nil {
		s.log.Warn("some calls did not finish in time, and fail")
	}
	left := s.queue.drain(ctx)
	for _, frame := range left {
		s.log.Error("stopping without the detector's answer: the frame may be lost", wire.LogFrame(frame.info))
	}
	if len(left) > 0 {
		return fmt.Errorf("stopped with frames that the detector at %s never acknowledged: %d", s.config.Detector, len(left))
	}
	return nil
}
