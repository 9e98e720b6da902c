package detector

import (
	"context"
	"errors"
	"io"
	"slices"

	"go.uber.org/zap"

	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/server"
	"github.com/sparsight/sparsight/pkg/wire"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

// Ingest implements sparsightv1.DetectorServiceServer. A frame is answered only once its event
// is in the log, so whatever a dying detector had not finished is still with its sender, and a
// busy detector holds senders back through flow control.
func (s *Service) Ingest(stream sparsightv1.DetectorService_IngestServer) error {
	if err := stream.SendHeader(nil); err != nil {
		return err
	}
	s.metrics.encoders.Inc()
	defer s.metrics.encoders.Dec()
	ctx := stream.Context()
	arrivals := receive(stream)
	for index := uint64(0); ; index++ {
		var next arrival
		select {
		case next = <-arrivals:
		case <-s.stopping.Done():
		case <-ctx.Done():
			return wire.Status(ctx.Err())
		}
		switch {
		case s.stopping.Err() != nil:
			return server.Stopping()
		case errors.Is(next.err, io.EOF):
			return nil
		case next.err != nil:
			return next.err
		}
		answer, err := s.ingest(ctx, next.frame)
		if err != nil {
			return wire.Status(err)
		}
		answer.Index = index
		if err := stream.Send(answer); err != nil {
			return err
		}
	}
}

type arrival struct {
	frame []byte
	err   error
}

// receive reads in the background, since Recv cannot be interrupted but by ending the call.
func receive(stream sparsightv1.DetectorService_IngestServer) <-chan arrival {
	arrivals := make(chan arrival)
	go func() {
		for {
			request, err := stream.Recv()
			select {
			case arrivals <- arrival{request.GetFrame(), err}:
			case <-stream.Context().Done():
				return
			}
			if err != nil {
				return
			}
		}
	}()
	return arrivals
}

// ingest settles one frame. Its error means that ctx ended first, and the frame must come again.
func (s *Service) ingest(ctx context.Context, data []byte) (*sparsightv1.IngestResponse, error) {
	s.metrics.frameBytes.Add(float64(len(data)))
	f, err := frame.Unmarshal(data)
	if err != nil {
		return s.publish(&event{refusal: wire.Refusal(err)}), nil
	}
	e := &event{info: wire.Info(f, len(data))}
	repeat, refusal, conflict := s.repeats.find(f)
	if !repeat && conflict == nil {
		found, err := s.detect(ctx, f, s.model.LeastScore)
		if err != nil && ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if err != nil {
			refusal = wire.Refusal(err)
		}
		// A clone, so that the log does not pin the model's larger buffer.
		e.found, e.refusal = slices.Clone(found), refusal
		// The frame may have come on another stream in the meantime.
		repeat, conflict = s.repeats.settle(f, refusal)
	}
	if repeat {
		s.metrics.repeated.Inc()
		return &sparsightv1.IngestResponse{Repeat: true, Refusal: refusal}, nil
	}
	if conflict != nil {
		e.found, e.refusal = nil, wire.Refusal(conflict)
	}
	return s.publish(e), nil
}

func (s *Service) publish(e *event) *sparsightv1.IngestResponse {
	if e.refusal != nil {
		s.metrics.refused.Inc()
		s.log.Warn("refused a frame", wire.LogFrame(e.info), zap.String("reason", e.refusal.GetMessage()))
	} else {
		s.metrics.detected.Inc()
		s.log.Debug("detected", wire.LogFrame(e.info))
	}
	for _, d := range e.found {
		if d.Score >= s.model.DefaultMinScore {
			s.metrics.detections[d.Class].Inc()
		}
	}
	s.events.append(e)
	return &sparsightv1.IngestResponse{Refusal: e.refusal}
}
