package encoder

import (
	"context"
	"encoding/binary"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/geo"
	"github.com/sparsight/sparsight/pkg/raster"
	"github.com/sparsight/sparsight/pkg/spool"
	"github.com/sparsight/sparsight/pkg/wire"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

// lonePixels take a few milliseconds to encode. Waking other cores for that costs more work than it saves time.
const lonePixels = 2 << 20

// Encode implements sparsightv1.EncoderServiceServer.
func (s *Service) Encode(ctx context.Context, request *sparsightv1.EncodeRequest) (*sparsightv1.EncodeResponse, error) {
	response, err := s.encode(ctx, request, inMemory(request.GetImage()))
	return response, named(request, err)
}

// named gives err its status, with the image's name in front.
func named(request *sparsightv1.EncodeRequest, err error) error {
	if err == nil {
		return nil
	}
	s := status.Convert(statusOf(err))
	return status.Errorf(s.Code(), "%s: %s", wire.Label(request.GetName(), "image"), s.Message())
}

func statusOf(err error) error {
	if errors.Is(err, raster.ErrBadOptions) || errors.Is(err, geo.ErrUnplaced) {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	return wire.Status(err)
}

func (s *Service) encode(ctx context.Context, request *sparsightv1.EncodeRequest, image original) (*sparsightv1.EncodeResponse, error) {
	if err := s.check(request); err != nil {
		return nil, err
	}
	options := s.options(request.GetSampling())
	header := frame.Header{
		Source: s.config.Source, Epoch: s.epoch, Name: request.GetName(),
		CaptureTime: time.Now().Truncate(time.Millisecond), Georeference: request.GetGeoreference(),
	}
	if stamp := request.GetCaptureTime(); stamp != nil {
		header.CaptureTime = stamp.AsTime()
	}
	call, err := identify(request, image)
	if err != nil {
		return nil, err
	}
	earlier, err := s.spool.Recall(call)
	if earlier != nil {
		return s.repeat(ctx, request, image, earlier)
	}
	if err == nil {
		// A full spool refuses before the work is spent.
		err = s.spool.CheckRoom(1)
	}
	if err != nil {
		return nil, s.spoolStatus(err)
	}

	timer := prometheus.NewTimer(s.metrics.readSeconds)
	source, err := s.open(ctx, request, image)
	if err != nil {
		return nil, err
	}
	timer.ObserveDuration()
	pixels := source.Size().X * source.Size().Y
	if pixels <= lonePixels {
		options.Threads = 1
	}
	if err := s.follow(ctx, request.GetAfterRequestId()); err != nil {
		return nil, err
	}

	timer = prometheus.NewTimer(s.metrics.encodeSeconds)
	var backlog int64
	if !request.GetUrgent() {
		backlog = s.spool.State().Bytes
	}
	header.Sequence = s.sequence.Add(1)
	ceiling := s.budget.bytes(time.Now(), backlog, pixels)
	encoded, data, err := s.encodeWithin(ctx, source, header, options, ceiling)
	if err != nil {
		return nil, err
	}
	timer.ObserveDuration()
	if len(data) > wire.MaxPayloadBytes {
		return nil, status.Errorf(codes.InvalidArgument, "the frame is %d bytes and a detector takes %d: ask for fewer bits per pixel", len(data), wire.MaxPayloadBytes)
	}
	s.keep(request, image, encoded.Frame)
	// A caller that has given up may retry without a request id.
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if image.verify != nil {
		if err := image.verify(); err != nil {
			return nil, err
		}
	}

	info := wire.Info(encoded.Frame, len(data))
	response := &sparsightv1.EncodeResponse{Info: info, BitsPerPixel: wire.BitsPerPixel(info), Rate: encoded.Rate}
	answer, err := proto.MarshalOptions{}.MarshalAppend(binary.AppendUvarint(nil, uint64(ceiling)), response)
	if err != nil {
		return nil, err
	}
	timer = prometheus.NewTimer(s.metrics.spoolSeconds)
	earlier, err = s.spool.Add(spool.Item{Epoch: header.Epoch, Sequence: header.Sequence, Urgent: request.GetUrgent(), Data: data}, call, answer)
	if earlier != nil {
		return s.repeat(ctx, request, image, earlier)
	}
	if err != nil {
		return nil, s.spoolStatus(err)
	}
	timer.ObserveDuration()
	s.metrics.encoded.Inc()
	s.metrics.frameBytes.Add(float64(len(data)))
	s.metrics.pixels.Add(float64(pixels))
	s.metrics.bitsPerPixel.Observe(response.GetBitsPerPixel())
	if request.GetReturnFrame() {
		response.Frame = data
	}
	return s.withState(response), nil
}

// encodeWithin lowers the quality that options ask for until the frame fits a ceiling, or comes as
// near as it can: a slow link is no reason to refuse an image. A zero ceiling is none.
func (s *Service) encodeWithin(ctx context.Context, source raster.Source, header frame.Header, options frame.Options, ceiling int) (*frame.Encoded, []byte, error) {
	encoded, err := s.encoder.EncodeSource(ctx, source, header, options, nil)
	if err != nil {
		return nil, nil, err
	}
	for options.MaxBytes = ceiling; ceiling > 0 && options.MaxBytes < proto.Size(encoded.Frame); options.MaxBytes += options.MaxBytes/2 + 64 {
		if smaller, err := s.encoder.EncodeSource(ctx, source, header, options, nil); err == nil {
			encoded = smaller
		}
	}
	data, err := frame.Marshal(encoded.Frame)
	return encoded, data, err
}

// repeat answers as the first call with this request id was answered. The frame may have left the
// spool by now, so a caller that wants it gets it made again, under the same ceiling.
func (s *Service) repeat(ctx context.Context, request *sparsightv1.EncodeRequest, image original, earlier []byte) (*sparsightv1.EncodeResponse, error) {
	response := &sparsightv1.EncodeResponse{}
	ceiling, length := binary.Uvarint(earlier)
	if err := proto.Unmarshal(earlier[max(length, 0):], response); err != nil {
		return nil, err
	}
	if info := response.GetInfo(); request.GetReturnFrame() {
		source, err := s.open(ctx, request, image)
		if err != nil {
			return nil, err
		}
		header := frame.Header{
			Source: info.GetSource(), Epoch: info.GetEpoch(), Sequence: info.GetSequence(), Name: info.GetName(),
			CaptureTime: info.GetCaptureTime().AsTime(), Georeference: info.GetGeoreference(),
		}
		if _, response.Frame, err = s.encodeWithin(ctx, source, header, s.options(request.GetSampling()), int(ceiling)); err != nil {
			return nil, err
		}
	}
	response.Repeat = true
	return s.withState(response), nil
}

func (s *Service) withState(response *sparsightv1.EncodeResponse) *sparsightv1.EncodeResponse {
	response.QueuedFrames, response.LinkUp = uint32(s.spool.State().Frames), s.uplink.up.Load()
	return response
}

func (s *Service) spoolStatus(err error) error {
	code := codes.Unavailable
	switch {
	case errors.Is(err, spool.ErrFull):
		s.metrics.fullRefusals.Add(1)
		code = codes.ResourceExhausted
	case errors.Is(err, spool.ErrTooLarge):
		code = codes.InvalidArgument
	case errors.Is(err, spool.ErrConflict):
		code = codes.AlreadyExists
	default:
		s.log.Error("the spool failed", zap.Error(err))
	}
	return status.Error(code, err.Error())
}
