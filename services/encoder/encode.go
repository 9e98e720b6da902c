package encoder

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/raster"
	"github.com/sparsight/sparsight/pkg/wire"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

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
	if err := s.queue.checkRoom(1); err != nil {
		return named(request, err)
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
	captured := time.Now().Truncate(time.Millisecond)
	if stamp := request.GetCaptureTime(); stamp != nil {
		if !stamp.IsValid() {
			return nil, status.Error(codes.InvalidArgument, "capture_time is not a time between the years 1 and 9999")
		}
		captured = stamp.AsTime()
	}
	// A full queue refuses before the work is spent.
	if err := s.queue.checkRoom(1); err != nil {
		return nil, err
	}

	timer := prometheus.NewTimer(s.metrics.readSeconds)
	image, err := readImage(request)
	if err != nil {
		return nil, err
	}
	timer.ObserveDuration()

	timer = prometheus.NewTimer(s.metrics.encodeSeconds)
	encoded, err := s.encoder.Encode(image, frame.Header{
		Source: s.config.Source, Epoch: s.epoch, Sequence: s.sequence.Add(1),
		Name: request.GetName(), CaptureTime: captured, Georeference: request.GetGeoreference(),
	}, options)
	if err != nil {
		return nil, err
	}
	data, err := frame.Marshal(encoded.Frame)
	if err != nil {
		return nil, err
	}
	timer.ObserveDuration()
	if len(data) > wire.MaxPayloadBytes {
		return nil, status.Errorf(codes.InvalidArgument, "the frame is %d bytes and a detector takes %d: ask for fewer bits per pixel", len(data), wire.MaxPayloadBytes)
	}
	// A caller that has given up will retry, and must not make two frames.
	if err := ctx.Err(); err != nil {
		return nil, err
	}

	info := wire.Info(encoded.Frame, len(data))
	length, err := s.queue.push(queued{info: info, data: data})
	if err != nil {
		return nil, err
	}
	response := &sparsightv1.EncodeResponse{
		Info: info, BitsPerPixel: wire.BitsPerPixel(info), Rate: encoded.Rate, QueuedFrames: uint32(length), LinkUp: s.uplink.up.Load(),
	}
	if request.GetReturnFrame() {
		response.Frame = data
	}
	s.metrics.encoded.Inc()
	s.metrics.frameBytes.Add(float64(len(data)))
	s.metrics.pixels.Add(float64(image.Width * image.Height))
	s.metrics.bitsPerPixel.Observe(response.GetBitsPerPixel())
	return response, nil
}

// options lays a call's choices over the service's.
func (s *Service) options(asked *sparsightv1.Sampling) frame.Options {
	options := s.config.Options
	options.Sampler = cmp.Or(asked.GetSampler(), options.Sampler)
	options.Rate = cmp.Or(asked.GetRate(), options.Rate)
	options.BitsPerPixel = cmp.Or(asked.GetBitsPerPixel(), options.BitsPerPixel)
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
