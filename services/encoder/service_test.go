package encoder

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sparsight/sparsight/pkg/client"
	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/profile"
	"github.com/sparsight/sparsight/pkg/raster"
	"github.com/sparsight/sparsight/pkg/scene"
	"github.com/sparsight/sparsight/pkg/server"
	"github.com/sparsight/sparsight/pkg/wire"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

// scriptedDetector hands each Ingest stream to the test, which ends it through done.
type scriptedDetector struct {
	sparsightv1.UnimplementedDetectorServiceServer
	links chan link
}

type link struct {
	sparsightv1.DetectorService_IngestServer
	done chan struct{}
}

func (d scriptedDetector) Ingest(stream sparsightv1.DetectorService_IngestServer) error {
	if err := stream.SendHeader(nil); err != nil {
		return err
	}
	l := link{stream, make(chan struct{})}
	select {
	case d.links <- l:
	case <-stream.Context().Done():
	}
	select {
	case <-l.done:
	case <-stream.Context().Done():
	}
	return status.Error(codes.Unavailable, "cut")
}

type rig struct {
	*testing.T
	service *Service
	links   chan link
	client  *client.Encoder
	raw     sparsightv1.EncoderServiceClient
	logs    *observer.ObservedLogs
	stop    func() error
}

func newRig(t *testing.T, queueFrames, queueBytes int, stopTimeout time.Duration) *rig {
	r := &rig{T: t, links: make(chan link)}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	r.must(err)
	ground := grpc.NewServer()
	sparsightv1.RegisterDetectorServiceServer(ground, scriptedDetector{links: r.links})
	go func() { _ = ground.Serve(listener) }()
	t.Cleanup(ground.Stop)

	core, logs := observer.New(zap.InfoLevel)
	r.logs = logs
	r.service, err = New(Config{
		Detector: listener.Addr().String(), Source: "drone", Profile: profile.Default(), Workers: 2, QueueFrames: queueFrames, QueueBytes: queueBytes,
	}, zap.New(core), prometheus.NewRegistry())
	r.must(err)
	s, err := server.Listen(server.Config{Listen: "127.0.0.1:0", MetricsListen: server.MetricsOff, StopTimeout: stopTimeout}, r.service, zap.New(core), prometheus.NewRegistry())
	r.must(err)
	r.stop = s.Start()
	r.client, err = client.ConnectEncoder(t.Context(), s.Addr(), time.Minute)
	r.must(err)
	conn, err := client.Dial(s.Addr())
	r.must(err)
	r.raw = sparsightv1.NewEncoderServiceClient(conn)
	t.Cleanup(func() { _, _, _ = conn.Close(), r.client.Close(), r.stop() })
	return r
}

func roomyRig(t *testing.T) *rig { return newRig(t, 1000, 1<<20, time.Millisecond) }

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func tiny(name string) *sparsightv1.EncodeRequest {
	return &sparsightv1.EncodeRequest{Name: name, Image: make([]byte, 64), Layout: &sparsightv1.PixelLayout{Width: 8, Height: 8, Format: sparsightv1.PixelFormat_PIXEL_FORMAT_GRAY}}
}

func (r *rig) encode(request *sparsightv1.EncodeRequest) *sparsightv1.EncodeResponse {
	r.Helper()
	response, err := r.client.Encode(r.Context(), request)
	r.must(err)
	return response
}

func (r *rig) frame(request *sparsightv1.EncodeRequest) *sparsightv1.Frame {
	r.Helper()
	request.ReturnFrame = true
	f, err := frame.Unmarshal(r.encode(request).GetFrame())
	r.must(err)
	return f
}

func (r *rig) receive(l link) *sparsightv1.Frame {
	r.Helper()
	request, err := l.Recv()
	r.must(err)
	f, err := frame.Unmarshal(request.GetFrame())
	r.must(err)
	return f
}

func (r *rig) wantStatus(err error, code codes.Code, text string) {
	r.Helper()
	if status.Code(err) != code || !strings.Contains(status.Convert(err).Message(), text) {
		r.Errorf("got %v, want %v with %q", err, code, text)
	}
}

