package encoder

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/originals"
	"github.com/sparsight/sparsight/pkg/raster"
	"github.com/sparsight/sparsight/pkg/spool"
	"github.com/sparsight/sparsight/pkg/wire"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

const (
	// originalsFolder is in the data folder.
	originalsFolder = "originals"
	// maxLookBytes lowers the quality of only the largest and busiest regions.
	maxLookBytes = 4 << 20
	// maxOrders leaves room for requests that have expired on the ground.
	maxOrders = 2 * wire.MaxOpenLooks
)

func openOriginals(config Config) (*originals.Store, error) {
	// Originals must never cost a frame its place on the disk.
	return originals.Open(filepath.Join(config.Folder, originalsFolder), originals.Limits{Bytes: config.OriginalsBytes, LeaveFree: config.Spool.Bytes})
}

// keep saves an image for closer looks. Its frame goes on whether or not that works.
func (s *Service) keep(request *sparsightv1.EncodeRequest, image original, f *frame.Frame) {
	if s.config.OriginalsBytes == 0 {
		return
	}
	reading := &sparsightv1.EncodeRequest{Layout: request.GetLayout()}
	for _, band := range s.bands(request) {
		reading.Bands = append(reading.Bands, uint32(band))
	}
	if err := s.originals.Keep(originals.Original{Frame: f, Request: reading, Image: image.SectionReader}); err != nil {
		s.log.Warn("could not keep an original, so it can have no closer look", wire.LogFrame(wire.Info(f, 0)), zap.Error(err))
	}
}

// orders holds the ground's requests, and the refusals that are yet to be sent. None of it need outlive
// the process or a stream, since the detector sends each request again until it has the answer.
type orders struct {
	mu       sync.Mutex
	waiting  []*sparsightv1.LookOrder
	declined []*sparsightv1.DeclinedLook
	// arrived has room for one.
	arrived chan struct{}
}

func (o *orders) add(more []*sparsightv1.LookOrder) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, order := range more {
		known := slices.ContainsFunc(o.waiting, func(other *sparsightv1.LookOrder) bool { return other.GetTicket() == order.GetTicket() }) ||
			slices.ContainsFunc(o.declined, func(other *sparsightv1.DeclinedLook) bool { return other.GetTicket() == order.GetTicket() })
		if !known && len(o.waiting)+len(o.declined) < maxOrders {
			o.waiting = append(o.waiting, order)
		}
	}
	select {
	case o.arrived <- struct{}{}:
	default:
	}
}

func (o *orders) first() *sparsightv1.LookOrder {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.waiting) == 0 {
		return nil
	}
	return o.waiting[0]
}

// finishFirst takes the reason for declining it, or nil.
func (o *orders) finishFirst(refusal *sparsightv1.Refusal) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if refusal != nil {
		o.declined = append(o.declined, &sparsightv1.DeclinedLook{Ticket: o.waiting[0].GetTicket(), Refusal: refusal})
	}
	o.waiting = o.waiting[1:]
}

// nextRefusal returns a request to send, or nil.
func (o *orders) nextRefusal() *sparsightv1.IngestRequest {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.declined) == 0 {
		return nil
	}
	next := o.declined[0]
	o.declined = o.declined[1:]
	return &sparsightv1.IngestRequest{Content: &sparsightv1.IngestRequest_Declined{Declined: next}}
}

// answerOrders works on one at a time, until ctx ends.
func (s *Service) answerOrders(ctx context.Context) {
	for pending := &s.uplink.orders; ; {
		order := pending.first()
		if order == nil {
			select {
			case <-pending.arrived:
				continue
			case <-ctx.Done():
				return
			}
		}
		err := s.answer(ctx, order)
		if ctx.Err() != nil {
			return
		}
		var refusal *sparsightv1.Refusal
		if err != nil {
			refusal = wire.Refusal(statusOf(err))
			refusal.Message = fmt.Sprintf("%.512s", refusal.GetMessage())
			s.log.Warn("declined a closer look", zap.Uint64("epoch", order.GetEpoch()), zap.Uint64("sequence", order.GetSequence()), zap.Error(err))
		}
		pending.finishFirst(refusal)
	}
}

// answer spools a closer look as an urgent frame, once for each ticket.
func (s *Service) answer(ctx context.Context, order *sparsightv1.LookOrder) error {
	// No caller's id can be this, since those are UTF-8.
	once := spool.Request{ID: fmt.Sprint("\xfflook-", order.GetTicket())}
	if earlier, _ := s.spool.Recall(once); earlier != nil {
		return nil
	}
	if s.config.OriginalsBytes == 0 {
		return status.Error(codes.FailedPrecondition, "the encoder keeps no originals: start it with --originals-mib")
	}
	var data []byte
	err := s.originals.Use(order.GetEpoch(), order.GetSequence(), func(o originals.Original) (err error) {
		data, err = s.encodeCloser(ctx, o, order)
		return err
	})
	switch {
	case errors.Is(err, originals.ErrGone):
		return status.Error(codes.NotFound, err.Error())
	case errors.Is(err, originals.ErrDamaged):
		return status.Error(codes.DataLoss, err.Error())
	case err != nil:
		return err
	}
	for {
		_, err := s.spool.Add(spool.Item{Epoch: order.GetTicket(), Urgent: true, Overdraw: true, Data: data}, once, []byte{1})
		if !errors.Is(err, spool.ErrFull) {
			return err
		}
		select {
		case <-time.After(retryPause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (s *Service) encodeCloser(ctx context.Context, o originals.Original, order *sparsightv1.LookOrder) ([]byte, error) {
	source, err := reopen(ctx, o)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	encoded, err := s.encoder.EncodeCloser(ctx, source, frame.Closer{
		Parent: o.Frame, Area: wire.Rectangle(order.GetRegion()), Epoch: order.GetTicket(), MaxBytes: int(min(maxLookBytes, s.config.Spool.Bytes)),
	})
	if err != nil {
		return nil, err
	}
	return frame.Marshal(encoded.Frame)
}

// reopen reads an original as it was first read, whatever the service's settings are now.
func reopen(ctx context.Context, o originals.Original) (raster.Source, error) {
	if layout := o.Request.GetLayout(); layout != nil {
		pixels := make([]byte, o.Image.Size())
		if _, err := io.ReadFull(o.Image, pixels); err != nil {
			return nil, err
		}
		return fromRaw(pixels, layout)
	}
	options := raster.Options{Stretch: frame.Stretch(o.Frame), Context: ctx}
	for _, band := range o.Request.GetBands() {
		options.Bands = append(options.Bands, int(band))
	}
	return raster.NewSource(o.Image, o.Image.Size(), options)
}
