package encoder

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/raster"
	"github.com/sparsight/sparsight/pkg/sampling"
	"github.com/sparsight/sparsight/pkg/spool"
	"github.com/sparsight/sparsight/pkg/wire"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

const maxRequestIDBytes = 128

// Encode implements sparsightv1.EncoderServiceServer.
func (s *Service) Encode(ctx context.Context, request *sparsightv1.EncodeRequest) (*sparsightv1.EncodeResponse, error) {
	response, err := s.encode(ctx, request)
	return response, named(request, err)
}

// EncodeStream implements sparsightv1.EncoderServiceServer.
func (s *Service) EncodeStream(stream sparsightv1.EncoderService_EncodeStreamServer) error {
	first, err := stream.Recv()
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	request := first.GetRequest()
	if request == nil || first.GetSizeBytes() == 0 {
		return status.Error(codes.InvalidArgument, "the first message needs a request and size_bytes")
	}
	// With a request id, only the whole image can tell a retry, which needs no room.
	if err := s.spool.CheckRoom(1); err != nil && request.GetRequestId() == "" {
		return named(request, s.spoolStatus(err))
	}
	if request.Image, err = receiveImage(stream, first); err != nil {
		return named(request, err)
	}
	response, err := s.Encode(stream.Context(), request)
	if err != nil {
		return err
	}
	return stream.SendAndClose(&sparsightv1.EncodeStreamResponse{Response: response})
}

// named gives err its status, with the image's name in front.
func named(request *sparsightv1.EncodeRequest, err error) error {
	if err == nil {
		return nil
	}
	s := status.Convert(wire.Status(err))
	return status.Errorf(s.Code(), "%s: %s", wire.Label(request.GetName(), "image"), s.Message())
}

func receiveImage(stream sparsightv1.EncoderService_EncodeStreamServer, first *sparsightv1.EncodeStreamRequest) ([]byte, error) {
	if first.GetSizeBytes() > raster.MaxFileBytes {
		return nil, status.Errorf(codes.InvalidArgument, "size_bytes is %d, and the limit is %d", first.GetSizeBytes(), raster.MaxFileBytes)
	}
	size, image := int(first.GetSizeBytes()), first.GetRequest().GetImage()
	for part := first; ; {
		needed := len(image) + len(part.GetData())
		if needed > size {
			return nil, status.Errorf(codes.InvalidArgument, "more data came than the %d bytes announced", size)
		}
		if needed > cap(image) {
			// Memory follows what has come, not what was announced.
			image = slices.Grow(image, min(size, max(4*needed, 16<<20))-len(image))
		}
		image = append(image, part.GetData()...)

		var err error
		switch part, err = stream.Recv(); {
		case errors.Is(err, io.EOF) && len(image) < size:
			return nil, status.Errorf(codes.InvalidArgument, "the stream ended after %d of %d bytes", len(image), size)
		case errors.Is(err, io.EOF):
			return image, nil
		case err != nil:
			return nil, err
		case part.GetRequest() != nil:
			return nil, status.Error(codes.InvalidArgument, "only the first message may hold a request")
		}
	}
}

func (s *Service) encode(ctx context.Context, request *sparsightv1.EncodeRequest) (*sparsightv1.EncodeResponse, error) {
	options := s.options(request.GetSampling())
	if err := options.Validate(); err != nil {
		return nil, err
	}
	header := frame.Header{
		Source: s.config.Source, Epoch: s.epoch, Name: request.GetName(),
		CaptureTime: time.Now().Truncate(time.Millisecond), Georeference: request.GetGeoreference(),
	}
	if stamp := request.GetCaptureTime(); stamp != nil {
		if !stamp.IsValid() {
			return nil, status.Error(codes.InvalidArgument, "capture_time is not a time between the years 1 and 9999")
		}
		header.CaptureTime = stamp.AsTime()
	}
	call, err := identify(request)
	if err != nil {
		return nil, err
	}
	earlier, err := s.spool.Recall(call)
	if earlier != nil {
		return s.repeat(request, options, earlier)
	}
	if err == nil {
		// A full spool refuses before the work is spent.
		err = s.spool.CheckRoom(1)
	}
	if err != nil {
		return nil, s.spoolStatus(err)
	}

	timer := prometheus.NewTimer(s.metrics.readSeconds)
	image, err := readImage(request)
	if err != nil {
		return nil, err
	}
	timer.ObserveDuration()

	timer = prometheus.NewTimer(s.metrics.encodeSeconds)
	var backlog int64
	if !request.GetUrgent() {
		backlog = s.spool.State().Bytes
	}
	header.Sequence = s.sequence.Add(1)
	ceiling := s.budget.bytes(time.Now(), backlog, image.Width*image.Height)
	encoded, data, err := s.encodeWithin(image, header, options, ceiling)
	if err != nil {
		return nil, err
	}
	timer.ObserveDuration()
	if len(data) > wire.MaxPayloadBytes {
		return nil, status.Errorf(codes.InvalidArgument, "the frame is %d bytes and a detector takes %d: ask for fewer bits per pixel", len(data), wire.MaxPayloadBytes)
	}
	// A caller that has given up may retry without a request id.
	if err := ctx.Err(); err != nil {
		return nil, err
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
		return s.repeat(request, options, earlier)
	}
	if err != nil {
		return nil, s.spoolStatus(err)
	}
	timer.ObserveDuration()
	s.metrics.encoded.Inc()
	s.metrics.frameBytes.Add(float64(len(data)))
	s.metrics.pixels.Add(float64(image.Width * image.Height))
	s.metrics.bitsPerPixel.Observe(response.GetBitsPerPixel())
	if request.GetReturnFrame() {
		response.Frame = data
	}
	return s.withState(response), nil
}

