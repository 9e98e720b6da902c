package store

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"

	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, folder string) *Store {
	t.Helper()
	s, err := Open(t.Context(), Config{Folder: folder, QueueBytes: 4 << 20, SourceFrames: 8, SourceBytes: 3 << 20, LogBytes: 1 << 20, LogAge: time.Hour}, zap.NewNop())
	must(t, err)
	return s
}

func frame(name string, size int) Frame {
	return Frame{Key: name, Info: &sparsightv1.FrameInfo{Source: name}, Data: make([]byte, size)}
}

func wantQueued(t *testing.T, s *Store, want uint64) {
	t.Helper()
	info, err := s.queue.Info(t.Context())
	if must(t, err); info.State.Msgs != want {
		t.Fatalf("the queue has %d messages, want %d", info.State.Msgs, want)
	}
}

func TestALostQueueIsReportedOnceEvenAfterARestart(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	s := open(t, folder)
	must(t, s.reportLostQueue(t.Context()))
	s.Close()
	must(t, os.RemoveAll(filepath.Join(folder, "jetstream", "$G", "streams", s.queue.config.Name)))
	s = open(t, folder)
	defer s.Close()
	must(t, s.reportLostQueue(t.Context()))
	must(t, s.reportLostQueue(t.Context()))
	end, err := s.End(t.Context())
	must(t, err)
	entry, err := s.Read(t.Context(), Cursor{Log: end.Log})
	if must(t, err); end.Sequence != 1 || codes.Code(entry.Event.GetFailure().GetRefusal().GetCode()) != codes.DataLoss {
		t.Errorf("%d events, and the first is %v", end.Sequence, entry)
	}
}

func TestReplayLeavesOutAFrameWhoseFailureWasNeverLogged(t *testing.T) {
	t.Parallel()
	s, f := open(t, t.TempDir()), frame("a", 10)
	defer s.Close()
	must(t, s.Enqueue(t.Context(), f))
	must(t, s.KeepFailed(t.Context(), f))
	for _, wantKept := range []bool{true, false} {
		frames, err := s.Replay(t.Context())
		must(t, err)
		kept, err := s.holds(t.Context(), s.failed, f.failedSubject())
		if must(t, err); frames != 0 || kept != wantKept {
			t.Errorf("%d frames were replayed, and kept is %t", frames, kept)
		}
		_, err = s.Append(t.Context(), f.Key, &sparsightv1.SubscribeResponse{Event: &sparsightv1.SubscribeResponse_Result{Result: &sparsightv1.Result{}}})
		must(t, err)
	}
}

func TestPiecesOfNoFrameLeaveTheQueue(t *testing.T) {
	t.Parallel()
	s := open(t, t.TempDir())
	defer s.Close()
	must(t, s.Enqueue(t.Context(), frame("a", 4*pieceBytes)))
	if s.Enqueue(t.Context(), frame("b", 5*pieceBytes)) == nil {
		t.Error("a frame was queued with no room")
	}
	wantQueued(t, s, 5)

	// This leaves room for two pieces of the three.
	config := s.queue.config
	config.MaxMsgs = 7
	_, err := s.declare(t.Context(), config)
	must(t, err)
	if s.Enqueue(t.Context(), frame("c", 3*pieceBytes)) == nil {
		t.Fatal("the frame was not interrupted")
	}
	wantQueued(t, s, 5)

	_, err = s.js.Publish(t.Context(), queuePieces+"lane.source.key.9.killed.0", nil)
	must(t, err)
	var orphans map[string]int
	for _, want := range []uint64{6, 5} {
		orphans, err = s.sweep(t.Context(), orphans)
		must(t, err)
		wantQueued(t, s, want)
	}
}
