package encoder

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sparsight/sparsight/pkg/inbox"
	"github.com/sparsight/sparsight/pkg/wire"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

const (
	ledgerFile = "watch.db"
	// pollsPerSettle sets how often the folder is listed.
	pollsPerSettle = 4
	// fullPause is the longest wait for a full spool, whose disk may be freed without its knowing.
	fullPause = 30 * time.Second
)

// watch encodes the watched folder's images, one at a time, until ctx ends or the service drains.
func (s *Service) watch(ctx context.Context) {
	ticker := time.NewTicker(max(s.config.WatchSettle/pollsPerSettle, 10*time.Millisecond))
	defer ticker.Stop()
	for !s.draining.Load() {
		failed := s.inbox.Poll(ctx, func(file inbox.File) error { return s.take(ctx, file) })
		s.metrics.watchFailures.Add(float64(failed))
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

// take spools a file's frame. The request id makes that harmless if the last run had done it already.
func (s *Service) take(ctx context.Context, file inbox.File) error {
	if s.draining.Load() {
		return inbox.ErrBusy
	}
	base := filepath.Base(file.Path)
	request := &sparsightv1.EncodeRequest{
		Name: strings.ToValidUTF8(strings.TrimSuffix(base, filepath.Ext(base)), "?"), RequestId: "watch-" + file.ID,
		CaptureTime: timestamppb.New(file.Modified.Truncate(time.Millisecond)),
	}
	changed := s.spool.State().Changed
	response, err := s.encode(ctx, request, original{file.SectionReader, file.Verify})
	switch refusal := status.Convert(statusOf(err)); refusal.Code() {
	case codes.OK:
		s.log.Debug("took a watched file", zap.String("path", file.Path), wire.LogFrame(response.GetInfo()))
		return nil
	case codes.InvalidArgument:
		return fmt.Errorf("%w: %s", inbox.ErrBad, refusal.Message())
	case codes.ResourceExhausted, codes.Unavailable:
		select {
		case <-changed:
		case <-time.After(fullPause):
		case <-ctx.Done():
		}
		return errors.Join(inbox.ErrBusy, err)
	}
	return err
}
