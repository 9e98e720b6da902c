package client

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

// LookCloser asks for a closer look. If the request says to wait, it does so through any outage,
// until there is an answer or ctx ends. The request stands either way.
func (d *Detector) LookCloser(ctx context.Context, request *sparsightv1.LookCloserRequest) (*sparsightv1.Look, error) {
	again := proto.CloneOf(request)
	again.Wait = false
	response, err := d.service.LookCloser(ctx, again)
	if err != nil || !request.GetWait() {
		return response.GetLook(), plain(ctx, err)
	}
	for again.Wait, again.Retry = true, false; response.GetLook().GetAnswer() == nil; {
		select {
		case <-time.After(retryPause):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
		if response, err = d.service.LookCloser(ctx, again); err != nil && !passing(err) {
			return nil, plain(ctx, err)
		}
	}
	return response.GetLook(), nil
}