func TestAFileAndPaddedCameraPixelsGiveTheSameMeasurements(t *testing.T) {
	r := roomyRig(t)
	const width, height, stride = 600, 500, 4*600 + 64 // large enough for the client to stream
	image := scene.Draw(0, width, height).Image
	file, err := image.PNG()
	r.must(err)
	bgra := bytes.Repeat([]byte{0xAA}, stride*height)
	for y := range height {
		for x := range width {
			from, to := image.Row(y)[3*x:], bgra[y*stride+4*x:]
			to[0], to[1], to[2] = from[2], from[1], from[0]
		}
	}
	stamp := timestamppb.New(time.Date(2025, 3, 1, 12, 0, 0, 5, time.UTC))
	place := &sparsightv1.Georeference{Epsg: 32633, Transform: []float64{500000, 0.5, 0, 4e6, 0, -0.5}}
	fromFile := r.frame(&sparsightv1.EncodeRequest{Image: file})
	fromCamera := r.frame(&sparsightv1.EncodeRequest{
		Image: bgra, Name: "camera", CaptureTime: stamp, Georeference: place,
		Layout: &sparsightv1.PixelLayout{Width: width, Height: height, Stride: stride, Format: sparsightv1.PixelFormat_PIXEL_FORMAT_BGRA},
	})
	if !slices.EqualFunc(fromFile.GetChunks(), fromCamera.GetChunks(), bytes.Equal) {
		t.Error("the chunks differ")
	}
	if fromCamera.GetName() != "camera" || fromCamera.GetSource() != "drone" || fromCamera.GetSequence() != 2 ||
		!proto.Equal(fromCamera.GetCaptureTime(), stamp) || !proto.Equal(fromCamera.GetGeoreference(), place) {
		t.Errorf("the header is %v", wire.Info(fromCamera, 0))
	}
	if other := roomyRig(t).frame(tiny("")); other.GetEpoch() == fromFile.GetEpoch() {
		t.Error("two starts share an epoch")
	}

	thrifty := r.encode(&sparsightv1.EncodeRequest{Image: file, ReturnFrame: true, Sampling: &sparsightv1.Sampling{Sampler: "uniform", Rate: 0.125, BitsPerPixel: 0.05}})
	if bpp := 8 * float64(len(thrifty.GetFrame())) / (width * height); bpp > 0.05 || bpp != thrifty.GetBitsPerPixel() || math.Abs(thrifty.GetRate()-0.125) > 0.01 {
		t.Errorf("%v bpp was reported as %v at rate %v", bpp, thrifty.GetBitsPerPixel(), thrifty.GetRate())
	}
}

func TestBadRequestsAreNamedAndNeverQueued(t *testing.T) {
	r := roomyRig(t)
	file, err := raster.New(32, 32).PNG()
	r.must(err)
	for name, spoil := range map[string]func(*sparsightv1.EncodeRequest){
		"empty":      func(q *sparsightv1.EncodeRequest) { q.Image, q.Layout = nil, nil },
		"cut short":  func(q *sparsightv1.EncodeRequest) { q.Image, q.Layout = file[:len(file)/2], nil },
		"few pixels": func(q *sparsightv1.EncodeRequest) { q.Image = q.Image[:63] },
		"huge":       func(q *sparsightv1.EncodeRequest) { q.Layout.Width, q.Layout.Height = math.MaxUint32, math.MaxUint32 },
		"stride":     func(q *sparsightv1.EncodeRequest) { q.Layout.Stride = 7 },
		"no format":  func(q *sparsightv1.EncodeRequest) { q.Layout.Format = 0 },
		"sampler":    func(q *sparsightv1.EncodeRequest) { q.Sampling = &sparsightv1.Sampling{Sampler: "best"} },
		"rate":       func(q *sparsightv1.EncodeRequest) { q.Sampling = &sparsightv1.Sampling{Rate: math.NaN()} },
		"bpp":        func(q *sparsightv1.EncodeRequest) { q.Sampling = &sparsightv1.Sampling{BitsPerPixel: -1} },
		"time":       func(q *sparsightv1.EncodeRequest) { q.CaptureTime = &timestamppb.Timestamp{Seconds: 1.7e12} },
		"georeference": func(q *sparsightv1.EncodeRequest) {
			q.Georeference = &sparsightv1.Georeference{Epsg: 4326, Transform: []float64{1}}
		},
		"long name": func(q *sparsightv1.EncodeRequest) { q.Name += strings.Repeat("x", 1<<20) },
	} {
		request := tiny(name)
		spoil(request)
		_, err := r.raw.Encode(t.Context(), request)
		r.wantStatus(err, codes.InvalidArgument, name)
	}

	type part = sparsightv1.EncodeStreamRequest
	for want, parts := range map[string][]*part{
		"first message":  {},
		"needs a":        {{Data: file}},
		"the limit is":   {{Request: tiny(""), SizeBytes: 1 << 60}},
		"after 64 of 65": {{Request: tiny(""), SizeBytes: 65}},
		"more data":      {{Request: tiny(""), SizeBytes: 64}, {Data: []byte{1}}},
		"only the first": {{Request: tiny(""), SizeBytes: 128}, {Request: tiny("")}},
	} {
		stream, err := r.raw.EncodeStream(t.Context())
		r.must(err)
		for _, p := range parts {
			r.must(stream.Send(p))
		}
		_, err = stream.CloseAndRecv()
		r.wantStatus(err, codes.InvalidArgument, want)
	}
	if frames, _ := r.service.queue.size(); frames != 0 {
		t.Errorf("%d frames were queued", frames)
	}
}

