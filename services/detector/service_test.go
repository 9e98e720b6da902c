package detector

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/renameio/v2"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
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
	return Model{Finder: f, ID: id, Profile: p, Classes: []string{"airplane", "ship"}, DefaultMinScore: 0.3, LeastScore: 0.01}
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
}

func (r *rig) link(spool uint64) *sender {
	stream, err := r.raw.Ingest(r.Context())
	r.must(err)
	s := &sender{DetectorService_IngestClient: stream, rig: r}
	s.send(&sparsightv1.IngestRequest{Content: &sparsightv1.IngestRequest_Report{Report: &sparsightv1.DeviceReport{Source: "a", SpoolId: spool, SpoolFrames: 7}}})
	answer, err := stream.Recv()
	r.must(err)
	s.resume = answer.GetResume()
	return s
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
		answer, err := s.Recv()
		s.rig.must(err)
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
	for range strings.Fields(want) {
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

func TestABadFrameCostsOnlyItselfAndAFailedOneCanBeReplayed(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	events := r.subscribe(nil)
	good := r.frame("a", "good")
	lost := &sparsightv1.IngestRequest{Content: &sparsightv1.IngestRequest_Loss{Loss: &sparsightv1.Failure{}}}
	r.equal(r.link(1).send(whole(good[:len(good)-1]), whole(r.frame("a", "new", func(f *frame.Frame) { f.Version++ })), lost, lost).refusals(), "1:InvalidArgument 2:FailedPrecondition")
	r.equal(r.ingest(r.frame("a", "panic"), r.frame("a", "flaky"), good, r.frame("a", "empty")), "")
	r.expect(events, "/InvalidArgument /FailedPrecondition /DataLoss panic/Internal flaky/Internal good/2 empty/0")
	r.finder.cured.Store(true)
	replayed, err := r.client.Replay(t.Context())
	r.equal(fmt.Sprint(replayed, err), "2 <nil>")
	r.expect(events, "panic/Internal flaky/2")
}

func TestRepeatsAreDroppedAcrossARestartButOtherFramesAreNot(t *testing.T) {
	t.Parallel()
	folder := inFolder(t.TempDir())
	r := newRig(t, folder)
	first, file := r.frame("a", "first"), r.frame("a", "file", func(f *frame.Frame) { f.Epoch = 0 })
	r.link(5).send(whole(first), whole(first), whole(file)).refusals()
	r.expect(r.subscribe(fromStart()), "first/2 file/2")
	r.must(r.stop())
	r = newRig(t, folder)
	if !slices.Contains(r.link(5).resume.GetStored(), wire.Digest(first)) || len(r.link(6).resume.GetStored()) > 0 {
		t.Error("the receipts are not the sender's own")
	}
	r.ingest(first, file, r.frame("a", "first", func(f *frame.Frame) { f.Epoch = 2 }), r.frame("a", "last"))
	r.expect(r.subscribe(fromStart()), "first/2 file/2 file/2 first/2 last/2")
	r.equal(fmt.Sprint(r.finder.calls.Load()), "3")
}

func TestAnUploadResumesAndLargeMessagesStayWhole(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	events := r.subscribe(nil)
	data := r.frame("a", "crowd", func(f *frame.Frame) { f.Chunks[0] = make([]byte, 3<<19) })
	old := r.link(5).send(part(data, 0, 1000))
	old.refusals()
	next := r.link(5)
	_, err := old.Recv()
	r.equal(fmt.Sprint(status.Code(err), next.resume.GetUnfinished()[0].GetOffset()), "Aborted 1000")
	next.send(part(data, 1000, len(data))).refusals()
	r.expect(events, "crowd/40000")
	_, err = next.send(part(data, 500, 600)).Recv()
	r.equal(status.Code(err).String(), "Aborted")
}

func TestUnfinishedUploadsAreBounded(t *testing.T) {
	t.Parallel()
	u, data := newUploads(400), make([]byte, 100)
	begin := func(source string, spool uint64) error {
		_, err := u.add(store.Sender{Source: source, Spool: spool}, part(data, 0, 1).GetPart())
		return err
	}
	if err := errors.Join(begin("a", 1), begin("b", 1), begin("c", 1)); err != nil || begin("a", 2) == nil || begin("d", 1) != nil || begin("e", 1) == nil {
		t.Errorf("a source or all of them passed the limit: %v", err)
	}
	if u.abandon(store.Sender{Source: "a", Spool: 1}); begin("e", 1) != nil {
		t.Error("an abandoned upload kept its room")
	}
}

func TestSubscribeFiltersAndStartingPoints(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	old := r.subscribe(nil)
	r.ingest(r.frame("a", "old"))
	r.expect(old, "old/2")
	cases := map[*client.Subscription]string{}
	for request, want := range map[*sparsightv1.SubscribeRequest]string{
		{}:                            "x/2 y/2",
		{MinScore: new(float32(0))}:   "x/3 y/3",
		{MinScore: new(float32(0.9))}: "x/1 y/1",
		{MinScore: new(float32(1))}:   "x/0 y/0",
		{Sources: []string{"b"}}:      "y/2",
		{Classes: []string{"ship"}}:   "x/1 y/1",
		fromStart():                   "old/2 x/2 y/2",
		since(time.Unix(0, 0)):        "old/2 x/2 y/2",
		since(time.Now()):             "x/2 y/2",
		after(old.Cursor()):           "x/2 y/2",
		after("ABCDEFGH-1-0"):         "gap/0/true old/2 x/2 y/2",
	} {
		cases[r.subscribe(request)] = want
	}
	for _, request := range []*sparsightv1.SubscribeRequest{
		{MinScore: new(float32(30))}, {MinScore: new(float32(math.NaN()))}, {Classes: []string{"whale"}}, after("3"), since(time.Now().Add(time.Hour)),
	} {
		_, err := r.client.Subscribe(t.Context(), request)
		r.equal(status.Code(err).String(), "InvalidArgument")
	}
	r.ingest(r.frame("a", "x"))
	r.expect(old, "x/2")
	r.ingest(r.frame("b", "y"))
	for events, want := range cases {
		r.expect(events, want)
	}
}

func TestACursorFromALogThatWasRestoredReportsAGap(t *testing.T) {
	t.Parallel()
	live, backup := t.TempDir(), t.TempDir()
	var cursor string
	for _, step := range []struct{ folder, name string }{{live, "shared"}, {live, "lost"}, {backup, "new"}} {
		r := newRig(t, inFolder(step.folder))
		events := r.subscribe(nil)
		r.ingest(r.frame("a", step.name))
		if r.expect(events, step.name+"/2"); step.name == "new" {
			r.expect(r.subscribe(after(cursor)), "gap/0/true new/2")
		}
		cursor = events.Cursor()
		if r.must(r.stop()); step.name == "shared" {
			r.must(os.CopyFS(backup, os.DirFS(live)))
		}
	}
}

func TestAFrozenSubscriberSlowsNobodyAndIsToldWhatItMissed(t *testing.T) {
	t.Parallel()
	const frames = 30 // more than gRPC's largest window, the tail and the log hold together
	r := newRig(t, func(_ *rig, c *Config) { c.Store.LogBytes = 3 << 20 })
	began := time.Now()
	frozen, live := r.subscribe(nil), r.subscribe(&sparsightv1.SubscribeRequest{Classes: []string{"ship"}})
	for i := range uint64(frames) {
		r.ingest(r.frame("a", "crowd", func(f *frame.Frame) { f.Sequence = i }))
		r.expect(live, "crowd/0")
	}
	for next, gaps, warned := uint64(0), 0, false; next < frames; {
		event, err := frozen.Next()
		r.must(err)
		if event.GetGap() != nil {
			gaps, warned = gaps+1, true
			continue
		}
		got := event.GetResult().GetInfo().GetSequence()
		if got < next || got > next && !warned || got == frames-1 && gaps == 0 {
			t.Fatalf("frame %d came where %d was due, after %d gaps", got, next, gaps)
		}
		next, warned = got+1, false
	}
	r.expect(r.subscribe(since(began)), "gap/0/false")
}

func TestEventsThatExpireByAgeLeaveAGap(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(_ *rig, c *Config) { c.Store.LogAge = time.Second })
	events := r.subscribe(nil)
	r.ingest(r.frame("a", "old"))
	r.expect(events, "old/2")
	for end := (store.Cursor{UnixNano: 1}); end.UnixNano != 0; time.Sleep(50 * time.Millisecond) {
		end, _ = r.service.store.End(t.Context())
	}
	r.expect(r.subscribe(fromStart()), "gap/1/false")
}

func TestOneSourceCannotFillTheQueueAndAnUrgentFrameOvertakesIt(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(_ *rig, c *Config) { c.Workers, c.Store.SourceFrames = 1, 4 })
	events := r.subscribe(nil)
	flood := r.link(1)
	for _, name := range []string{"slow", "1", "2", "3", "4"} {
		flood.send(whole(r.frame("a", name)))
	}
	<-r.finder.entered
	// A count that comes twice is the heartbeat of a sender held back.
	for last := uint64(0); ; {
		answer, err := flood.Recv()
		if r.must(err); answer.GetReceived() == last {
			r.equal(fmt.Sprint(last), "5")
			break
		}
		last = answer.GetReceived()
	}
	urgent := whole(r.frame("b", "urgent"))
	urgent.Urgent = true
	r.link(2).send(urgent).refusals()
	time.Sleep(500 * time.Millisecond) // for its lane to fetch it
	close(r.finder.release)
	var names []string
	for range 6 {
		event, err := events.Next()
		r.must(err)
		names = append(names, event.GetResult().GetInfo().GetName())
	}
	if slices.Index(names, "urgent") > slices.Index(names, "3") || names[5] != "4" {
		t.Errorf("the order is %v", names)
	}
}

