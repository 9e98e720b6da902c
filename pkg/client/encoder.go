package client

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"

	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

const (
	partBytes  = 1 << 20
	retryPause = 100 * time.Millisecond
)

// Encoder is a connection to an encoder. It is safe for concurrent use.
type Encoder struct {
	conn     *grpc.ClientConn
	service  sparsightv1.EncoderServiceClient
	patience time.Duration
}

// ConnectEncoder waits up to patience for an encoder to answer. Encode waits as long for room in its queue.
func ConnectEncoder(ctx context.Context, address string, patience time.Duration) (*Encoder, error) {
	conn, err := connect(ctx, address, sparsightv1.EncoderService_ServiceDesc.ServiceName, "encoder", patience)
	if err != nil {
		return nil, err
	}
	return &Encoder{conn: conn, service: sparsightv1.NewEncoderServiceClient(conn), patience: patience}, nil
}

// Close ends the connection.
func (e *Encoder) Close() error { return e.conn.Close() }

// Encode sends an image of any size. It retries only a full encoder, which has kept nothing of
// the call, so it never makes two frames of one image.
func (e *Encoder) Encode(ctx context.Context, request *sparsightv1.EncodeRequest) (*sparsightv1.EncodeResponse, error) {
	giveUp := time.Now().Add(e.patience)
	for {
		response, err := e.encodeOnce(ctx, request)
		if status.Code(err) != codes.ResourceExhausted || time.Now().After(giveUp) {
			return response, plain(ctx, err)
		}
		select {
		case <-time.After(retryPause):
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
	part := &sparsightv1.EncodeStreamRequest{Request: withoutImage(request), SizeBytes: uint64(len(image))}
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

// withoutImage is a shallow copy, since proto.Clone would copy the image too.
func withoutImage(request *sparsightv1.EncodeRequest) *sparsightv1.EncodeRequest {
	header := &sparsightv1.EncodeRequest{}
	request.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		header.ProtoReflect().Set(field, value)
		return true
	})
	header.Image = nil
	return header
}
