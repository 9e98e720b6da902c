package detector

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sparsight/sparsight/pkg/box"
	"github.com/sparsight/sparsight/pkg/client"
	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/profile"
	"github.com/sparsight/sparsight/pkg/raster"
	"github.com/sparsight/sparsight/pkg/server"
	"github.com/sparsight/sparsight/pkg/wire"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

// fakeFinder acts on a frame's name.
type fakeFinder struct {
	calls            atomic.Int64
	entered, release chan struct{}
}

func (f *fakeFinder) Detect(ctx context.Context, in *sparsightv1.Frame, minScore float32) ([]box.Detection, error) {
	f.calls.Add(1)
	found := []box.Detection{{Class: 0, Score: 0.9}, {Class: 1, Score: 0.6}, {Class: 1, Score: 0.05}, {Class: 0, Score: 0.001}}
	switch in.GetName() {
	case "empty":
		return nil, nil
	case "foreign":
		return nil, frame.ErrUnknownProfile
	case "panic":
		panic("in the model")
	case "crowd":
		found = slices.Repeat(found[:1], 5000)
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

func newRig(t *testing.T, historyBytes int, stopTimeout time.Duration) *rig {
	r := &rig{T: t, finder: &fakeFinder{entered: make(chan struct{}, 2), release: make(chan struct{})}, encoder: frame.NewEncoder(profile.Default())}
	model := Model{Finder: r.finder, ID: "fake", Profile: r.encoder.Profile(), Classes: []string{"airplane", "ship"}, DefaultMinScore: 0.3, LeastScore: 0.01}
	var err error
	r.service, err = New(Config{Model: model, HistoryBytes: historyBytes}, zap.NewNop(), prometheus.NewRegistry())
	r.must(err)
	s, err := server.Listen(server.Config{Listen: "127.0.0.1:0", MetricsListen: server.MetricsOff, StopTimeout: stopTimeout}, r.service, zap.NewNop(), prometheus.NewRegistry())
	r.must(err)
	r.stop = s.Start()
	r.client, err = client.ConnectDetector(t.Context(), s.Addr(), time.Minute)
	r.must(err)
	conn, err := client.Dial(s.Addr())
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

func (r *rig) frame(source string, epoch, sequence uint64, name string) []byte {
	encoded, err := r.encoder.Encode(raster.New(16, 16), frame.Header{Source: source, Epoch: epoch, Sequence: sequence, Name: name}, frame.Options{})
	r.must(err)
	data, err := frame.Marshal(encoded.Frame)
	r.must(err)
	return data
}

// send opens a stream and sends the frames, without waiting for answers.
func (r *rig) send(frames ...[]byte) sparsightv1.DetectorService_IngestClient {
	stream, err := r.raw.Ingest(r.Context())
	r.must(err)
	for _, data := range frames {
		r.must(stream.Send(&sparsightv1.IngestRequest{Frame: data}))
	}
	return stream
}

// ingest returns each frame's answer as a status code's name, or "repeat".
func (r *rig) ingest(frames ...[]byte) string {
	stream := r.send(frames...)
	var answers []string
	for i := range frames {
		answer, err := stream.Recv()
		r.must(err)
		if answer.GetIndex() != uint64(i) {
			r.Errorf("answer %d has index %d", i, answer.GetIndex())
		}
		text := codes.Code(answer.GetRefusal().GetCode()).String()
		if answer.GetRepeat() {
			text = "repeat-" + text
		}
		answers = append(answers, text)
	}
	r.must(stream.CloseSend())
	return strings.Join(answers, " ")
}

func (r *rig) subscribe(request *sparsightv1.SubscribeRequest) *client.Subscription {
	events, err := r.client.Subscribe(r.Context(), request)
	r.must(err)
	return events
}

// rest stops the service, and returns the events that were left as offset:what.
func (r *rig) rest(events *client.Subscription) string {
	go func() { _ = r.stop() }()
	var seen []string
	for {
		event, err := events.Next()
		if err != nil {
			r.equal(status.Code(err).String(), "Unavailable")
			return strings.Join(seen, " ")
		}
		what := fmt.Sprintf("%s/%d", event.GetResult().GetInfo().GetName(), len(event.GetResult().GetDetections()))
		if failure := event.GetFailure(); failure != nil {
			what = failure.GetInfo().GetName() + "/" + codes.Code(failure.GetRefusal().GetCode()).String()
		} else if gap := event.GetGap(); gap != nil {
			what = fmt.Sprintf("gap/%d", gap.GetMissed())
		}
		seen = append(seen, fmt.Sprintf("%d:%s", event.GetOffset(), what))
	}
}

func (r *rig) equal(got, want string) {
	r.Helper()
	if got != want {
		r.Errorf("got  %s\nwant %s", got, want)
	}
}

func fromOffset(offset uint64) *sparsightv1.SubscribeRequest {
	return &sparsightv1.SubscribeRequest{Start: &sparsightv1.SubscribeRequest_FromOffset{FromOffset: offset}}
}

func TestABadFrameCostsOnlyItself(t *testing.T) {
	r := newRig(t, 1<<20, time.Minute)
	events := r.subscribe(&sparsightv1.SubscribeRequest{})
	good := r.frame("a", 1, 1, "good")
	r.equal(r.ingest(good[:len(good)-1], nil, r.frame("a", 1, 2, "foreign"), r.frame("a", 1, 3, "panic"), good, r.frame("a", 1, 4, "empty")),
		"InvalidArgument InvalidArgument FailedPrecondition Internal OK OK")
	r.equal(r.rest(events), "1:/InvalidArgument 2:/InvalidArgument 3:foreign/FailedPrecondition 4:panic/Internal 5:good/2 6:empty/0")
}

func TestRepeatsAreDroppedButOtherFramesAreNot(t *testing.T) {
	r := newRig(t, 1<<20, time.Minute)
	events := r.subscribe(&sparsightv1.SubscribeRequest{})
	first, refused, file := r.frame("a", 1, 1, "first"), r.frame("a", 1, 2, "foreign"), r.frame("", 0, 0, "file")
	r.equal(r.ingest(first, refused, file), "OK FailedPrecondition OK")
	r.equal(r.ingest(first, refused, file, r.frame("a", 2, 1, "restart"), r.frame("b", 1, 1, "other"), r.frame("a", 1, 1, "clash")),
		"repeat-OK repeat-FailedPrecondition OK OK OK AlreadyExists")
	r.equal(r.rest(events), "1:first/2 2:foreign/FailedPrecondition 3:file/2 4:file/2 5:restart/2 6:other/2 7:clash/AlreadyExists")
	r.equal(fmt.Sprint(r.finder.calls.Load()), "6")
}

func TestARepeatThatOvertakesItsFirstIsPublishedOnce(t *testing.T) {
	r := newRig(t, 1<<20, time.Minute)
	events := r.subscribe(&sparsightv1.SubscribeRequest{})
	slow := r.frame("a", 1, 1, "slow")
	r.send(slow)
	r.send(slow)
	<-r.finder.entered
	<-r.finder.entered
	close(r.finder.release)
	r.equal(r.rest(events), "1:slow/2")
}

func TestRepeatsAreKnownForAWholeWindowInBoundedMemory(t *testing.T) {
	seen := newRepeats()
	settle := func(epoch, sequence uint64) bool {
		repeat, err := seen.settle(&sparsightv1.Frame{Epoch: epoch, Sequence: sequence}, nil)
		return repeat && err == nil
	}
	for sequence := range uint64(2 * wire.IngestWindow) {
		settle(1, sequence)
	}
	for epoch := range uint64(maxSenders - 1) {
		settle(2+epoch, 1)
	}
	if !settle(1, wire.IngestWindow) || settle(1, wire.IngestWindow-1) {
		t.Error("the sender's history is not exactly one window")
	}
	settle(1<<40, 1)
	if len(seen.senders) != maxSenders || !settle(3, 1) || settle(2, 1) {
		t.Error("the longest-silent sender was not the one forgotten")
	}
}

func TestSubscribeFiltersAndStartingPoints(t *testing.T) {
	r := newRig(t, 1<<20, time.Minute)
	r.ingest(r.frame("a", 1, 1, "old"))
	cases := map[*client.Subscription]string{}
	for request, want := range map[*sparsightv1.SubscribeRequest]string{
		{}:                            "2:x/2 3:y/2",
		{MinScore: new(float32(0))}:   "2:x/3 3:y/3",
		{MinScore: new(float32(0.9))}: "2:x/1 3:y/1",
		{MinScore: new(float32(1))}:   "2:x/0 3:y/0",
		{Sources: []string{"b"}}:      "3:y/2",
		{Classes: []string{"ship"}}:   "2:x/1 3:y/1",
		fromOffset(0):                 "1:old/2 2:x/2 3:y/2",
		fromOffset(2):                 "2:x/2 3:y/2",
		{Start: &sparsightv1.SubscribeRequest_FromStart{FromStart: true}}: "1:old/2 2:x/2 3:y/2",
	} {
		cases[r.subscribe(request)] = want
	}
	for request, want := range map[*sparsightv1.SubscribeRequest]codes.Code{
		{MinScore: new(float32(30))}:         codes.InvalidArgument,
		{MinScore: new(float32(math.NaN()))}: codes.InvalidArgument,
		{Classes: []string{"whale"}}:         codes.InvalidArgument,
		fromOffset(3):                        codes.OutOfRange,
	} {
		_, err := r.client.Subscribe(t.Context(), request)
		r.equal(status.Code(err).String(), want.String())
	}
	r.ingest(r.frame("a", 1, 2, "x"), r.frame("b", 1, 1, "y"))
	for events, want := range cases {
		r.equal(r.rest(events), want)
	}
}

func TestAFrozenSubscriberSlowsNobodyAndIsToldWhatItMissed(t *testing.T) {
	const frames = 400 // far more than gRPC's largest window holds
	r := newRig(t, 512<<10, time.Minute)
	frozen := r.subscribe(&sparsightv1.SubscribeRequest{})
	stream := r.send()
	for sequence := range uint64(frames) {
		r.must(stream.Send(&sparsightv1.IngestRequest{Frame: r.frame("a", 1, sequence, "crowd")}))
		_, err := stream.Recv()
		r.must(err)
	}
	var offset, missed uint64
	for offset < frames {
		event, err := frozen.Next()
		r.must(err)
		missed += event.GetGap().GetMissed()
		if offset += max(1, event.GetGap().GetMissed()); event.GetOffset() != offset {
			t.Fatalf("offset %d came where %d was due", event.GetOffset(), offset)
		}
	}
	if missed == 0 {
		t.Error("the log kept more than its budget")
	}
	r.equal(r.rest(r.subscribe(fromOffset(1))), "397:gap/397 398:crowd/5000 399:crowd/5000 400:crowd/5000")
}

func TestDetectAnswersItsCallerAlone(t *testing.T) {
	r := newRig(t, 1<<20, time.Minute)
	events := r.subscribe(&sparsightv1.SubscribeRequest{})
	data := r.frame("a", 1, 1, "one")
	result, err := r.client.Detect(t.Context(), &sparsightv1.DetectRequest{Frame: data, MinScore: new(float32(0.7))})
	r.must(err)
	if found := result.GetDetections(); len(found) != 1 || found[0].GetClassName() != "airplane" || int(result.GetInfo().GetSizeBytes()) != len(data) {
		t.Errorf("got %v", result)
	}
	_, err = r.client.Detect(t.Context(), &sparsightv1.DetectRequest{Frame: r.frame("a", 1, 2, "foreign")})
	r.equal(fmt.Sprint(status.Code(err), " ", err), "FailedPrecondition foreign: unknown sensing profile")
	r.equal(r.rest(events), "")
}

func TestStopFinishesTheFrameInHandAndLeavesTheRestWithTheSender(t *testing.T) {
	r := newRig(t, 1<<20, time.Hour)
	events := r.subscribe(&sparsightv1.SubscribeRequest{})
	stream := r.send(r.frame("a", 1, 1, "slow"), r.frame("a", 1, 2, "later"))
	<-r.finder.entered
	context.AfterFunc(r.service.stopping, func() { close(r.finder.release) })
	r.equal(r.rest(events), "1:slow/2")
	_, err := stream.Recv()
	r.must(err)
	_, err = stream.Recv()
	r.equal(status.Code(err).String(), "Unavailable")
	r.must(r.stop())
}

func TestStopReportsAFrameThatOutlastsIt(t *testing.T) {
	r := newRig(t, 1<<20, 20*time.Millisecond)
	stream := r.send(r.frame("a", 1, 1, "slow"))
	<-r.finder.entered
	r.equal(fmt.Sprint(r.stop()), "stopped with frames unfinished: 1")
	if answer, err := stream.Recv(); err == nil || errors.Is(err, io.EOF) {
		t.Errorf("the frame was answered: %v, %v", answer, err)
	}
}
