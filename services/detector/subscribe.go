package detector

import (
	"errors"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sparsight/sparsight/pkg/box"
	"github.com/sparsight/sparsight/pkg/server"
	"github.com/sparsight/sparsight/pkg/wire"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

const maxFilterSources = 1024

// Subscribe implements sparsightv1.DetectorServiceServer.
func (s *Service) Subscribe(request *sparsightv1.SubscribeRequest, stream sparsightv1.DetectorService_SubscribeServer) error {
	filter, err := s.newFilter(request)
	if err != nil {
		return err
	}
	offset, err := s.startOffset(request)
	if err != nil {
		return err
	}
	s.metrics.subscribers.Inc()
	defer s.metrics.subscribers.Dec()
	if err := stream.SendHeader(nil); err != nil {
		return err
	}
	for {
		e, at, err := s.events.read(stream.Context(), offset)
		if errors.Is(err, errLogClosed) {
			return server.Stopping()
		}
		if err != nil {
			return wire.Status(err)
		}
		if missed := at - offset; missed > 0 {
			s.metrics.missed.Add(float64(missed))
			gap := &sparsightv1.SubscribeResponse_Gap{Gap: &sparsightv1.Gap{Missed: missed}}
			if err := stream.Send(&sparsightv1.SubscribeResponse{Offset: at - 1, Event: gap}); err != nil {
				return err
			}
		}
		if filter.wants(e) {
			if err := stream.Send(s.response(e, at, filter)); err != nil {
				return err
			}
		}
		offset = at + 1
	}
}

func (s *Service) startOffset(request *sparsightv1.SubscribeRequest) (uint64, error) {
	next := s.events.next()
	if request.GetFromStart() {
		return firstOffset, nil
	}
	from, ok := request.GetStart().(*sparsightv1.SubscribeRequest_FromOffset)
	if !ok {
		return next, nil
	}
	if from.FromOffset > next {
		return 0, status.Errorf(codes.OutOfRange, "offset %d is past the log's next, %d; offsets start again when the detector does", from.FromOffset, next)
	}
	return max(from.FromOffset, firstOffset), nil
}

func (s *Service) response(e *event, offset uint64, filter *filter) *sparsightv1.SubscribeResponse {
	if e.refusal != nil {
		failure := &sparsightv1.Failure{Info: e.info, Refusal: e.refusal}
		return &sparsightv1.SubscribeResponse{Offset: offset, Event: &sparsightv1.SubscribeResponse_Failure{Failure: failure}}
	}
	result := wire.Result(e.info, filter.keep(e.found), s.model.Classes, s.model.ID)
	return &sparsightv1.SubscribeResponse{Offset: offset, Event: &sparsightv1.SubscribeResponse_Result{Result: result}}
}

// filter is what one subscriber asked for.
type filter struct {
	minScore float32
	sources  []string // empty means all
	classes  []bool   // by class index; nil means all
}

func (s *Service) newFilter(request *sparsightv1.SubscribeRequest) (*filter, error) {
	minScore, err := s.minScore(request.MinScore)
	if err != nil {
		return nil, err
	}
	if len(request.GetSources()) > maxFilterSources {
		return nil, status.Errorf(codes.InvalidArgument, "a filter may name at most %d sources", maxFilterSources)
	}
	f := &filter{minScore: minScore, sources: request.GetSources()}
	if len(request.GetClasses()) > 0 {
		f.classes = make([]bool, len(s.model.Classes))
	}
	for _, name := range request.GetClasses() {
		class := slices.Index(s.model.Classes, name)
		if class < 0 {
			return nil, status.Errorf(codes.InvalidArgument, "the model has no class %.64q; it has: %s", name, strings.Join(s.model.Classes, ", "))
		}
		f.classes[class] = true
	}
	return f, nil
}

func (f *filter) wants(e *event) bool {
	return len(f.sources) == 0 || e.info == nil || slices.Contains(f.sources, e.info.GetSource())
}

func (f *filter) keep(found []box.Detection) []box.Detection {
	var kept []box.Detection
	for _, d := range found {
		if d.Score >= f.minScore && (f.classes == nil || f.classes[d.Class]) {
			kept = append(kept, d)
		}
	}
	return kept
}
