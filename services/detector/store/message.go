package store

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// pieceBytes keeps a message well within NATS's default max_payload.
	pieceBytes = 512 << 10

	piecesHeader     = "Sparsight-Pieces"
	pieceCountHeader = "Sparsight-Piece-Count"
)

// ErrPiecesGone reports a large message of which a part has expired or been deleted.
var ErrPiecesGone = errors.New("a part of the stored message is gone")

// token turns any text into one token of a subject.
func token[T string | []byte](text T) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:12])
}

// putOnce syncs data under a subject, unless the stream holds that subject. Large data goes
// first in pieces, which mean nothing until the message that names them is there.
func (s *Store) putOnce(ctx context.Context, to *stream, subject string, header nats.Header, data []byte) (stored bool, err error) {
	message := nats.NewMsg(subject)
	maps.Copy(message.Header, header)
	if len(data) <= pieceBytes {
		message.Data = data
		return s.publishOnce(ctx, to, message)
	}
	if known, err := s.holds(ctx, to, subject); known || err != nil {
		return false, err
	}
	pieces, count := to.prefix+".piece."+token(subject+token(data)), 0
	if to == s.queue {
		if err := s.checkQueueRoom(ctx, len(data)); err != nil {
			return false, err
		}
		// Nothing expires from the queue, so each try has pieces of its own, which it can take back.
		pieces = queuePieces + strings.TrimPrefix(subject, queueFrames) + "." + rand.Text()
		defer func() {
			// With no answer, the message that names them may be there. That is left to the sweep.
			_, refused := errors.AsType[*jetstream.APIError](err)
			if !stored && (err == nil || refused || message.Header.Get(piecesHeader) == "") {
				_ = to.purgePieces(context.WithoutCancel(ctx), pieces)
			}
		}()
	}
	for ; len(data) > 0; count++ {
		piece := nats.NewMsg(fmt.Sprintf("%s.%d", pieces, count))
		piece.Data, data = data[:min(len(data), pieceBytes)], data[min(len(data), pieceBytes):]
		if _, err := s.publishOnce(ctx, to, piece); err != nil {
			return false, err
		}
	}
	message.Header.Set(piecesHeader, pieces)
	message.Header.Set(pieceCountHeader, strconv.Itoa(count))
	return s.publishOnce(ctx, to, message)
}

// publishOnce relies on the subject and not on NATS's duplicate window, which is short and can be forgotten.
func (s *Store) publishOnce(ctx context.Context, to *stream, message *nats.Msg) (stored bool, err error) {
	reserve := eventReserve
	switch to {
	case s.queue, s.looks:
		reserve = frameReserve
	case s.kept:
		reserve = keptReserve
	}
	if err := s.embedded.checkRoom(reserve + len(message.Data)); err != nil {
		return false, err
	}
	_, err = s.js.PublishMsg(ctx, message, jetstream.WithExpectLastSequencePerSubject(0), jetstream.WithRetryAttempts(0))
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok &&
		(refusal.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence || refusal.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequenceConstant) {
		// A cluster says the same of a message that is proposed, and may yet be lost.
		if known, _ := s.holds(ctx, to, message.Subject); known {
			return false, nil
		}
	}
	if err == nil && to != s.kept {
		err = s.embedded.sound()
	}
	return err == nil, err
}

func (s *Store) holds(ctx context.Context, in *stream, subject string) (bool, error) {
	_, err := in.GetLastMsgForSubject(ctx, subject)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return false, nil
	}
	if err == nil {
		err = s.embedded.sound()
	}
	return err == nil, err
}

// whole returns what putOnce was given.
func (in *stream) whole(ctx context.Context, header nats.Header, data []byte) ([]byte, error) {
	count, _ := strconv.Atoi(header.Get(pieceCountHeader))
	for i := range count {
		piece, err := in.GetLastMsgForSubject(ctx, fmt.Sprintf("%s.%d", header.Get(piecesHeader), i))
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return nil, ErrPiecesGone
		}
		if err != nil {
			return nil, err
		}
		data = append(data, piece.Data...)
	}
	return data, nil
}

// get returns what putOnce was given for a subject, or nil.
func (in *stream) get(ctx context.Context, subject string) ([]byte, error) {
	message, err := in.GetLastMsgForSubject(ctx, subject)
	var data []byte
	if err == nil {
		data, err = in.whole(ctx, message.Header, message.Data)
	}
	if errors.Is(err, jetstream.ErrMsgNotFound) || errors.Is(err, ErrPiecesGone) {
		return nil, nil
	}
	return data, err
}

func (in *stream) dropPieces(ctx context.Context, header nats.Header) error {
	if pieces := header.Get(piecesHeader); pieces != "" {
		return in.purgePieces(ctx, pieces)
	}
	return nil
}

func (in *stream) purgePieces(ctx context.Context, pieces string) error {
	return in.Purge(ctx, jetstream.WithPurgeSubject(pieces+".*"))
}

// next returns the first message at or after a sequence number, or nil.
func (in *stream) next(ctx context.Context, sequence uint64, subjects string) (*jetstream.RawStreamMsg, error) {
	message, err := in.GetMsg(ctx, sequence, jetstream.WithGetMsgSubject(subjects))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, nil
	}
	return message, err
}
