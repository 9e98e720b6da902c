package detector

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/identity"
	"github.com/sparsight/sparsight/pkg/server"
	"github.com/sparsight/sparsight/pkg/wire"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
	"github.com/sparsight/sparsight/services/detector/store"
)

const (
	maxLossBytes = 4 << 10
	// An answer costs a sync of the receipts, so it waits up to answerDelay after the last for more
	// requests to share it, unless these have taken much of the sender's window.
	answerDelay    = 100 * time.Millisecond
	answerRequests = wire.IngestWindow / 2
	answerBytes    = wire.IngestWindowBytes / 8
	// holdCheck is how often the room for a sender on hold is looked at.
	holdCheck = 100 * time.Millisecond
)

// ingestion is one Ingest stream.
type ingestion struct {
	*Service
	stream sparsightv1.DetectorService_IngestServer
	ctx    context.Context
	caller identity.Peer // empty without TLS
	sender store.Sender
	// receipts are the latest frames stored. Only a sender that names its spool has them kept.
	receipts     []uint64
	keepReceipts bool
	unsaved      bool

	received uint64
	refusals []*sparsightv1.RefusedFrame
	sent     uint64 // the count in the last answer
	answered time.Time
	// unansweredBytes have come since then.
	unansweredBytes int
	// hold is whether the sender was last told to send only urgent frames.
	hold bool
	// blocked is whether the stream is not being read.
	blocked bool

	// ordered holds the tickets that this stream has carried and that await an answer.
	ordered map[uint64]bool
}

// Ingest implements sparsightv1.DetectorServiceServer. As room runs out, an encoder is told to hold its ordinary
// frames. While a frame cannot be stored the stream is not read, so a full queue or a failed disk refuses nothing.
func (s *Service) Ingest(stream sparsightv1.DetectorService_IngestServer) error {
	caller, _ := identity.Caller(stream.Context())
	if caller.Name != "" {
		closed, err := s.fleet.open(caller.Name)
		if err != nil {
			return err
		}
		defer closed()
	}
	if err := stream.SendHeader(nil); err != nil {
		return err
	}
	s.metrics.encoders.Inc()
	defer s.metrics.encoders.Dec()
	ctx, end := context.WithCancelCause(stream.Context())
	defer end(nil)
	defer context.AfterFunc(s.stopping, func() { end(server.Stopping()) })()
	in := &ingestion{Service: s, stream: stream, ctx: ctx, caller: caller, answered: time.Now()}
	// Reads and writes cannot be interrupted but by ending the call, so they happen elsewhere.
	done := make(chan error, 1)
	arrivals := receive(stream)
	go func() {
		defer func() {
			if value := recover(); value != nil {
				done <- server.Panicked(s.log, value)
			}
		}()
		done <- in.run(arrivals, end)
	}()
	select {
	case err := <-done:
		if ctx.Err() == nil {
			return wire.Status(err)
		}
	case <-ctx.Done():
	}
	return wire.Status(context.Cause(ctx))
}

type arrival struct {
	request *sparsightv1.IngestRequest
	err     error
}

func receive(stream sparsightv1.DetectorService_IngestServer) <-chan arrival {
	arrivals := make(chan arrival, 1)
	go func() {
		for {
			request, err := stream.Recv()
			if proto.Size(request) > wire.MaxIngestBytes {
				request, err = nil, status.Errorf(codes.InvalidArgument, "a request may have %d bytes: send a larger frame in parts", wire.MaxIngestBytes)
			}
			select {
			case arrivals <- arrival{request, err}:
			case <-stream.Context().Done():
				return
			}
			if err != nil {
				return
			}
		}
	}()
	return arrivals
}

func (in *ingestion) run(arrivals <-chan arrival, end context.CancelCauseFunc) error {
	var asked <-chan struct{}
	defer in.holdBack(false, false)
	for {
		var next arrival
		select {
		case next = <-arrivals:
		case <-in.due():
			if err := in.answer(); err != nil {
				return err
			}
			continue
		case <-asked:
			if err := in.order(); err != nil {
				return err
			}
			continue
		case <-in.ctx.Done():
			return in.ctx.Err()
		}
		if errors.Is(next.err, io.EOF) {
			return in.answer()
		}
		if next.err != nil {
			return next.err
		}
		if in.received == 0 {
			leave, err := in.join(next.request.GetReport(), end)
			if err != nil {
				return err
			}
			defer leave()
			defer in.uploads.abandon(in.sender)
			if in.keepReceipts { // Any other sender is a script, which has no originals.
				asked = in.store.Asked(in.ctx, in.sender.Source)
			}
		}
		if err := in.handle(next.request); err != nil {
			return err
		}
		in.received, in.unansweredBytes = in.received+1, in.unansweredBytes+proto.Size(next.request)
		// A script may wait for each answer, and has no receipts to save.
		if !in.keepReceipts && len(arrivals) == 0 || time.Since(in.answered) > answerDelay ||
			in.received-in.sent >= answerRequests || in.unansweredBytes >= answerBytes {
			if err := in.answer(); err != nil {
				return err
			}
		}
	}
}