func TestAFrameWaitsForItsModelAndModelsReload(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	other := profile.New(profile.Default().Projection)
	r := newRig(t, func(r *rig, c *Config) {
		c.Models = ModelSource{Folder: folder, Load: func(file string) (Model, error) {
			if file == "" {
				return r.finder.model("main", profile.Default()), nil
			}
			id, err := os.ReadFile(file)
			if string(id) == "damaged" {
				err = errors.New("damaged")
			}
			return r.finder.model(string(id), other), err
		}}
	})
	events := r.subscribe(nil)
	foreign := func(f *frame.Frame) { f.ProfileId = other.ID() }
	r.ingest(r.frame("a", "waits", foreign), r.frame("a", "passes"))
	r.expect(events, "waits/held passes/2")
	for _, step := range []struct{ file, serves string }{{"one", "one"}, {"damaged", "one"}, {"second", "second"}} {
		r.must(renameio.WriteFile(filepath.Join(folder, "m.safetensors"), []byte(step.file), 0o600))
		for m := r.service.models; len(m.all()) < 2 || m.all()[1].ID != step.serves || m.healthy() == (step.file == "damaged"); {
			time.Sleep(20 * time.Millisecond)
		}
		if step.file != "one" {
			r.ingest(r.frame("a", step.file, foreign))
		}
		event, err := events.Next()
		r.must(err)
		r.equal(event.GetResult().GetModelId(), step.serves)
	}
}

