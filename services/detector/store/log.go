package store

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

// wakeSubject tells every detector that the log has grown. It is only a hint, so nothing stores it.
const wakeSubject = "sparsight.wake"

const maxHints = 64

// Cursor is the place just after one message of one log.
type Cursor struct {
	Log      string
	Sequence uint64
	// UnixNano is when that message was logged, or zero if unknown. It shows up a log that was
	// restored from an older copy and has used the sequence number again.
	UnixNano int64
}

func (c Cursor) String() string {
	return fmt.Sprintf("%s-%d-%s", c.Log, c.Sequence, strconv.FormatInt(c.UnixNano, 36))
}

// ParseCursor is the inverse of String.
func ParseCursor(text string) (Cursor, error) {
	if parts := strings.SplitN(text, "-", 3); len(parts) == 3 && len(parts[0]) == 8 {
		sequence, err1 := strconv.ParseUint(parts[1], 10, 63)
		when, err2 := strconv.ParseInt(parts[2], 36, 64)
		if err1 == nil && err2 == nil {
			return Cursor{parts[0], sequence, when}, nil
		}
	}
	return Cursor{}, fmt.Errorf("%.64q is not a cursor", text)
}

// Entry is one step through the log.
type Entry struct {
	Cursor Cursor
	// Missed counts the messages that have expired between the last step and this one.
	Missed uint64
	// Event is nil for a step that holds none. Readers share it, and must not change it.
	Event *sparsightv1.SubscribeResponse
	// Key is the one that the event was appended with.
	Key string
}

// Append syncs an event to the log, unless the log holds one with this key.
func (s *Store) Append(ctx context.Context, key string, event *sparsightv1.SubscribeResponse) (stored bool, err error) {
	data, err := proto.Marshal(event)
	if err != nil {
		return false, err
	}
	switch stored, err = s.putOnce(ctx, s.events, logSubjects+".event."+key, nil, data); {
	case stored && s.embedded != nil:
		s.wake()
	case stored:
		_ = s.conn.Publish(wakeSubject, nil)
	}
	return stored, err
}

// Logged says whether the log holds an event with this key.
func (s *Store) Logged(ctx context.Context, key string) (bool, error) {
	return s.holds(ctx, s.events, logSubjects+".event."+key)
}

// event returns the event with this key, or nil.
func (s *Store) event(ctx context.Context, key string) (*sparsightv1.SubscribeResponse, error) {
	data, err := s.events.get(ctx, logSubjects+".event."+key)
	if data == nil || err != nil {
		return nil, err
	}
	event := &sparsightv1.SubscribeResponse{}
	_ = proto.Unmarshal(data, event) // A damaged event is then neither a result nor a failure.
	return event, nil
}

// Appended has a value for each event that has probably been logged, up to maxHints. It is for one reader.
func (s *Store) Appended() <-chan struct{} { return s.appended }

func (s *Store) wake() {
	select {
	case s.appended <- struct{}{}:
	default:
	}
}

// LogID names the log, as of a second or so ago.
func (s *Store) LogID() string { return s.events.CachedInfo().Config.Metadata[idKey] }

// Expired says whether the message after a cursor had gone, a second or so ago.
func (s *Store) Expired(after Cursor) bool { return s.lastExpired(after.Log) > after.Sequence }

func (s *Store) lastExpired(log string) uint64 {
	if info := s.events.CachedInfo(); info.Config.Metadata[idKey] == log {
		return max(info.State.FirstSeq, 1) - 1
	}
	return 0
}

// Read returns the step after a cursor, or nil if the log holds no later message.
func (s *Store) Read(ctx context.Context, after Cursor) (*Entry, error) {
	message, err := s.events.next(ctx, after.Sequence+1, logSubjects+".>")
	if err != nil {
		return nil, err
	}
	if message == nil {
		// Later messages may have come and expired.
		if last := s.lastExpired(after.Log); last > after.Sequence {
			return &Entry{Cursor: Cursor{Log: after.Log, Sequence: last}, Missed: last - after.Sequence}, nil
		}
		return nil, nil
	}
	if err := s.embedded.sound(); err != nil {
		return nil, err
	}
	entry := &Entry{Cursor: Cursor{after.Log, message.Sequence, message.Time.UnixNano()}, Missed: message.Sequence - after.Sequence - 1}
	var isEvent bool
	if entry.Key, isEvent = strings.CutPrefix(message.Subject, logSubjects+".event."); !isEvent {
		return entry, nil
	}
	data, err := s.events.whole(ctx, message.Header, message.Data)
	if err != nil && !errors.Is(err, ErrPiecesGone) {
		return nil, err
	}
	if entry.Event = new(sparsightv1.SubscribeResponse); err != nil || proto.Unmarshal(data, entry.Event) != nil {
		entry.Event = nil
		entry.Missed++
	}
	return entry, nil
}

// End is the place after the log's last event.
func (s *Store) End(ctx context.Context) (Cursor, error) {
	info, err := s.events.Info(ctx)
	if err != nil {
		return Cursor{}, err
	}
	end := Cursor{Log: info.Config.Metadata[idKey], Sequence: info.State.LastSeq}
	if info.State.Msgs > 0 {
		end.UnixNano = info.State.LastTime.UnixNano()
	}
	return end, nil
}

// Resume returns where to go on after a cursor. If its log has been replaced, that is the start of
// what is new to its holder.
func (s *Store) Resume(ctx context.Context, after Cursor) (_ Cursor, replaced bool, err error) {
	end, err := s.End(ctx)
	if err != nil || end.Log != after.Log {
		return Cursor{Log: end.Log}, true, err
	}
	if replaced = after.Sequence > end.Sequence; !replaced && after.UnixNano != 0 {
		message, err := s.events.next(ctx, max(after.Sequence, 1), logSubjects+".>")
		if err != nil {
			return Cursor{}, false, err
		}
		replaced = message != nil && message.Sequence == after.Sequence && message.Time.UnixNano() != after.UnixNano
	}
	if replaced {
		after, _, err = s.Seek(ctx, time.Unix(0, after.UnixNano+1))
	}
	return after, replaced, err
}

// Seek returns the place before the first event logged at or after a time, and whether some such events may have expired.
func (s *Store) Seek(ctx context.Context, from time.Time) (_ Cursor, expired bool, err error) {
	info, err := s.events.Info(ctx)
	if err != nil {
		return Cursor{}, false, err
	}
	state := info.State
	first := max(state.FirstSeq, 1)
	low, high := first, state.LastSeq+1
	for low < high {
		middle := low + (high-low)/2
		message, err := s.events.next(ctx, middle, logSubjects+".>")
		if err != nil {
			return Cursor{}, false, err
		}
		if message != nil && message.Time.Before(from) {
			low = message.Sequence + 1
		} else {
			high = middle
		}
	}
	// A log with room to spare has lost events to age alone.
	full := int64(state.Bytes)+2*pieceBytes > info.Config.MaxBytes || int64(state.Msgs) >= info.Config.MaxMsgs
	expired = low == first && first > 1 && (full || time.Since(from) > info.Config.MaxAge)
	return Cursor{Log: info.Config.Metadata[idKey], Sequence: low - 1}, expired, nil
}