func TestAFullQueueRefusesUntilTheDetectorAnswers(t *testing.T) {
	name := strings.Repeat("n", 200) // so that two frames fit in 600 bytes, and three do not
	for _, r := range []*rig{newRig(t, 2, 1<<20, time.Millisecond), newRig(t, 1000, 600, time.Millisecond)} {
		r.encode(tiny(name))
		if got := r.encode(tiny(name)).GetQueuedFrames(); got != 2 {
			t.Errorf("%d frames are queued", got)
		}
		_, err := r.raw.Encode(t.Context(), tiny(name))
		r.wantStatus(err, codes.ResourceExhausted, "the queue is full")
		l := <-r.links
		r.receive(l)
		r.must(l.Send(&sparsightv1.IngestResponse{}))
		r.encode(tiny(name))
	}
}

func TestEveryFrameIsAnsweredOnceWhereverTheLinkBreaks(t *testing.T) {
	const callers, each = 4, 25
	r := newRig(t, 16, 1<<20, time.Minute)
	var group sync.WaitGroup
	for caller := range callers {
		group.Go(func() {
			for i := range each {
				if _, err := r.client.Encode(t.Context(), tiny(fmt.Sprint(caller, "-", i))); err != nil {
					t.Error(err)
				}
			}
		})
	}
	random, answered := rand.New(rand.NewPCG(1, 2)), map[string]int{}
	for len(answered) < callers*each {
		l := <-r.links
		for index := range min(random.IntN(40), callers*each-len(answered)) {
			answered[r.receive(l).GetName()]++
			r.must(l.Send(&sparsightv1.IngestResponse{Index: uint64(index)}))
		}
		if len(answered) < callers*each {
			r.receive(l) // Taken but never answered.
		}
		close(l.done)
	}
	group.Wait()
	for name, times := range answered {
		if times != 1 {
			t.Errorf("%s was answered %d times", name, times)
		}
	}
	r.must(r.stop())
}

func TestARefusedFrameIsReportedAndBlocksNothing(t *testing.T) {
	r := newRig(t, 16, 1<<20, time.Hour)
	r.encode(tiny("refused"))
	r.encode(tiny("fine"))
	stopped := make(chan error)
	go func() { stopped <- r.stop() }()
	l := <-r.links
	r.receive(l)
	r.must(l.Send(&sparsightv1.IngestResponse{Refusal: &sparsightv1.Refusal{Code: uint32(codes.FailedPrecondition), Message: "no such profile"}}))
	r.receive(l)
	r.must(l.Send(&sparsightv1.IngestResponse{Index: 1}))
	r.must(<-stopped)
	refused, delivered := testutil.ToFloat64(r.service.metrics.refused), testutil.ToFloat64(r.service.metrics.delivered)
	if logged := r.logs.FilterField(zap.String("reason", "no such profile")).Len(); refused != 1 || delivered != 1 || logged != 1 {
		t.Errorf("%v refused, %v delivered, %d logged", refused, delivered, logged)
	}
}

func TestAnAnswerOutOfTurnFreesNothing(t *testing.T) {
	r := roomyRig(t)
	r.encode(tiny("kept"))
	l := <-r.links
	r.receive(l)
	r.must(l.Send(&sparsightv1.IngestResponse{Index: 5}))
	if name := r.receive(<-r.links).GetName(); name != "kept" {
		t.Errorf("%q came again", name)
	}
}

func TestStopNamesEachFrameThatItLeaves(t *testing.T) {
	r := roomyRig(t)
	infos := []*sparsightv1.FrameInfo{r.encode(tiny("a")).GetInfo(), r.encode(tiny("b")).GetInfo()}
	if err := r.stop(); err == nil || !strings.HasSuffix(err.Error(), "never acknowledged: 2") {
		t.Errorf("got %v", err)
	}
	for _, info := range infos {
		if r.logs.FilterLevelExact(zap.ErrorLevel).FilterField(wire.LogFrame(info)).Len() != 1 {
			t.Errorf("no error names %q", info.GetName())
		}
	}
}

func TestTheQueueHoldsBackWhatLiesBeyondTheWindow(t *testing.T) {
	q := newQueue(10, 10)
	for i := range byte(3) {
		if _, err := q.push(queued{data: []byte{i}}); err != nil {
			t.Fatal(err)
		}
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := q.await(ended, 2, 2); err == nil {
		t.Error("a third frame passed a window of two")
	}
	q.removeOldest()
	if got, err := q.await(ended, 2, 2); err != nil || got.data[0] != 2 {
		t.Errorf("got %v, %v", got, err)
	}
}