func TestDetectAnswersItsCallerAlone(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	data := r.frame("a", "one")
	result, err := r.client.Detect(t.Context(), &sparsightv1.DetectRequest{Frame: data, MinScore: new(float32(0.7))})
	r.must(err)
	if found := result.GetDetections(); len(found) != 1 || found[0].GetClassName() != "airplane" || int(result.GetInfo().GetSizeBytes()) != len(data) {
		t.Errorf("got %v", result)
	}
	_, err = r.client.Detect(t.Context(), &sparsightv1.DetectRequest{Frame: r.frame("a", "foreign", func(f *frame.Frame) { f.ProfileId++ })})
	r.equal(status.Code(err).String(), "FailedPrecondition")
	r.ingest(r.frame("a", "two"))
	r.expect(r.subscribe(fromStart()), "two/2")
}

func TestAFrameThatOutlastsAStopIsDoneAfterTheNextStart(t *testing.T) {
	t.Parallel()
	folder := inFolder(t.TempDir())
	r := newRig(t, folder)
	r.ingest(r.frame("a", "slow"))
	<-r.finder.entered
	r.must(r.stop())
	r = newRig(t, folder)
	close(r.finder.release)
	r.expect(r.subscribe(fromStart()), "slow/2")
}

func TestAFrameThatKeepsKillingDetectorsBecomesAFailure(t *testing.T) {
	t.Parallel()
	folder := inFolder(t.TempDir())
	for i := range maxDeliveries {
		r := newRig(t, folder)
		if i == 0 {
			r.ingest(r.frame("a", "slow"))
		}
		<-r.finder.entered
		r.must(r.stop())
	}
	r := newRig(t, folder)
	r.expect(r.subscribe(fromStart()), "slow/Aborted")
}

func TestDeviceReportsAreExportedUnderBoundedLabels(t *testing.T) {
	t.Parallel()
	f := newFleet()
	for i := range maxDevices + 10 {
		leave, err := f.join(store.Sender{Source: fmt.Sprint(i)}, "v1", time.Time{}, nil)
		if err != nil {
			t.Fatal(err)
		}
		f.note(fmt.Sprint(i), &sparsightv1.DeviceReport{SpoolFrames: 7})
		leave()
	}
	if got := testutil.CollectAndCount(f, "sparsight_device_spool_frames"); got != maxDevices {
		t.Errorf("%d devices are exported", got)
	}
	if problems, err := testutil.CollectAndLint(f); len(problems) > 0 || err != nil {
		t.Error(problems, err)
	}
}
