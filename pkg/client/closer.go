package client

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

// LookCloser asks for a closer look, and says how the request stands.
func (d *Detector) LookCloser(ctx context.Context, request *sparsightv1.LookCloserRequest) (*sparsightv1.Look, error) {
	response, err := d.service.LookCloser(ctx, request)
	return response.GetLook(), plain(ctx, err)
}

// AwaitLook waits through any outage for a request's answer. If ctx ends first, the request still stands.
func (d *Detector) AwaitLook(ctx context.Context, request *sparsightv1.LookCloserRequest) (*sparsightv1.Look, error) {
	again := proto.CloneOf(request)
	for again.Wait, again.Retry = true, false; ; {
		look, err := d.LookCloser(ctx, again)
		if look.GetAnswer() != nil || err != nil && !passing(err) {
			return look, err
		}
		select {
		case <-time.After(retryPause):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}
