package encoder

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/sparsight/sparsight/pkg/batch"
	"github.com/sparsight/sparsight/pkg/raster"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

func TestOnlyUrgentFramesGoDuringAHold(t *testing.T) {
	r := roomyRig(t)
	r.encode(large("begun"))
	r.encode(tiny("ordinary"))
	l := r.accept(nil)
	for range leastWindow / leastPartBytes {
		part := r.read(l).GetPart()
		l.partial[part.GetDigest()] = append(l.partial[part.GetDigest()], part.GetData()...)
	}
	r.must(l.Send(&sparsightv1.IngestResponse{Received: l.received, Hold: true}))
	urgent := tiny("urgent")
	urgent.Urgent = true
	for range 2 {
		r.encode(urgent)
		if request := r.read(l); !request.GetUrgent() {
			t.Fatal("an ordinary frame went on")
		}
		r.must(l.Send(&sparsightv1.IngestResponse{Received: l.received, Hold: true}))
	}
	r.acknowledge(l)
	r.wantNames(l, "begun", "ordinary")
}

func TestACallMakesItsFrameOnlyAfterTheOneThatItFollows(t *testing.T) {
	r := roomyRig(t)
	first, second, orphan := tiny("first"), tiny("second"), tiny("orphan")
	first.RequestId, second.AfterRequestId, orphan.AfterRequestId = "id", "id", "never"
	time.AfterFunc(100*time.Millisecond, func() { _, _ = r.raw.Encode(t.Context(), first) })
	if got := r.encode(second).GetInfo().GetSequence(); got != 2 {
		t.Errorf("it is frame %d", got)
	}
	_, err := r.raw.Encode(t.Context(), orphan)
	r.wantStatus(err, codes.Aborted, "after_request_id")
	if frames := r.service.spool.State().Frames; frames != 2 {
		t.Errorf("%d frames were made", frames)
	}
}

func TestSendKeepsItsOrderPastBadFiles(t *testing.T) {
	folder := t.TempDir()
	var names []string
	for i := range 24 {
		// Each small image would overtake the large one before it.
		side := []int{384, 8}[i%2]
		file, err := raster.New(side, side).PNG()
		if i%7 == 3 || i == 4 {
			file = bytes.Clone(file[:len(file)/2])
		} else {
			names = append(names, fmt.Sprintf("%02d", i))
		}
		if err := errors.Join(err, os.WriteFile(filepath.Join(folder, fmt.Sprintf("%02d.png", i)), file, 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	for _, workers := range []int{1, 4} {
		r := newRig(t, func(c *Config) { c.Workers = workers })
		err := batch.Send(t.Context(), batch.Console{Out: io.Discard, Err: io.Discard}, batch.Images([]string{folder}), batch.Sending{Encoder: r.client})
		if frames := r.service.spool.State().Frames; !errors.Is(err, batch.FailedError{Failed: 4, Total: 24}) || frames != len(names) {
			t.Fatalf("%d frames, and %v", frames, err)
		}
		l := r.accept(nil)
		for _, name := range names {
			r.wantNames(l, name)
			r.acknowledge(l)
		}
	}
}
