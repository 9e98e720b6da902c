package encoder

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"

	"github.com/sparsight/sparsight/pkg/spool"
	"github.com/sparsight/sparsight/pkg/wire"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

const (
	// A report goes this often while the device's state changes, and every quietInterval otherwise.
	reportInterval = 10 * time.Second
	quietInterval  = time.Minute
	// framingBytes is about what a request costs beside its data, which matters to the pace of small frames.
	framingBytes = 48
)

// session is one Ingest stream. One goroutine runs it, between a reader and a writer that do nothing else.
type session struct {
	*uplink
	stream   sparsightv1.DetectorService_IngestClient
	watchdog *time.Timer
	window   window

	resumed bool
	// held is whether the detector has room for urgent frames only.
	held bool
	// begun holds the frames that are partly sent, in the order in which to go on.
	begun []*transfer
	// busy holds the ids of the entries that this stream has begun and the spool still has.
	busy map[uint64]bool

	inFlight      []request
	inFlightBytes int
	unanswered    int // entries that are begun and not acknowledged
	received      uint64
	heard         time.Time

	lastReport *sparsightv1.DeviceReport
	reported   time.Time
}

type transfer struct {
	entry  spool.Entry
	data   []byte
	offset int
}

// request is one that awaits its answer.
type request struct {
	sent      time.Time
	bytes     int
	completes *spool.Entry
}

type answer struct {
	response *sparsightv1.IngestResponse
	err      error
}

