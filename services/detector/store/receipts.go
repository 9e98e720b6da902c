package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/proto"

	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

// Sender is one spool of one source.
type Sender struct {
	Source string
	Spool  uint64
}

func (s Sender) subject() string {
	return fmt.Sprintf("%s.%s.%x", receiptsSubjects, token(s.Source), s.Spool)
}

// Receipts returns the digests of a sender's latest frames. They outlast the log, so a device that
// missed an acknowledgement and comes back a month later does not send the frame again.
func (s *Store) Receipts(ctx context.Context, sender Sender) ([]uint64, error) {
	message, err := s.receipts.GetLastMsgForSubject(ctx, sender.subject())
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var receipts sparsightv1.Resume
	_ = proto.Unmarshal(message.Data, &receipts) // Without them, frames come again.
	return receipts.GetStored(), nil
}

// SaveReceipts replaces a sender's receipts.
func (s *Store) SaveReceipts(ctx context.Context, sender Sender, digests []uint64) error {
	data, err := proto.Marshal(&sparsightv1.Resume{Stored: digests})
	if err == nil {
		err = s.embedded.checkRoom(eventReserve)
	}
	if err == nil {
		_, err = s.js.Publish(ctx, sender.subject(), data, jetstream.WithRetryAttempts(0))
	}
	return err
}
