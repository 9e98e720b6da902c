package spool

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"slices"

	"go.etcd.io/bbolt"
)

// RememberedRequests is how many of the latest request ids are known, delivered or not.
const RememberedRequests = 1 << 16

// Request names the call that made a frame. One with no ID is never a repeat.
type Request struct {
	ID      string
	Content [sha256.Size]byte
}

// Recall returns the answer that was given to the request, or nil if it is new.
func (s *Spool) Recall(request Request) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.recall(request)
}

// Knows says whether a request with this id has been answered, whatever its content.
func (s *Spool) Knows(id string) bool {
	_, err := s.Recall(Request{ID: id}) // No content has a digest of zeros.
	return errors.Is(err, ErrConflict)
}

func (s *Spool) recall(request Request) (answer []byte, err error) {
	if request.ID == "" || slices.Contains(s.failed, request.ID) {
		return nil, nil
	}
	err = s.view(func(tx *bbolt.Tx) error {
		body, ok := unseal(tx.Bucket([]byte(requestsBucket)).Get([]byte(request.ID)))
		if !ok {
			return nil
		}
		rest, same := bytes.CutPrefix(body, request.Content[:])
		if !same {
			return ErrConflict
		}
		answer = append([]byte{}, rest...)
		return nil
	})
	return answer, err
}

func (r Request) remember(tx *bbolt.Tx, answer []byte) error {
	if r.ID == "" {
		return nil
	}
	requests, order := tx.Bucket([]byte(requestsBucket)), tx.Bucket([]byte(ageBucket))
	number, err := order.NextSequence()
	if err == nil && number > RememberedRequests {
		oldest := binary.BigEndian.AppendUint64(nil, number-RememberedRequests)
		err = errors.Join(requests.Delete(order.Get(oldest)), order.Delete(oldest))
	}
	return errors.Join(err,
		order.Put(binary.BigEndian.AppendUint64(nil, number), []byte(r.ID)),
		requests.Put([]byte(r.ID), seal(append(r.Content[:], answer...))))
}
