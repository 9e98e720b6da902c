package detector

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sparsight/sparsight/pkg/box"
	"github.com/sparsight/sparsight/pkg/client"
	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/profile"
	"github.com/sparsight/sparsight/pkg/raster"
	"github.com/sparsight/sparsight/pkg/server"
	"github.com/sparsight/sparsight/pkg/wire"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
	"github.com/sparsight/sparsight/services/detector/store"
)

// fakeFinder acts on a frame's name.
type fakeFinder struct {
	calls            atomic.Int64
	cured            atomic.Bool
	entered, release chan struct{}
}

func (f *fakeFinder) Detect(ctx context.Context, in *sparsightv1.Frame, minScore float32) ([]box.Detection, error) {
	f.calls.Add(1)
	found := []box.Detection{{Class: 0, Score: 0.9}, {Class: 1, Score: 0.6}, {Class: 1, Score: 0.05}, {Class: 0, Score: 0.001}}
	switch in.GetName() {
	case "empty":
		return nil, nil
	case "flaky":
		if !f.cured.Load() {
			return nil, errors.New("out of memory")
		}
	case "unsure":
		found = []box.Detection{{Score: 0.2, WholeFrame: true}}
	case "panic":
		panic("in the model")
	case "crowd":
		found = slices.Repeat(found[:1], 40000)
	case "slow":
		f.entered <- struct{}{}
		select {
		case <-f.release:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return slices.DeleteFunc(found, func(d box.Detection) bool { return d.Score < minScore }), nil
}

type rig struct {
	*testing.T
	finder  *fakeFinder
	service *Service
	client  *client.Detector
	raw     sparsightv1.DetectorServiceClient
	encoder *frame.Encoder
	stop    func() error
}

func (f *fakeFinder) model(id string, p *profile.Profile) Model {
	return Model{Finder: f, ID: id, Profile: p, Classes: []string{"airplane", "ship"}, LeastScore: 0.01}
}

func newRig(t *testing.T, changes ...func(*rig, *Config)) *rig {
	r := &rig{T: t, finder: &fakeFinder{entered: make(chan struct{}, 8), release: make(chan struct{})}, encoder: frame.NewEncoder(profile.Default())}
	config := Config{Models: Fixed(r.finder.model("fake", profile.Default())), Workers: 2, Store: store.Config{
		Folder: t.TempDir(), Limits: store.Limits{QueueBytes: 1 << 26, SourceFrames: 1000, SourceBytes: 1 << 24, LogBytes: 1 << 26, LogAge: time.Hour},
	}}
	for _, change := range changes {
		change(r, &config)
	}
	var err error
	r.service, err = New(t.Context(), config, zap.NewNop(), prometheus.NewRegistry())
	r.must(err)
	s, err := server.Listen(server.Config{Listen: "127.0.0.1:0", MetricsListen: server.MetricsOff, StopTimeout: 200 * time.Millisecond}, r.service, zap.NewNop(), prometheus.NewRegistry())
	r.must(err)
	stop := s.Start()
	r.stop = sync.OnceValue(func() error { defer r.service.Close(); return stop() })
	r.client, err = client.ConnectDetector(t.Context(), client.Target{Address: s.Addr()}, time.Minute)
	r.must(err)
	conn, err := client.Target{Address: s.Addr()}.Dial("")
	r.must(err)
	r.raw = sparsightv1.NewDetectorServiceClient(conn)
	t.Cleanup(func() { _, _, _ = conn.Close(), r.client.Close(), r.stop() })
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func inFolder(folder string) func(*rig, *Config) {
	return func(_ *rig, c *Config) { c.Store.Folder = folder }
}

// frame makes one whose sequence number follows from its name.
func (r *rig) frame(source, name string, changes ...func(*frame.Frame)) []byte {
	encoded, err := r.encoder.Encode(raster.New(16, 16), frame.Header{Source: source, Epoch: 1, Sequence: wire.Digest([]byte(name)), Name: name}, frame.Options{})
	r.must(err)
	for _, change := range changes {
		change(encoded.Frame)
	}
	r.must(frame.Seal(encoded.Frame))
	data, err := frame.Marshal(encoded.Frame)
	r.must(err)
	return data
}

type sender struct {
	sparsightv1.DetectorService_IngestClient
	rig    *rig
	sent   uint64
	resume *sparsightv1.Resume
	hold   bool
}

func (r *rig) link(spool uint64) *sender {
	stream, err := r.raw.Ingest(r.Context())
	r.must(err)
	s := &sender{DetectorService_IngestClient: stream, rig: r}
	s.send(&sparsightv1.IngestRequest{Content: &sparsightv1.IngestRequest_Report{Report: &sparsightv1.DeviceReport{Source: "a", SpoolId: spool, SpoolFrames: 7}}})
	s.resume = s.read().GetResume()
	return s
}

func (s *sender) read() *sparsightv1.IngestResponse {
	answer, err := s.Recv()
	s.rig.must(err)
	s.hold = answer.GetHold()
	return answer
}

// heldAt waits for a count that comes twice, which is the heartbeat of a stream that is not being read.
func (s *sender) heldAt() (count uint64) {
	for last := uint64(1); count != last; {
		last, count = count, s.read().GetReceived()
	}
	return count
}

func (s *sender) send(requests ...*sparsightv1.IngestRequest) *sender {
	for _, request := range requests {
		s.rig.must(s.Send(request))
		s.sent++
	}
	return s
}

// refusals waits for every answer, and lists the refusals as index:code.
func (s *sender) refusals() (list string) {
	for {
		answer := s.read()
		for _, refused := range answer.GetRefusals() {
			list += fmt.Sprintf("%d:%v ", refused.GetIndex(), codes.Code(refused.GetRefusal().GetCode()))
		}
		if answer.GetReceived() == s.sent {
			return strings.TrimSpace(list)
		}
	}
}

func whole(data []byte) *sparsightv1.IngestRequest {
	return &sparsightv1.IngestRequest{Content: &sparsightv1.IngestRequest_Frame{Frame: data}}
}

func part(data []byte, from, to int) *sparsightv1.IngestRequest {
	return &sparsightv1.IngestRequest{Content: &sparsightv1.IngestRequest_Part{Part: &sparsightv1.Part{
		Digest: wire.Digest(data), SizeBytes: uint32(len(data)), Offset: uint32(from), Data: data[from:to],
	}}}
}

func (r *rig) ingest(frames ...[]byte) string {
	s := r.link(0)
	for _, data := range frames {
		s.send(whole(data))
	}
	return s.refusals()
}

func (r *rig) subscribe(request *sparsightv1.SubscribeRequest) *client.Subscription {
	ctx, cancel := context.WithTimeout(r.Context(), 5*time.Minute)
	r.Cleanup(cancel)
	events, err := r.client.Subscribe(ctx, request)
	r.must(err)
	return events
}

// expect reads an event for each word of want.
func (r *rig) expect(events *client.Subscription, want string) {
	r.Helper()
	var seen []string
	for range strings.FieldsSeq(want) {
		event, err := events.Next()
		r.must(err)
		what := wire.EventInfo(event).GetName() + "/"
		switch e := event.GetEvent().(type) {
		case *sparsightv1.SubscribeResponse_Result:
			what += fmt.Sprint(len(e.Result.GetDetections()))
		case *sparsightv1.SubscribeResponse_Failure:
			what += codes.Code(e.Failure.GetRefusal().GetCode()).String()
		case *sparsightv1.SubscribeResponse_Held:
			what += "held"
		case *sparsightv1.SubscribeResponse_Gap:
			what = fmt.Sprintf("gap/%d/%t", e.Gap.GetMissed(), e.Gap.GetLogReplaced())
		}
		seen = append(seen, what)
	}
	r.equal(strings.Join(seen, " "), want)
}

func (r *rig) equal(got, want string) {
	r.Helper()
	if got != want {
		r.Errorf("got  %s\nwant %s", got, want)
	}
}

func fromStart() *sparsightv1.SubscribeRequest {
	return &sparsightv1.SubscribeRequest{Start: &sparsightv1.SubscribeRequest_FromStart{FromStart: true}}
}

func after(cursor string) *sparsightv1.SubscribeRequest {
	return &sparsightv1.SubscribeRequest{Start: &sparsightv1.SubscribeRequest_AfterCursor{AfterCursor: cursor}}
}

func since(when time.Time) *sparsightv1.SubscribeRequest {
	return &sparsightv1.SubscribeRequest{Start: &sparsightv1.SubscribeRequest_FromTime{FromTime: timestamppb.New(when)}}
}
