package store

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sparsight/sparsight/pkg/wire"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

const (
	askSubjects    = looksSubjects + ".ask."
	answerSubjects = looksSubjects + ".answer."
	// askedSubjects tell the detector that has a source's stream of a new request. They are only hints.
	askedSubjects = "sparsight.asked."
	// askPoll covers for a lost hint.
	askPoll = 10 * time.Second
)

// ErrTooManyLooks refuses a request while its source owes too many answers.
var ErrTooManyLooks = fmt.Errorf("the source already has %d closer looks to answer", wire.MaxOpenLooks)

// framePath and lookPath are the ends of subjects.
func framePath(source string, epoch, sequence uint64) string {
	return fmt.Sprintf("%s.%x-%x", token(source), epoch, sequence)
}

func lookPath(source string, order *sparsightv1.LookOrder) string {
	r := order.GetRegion()
	return fmt.Sprintf("%s.%d-%d-%d-%d", framePath(source, order.GetEpoch(), order.GetSequence()), r.GetX(), r.GetY(), r.GetWidth(), r.GetHeight())
}

// Look returns how a request stands, or nil if there is none. The order's ticket is not needed.
func (s *Store) Look(ctx context.Context, source string, order *sparsightv1.LookOrder) (*sparsightv1.Look, error) {
	return s.lookAt(ctx, lookPath(source, order))
}

func (s *Store) lookAt(ctx context.Context, path string) (*sparsightv1.Look, error) {
	// An answer is written before its request is deleted, so in this order one of them is seen.
	data, err := s.looks.get(ctx, askSubjects+path)
	if err != nil {
		return nil, err
	}
	answer, err := s.looks.get(ctx, answerSubjects+path)
	if answer != nil {
		data = answer
	}
	if err != nil || data == nil {
		return nil, err
	}
	look := &sparsightv1.Look{}
	return look, proto.Unmarshal(data, look)
}

// Ask syncs a request for a closer look, unless there is one. With retry, it replaces one that was declined.
func (s *Store) Ask(ctx context.Context, source string, order *sparsightv1.LookOrder, retry bool) (*sparsightv1.Look, error) {
	path := lookPath(source, order)
	look, err := s.lookAt(ctx, path)
	if err != nil || look != nil && (!retry || look.GetRefusal() == nil) {
		return look, err
	}
	open, err := s.paths(ctx, askSubjects, token(source))
	if err != nil {
		return nil, err
	}
	if len(open) >= wire.MaxOpenLooks {
		return nil, ErrTooManyLooks
	}
	// What is there is a refusal, or an answer that has lost a piece.
	if err := s.looks.Purge(ctx, jetstream.WithPurgeSubject(answerSubjects+path)); err != nil {
		return nil, err
	}
	look = &sparsightv1.Look{Order: proto.CloneOf(order), AskTime: timestamppb.Now()}
	look.Order.Ticket = 1<<48 | rand.Uint64N(1<<48)
	if err := s.putLook(ctx, askSubjects+path, look); err != nil {
		return nil, err
	}
	_ = s.conn.Publish(askedSubjects+token(source), nil)
	return look, nil
}

func (s *Store) putLook(ctx context.Context, subject string, look *sparsightv1.Look) error {
	data, err := proto.Marshal(look)
	if err == nil {
		_, err = s.putOnce(ctx, s.looks, subject, nil, data)
	}
	return err
}

// paths lists the ends of the subjects of one kind that lie under a path.
func (s *Store) paths(ctx context.Context, kind, under string) (paths []string, err error) {
	info, err := s.looks.Info(ctx, jetstream.WithSubjectFilter(kind+under+".>"))
	if err != nil {
		return nil, err
	}
	for subject := range info.State.Subjects {
		paths = append(paths, strings.TrimPrefix(subject, kind))
	}
	return paths, nil
}

// Unanswered returns the requests that a source has yet to answer, oldest first.
func (s *Store) Unanswered(ctx context.Context, source string) (open []*sparsightv1.Look, err error) {
	for sequence := uint64(1); ; {
		message, err := s.looks.next(ctx, sequence, askSubjects+token(source)+".>")
		if err != nil || message == nil {
			return open, err
		}
		if look := new(sparsightv1.Look); proto.Unmarshal(message.Data, look) == nil {
			open = append(open, look)
		}
		sequence = message.Sequence + 1
	}
}

// Answer syncs the frame or refusal in answer. It is false if no request of the source's awaits that ticket.
func (s *Store) Answer(ctx context.Context, source string, ticket uint64, answer *sparsightv1.Look) (awaited bool, err error) {
	open, err := s.Unanswered(ctx, source)
	i := slices.IndexFunc(open, func(look *sparsightv1.Look) bool { return look.GetOrder().GetTicket() == ticket })
	if err != nil || i < 0 {
		return false, err
	}
	look, path := open[i], lookPath(source, open[i].GetOrder())
	look.Answer = answer.GetAnswer()
	if err := s.putLook(ctx, answerSubjects+path, look); err != nil {
		return false, err
	}
	return true, s.looks.Purge(ctx, jetstream.WithPurgeSubject(askSubjects+path))
}

// Looks returns the requests for one frame, oldest first.
func (s *Store) Looks(ctx context.Context, info *sparsightv1.FrameInfo) (looks []*sparsightv1.Look, err error) {
	var all []string
	for _, kind := range []string{askSubjects, answerSubjects} {
		paths, err := s.paths(ctx, kind, framePath(info.GetSource(), info.GetEpoch(), info.GetSequence()))
		if err != nil {
			return nil, err
		}
		all = append(all, paths...)
	}
	slices.Sort(all)
	for _, path := range slices.Compact(all) {
		look, err := s.lookAt(ctx, path)
		if err != nil {
			return nil, err
		}
		if look != nil {
			looks = append(looks, look)
		}
	}
	slices.SortFunc(looks, func(a, b *sparsightv1.Look) int { return a.GetAskTime().AsTime().Compare(b.GetAskTime().AsTime()) })
	return looks, nil
}

// Asked is ready at once, and then whenever the source may have a new request, until ctx ends.
func (s *Store) Asked(ctx context.Context, source string) <-chan struct{} {
	asked := make(chan struct{}, 1)
	hint := func(*nats.Msg) {
		select {
		case asked <- struct{}{}:
		default:
		}
	}
	if hints, err := s.conn.Subscribe(askedSubjects+token(source), hint); err == nil {
		context.AfterFunc(ctx, func() { _ = hints.Unsubscribe() })
	}
	go func() {
		for ticks := time.Tick(askPoll); ; {
			hint(nil)
			select {
			case <-ticks:
			case <-ctx.Done():
				return
			}
		}
	}()
	return asked
}
