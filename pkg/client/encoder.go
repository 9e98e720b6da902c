package client

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sparsight/sparsight/pkg/identity"
	"github.com/sparsight/sparsight/pkg/wire"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

const (
	partBytes    = 1 << 20
	writeBytes   = 128 << 10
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
	conn, err := connect(ctx, target, sparsightv1.EncoderService_ServiceDesc.ServiceName, "encoder", identity.Device, patience, grpc.WithWriteBufferSize(writeBytes))
	if err != nil {
		return nil, err
	}
	return &Encoder{conn: conn, service: sparsightv1.NewEncoderServiceClient(conn), patience: patience}, nil
}

// Close ends the connection.
func (e *Encoder) Close() error { return e.conn.Close() }

// Encode sends an image of any size. It retries an encoder that is full or out of reach, under one
// request id, so it never makes two frames of one image. A call that follows another gets one try, since
// it may be sent again once that one has ended.
func (e *Encoder) Encode(ctx context.Context, request *sparsightv1.EncodeRequest) (*sparsightv1.EncodeResponse, error) {
	return e.EncodeFrom(ctx, request, io.NewSectionReader(bytes.NewReader(request.GetImage()), 0, int64(len(request.GetImage()))))
}

// EncodeFrom is Encode for an image that need not fit in memory. It takes the place of the request's.
func (e *Encoder) EncodeFrom(ctx context.Context, request *sparsightv1.EncodeRequest, image *io.SectionReader) (*sparsightv1.EncodeResponse, error) {
	request = wire.WithImage(request, nil)
	if request.GetRequestId() == "" {
		request.RequestId = rand.Text()
	}
	var giveUp time.Time
	for pause := retryPause; ; pause = min(pause*3/2, longestPause) {
		response, err := e.encodeOnce(ctx, request, image)
		if giveUp.IsZero() {
			giveUp = time.Now().Add(e.patience)
		}
		if !passing(err) || request.GetAfterRequestId() != "" || time.Now().After(giveUp) {
			return response, plain(ctx, err)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (e *Encoder) encodeOnce(ctx context.Context, request *sparsightv1.EncodeRequest, image *io.SectionReader) (*sparsightv1.EncodeResponse, error) {
	data, err := readPart(image, 0)
	if err != nil {
		return nil, err
	}
	if image.Size() <= partBytes {
		return e.service.Encode(ctx, wire.WithImage(request, data))
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := e.service.EncodeStream(ctx)
	if err != nil {
		return nil, err
	}
	part := &sparsightv1.EncodeStreamRequest{Request: request, SizeBytes: uint64(image.Size()), Data: data}
	for sent := int64(0); len(part.GetData()) > 0; {
		if err := stream.Send(part); errors.Is(err, io.EOF) {
			break // The encoder has answered early.
		} else if err != nil {
			return nil, err
		}
		sent += int64(len(part.GetData()))
		part = &sparsightv1.EncodeStreamRequest{}
		if part.Data, err = readPart(image, sent); err != nil {
			return nil, err
		}
	}
	reply, err := stream.CloseAndRecv()
	return reply.GetResponse(), err
}

// readPart's error is INVALID_ARGUMENT: the image is at fault, and the encoder can take the next.
func readPart(image *io.SectionReader, offset int64) ([]byte, error) {
	data := make([]byte, min(partBytes, image.Size()-offset))
	if n, err := image.ReadAt(data, offset); n < len(data) {
		return nil, status.Errorf(codes.InvalidArgument, "reading the image: %v", err)
	}
	return data, nil
}
