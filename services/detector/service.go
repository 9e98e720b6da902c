// Package detector is the ground service: frames in, detections out to subscribers.
package detector

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sparsight/sparsight/pkg/box"
	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/profile"
	"github.com/sparsight/sparsight/pkg/server"
	"github.com/sparsight/sparsight/pkg/wire"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

const (
	// workers is how many frames are in the model's hands at once: one runs while the next gets ready.
	workers          = 2
	maxIngestStreams = 256
	maxSubscribers   = 1024
)

// Finder checks and decodes a frame and finds its objects, best first. It is called concurrently.
type Finder interface {
	Detect(ctx context.Context, f *sparsightv1.Frame, minScore float32) ([]box.Detection, error)
}

// Model is a loaded model, and what the service says of it.
type Model struct {
	Finder
	ID      string
	Profile *profile.Profile
	Classes []string
	// DefaultMinScore serves callers that name none.
	DefaultMinScore float32
	// LeastScore is the lowest score that anyone is given. The log keeps all down to it, since
	// subscribers choose their own minimum.
	LeastScore float32
}

// Config sets up a Service.
type Config struct {
	Model Model
	// HistoryBytes bounds the log of events.
	HistoryBytes int
}

// Service implements sparsightv1.DetectorServiceServer and server.Service.
type Service struct {
	sparsightv1.UnimplementedDetectorServiceServer

	model   Model
	log     *zap.Logger
	metrics *metrics
	events  *eventLog
	repeats *repeats
	workers *semaphore.Weighted
	inHand  atomic.Int64

	ingestGate, detectGate, subscribeGate *server.Gate

	stopping  context.Context
	beginStop context.CancelFunc
}

// New returns a service with an empty log.
func New(config Config, log *zap.Logger, registry prometheus.Registerer) (*Service, error) {
	if config.HistoryBytes <= 0 {
		return nil, errors.New("the history's size must be above zero")
	}
	s := &Service{
		model: config.Model, log: log, metrics: newMetrics(registry, config.Model.Classes),
		events: newEventLog(config.HistoryBytes), repeats: newRepeats(), workers: semaphore.NewWeighted(workers),
		ingestGate:    server.NewGate(server.Limit{Running: maxIngestStreams}),
		detectGate:    server.NewGate(server.Limit{Running: 8, Waiting: 256, Timeout: 10 * time.Minute}),
		subscribeGate: server.NewGate(server.Limit{Running: maxSubscribers}),
	}
	s.stopping, s.beginStop = context.WithCancel(context.Background())
	log.Info("loaded the model", zap.String("model", s.model.ID), zap.String("profile", wire.ProfileID(s.model.Profile.ID())), zap.Strings("classes", s.model.Classes))
	return s, nil
}

// API implements server.Service. It sets no window size, which would stop gRPC from fitting the window to the link.
func (s *Service) API() server.API {
	return server.API{
		Description: &sparsightv1.DetectorService_ServiceDesc,
		Gates: map[string]*server.Gate{
			sparsightv1.DetectorService_Ingest_FullMethodName:    s.ingestGate,
			sparsightv1.DetectorService_Detect_FullMethodName:    s.detectGate,
			sparsightv1.DetectorService_Subscribe_FullMethodName: s.subscribeGate,
		},
		Options: []grpc.ServerOption{grpc.MaxRecvMsgSize(wire.MaxMessageBytes)},
	}
}

// Run implements server.Service. All the work is done inside calls.
func (s *Service) Run(ctx context.Context) error {
	<-ctx.Done()
	return nil
}

// Drain implements server.Service. It finishes the frames in hand, then lets subscribers read to the log's end.
func (s *Service) Drain(ctx context.Context) error {
	s.beginStop()
	late := errors.Join(s.ingestGate.Close(ctx), s.detectGate.Close(ctx)) != nil
	unfinished := s.inHand.Load()
	s.events.close()
	if s.subscribeGate.Close(ctx) != nil && !late {
		s.log.Warn("some subscribers had not read to the end of the log, and lose the rest")
	}
	if unfinished > 0 {
		s.log.Error("stopping with frames unfinished: their senders were not answered", zap.Int64("frames", unfinished))
		return fmt.Errorf("stopped with frames unfinished: %d", unfinished)
	}
	return nil
}

// GetModel implements sparsightv1.DetectorServiceServer.
func (s *Service) GetModel(context.Context, *sparsightv1.GetModelRequest) (*sparsightv1.GetModelResponse, error) {
	return &sparsightv1.GetModelResponse{
		ModelId: s.model.ID, Classes: s.model.Classes, ProfileId: wire.ProfileID(s.model.Profile.ID()), DefaultMinScore: s.model.DefaultMinScore,
	}, nil
}

// Detect implements sparsightv1.DetectorServiceServer.
func (s *Service) Detect(ctx context.Context, request *sparsightv1.DetectRequest) (*sparsightv1.DetectResponse, error) {
	minScore, err := s.minScore(request.MinScore)
	if err != nil {
		return nil, err
	}
	f, err := frame.Unmarshal(request.GetFrame())
	if err != nil {
		return nil, wire.Status(err)
	}
	found, err := s.detect(ctx, f, minScore)
	if err != nil {
		return nil, wire.Status(fmt.Errorf("%s: %w", wire.Label(f.GetName(), "frame"), err))
	}
	info := wire.Info(f, len(request.GetFrame()))
	return &sparsightv1.DetectResponse{Result: wire.Result(info, found, s.model.Classes, s.model.ID)}, nil
}

func (s *Service) minScore(asked *float32) (float32, error) {
	if asked == nil {
		return s.model.DefaultMinScore, nil
	}
	if err := wire.CheckMinScore(*asked); err != nil {
		return 0, status.Error(codes.InvalidArgument, err.Error())
	}
	return max(*asked, s.model.LeastScore), nil
}

// detect waits for a worker and runs the model. A panic fails this frame alone: were it to
// break the stream, the sender would bring the same frame back for ever.
func (s *Service) detect(ctx context.Context, f *sparsightv1.Frame, minScore float32) (found []box.Detection, err error) {
	s.inHand.Add(1)
	defer s.inHand.Add(-1)
	waiting := prometheus.NewTimer(s.metrics.waitSeconds)
	if err := s.workers.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer s.workers.Release(1)
	waiting.ObserveDuration()
	defer prometheus.NewTimer(s.metrics.detectSeconds).ObserveDuration()
	defer func() {
		if value := recover(); value != nil {
			err = server.Panicked(s.log, value)
		}
	}()
	return s.model.Detect(ctx, f, minScore)
}
