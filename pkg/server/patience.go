package server

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
)

// leastBytesPerSecond is what a caller must keep up to earn the time that its messages take.
const leastBytesPerSecond = 16 << 10

// patientContext ends a call that has waited too long for its messages. The time that the call
// spends in a queue or at work is not the caller's fault, and does not count.
type patientContext struct {
	context.Context
	cancel     context.CancelCauseFunc
	most, left time.Duration
}

type patienceKey struct{}

func withPatience(ctx context.Context, patience time.Duration) context.Context {
	p := &patientContext{most: patience, left: patience}
	p.Context, p.cancel = context.WithCancelCause(context.WithValue(ctx, patienceKey{}, p))
	return p
}

// Err is what gRPC makes the call's status from.
func (p *patientContext) Err() error {
	if errors.Is(context.Cause(p.Context), context.DeadlineExceeded) {
		return context.DeadlineExceeded
	}
	return p.Context.Err()
}

// receive reads a message, within the call's patience if it has any.
func receive(ctx context.Context, message any, read func(any) error) error {
	p, limited := ctx.Value(patienceKey{}).(*patientContext)
	if !limited {
		return read(message)
	}
	began := time.Now()
	defer time.AfterFunc(p.left, func() { p.cancel(context.DeadlineExceeded) }).Stop()
	err := read(message)
	earned := time.Duration(proto.Size(message.(proto.Message))) * time.Second / leastBytesPerSecond
	p.left = min(p.most, p.left-time.Since(began)+earned)
	return err
}

type patientStream struct{ grpc.ServerStream }

func (s patientStream) RecvMsg(message any) error {
	return receive(s.Context(), message, s.ServerStream.RecvMsg)
}
