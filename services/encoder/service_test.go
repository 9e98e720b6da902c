package encoder

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"path/filepath"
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
	"github.com/sparsight/sparsight/pkg/sampler"
	"github.com/sparsight/sparsight/pkg/scene"
	"github.com/sparsight/sparsight/pkg/server"
	"github.com/sparsight/sparsight/pkg/spool"
	"github.com/sparsight/sparsight/pkg/wire"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

// scriptedDetector hands each Ingest stream to the test, which ends it through done.
type scriptedDetector struct {
	sparsightv1.UnimplementedDetectorServiceServer
	links chan *link
}

type link struct {
	sparsightv1.DetectorService_IngestServer
	done chan struct{}
	// received counts the requests read.
	received uint64
	partial  map[uint64][]byte
}

func (d scriptedDetector) Ingest(stream sparsightv1.DetectorService_IngestServer) error {
	l := &link{DetectorService_IngestServer: stream, done: make(chan struct{}), partial: map[uint64][]byte{}}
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
	links   chan *link
	client  *client.Encoder
	raw     sparsightv1.EncoderServiceClient
	logs    *observer.ObservedLogs
	stop    func() error
	folder  string
}

func newRig(t *testing.T, change func(*Config)) *rig {
	r := &rig{T: t, links: make(chan *link), folder: t.TempDir()}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	r.must(err)
	ground := grpc.NewServer()
	sparsightv1.RegisterDetectorServiceServer(ground, scriptedDetector{links: r.links})
	go func() { _ = ground.Serve(listener) }()
	t.Cleanup(ground.Stop)

	core, logs := observer.New(zap.InfoLevel)
	r.logs = logs
	config := Config{
		Detector: client.Target{Address: listener.Addr().String()}, Source: "drone", Kit: sampler.Kit{Profile: profile.Default()}, Workers: 2,
		Folder: r.folder, Spool: spool.Limits{Frames: 1000, Bytes: 1 << 20},
	}
	change(&config)
	r.service, err = New(config, zap.New(core), prometheus.NewRegistry())
	r.must(err)
	s, err := server.Listen(server.Config{Listen: "127.0.0.1:0", MetricsListen: server.MetricsOff, StopTimeout: 50 * time.Millisecond}, r.service, zap.New(core), prometheus.NewRegistry())
	r.must(err)
	r.stop = s.Start()
	r.client, err = client.ConnectEncoder(t.Context(), client.Target{Address: s.Addr()}, time.Minute)
	r.must(err)
	conn, err := client.Target{Address: s.Addr()}.Dial("")
	r.must(err)
	r.raw = sparsightv1.NewEncoderServiceClient(conn)
	t.Cleanup(func() { _, _, _, _ = conn.Close(), r.client.Close(), r.stop(), r.service.Close() })
	return r
}

func roomyRig(t *testing.T) *rig { return newRig(t, func(*Config) {}) }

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

// accept takes the next stream, and answers its first report.
func (r *rig) accept(resume *sparsightv1.Resume) *link {
	l := <-r.links
	if r.read(l).GetReport().GetSpoolId() == 0 {
		r.Error("the stream did not begin with a report")
	}
	r.must(l.Send(&sparsightv1.IngestResponse{Received: 1, Resume: resume}))
	return l
}

func (r *rig) read(l *link) *sparsightv1.IngestRequest {
	r.Helper()
	request, err := l.Recv()
	r.must(err)
	l.received++
	return request
}

func (r *rig) acknowledge(l *link) { r.must(l.Send(&sparsightv1.IngestResponse{Received: l.received})) }

// receive reads to the end of the next frame, which it leaves unanswered.
func (r *rig) receive(l *link) *sparsightv1.Frame {
	r.Helper()
	for {
		request := r.read(l)
		data := request.GetFrame()
		if part := request.GetPart(); part != nil {
			if data = slices.Concat(l.partial[part.GetDigest()], part.GetData()); len(data) < int(part.GetSizeBytes()) {
				l.partial[part.GetDigest()] = data
				r.acknowledge(l)
				continue
			}
		}
		if data != nil {
			f, err := frame.Unmarshal(data)
			r.must(err)
			return f
		}
	}
}

func (r *rig) wantNames(l *link, names ...string) {
	r.Helper()
	for _, want := range names {
		if got := r.receive(l).GetName(); got != want {
			r.Errorf("%q came where %q was due", got, want)
		}
	}
}

// large is an image whose frame takes many parts.
func large(name string) *sparsightv1.EncodeRequest {
	request := tiny(name)
	request.Image, request.Layout.Width, request.Layout.Height = make([]byte, 512*512), 512, 512
	request.Sampling = &sparsightv1.Sampling{Sampler: "uniform", Rate: 1}
	_, _ = rand.NewChaCha8([32]byte{}).Read(request.Image)
	return request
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
	if frames := r.service.spool.State().Frames; frames != 0 {
		t.Errorf("%d frames were queued", frames)
	}
}

func TestAFullSpoolRefusesUntilTheDetectorAnswers(t *testing.T) {
	name := strings.Repeat("n", 200) // so that two frames fit in 600 bytes, and three do not
	for _, limits := range []spool.Limits{{Frames: 2, Bytes: 1 << 20}, {Frames: 1000, Bytes: 600}} {
		r := newRig(t, func(c *Config) { c.Spool = limits })
		r.encode(tiny(name))
		if got := r.encode(tiny(name)).GetQueuedFrames(); got != 2 {
			t.Errorf("%d frames are queued", got)
		}
		_, err := r.raw.Encode(t.Context(), tiny(name))
		r.wantStatus(err, codes.ResourceExhausted, "the spool is full")
		l := r.accept(nil)
		r.receive(l)
		r.acknowledge(l)
		r.encode(tiny(name))
	}
}

