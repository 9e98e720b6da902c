package client

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/protobuf/proto"

	"github.com/sparsight/sparsight/pkg/identity"
	"github.com/sparsight/sparsight/pkg/wire"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

// Detector is a connection to a detector. It is safe for concurrent use.
type Detector struct {
	conn    *grpc.ClientConn
	service sparsightv1.DetectorServiceClient
}

// ConnectDetector waits up to patience for a detector to answer.
func ConnectDetector(ctx context.Context, target Target, patience time.Duration) (*Detector, error) {
	conn, err := connect(ctx, target, sparsightv1.DetectorService_ServiceDesc.ServiceName, "detector", identity.Detector, patience)
	if err != nil {
		return nil, err
	}
	return &Detector{conn: conn, service: sparsightv1.NewDetectorServiceClient(conn)}, nil
}

// Close ends the connection and its subscriptions.
func (d *Detector) Close() error { return d.conn.Close() }

// Model describes the detector's model.
func (d *Detector) Model(ctx context.Context) (*sparsightv1.GetModelResponse, error) {
	response, err := d.service.GetModel(ctx, &sparsightv1.GetModelRequest{})
	return response, plain(ctx, err)
}

// Detect finds the objects in one frame.
func (d *Detector) Detect(ctx context.Context, request *sparsightv1.DetectRequest) (*sparsightv1.Result, error) {
	response, err := d.service.Detect(ctx, request)
	return response.GetResult(), plain(ctx, err)
}

// Replay queues the frames that failed again, and counts them.
func (d *Detector) Replay(ctx context.Context) (uint64, error) {
	response, err := d.service.Replay(ctx, &sparsightv1.ReplayRequest{})
	return response.GetFrames(), plain(ctx, err)
}

// Subscription is a stream of events that resumes by itself, for one goroutine.
type Subscription struct {
	// OnChange, if set, is told why the stream broke, and is given nil once it has resumed.
	OnChange func(broken error)

	ctx      context.Context
	detector *Detector
	request  *sparsightv1.SubscribeRequest // begins where the events given so far end
	stream   sparsightv1.DetectorService_SubscribeClient
}

// Subscribe returns once the subscription is live, so no later frame is missed. It lasts until ctx ends.
func (d *Detector) Subscribe(ctx context.Context, request *sparsightv1.SubscribeRequest) (*Subscription, error) {
	s := &Subscription{ctx: ctx, detector: d, request: &sparsightv1.SubscribeRequest{Checkpoints: true}}
	proto.Merge(s.request, request)
	if err := s.open(); err != nil {
		return nil, plain(ctx, err)
	}
	return s, nil
}

func (s *Subscription) open() error {
	stream, err := s.detector.service.Subscribe(s.ctx, s.request)
	if err != nil {
		return err
	}
	// A call that ends without headers shows its reason in Recv.
	header, _ := stream.Header()
	cursors := header.Get(wire.CursorHeader)
	if len(cursors) == 0 {
		_, err := stream.Recv()
		return cmp.Or(err, errors.New("the detector gave no cursor"))
	}
	// Any other start can be asked for again, with the gap that it may bring.
	if r := s.request; !r.GetFromStart() && r.GetAfterCursor() == "" && r.GetFromTime() == nil {
		s.moveTo(cursors[0])
	}
	s.stream = stream
	return nil
}

func (s *Subscription) moveTo(cursor string) {
	s.request.Start = &sparsightv1.SubscribeRequest_AfterCursor{AfterCursor: cursor}
}

// Cursor is where a later subscription would go on from, or empty if that is where this one was asked to start.
func (s *Subscription) Cursor() string { return s.request.GetAfterCursor() }

// Next waits for an event, through any outage. It gives each event once.
func (s *Subscription) Next() (*sparsightv1.SubscribeResponse, error) {
	for {
		event, err := s.stream.Recv()
		if err != nil {
			if err := s.resume(err); err != nil {
				return nil, plain(s.ctx, err)
			}
			continue
		}
		if s.moveTo(event.GetCursor()); event.GetEvent() != nil {
			return event, nil
		}
	}
}

func (s *Subscription) resume(err error) error {
	var told, toldOfTLS bool
	for pause := retryPause; passing(err) && s.detector.conn.GetState() != connectivity.Shutdown; pause = min(2*pause, longestPause) {
		// A refused certificate looks like an outage, and may be renewed, so it is told but not final.
		if tls := strings.Contains(err.Error(), "tls:"); s.OnChange != nil && (!told || tls && !toldOfTLS) {
			told, toldOfTLS = true, tls
			s.OnChange(plain(s.ctx, err))
		}
		select {
		case <-time.After(pause):
			err = s.open()
		case <-s.ctx.Done():
			return s.ctx.Err()
		}
	}
	if err == nil && s.OnChange != nil {
		s.OnChange(nil)
	}
	return err
}
