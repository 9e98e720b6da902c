package detector

import (
	"cmp"
	"context"
	"errors"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/wire"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
	"github.com/sparsight/sparsight/services/detector/store"
)

const (
	maxLookCalls = 256
	longestWait  = 30 * time.Second
)

// LookCloser implements sparsightv1.DetectorServiceServer.
func (s *Service) LookCloser(ctx context.Context, request *sparsightv1.LookCloserRequest) (*sparsightv1.LookCloserResponse, error) {
	source := request.GetSource()
	if source == "" || len(source) > frame.MaxNameBytes || request.GetEpoch() == 0 {
		return nil, status.Error(codes.InvalidArgument, "a closer look needs the source, epoch and sequence of a frame that came from a running encoder")
	}
	region, err := wire.LookRegion(wire.Box(request.GetBox()))
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	ctx, cancel := context.WithTimeout(ctx, 2*longestWait)
	defer cancel()
	order := &sparsightv1.LookOrder{Epoch: request.GetEpoch(), Sequence: request.GetSequence(), Region: region}
	look, err := s.store.Ask(ctx, source, order, request.GetRetry())
	if errors.Is(err, store.ErrTooManyLooks) {
		return nil, status.Error(codes.ResourceExhausted, err.Error())
	}
	if err != nil {
		return nil, status.Errorf(codes.Unavailable, "the request cannot be stored: %v", err)
	}
	if request.GetWait() {
		waiting, cancel := context.WithTimeout(ctx, longestWait)
		defer cancel()
		defer context.AfterFunc(s.stopping, cancel)()
		for look.GetAnswer() == nil && store.Pause(waiting) {
			if now, err := s.store.Look(waiting, source, order); err == nil {
				look = cmp.Or(now, look)
			}
		}
	}
	return &sparsightv1.LookCloserResponse{Look: look}, nil
}

// order sends the requests that this stream has not carried yet. If the store fails, the next poll does.
func (in *ingestion) order() error {
	open, ok := in.unanswered()
	if !ok {
		return nil
	}
	response, ordered := &sparsightv1.IngestResponse{Received: in.sent}, map[uint64]bool{}
	for _, look := range open {
		order := look.GetOrder()
		if ordered[order.GetTicket()] = true; !in.ordered[order.GetTicket()] {
			response.Orders = append(response.Orders, order)
		}
	}
	if in.ordered = ordered; len(response.Orders) == 0 {
		return nil
	}
	return in.stream.Send(response)
}

func (in *ingestion) unanswered() ([]*sparsightv1.Look, bool) {
	// The sender hears nothing meanwhile.
	ctx, cancel := context.WithTimeout(in.ctx, wire.HeartbeatInterval)
	defer cancel()
	open, err := in.store.Unanswered(ctx, in.sender.Source)
	return open, err == nil
}

// closerLook stores an answer. It is no new scene, so it passes the queue by and gives no event.
func (in *ingestion) closerLook(f *frame.Frame, data []byte) error {
	if _, err := in.answerLook(f.GetEpoch(), &sparsightv1.Look{Answer: &sparsightv1.Look_Frame{Frame: data}}); err != nil {
		return err
	}
	in.receipt(wire.Digest(data))
	return nil
}

func (in *ingestion) declined(declined *sparsightv1.DeclinedLook) error {
	if declined.GetRefusal() == nil || proto.Size(declined) > maxLossBytes {
		return status.Errorf(codes.InvalidArgument, "a declined look needs a refusal, of at most %d bytes", maxLossBytes)
	}
	_, err := in.answerLook(declined.GetTicket(), &sparsightv1.Look{Answer: &sparsightv1.Look_Refusal{Refusal: declined.GetRefusal()}})
	return err
}

func (in *ingestion) answerLook(ticket uint64, answer *sparsightv1.Look) (awaited bool, err error) {
	err = in.patiently(func() (err error) {
		awaited, err = in.store.Answer(in.ctx, in.sender.Source, ticket, answer)
		return err
	})
	if awaited && err == nil {
		in.log.Info("a closer look is answered", zap.String("source", in.sender.Source),
			zap.Int("bytes", len(answer.GetFrame())), zap.String("refusal", answer.GetRefusal().GetMessage()))
	}
	return awaited, err
}