func TestEveryFrameIsAnsweredOnceWhereverTheLinkBreaks(t *testing.T) {
	const callers, each = 4, 25
	r := newRig(t, func(c *Config) { c.Spool.Frames = 16 })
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
		l := r.accept(nil)
		for range min(random.IntN(40), callers*each-len(answered)) {
			answered[r.receive(l).GetName()]++
			r.acknowledge(l)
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

func TestARefusedFrameIsKeptAndBlocksNothing(t *testing.T) {
	r := newRig(t, func(c *Config) { c.Spool.Frames = 1 })
	r.encode(tiny("refused"))
	l := r.accept(nil)
	r.receive(l)
	r.must(l.Send(&sparsightv1.IngestResponse{Received: 2, Refusals: []*sparsightv1.RefusedFrame{{Index: 1, Refusal: &sparsightv1.Refusal{Message: "too new"}}}}))
	r.encode(tiny("fine"))
	r.wantNames(l, "fine")
	kept, _ := filepath.Glob(filepath.Join(r.folder, "set-aside", "*.sps"))
	if logged := r.logs.FilterField(zap.String("reason", "too new")).Len(); testutil.ToFloat64(r.service.metrics.refused) != 1 || logged != 1 || len(kept) != 1 {
		t.Fatalf("%d logged, and %v kept", logged, kept)
	}
	if f, err := frame.ReadFile(kept[0]); f.GetName() != "refused" {
		t.Error(err)
	}
}

func TestAnAnswerOutOfTurnFreesNothing(t *testing.T) {
	r := roomyRig(t)
	r.encode(tiny("kept"))
	l := r.accept(nil)
	r.receive(l)
	r.must(l.Send(&sparsightv1.IngestResponse{Received: 5}))
	r.wantNames(r.accept(nil), "kept")
}

func TestARetriedCallIsOneFrame(t *testing.T) {
	r := newRig(t, func(c *Config) { c.Spool.Frames, c.LinkRate = 1, 64000 })
	request := large("once")
	request.RequestId, request.ReturnFrame = "id", true
	first, again := r.encode(request), r.encode(request)
	if first.GetRepeat() || !again.GetRepeat() || !proto.Equal(first.GetInfo(), again.GetInfo()) || again.GetQueuedFrames() != 1 || !bytes.Equal(first.GetFrame(), again.GetFrame()) {
		t.Errorf("got %v, then %v with %d bytes", first.GetInfo(), again.GetInfo(), len(again.GetFrame()))
	}
	request.Image[0]++
	_, err := r.client.Encode(t.Context(), request)
	r.wantStatus(err, codes.AlreadyExists, "other content")
}

func TestAnUrgentFrameInterruptsAndTheNewestCanGoFirst(t *testing.T) {
	r := newRig(t, func(c *Config) { c.NewestFirst = true })
	r.encode(tiny("oldest"))
	r.encode(large("begun"))
	l := r.accept(nil)
	part := r.read(l).GetPart()
	l.partial[part.GetDigest()] = part.GetData()
	urgent := tiny("urgent")
	urgent.Urgent = true
	r.encode(urgent)
	r.encode(tiny("newest"))
	r.wantNames(l, "urgent", "begun", "newest", "oldest")
}

func TestAStreamResumesWhereTheDetectorSays(t *testing.T) {
	r := roomyRig(t)
	var frames [][]byte
	for _, request := range []*sparsightv1.EncodeRequest{tiny("stored"), tiny("unsent"), large("unfinished")} {
		request.ReturnFrame = true
		frames = append(frames, r.encode(request).GetFrame())
	}
	l := r.accept(&sparsightv1.Resume{Stored: []uint64{wire.Digest(frames[0])}, Unfinished: []*sparsightv1.Part{{Digest: wire.Digest(frames[2]), Offset: 9000}}})
	l.partial[wire.Digest(frames[2])] = frames[2][:9000]
	r.wantNames(l, "unfinished", "unsent")
}

func TestASlowLinkLowersQualityAndRefusesNoImage(t *testing.T) {
	r := newRig(t, func(c *Config) { c.LinkRate = 64000 })
	var sizes []uint32
	for range 6 {
		sizes = append(sizes, r.encode(large("")).GetInfo().GetSizeBytes())
		// They are a burst, however slow this machine is.
		r.service.budget.mu.Lock()
		r.service.budget.last = time.Time{}
		r.service.budget.mu.Unlock()
	}
	if sizes[0] > 16000 || sizes[1] >= sizes[0] || sizes[5] > sizes[0]/4 {
		t.Errorf("the sizes are %v", sizes)
	}
	crawling := newRig(t, func(c *Config) { c.LinkRate = 1000 })
	for range 5 {
		crawling.encode(tiny(strings.Repeat("n", 250)))
	}
}

func TestTheBudgetFillsTheLinkAndKeepsTheBacklogShort(t *testing.T) {
	const perSecond = 10000
	for _, interval := range []float64{0.1, 1, 5} {
		b, now := budget{bytesPerSecond: perSecond}, time.Unix(1, 0)
		var backlog, sent float64
		for i := range 2000 {
			size := float64(b.bytes(now, int64(backlog), 1))
			backlog, now = backlog+size, now.Add(time.Duration(interval*float64(time.Second)))
			if outage := i >= 100 && i < 200; !outage {
				backlog = max(0, backlog-interval*perSecond)
			}
			if i >= 1000 {
				if sent += size; backlog > horizon*perSecond {
					t.Fatalf("with a frame every %v s, the backlog is %v bytes", interval, backlog)
				}
			}
		}
		if share := sent / (1000 * interval * perSecond); share < 0.85 || share > 1.01 {
			t.Errorf("with a frame every %v s, frames take %v of the link", interval, share)
		}
	}
}
