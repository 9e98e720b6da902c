package encoder

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sparsight/sparsight/pkg/raster"
	"github.com/sparsight/sparsight/pkg/raster/tiff"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

const (
	// uploadsFolder, in the data folder, holds large files while they are encoded.
	uploadsFolder   = "uploads"
	uploadExtension = ".sparsight-upload"
	// maxUploadBytes is what a scene at the limit takes, with eight bands of 16 bits.
	maxUploadBytes = 16 * raster.MaxScenePixels
	// heldBytes is the largest file that is received in memory.
	heldBytes = 16 << 20
	// headerBytes of a file are enough for most headers.
	headerBytes = 256 << 10
)

// EncodeStream implements sparsightv1.EncoderServiceServer.
func (s *Service) EncodeStream(stream sparsightv1.EncoderService_EncodeStreamServer) error {
	first, err := stream.Recv()
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if first.GetRequest() == nil || first.GetSizeBytes() == 0 {
		return status.Error(codes.InvalidArgument, "the first message needs a request and size_bytes")
	}
	response, err := s.encodeStream(stream, first)
	if err != nil {
		return named(first.GetRequest(), err)
	}
	return stream.SendAndClose(&sparsightv1.EncodeStreamResponse{Response: response})
}

func (s *Service) encodeStream(stream sparsightv1.EncoderService_EncodeStreamServer, first *sparsightv1.EncodeStreamRequest) (*sparsightv1.EncodeResponse, error) {
	request, size := first.GetRequest(), first.GetSizeBytes()
	raw, limit := request.GetLayout() != nil, uint64(maxUploadBytes)
	if raw {
		limit = raster.MaxFileBytes
	}
	if size > limit {
		return nil, status.Errorf(codes.InvalidArgument, "%v: it has %d bytes, and the limit is %d", raster.ErrTooLarge, size, limit)
	}
	if err := s.check(request); err != nil {
		return nil, err
	}
	// With a request id, only the whole image can tell a retry, which needs no room.
	if err := s.spool.CheckRoom(1); err != nil && request.GetRequestId() == "" {
		return nil, s.spoolStatus(err)
	}
	if raw || size <= heldBytes {
		held := &memory{size: int(size)}
		if err := receive(held, stream, first); err != nil {
			return nil, err
		}
		request.Image = held.data
		return s.encode(stream.Context(), request, inMemory(held.data))
	}

	file, err := os.CreateTemp(s.uploads, "*"+uploadExtension)
	if err != nil {
		return nil, s.diskStatus(err)
	}
	defer func() { _, _ = file.Close(), os.Remove(file.Name()) }()
	if err := receive(&upload{file: file, size: size}, stream, first); err != nil {
		return nil, s.diskStatus(err)
	}
	return s.encode(stream.Context(), request, original{SectionReader: io.NewSectionReader(file, 0, int64(size))})
}

// removeUploads deletes only our own files, since the data folder may be one that the user keeps more in.
func removeUploads(folder string) error {
	entries, err := os.ReadDir(folder)
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == uploadExtension {
			err = errors.Join(err, os.Remove(filepath.Join(folder, entry.Name())))
		}
	}
	return err
}

// diskStatus leaves alone an error that is not the disk's.
func (s *Service) diskStatus(err error) error {
	switch {
	case errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT):
		s.metrics.fullRefusals.Add(1)
		return status.Error(codes.ResourceExhausted, "the encoder's disk has no room for the file")
	case errors.As(err, new(*os.PathError)):
		return s.spoolStatus(err)
	}
	return err
}

// receive writes the whole of a stream's image to w.
func receive(w io.Writer, stream sparsightv1.EncoderService_EncodeStreamServer, first *sparsightv1.EncodeStreamRequest) error {
	var got uint64
	for part, size := first, first.GetSizeBytes(); ; {
		for _, data := range [...][]byte{part.GetRequest().GetImage(), part.GetData()} {
			if got += uint64(len(data)); got > size {
				return status.Errorf(codes.InvalidArgument, "more data came than the %d bytes announced", size)
			}
			if _, err := w.Write(data); err != nil {
				return err
			}
		}
		var err error
		switch part, err = stream.Recv(); {
		case errors.Is(err, io.EOF) && got < size:
			return status.Errorf(codes.InvalidArgument, "the stream ended after %d of %d bytes", got, size)
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case part.GetRequest() != nil:
			return status.Error(codes.InvalidArgument, "only the first message may hold a request")
		}
	}
}

// memory grows with what has come, not with what was announced, and never past that.
type memory struct {
	data []byte
	size int
}

func (m *memory) Write(part []byte) (int, error) {
	if needed := len(m.data) + len(part); needed > cap(m.data) {
		m.data = append(make([]byte, 0, min(m.size, max(4*needed, heldBytes))), m.data...)
	}
	m.data = append(m.data, part...)
	return len(part), nil
}

// upload is a file on its way to disk. It is refused as soon as its start shows it to be past a limit.
type upload struct {
	file          *os.File
	size, written uint64
}

func (u *upload) Write(part []byte) (int, error) {
	n, err := u.file.Write(part)
	early := u.written < headerBytes
	if u.written += uint64(n); err == nil && early && u.written >= headerBytes {
		err = u.checkHeader()
	}
	return n, err
}

func (u *upload) checkHeader() error {
	start := make([]byte, 16)
	if _, err := u.file.ReadAt(start, 0); err != nil {
		return err
	}
	if u.size > raster.MaxFileBytes && !tiff.Recognise(start) {
		return fmt.Errorf("%w: the file is over %d MiB, and is not TIFF", raster.ErrTooLarge, raster.MaxFileBytes>>20)
	}
	// Any other failure may only mean that the header is yet to come.
	if _, err := raster.ReadSize(u.file.Name()); errors.Is(err, raster.ErrTooLarge) {
		return status.Error(codes.InvalidArgument, strings.TrimPrefix(err.Error(), u.file.Name()+": "))
	}
	return nil
}

// original is an image as it came: a file's content or, if its request has a layout, raw pixels.
type original struct {
	*io.SectionReader
	// verify, if set, has the last word before the frame is kept.
	verify func() error
}

func inMemory(data []byte) original {
	return original{SectionReader: io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))}
}
