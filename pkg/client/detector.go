package client

import (
	"context"
	"time"

	"google.golang.org/grpc"

	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

// Detector is a connection to a detector. It is safe for concurrent use.
type Detector struct {
	conn    *grpc.ClientConn
	service sparsightv1.DetectorServiceClient
}

// ConnectDetector waits up to patience for a detector to answer.
func ConnectDetector(ctx context.Context, address string, patience time.Duration) (*Detector, error) {
	conn, err := connect(ctx, address, sparsightv1.DetectorService_ServiceDesc.ServiceName, "detector", patience)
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

// Subscription is a live stream of events, for one goroutine.
type Subscription struct {
	ctx    context.Context
	stream sparsightv1.DetectorService_SubscribeClient
}

// Subscribe returns once the subscription is live, so no later frame is missed. It lasts until ctx ends.
func (d *Detector) Subscribe(ctx context.Context, request *sparsightv1.SubscribeRequest) (*Subscription, error) {
	stream, err := d.service.Subscribe(ctx, request)
	if err != nil {
		return nil, plain(ctx, err)
	}
	// A call that ends without headers shows its reason in Recv.
	if header, _ := stream.Header(); header == nil {
		_, err := stream.Recv()
		return nil, plain(ctx, err)
	}
	return &Subscription{ctx: ctx, stream: stream}, nil
}

// Next waits for an event.
func (s *Subscription) Next() (*sparsightv1.SubscribeResponse, error) {
	event, err := s.stream.Recv()
	return event, plain(s.ctx, err)
}