// encodeWithin lowers the quality that options ask for until the frame fits a ceiling, or comes as
// near as it can: a slow link is no reason to refuse an image. A zero ceiling is none.
func (s *Service) encodeWithin(image *raster.Image, header frame.Header, options frame.Options, ceiling int) (*frame.Encoded, []byte, error) {
	encoded, err := s.encoder.Encode(image, header, options)
	if err != nil {
		return nil, nil, err
	}
	for options.MaxBytes = ceiling; ceiling > 0 && options.MaxBytes < proto.Size(encoded.Frame); options.MaxBytes += options.MaxBytes/2 + 64 {
		if smaller, err := s.encoder.Encode(image, header, options); err == nil {
			encoded = smaller
		}
	}
	data, err := frame.Marshal(encoded.Frame)
	return encoded, data, err
}

// identify digests all of a request that shapes its frame.
func identify(request *sparsightv1.EncodeRequest) (spool.Request, error) {
	call := spool.Request{ID: request.GetRequestId()}
	if len(call.ID) > maxRequestIDBytes {
		return call, status.Errorf(codes.InvalidArgument, "request_id may have at most %d bytes", maxRequestIDBytes)
	}
	if call.ID == "" {
		return call, nil
	}
	rest := wire.WithImage(request, nil)
	rest.ReturnFrame = false
	fields, err := proto.MarshalOptions{Deterministic: true}.Marshal(rest)
	image := sha256.Sum256(request.GetImage())
	call.Content = sha256.Sum256(append(image[:], fields...))
	return call, err
}

// repeat answers as the first call with this request id was answered. The frame may have left the
// spool by now, so a caller that wants it gets it made again, under the same ceiling.
func (s *Service) repeat(request *sparsightv1.EncodeRequest, options frame.Options, earlier []byte) (*sparsightv1.EncodeResponse, error) {
	response := &sparsightv1.EncodeResponse{}
	ceiling, length := binary.Uvarint(earlier)
	if err := proto.Unmarshal(earlier[max(length, 0):], response); err != nil {
		return nil, err
	}
	if info := response.GetInfo(); request.GetReturnFrame() {
		image, err := readImage(request)
		if err != nil {
			return nil, err
		}
		header := frame.Header{
			Source: info.GetSource(), Epoch: info.GetEpoch(), Sequence: info.GetSequence(), Name: info.GetName(),
			CaptureTime: info.GetCaptureTime().AsTime(), Georeference: info.GetGeoreference(),
		}
		if _, response.Frame, err = s.encodeWithin(image, header, options, int(ceiling)); err != nil {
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

// options lays a call's choices over the service's. Rates belong to their sampler.
func (s *Service) options(asked *sparsightv1.Sampling) frame.Options {
	options := s.config.Options
	if saliency := sampling.Saliency.String(); asked.GetSampler() != "" && (asked.GetSampler() == saliency) != (options.Sampler == saliency) {
		options.Rate, options.RateHigh, options.RateLow = 0, 0, 0
	}
	options.Sampler = cmp.Or(asked.GetSampler(), options.Sampler)
	options.Rate = cmp.Or(asked.GetRate(), options.Rate)
	options.RateHigh = cmp.Or(asked.GetRateHigh(), options.RateHigh)
	options.RateLow = cmp.Or(asked.GetRateLow(), options.RateLow)
	options.BitsPerPixel = cmp.Or(asked.GetBitsPerPixel(), options.BitsPerPixel)
	options.MaxBytes = cmp.Or(int(asked.GetMaxBytes()), options.MaxBytes)
	return options
}

func readImage(request *sparsightv1.EncodeRequest) (*raster.Image, error) {
	layout := request.GetLayout()
	if layout == nil {
		return raster.Decode(request.GetImage())
	}
	var format raster.PixelFormat
	switch layout.GetFormat() {
	case sparsightv1.PixelFormat_PIXEL_FORMAT_RGB:
		format = raster.FormatRGB
	case sparsightv1.PixelFormat_PIXEL_FORMAT_BGR:
		format = raster.FormatBGR
	case sparsightv1.PixelFormat_PIXEL_FORMAT_RGBA:
		format = raster.FormatRGBA
	case sparsightv1.PixelFormat_PIXEL_FORMAT_BGRA:
		format = raster.FormatBGRA
	case sparsightv1.PixelFormat_PIXEL_FORMAT_GRAY:
		format = raster.FormatGray
	default:
		return nil, status.Errorf(codes.InvalidArgument, "layout.format is %v: say which order the pixels' bytes are in", layout.GetFormat())
	}
	return raster.FromRaw(request.GetImage(), int(layout.GetWidth()), int(layout.GetHeight()), int(layout.GetStride()), format)
}