// due is ready when there may be news for a sender that has fallen silent.
func (in *ingestion) due() <-chan time.Time {
	switch {
	case in.sent < in.received:
		return time.After(answerDelay - time.Since(in.answered))
	case in.hold:
		return time.After(holdCheck)
	}
	return nil
}

// holdBack counts the stream once, whichever way it is held back.
func (in *ingestion) holdBack(hold, blocked bool) {
	in.metrics.heldBack.Add(server.Truth(hold || blocked) - server.Truth(in.hold || in.blocked))
	in.hold, in.blocked = hold, blocked
}

// crowded is false for a script, which is held back only by not being read.
func (in *ingestion) crowded() bool {
	// The sender hears nothing meanwhile.
	ctx, cancel := context.WithTimeout(in.ctx, wire.HeartbeatInterval)
	defer cancel()
	return in.keepReceipts && in.store.Crowded(ctx, in.sender.Source)
}

func (in *ingestion) join(report *sparsightv1.DeviceReport, end context.CancelCauseFunc) (leave func(), err error) {
	if len(report.GetSource()) > frame.MaxNameBytes {
		return nil, status.Errorf(codes.InvalidArgument, "a source may have at most %d bytes", frame.MaxNameBytes)
	}
	in.keepReceipts = report.GetSpoolId() != 0
	in.sender = store.Sender{Source: cmp.Or(in.caller.Name, report.GetSource()), Spool: cmp.Or(report.GetSpoolId(), mathrand.Uint64())}
	return in.fleet.join(in.sender, report.GetVersion(), in.caller.Expires, end)
}

func (in *ingestion) handle(request *sparsightv1.IngestRequest) error {
	switch content := request.GetContent().(type) {
	case *sparsightv1.IngestRequest_Report:
		if in.fleet.note(in.sender.Source, content.Report); in.received == 0 {
			return in.resume()
		}
		return nil
	case *sparsightv1.IngestRequest_Loss:
		return in.loss(content.Loss)
	case *sparsightv1.IngestRequest_Declined:
		return in.declined(content.Declined)
	case *sparsightv1.IngestRequest_Part:
		var whole []byte
		var bad error
		err := in.patiently(func() error {
			if whole, bad = in.uploads.add(in.sender, content.Part); errors.Is(bad, errNoUploadRoom) {
				return bad
			}
			return nil
		})
		if err = cmp.Or(err, bad); err != nil || whole == nil {
			return err
		}
		return in.frame(whole, request.GetUrgent())
	default:
		return in.frame(request.GetFrame(), request.GetUrgent())
	}
}

func (in *ingestion) resume() error {
	err := in.patiently(func() (err error) {
		in.receipts, err = in.store.Receipts(in.ctx, in.sender)
		return err
	})
	if err != nil {
		return err
	}
	in.holdBack(in.crowded(), false)
	in.sent, in.answered = 1, time.Now()
	return in.stream.Send(&sparsightv1.IngestResponse{
		Received: 1, Hold: in.hold, Resume: &sparsightv1.Resume{Stored: in.receipts, Unfinished: in.uploads.unfinished(in.sender)},
	})
}

func (in *ingestion) frame(data []byte, urgent bool) error {
	in.metrics.frameBytes.Add(float64(len(data)))
	f, cause := frame.Unmarshal(data)
	if cause != nil {
		return in.refuse(store.Key(in.sender.Source, data), &sparsightv1.FrameInfo{Source: in.sender.Source, SizeBytes: uint32(len(data))}, cause)
	}
	if f.GetParent() != nil {
		return in.closerLook(f, data)
	}
	info := wire.Info(f, len(data))
	info.Source = cmp.Or(in.caller.Name, info.GetSource())
	queued := store.Frame{Key: store.Key(info.GetSource(), data), Info: info, Profile: f.GetProfileId(), Urgent: urgent, Overdraw: urgent || in.keepReceipts, Data: data}
	if f.GetEpoch() == 0 {
		// A file from `sparsight encode` has no identity, so it is never a repeat.
		queued.Key = rand.Text()
	}
	if err := in.store.CheckSize(len(data)); err != nil {
		// Its own key stays free, for when it is sent again under higher limits.
		return in.refuse(queued.Key+"-large", info, status.Error(codes.InvalidArgument, err.Error()))
	}
	if !slices.ContainsFunc(in.models.all(), ofProfile(queued.Profile)) && !in.store.Served(in.ctx, queued.Profile) {
		held := &sparsightv1.SubscribeResponse_Held{Held: &sparsightv1.Held{Info: info, ProfileId: wire.ProfileID(queued.Profile)}}
		if err := in.report(queued.Key+"-held", &sparsightv1.SubscribeResponse{Event: held}, in.metrics.held); err != nil {
			return err
		}
	}
	timer := prometheus.NewTimer(in.metrics.storeSeconds)
	if err := in.patiently(func() error { return in.store.Enqueue(in.ctx, queued) }); err != nil {
		return err
	}
	timer.ObserveDuration()
	in.metrics.bitsPerPixel.Observe(wire.BitsPerPixel(info))
	in.receipt(wire.Digest(data))
	return nil
}

