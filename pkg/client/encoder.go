package client

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"slices"
	"time"

	"google.golang.org/grpc"

	"github.com/sparsight/sparsight/pkg/identity"
	"github.com/sparsight/sparsight/pkg/wire"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

const (
	partBytes    = 1 << 20
	retryPause   = 50 * time.Millisecond
	longestPause = time.Second
)

// Encoder is a connection to an encoder. It is safe for concurrent use.
type Encoder struct {
	conn     *grpc.ClientConn
	service  sparsightv1.EncoderServiceClient
	patience time.Duration
}

// ConnectEncoder waits up to patience for an encoder to answer. Encode waits as long for room in its spool, or for it to come back.
func ConnectEncoder(ctx context.Context, target Target, patience time.Duration) (*Encoder, error) {
	conn, err := connect(ctx, target, sparsightv1.EncoderService_ServiceDesc.ServiceName, "encoder", identity.Device, patience)
	if err != nil {
		return nil, err
	}
	return &Encoder{conn: conn, service: sparsightv1.NewEncoderServiceClient(conn), patience: patience}, nil
}

// Close ends the connection.
func (e *Encoder) Close() error { return e.conn.Close() }

// Encode sends an image of any size. It retries an encoder that is full or out of reach, under one
// request id, so it never makes two frames of one image.
func (e *Encoder) Encode(ctx context.Context, request *sparsightv1.EncodeRequest) (*sparsightv1.EncodeResponse, error) {
	if request.GetRequestId() == "" {
		request = wire.WithImage(request, request.GetImage())
		request.RequestId = rand.Text()
	}
	var giveUp time.Time
	for pause := retryPause; ; pause = min(pause*3/2, longestPause) {
		response, err := e.encodeOnce(ctx, request)
		if giveUp.IsZero() {
			giveUp = time.Now().Add(e.patience)
		}
		if !passing(err) || time.Now().After(giveUp) {
			return response, plain(ctx, err)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (e *Encoder) encodeOnce(ctx context.Context, request *sparsightv1.EncodeRequest) (*sparsightv1.EncodeResponse, error) {
	image := request.GetImage()
	if len(image) <= partBytes {
		return e.service.Encode(ctx, request)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := e.service.EncodeStream(ctx)
	if err != nil {
		return nil, err
	}
	part := &sparsightv1.EncodeStreamRequest{Request: wire.WithImage(request, nil), SizeBytes: uint64(len(image))}
	for data := range slices.Chunk(image, partBytes) {
		part.Data = data
		if err := stream.Send(part); errors.Is(err, io.EOF) {
			break // The encoder has answered early.
		} else if err != nil {
			return nil, err
		}
		part = &sparsightv1.EncodeStreamRequest{}
	}
	reply, err := stream.CloseAndRecv()
	return reply.GetResponse(), err
}
