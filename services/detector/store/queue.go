package store

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/sparsight/sparsight/pkg/wire"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

const (
	keyHeader  = "Sparsight-Key"
	infoHeader = "Sparsight-Info"

	queueFrames = queueSubjects + ".frame."
	queuePieces = queueSubjects + ".piece."

	// ackWait is how long a dead detector keeps its frames from the others.
	ackWait  = 9 * time.Second
	pullWait = 3 * time.Second
)

// Frame is a frame in the queue.
type Frame struct {
	// Key names the frame's one event in the log.
	Key     string
	Info    *sparsightv1.FrameInfo
	Profile uint64
	Urgent  bool
	// Overdraw lets it in though its source's share is used, up to a margin. See Crowded.
	Overdraw bool
	Data     []byte
}

// Key is the same for the same bytes from the same source, and differs otherwise.
func Key(source string, data []byte) string { return token(token(source) + token(data)) }

// Lane is the part of the queue that holds one profile's urgent or ordinary frames.
type Lane struct {
	Profile uint64
	Urgent  bool
}

func (l Lane) name() string {
	if l.Urgent {
		return wire.ProfileID(l.Profile) + "-urgent"
	}
	return wire.ProfileID(l.Profile)
}

func (f Frame) header() (nats.Header, error) {
	// A header cannot hold every character that a name can, so the JSON is quoted as ASCII.
	info, err := protojson.Marshal(f.Info)
	return nats.Header{keyHeader: {f.Key}, infoHeader: {strconv.QuoteToASCII(string(info))}}, err
}

func frameOf(header nats.Header) Frame {
	f := Frame{Key: header.Get(keyHeader), Info: &sparsightv1.FrameInfo{}}
	info, _ := strconv.Unquote(header.Get(infoHeader))
	_ = protojson.Unmarshal([]byte(info), f.Info) // A failure then names no frame.
	return f
}

// Enqueue returns once the frame is synced. It fails with ErrShareUsed while its source has too much waiting.
func (s *Store) Enqueue(ctx context.Context, f Frame) error {
	if err := s.CheckSize(len(f.Data)); err != nil {
		return err
	}
	source := token(f.Info.GetSource())
	if err := s.claimShare(ctx, source, int64(len(f.Data)), f.Overdraw); err != nil {
		return err
	}
	header, err := f.header()
	if err != nil {
		return err
	}
	// The size is in the subject so that one request can total a source's share.
	subject := fmt.Sprintf("%s.frame.%s.%s.%s.%d", queueSubjects, Lane{f.Profile, f.Urgent}.name(), source, f.Key, len(f.Data))
	_, err = s.putOnce(ctx, s.queue, subject, header, f.Data)
	return err
}

// Puller takes frames from one lane. It is for one goroutine.
type Puller struct {
	store    *Store
	lane     Lane
	consumer jetstream.Consumer
}

// Puller shares a lane with those of other detectors.
func (s *Store) Puller(lane Lane) *Puller { return &Puller{store: s, lane: lane} }

// Next waits a few seconds for a frame, and returns nil if there is none.
func (p *Puller) Next(ctx context.Context) (_ *Job, err error) {
	if p.consumer == nil {
		p.consumer, err = p.store.queue.CreateOrUpdateConsumer(ctx, jetstream.ConsumerConfig{
			Durable: p.lane.name(), FilterSubject: queueSubjects + ".frame." + p.lane.name() + ".>",
			AckPolicy: jetstream.AckExplicitPolicy, AckWait: ackWait, MaxAckPending: 8192, MaxWaiting: 4096,
		})
		if err != nil {
			return nil, err
		}
	}
	limited, cancel := context.WithTimeout(ctx, pullWait)
	defer cancel()
	message, err := p.consumer.Next(jetstream.FetchContext(limited))
	if errors.Is(err, nats.ErrTimeout) {
		return nil, nil
	}
	if err != nil {
		p.consumer = nil // It may have been deleted.
		return nil, err
	}
	metadata, err := message.Metadata()
	if err != nil {
		return nil, err
	}
	job := &Job{Frame: frameOf(message.Headers()), Deliveries: int(metadata.NumDelivered), Queued: metadata.Timestamp, store: p.store, message: message}
	job.Profile, job.Urgent = p.lane.Profile, p.lane.Urgent
	held, release := context.WithCancel(context.WithoutCancel(ctx))
	job.release = release
	go job.hold(held)
	return job, nil
}

// Job is a frame that this detector holds until Finish or Return.
type Job struct {
	Frame
	// Deliveries counts the times that a detector has been given the frame, this one included.
	Deliveries int
	Queued     time.Time

	store   *Store
	message jetstream.Msg
	release context.CancelFunc
}

func (j *Job) hold(ctx context.Context) {
	for ticks := time.Tick(ackWait / 3); ; {
		select {
		case <-ticks:
			_ = j.message.InProgress()
		case <-ctx.Done():
			return
		}
	}
}