// refuse tells the subscribers, and then the sender, that a frame will never be taken.
func (in *ingestion) refuse(key string, info *sparsightv1.FrameInfo, cause error) error {
	event := failure(info, cause)
	if err := in.report(key, event, in.metrics.refused); err != nil {
		return err
	}
	in.refusals = append(in.refusals, &sparsightv1.RefusedFrame{Index: in.received, Refusal: event.GetFailure().GetRefusal()})
	return nil
}

func (in *ingestion) receipt(digest uint64) {
	in.receipts, in.unsaved = append(in.receipts[max(0, len(in.receipts)+1-2*wire.IngestWindow):], digest), in.keepReceipts
}

func (in *ingestion) loss(lost *sparsightv1.Failure) error {
	if proto.Size(lost) > maxLossBytes {
		return status.Errorf(codes.InvalidArgument, "a loss may have at most %d bytes", maxLossBytes)
	}
	info := cmp.Or(lost.GetInfo(), &sparsightv1.FrameInfo{})
	info.Source = in.sender.Source
	reason := lost.GetRefusal().GetMessage()
	if info.GetSequence() == 0 {
		// It may be a closer look, whose epoch is its ticket.
		refusal := &sparsightv1.Look{Answer: &sparsightv1.Look_Refusal{Refusal: wire.Refusal(status.Error(codes.DataLoss, reason))}}
		if awaited, err := in.answerLook(info.GetEpoch(), refusal); awaited || err != nil {
			return err
		}
	}
	key := store.Key(info.GetSource(), fmt.Appendf(nil, "%d %d %s", info.GetEpoch(), info.GetSequence(), reason))
	return in.report(key, failure(info, status.Error(codes.DataLoss, reason)), in.metrics.lost)
}

// report logs an event for a frame that no worker will see, or not soon.
func (in *ingestion) report(key string, event *sparsightv1.SubscribeResponse, count prometheus.Counter) error {
	return in.patiently(func() error {
		stored, err := in.store.Append(in.ctx, key, event)
		if stored {
			count.Inc()
			if held := event.GetHeld(); held != nil {
				in.log.Warn("a frame waits for a model", wire.LogFrame(held.GetInfo()), zap.String("profile", held.GetProfileId()))
			} else {
				in.log.Warn("refused a frame", wire.LogFrame(wire.EventInfo(event)), zap.String("reason", event.GetFailure().GetRefusal().GetMessage()))
			}
		}
		return err
	})
}

// patiently tries until it succeeds, and meanwhile shows the sender that the link is alive.
func (in *ingestion) patiently(try func() error) error {
	for waited := false; ; waited = true {
		err := try()
		if err == nil || in.ctx.Err() != nil {
			return err
		}
		if !waited {
			in.log.Debug("holding a sender back", zap.String("source", in.sender.Source), zap.Error(err))
			in.holdBack(in.hold, true)
			defer in.holdBack(in.hold, false)
		}
		if time.Since(in.answered) >= wire.HeartbeatInterval {
			if err := in.send(in.saveReceipts() == nil); err != nil {
				return err
			}
		}
		store.Pause(in.ctx)
	}
}

func (in *ingestion) saveReceipts() error {
	if !in.unsaved {
		return nil
	}
	err := in.store.SaveReceipts(in.ctx, in.sender, in.receipts)
	in.unsaved = err != nil
	return err
}

// answer acknowledges all that has been dealt with, and starts or ends a hold.
func (in *ingestion) answer() error {
	if err := in.patiently(in.saveReceipts); err != nil {
		return err
	}
	held := in.hold
	if in.holdBack(in.crowded(), false); in.sent == in.received && in.hold == held {
		return nil
	}
	return in.send(true)
}

// send gives the sender the news, or only the last count again.
func (in *ingestion) send(news bool) error {
	response := &sparsightv1.IngestResponse{Received: in.sent, Hold: in.hold}
	if news {
		response.Received, response.Refusals = in.received, in.refusals
		in.sent, in.refusals, in.unansweredBytes = in.received, nil, 0
	}
	in.answered = time.Now()
	return in.stream.Send(response)
}