func (s *session) run(ctx context.Context) error {
	answers, outbox := make(chan answer), make(chan *sparsightv1.IngestRequest, 1)
	defer close(outbox)
	defer s.spool.Flush()
	wrote := make(chan struct{}, 1)
	go s.read(ctx, answers)
	go func() {
		for message := range outbox {
			_ = s.stream.Send(message) // Recv reports why.
			wrote <- struct{}{}
		}
	}()
	paced := time.NewTimer(0)
	defer paced.Stop()
	for ticks, writing, waiting := time.Tick(time.Second), false, true; ; {
		state := s.spool.State()
		if !writing && !waiting {
			message, sent, err := s.next(state)
			if err != nil {
				return err
			}
			if message != nil {
				s.expect(sent)
				outbox <- message
				// The pause follows the part, so that what goes next is chosen as late as can be.
				paced.Reset(s.pace.ReserveN(time.Now(), min(sent.bytes+framingBytes, s.pace.Burst())).Delay())
				writing, waiting = true, true
			}
		}
		select {
		case <-wrote:
			writing = false
		case <-paced.C:
			waiting = false
		case <-state.Changed:
		case <-ticks:
			s.spool.Flush()
		case a := <-answers:
			if errors.Is(a.err, io.EOF) {
				return errors.New("the detector ended the stream")
			}
			if a.err != nil {
				return a.err
			}
			if err := s.settle(a.response); err != nil {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (s *session) read(ctx context.Context, answers chan<- answer) {
	for {
		response, err := s.stream.Recv()
		select {
		case answers <- answer{response, err}:
		case <-ctx.Done():
			return
		}
		if err != nil {
			return
		}
	}
}

func (s *session) expect(r request) {
	if r.sent = time.Now(); len(s.inFlight) == 0 {
		s.heard = r.sent
		s.watchdog.Reset(s.patience)
	}
	s.inFlight, s.inFlightBytes = append(s.inFlight, r), s.inFlightBytes+r.bytes
	s.metrics.sentBytes.Add(float64(r.bytes))
}

// next returns what to send now, if anything.
func (s *session) next(state spool.State) (*sparsightv1.IngestRequest, request, error) {
	if report := s.report(state); report != nil {
		return &sparsightv1.IngestRequest{Content: &sparsightv1.IngestRequest_Report{Report: report}}, request{}, nil
	}
	if !s.resumed || s.inFlightBytes >= s.window.bytes() {
		return nil, request{}, nil
	}
	if refusal := s.orders.nextRefusal(); refusal != nil {
		return refusal, request{}, nil
	}
	t, err := s.choose()
	if t == nil {
		return nil, request{}, err
	}
	message := &sparsightv1.IngestRequest{Urgent: t.entry.Kind == spool.UrgentFrame}
	data := t.data[t.offset:]
	switch most := min(s.window.partBytes(), s.pace.Burst()-framingBytes); {
	case t.entry.Kind == spool.Loss:
		message.Content = &sparsightv1.IngestRequest_Loss{Loss: &sparsightv1.Failure{
			Info: s.describe(t.entry), Refusal: &sparsightv1.Refusal{Code: uint32(codes.DataLoss), Message: string(data)},
		}}
	case len(t.data) <= most && t.offset == 0:
		message.Content = &sparsightv1.IngestRequest_Frame{Frame: data}
	default:
		data = data[:min(len(data), most)]
		message.Content = &sparsightv1.IngestRequest_Part{Part: &sparsightv1.Part{
			Digest: t.entry.Digest, SizeBytes: t.entry.Size, Offset: uint32(t.offset), Data: data,
		}}
	}
	sent := request{bytes: len(data)}
	if t.offset += len(data); t.offset == len(t.data) {
		sent.completes = new(t.entry)
		s.begun = slices.DeleteFunc(s.begun, func(other *transfer) bool { return other == t })
	}
	return message, sent, nil
}

// choose finishes what it has begun, except that an urgent frame interrupts an ordinary one.
func (s *session) choose() (*transfer, error) {
	urgent := func(t *transfer) bool { return t.entry.Kind != spool.Frame }
	if i := slices.IndexFunc(s.begun, urgent); i >= 0 {
		return s.begun[i], nil
	}
	for s.unanswered < wire.IngestWindow {
		entry, ok := s.spool.Next(s.config.NewestFirst, func(entry spool.Entry) bool { return !s.busy[entry.ID] })
		if !ok || entry.Kind == spool.Frame && (s.held || len(s.begun) > 0) {
			break
		}
		if t, err := s.begin(entry, 0); t != nil || err != nil {
			return t, err
		}
	}
	if len(s.begun) > 0 && !s.held {
		return s.begun[0], nil
	}
	return nil, nil
}

// begin returns nil if the entry has changed.
func (s *session) begin(entry spool.Entry, offset int) (*transfer, error) {
	data, err := s.spool.Read(entry)
	if errors.Is(err, spool.ErrChanged) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	t := &transfer{entry, data, offset}
	s.begun, s.busy[entry.ID] = append(s.begun, t), true
	s.unanswered++
	return t, nil
}

// report returns the device's state when it is due.
func (s *session) report(state spool.State) *sparsightv1.DeviceReport {
	since := time.Since(s.reported)
	if since < reportInterval {
		return nil
	}
	report := &sparsightv1.DeviceReport{
		SpoolFrames: uint32(state.Frames), SpoolBytes: uint64(state.Bytes), SpoolFill: float32(state.Fill),
		OldestFrameSeconds: uint32(state.Oldest.Seconds()), SetAsideFrames: uint32(state.SetAside), FullRefusals: s.metrics.fullRefusals.Load(),
	}
	last := s.lastReport
	if last == nil {
		report.Source, report.SpoolId, report.Version = s.config.Source, s.spool.ID(), s.config.Version
	} else if since < quietInterval && state.Frames == 0 && last.GetSpoolFrames() == 0 &&
		report.GetSetAsideFrames() == last.GetSetAsideFrames() && report.GetFullRefusals() == last.GetFullRefusals() {
		return nil
	}
	s.lastReport, s.reported = report, time.Now()
	return report
}

func (s *session) settle(response *sparsightv1.IngestResponse) error {
	if orders := response.GetOrders(); len(orders) > 0 {
		s.orders.add(orders) // They come unasked, and answer nothing.
		return nil
	}
	count := response.GetReceived() - s.received
	if count > uint64(len(s.inFlight)) {
		return fmt.Errorf("the detector answered request %d out of turn", response.GetReceived())
	}
	if s.held = response.GetHold(); len(s.inFlight) == 0 {
		return nil
	}
	now := time.Now()
	var delivered []spool.Entry
	for _, r := range s.inFlight[:count] {
		s.window.acknowledged(r.sent, now, r.bytes)
		s.inFlightBytes -= r.bytes
		if r.completes != nil {
			s.unanswered--
			if i := slices.IndexFunc(response.GetRefusals(), func(f *sparsightv1.RefusedFrame) bool { return f.GetIndex() == s.received }); i >= 0 {
				s.setAside(*r.completes, response.GetRefusals()[i].GetRefusal())
			} else {
				delivered = append(delivered, *r.completes)
			}
		}
		s.received++
	}
	s.inFlight = s.inFlight[count:]
	s.watchdog.Stop()
	s.free(delivered)
	s.patience, s.heard = min(max(leastPatience, 3*now.Sub(s.heard), s.patience*9/10), mostPatience), now
	if len(s.inFlight) > 0 {
		s.watchdog.Reset(s.patience)
	}
	if s.resumed || s.received == 0 {
		return nil
	}
	return s.resume(response.GetResume())
}

func (s *session) resume(resume *sparsightv1.Resume) error {
	s.resumed = true
	s.up.Store(true)
	s.down.Store(false)
	s.log.Info("linked to the detector")
	s.free(slices.DeleteFunc(s.spool.Find(resume.GetStored()...), func(entry spool.Entry) bool { return entry.Kind == spool.Loss }))
	for _, part := range resume.GetUnfinished() {
		for _, entry := range s.spool.Find(part.GetDigest()) {
			if part.GetOffset() < entry.Size && !s.busy[entry.ID] {
				if _, err := s.begin(entry, int(part.GetOffset())); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (s *session) free(delivered []spool.Entry) {
	if len(delivered) == 0 {
		return
	}
	s.spool.Remove(delivered...)
	s.metrics.delivered.Add(float64(len(delivered)))
	for _, entry := range delivered {
		delete(s.busy, entry.ID)
	}
}

// setAside leaves a frame that it cannot move marked as busy, so that it blocks nothing until the next stream.
func (s *session) setAside(entry spool.Entry, refusal *sparsightv1.Refusal) {
	err := s.spool.SetAside(entry)
	if err == nil {
		delete(s.busy, entry.ID)
	}
	s.metrics.refused.Inc()
	s.log.Error("the detector refused a frame, which is set aside", wire.LogFrame(s.describe(entry)),
		zap.Stringer("code", codes.Code(refusal.GetCode())), zap.String("reason", refusal.GetMessage()), zap.Error(err))
}

func (s *session) describe(entry spool.Entry) *sparsightv1.FrameInfo {
	return &sparsightv1.FrameInfo{Source: s.config.Source, Epoch: entry.Epoch, Sequence: entry.Sequence}
}