// Load fills in Data.
func (j *Job) Load(ctx context.Context) (err error) {
	j.Data, err = j.store.queue.whole(ctx, j.message.Headers(), j.message.Data())
	return err
}

// Finish frees a frame whose event is in the log. If that fails, the frame comes again and is found settled.
func (j *Job) Finish(ctx context.Context) {
	defer j.release()
	if j.store.queue.dropPieces(ctx, j.message.Headers()) == nil {
		_ = j.message.Ack()
	}
}

// Return leaves the frame to the next detector that asks.
func (j *Job) Return() {
	j.release()
	_ = j.message.Nak()
}

// Served says whether some detector is taking frames of a profile.
func (s *Store) Served(ctx context.Context, profile uint64) bool {
	for _, urgent := range []bool{true, false} {
		consumer, err := s.queue.Consumer(ctx, Lane{profile, urgent}.name())
		if err == nil && consumer.CachedInfo().NumWaiting > 0 {
			return true
		}
	}
	return false
}

// KeepFailed keeps a frame for Replay.
func (s *Store) KeepFailed(ctx context.Context, f Frame) error {
	header, err := f.header()
	if err == nil {
		_, err = s.putOnce(ctx, s.failed, f.failedSubject(), header, f.Data)
	}
	return err
}

func (f Frame) failedSubject() string {
	return fmt.Sprintf("%s.frame.%d.%s", failedSubjects, f.Profile, f.Key)
}

// ForgetFailed drops what KeepFailed kept of a frame, if the frame has a result after all.
func (s *Store) ForgetFailed(ctx context.Context, f Frame) error {
	message, err := s.failed.GetLastMsgForSubject(ctx, f.failedSubject())
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	if event, err := s.event(ctx, f.Key); err != nil || event.GetResult() == nil {
		return err
	}
	return s.dropFailed(ctx, message)
}

func (s *Store) dropFailed(ctx context.Context, message *jetstream.RawStreamMsg) error {
	return errors.Join(s.failed.DeleteMsg(ctx, message.Sequence), s.failed.dropPieces(ctx, message.Header))
}

// stillFailed says whether a kept frame's failure stands. A frame is kept before its failure is logged,
// so it may still be in the queue with no event, or have had a result since.
func (s *Store) stillFailed(ctx context.Context, f Frame) (bool, error) {
	queued, err := s.queue.next(ctx, 1, fmt.Sprintf("%s*.%s.%s.*", queueFrames, token(f.Info.GetSource()), f.Key))
	if err != nil {
		return false, err
	}
	event, err := s.event(ctx, f.Key)
	return event.GetFailure() != nil || event == nil && queued == nil, err
}

// Replay moves the frames that have failed so far back to the queue, and counts them.
func (s *Store) Replay(ctx context.Context) (frames uint64, err error) {
	info, err := s.failed.Info(ctx)
	if err != nil {
		return 0, err
	}
	for sequence := uint64(1); ; {
		message, err := s.failed.next(ctx, sequence, failedSubjects+".frame.>")
		if err != nil || message == nil || message.Sequence > info.State.LastSeq {
			return frames, err
		}
		sequence = message.Sequence + 1
		f := frameOf(message.Header)
		f.Profile, _ = strconv.ParseUint(strings.Split(message.Subject, ".")[3], 10, 64)
		failed, err := s.stillFailed(ctx, f)
		if err != nil {
			return frames, err
		}
		if !failed {
			if err := s.ForgetFailed(ctx, f); err != nil {
				return frames, err
			}
			continue
		}
		f.Key = token(f.Key) // The old key names the failure.
		if f.Data, err = s.failed.whole(ctx, message.Header, message.Data); err == nil {
			if s.CheckSize(len(f.Data)) != nil {
				continue // It stays until the limits are raised again.
			}
			for err = s.Enqueue(ctx, f); errors.Is(err, ErrShareUsed) && Pause(ctx); {
				err = s.Enqueue(ctx, f)
			}
			if err == nil {
				frames++
			}
		}
		if err != nil && !errors.Is(err, ErrPiecesGone) {
			return frames, err
		}
		if err := s.dropFailed(ctx, message); err != nil {
			return frames, err
		}
	}
}

// Usage is what the streams hold. A large frame or event counts once for each piece too.
type Usage struct {
	QueueMessages, QueueBytes, LogBytes, FailedMessages uint64
	OldestQueued                                        time.Duration
}

// Usage is as of the last check, a second or so ago.
func (s *Store) Usage() Usage {
	queue := s.queue.CachedInfo().State
	usage := Usage{QueueMessages: queue.Msgs, QueueBytes: queue.Bytes, LogBytes: s.events.CachedInfo().State.Bytes, FailedMessages: s.failed.CachedInfo().State.Msgs}
	if queue.Msgs > 0 {
		usage.OldestQueued = time.Since(queue.FirstTime)
	}
	return usage
}
