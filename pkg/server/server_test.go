package server

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/sparsight/sparsight/pkg/client"
	"github.com/sparsight/sparsight/pkg/identity"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

// fakeService reads each call to its end, and holds it until released.
type fakeService struct {
	sparsightv1.UnimplementedEncoderServiceServer
	gate             *Gate
	entered, release chan struct{}
	drainErr         error
}

func newFake(limit Limit) *fakeService {
	return &fakeService{gate: NewGate(limit), entered: make(chan struct{}, 16), release: make(chan struct{})}
}

func (f *fakeService) API() API {
	return API{Description: &sparsightv1.EncoderService_ServiceDesc, UnfinishedBytes: unfinishedLimit, Gates: map[string]*Gate{
		sparsightv1.EncoderService_Encode_FullMethodName:       f.gate,
		sparsightv1.EncoderService_EncodeStream_FullMethodName: f.gate,
	}}
}
func (f *fakeService) Run(ctx context.Context) error { <-ctx.Done(); return nil }
func (f *fakeService) Drain(context.Context) error   { return f.drainErr }

func (f *fakeService) Encode(_ context.Context, request *sparsightv1.EncodeRequest) (*sparsightv1.EncodeResponse, error) {
	if request.GetName() == "panic" {
		panic("secret detail")
	}
	f.entered <- struct{}{}
	<-f.release
	return &sparsightv1.EncodeResponse{}, nil
}

func (f *fakeService) EncodeStream(stream sparsightv1.EncoderService_EncodeStreamServer) error {
	f.entered <- struct{}{}
	for {
		if _, err := stream.Recv(); errors.Is(err, io.EOF) {
			<-f.release
			return cmp.Or(stream.Context().Err(), stream.SendAndClose(&sparsightv1.EncodeStreamResponse{}))
		} else if err != nil {
			return err
		}
	}
}

type running struct {
	*Server
	conn   *grpc.ClientConn
	client sparsightv1.EncoderServiceClient
	stop   func() error
}

func start(t *testing.T, config Config, service Service) running {
	t.Helper()
	config.Listen = "127.0.0.1:0"
	config.DefaultMetricsListen = cmp.Or(config.DefaultMetricsListen, "127.0.0.1:0")
	s, err := Listen(config, service, zap.NewNop(), NewRegistry())
	if err != nil {
		t.Fatal(err)
	}
	stop := s.Start()
	conn, err := grpc.NewClient(s.Addr(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close(); _ = stop() })
	return running{s, conn, sparsightv1.NewEncoderServiceClient(conn), stop}
}

func TestPanicFailsOneCallAndIsCounted(t *testing.T) {
	fake := newFake(Limit{Running: 1})
	close(fake.release)
	s := start(t, Config{}, fake)
	_, err := s.client.Encode(t.Context(), &sparsightv1.EncodeRequest{Name: "panic"})
	if status.Code(err) != codes.Internal || strings.Contains(err.Error(), "secret") {
		t.Errorf("got %v, want INTERNAL without the panic's value", err)
	}
	if _, err := s.client.Encode(t.Context(), &sparsightv1.EncodeRequest{}); err != nil {
		t.Errorf("the next call: %v", err)
	}
	response, err := http.Get("http://" + s.MetricsAddr() + "/metrics")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	if want := `grpc_server_handled_total{grpc_code="Internal",grpc_method="Encode",grpc_service="sparsight.v1.EncoderService",grpc_type="unary"} 1`; !strings.Contains(string(body), want) {
		t.Errorf("the metrics lack %s", want)
	}
}

func TestGateQueuesSomeCallsAndRefusesTheRest(t *testing.T) {
	fake := newFake(Limit{Running: 2, Waiting: 3})
	s := start(t, Config{}, fake)
	results := make(chan error)
	for range 7 {
		go func() {
			_, err := s.client.Encode(t.Context(), &sparsightv1.EncodeRequest{})
			results <- err
		}()
	}
	for range 2 {
		<-fake.entered
		if err := <-results; status.Code(err) != codes.ResourceExhausted {
			t.Errorf("got %v, want RESOURCE_EXHAUSTED", err)
		}
	}
	if extra := len(fake.entered); extra > 0 {
		t.Errorf("%d calls ran beyond the limit", extra)
	}
	close(fake.release)
	for range 5 {
		if err := <-results; err != nil {
			t.Error(err)
		}
	}
}

func TestStalledClientLosesItsTurn(t *testing.T) {
	s := start(t, Config{}, newFake(Limit{Running: 1, Patience: 50 * time.Millisecond}))
	stream, err := s.client.EncodeStream(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if err := stream.RecvMsg(&sparsightv1.EncodeStreamResponse{}); status.Code(err) != codes.DeadlineExceeded {
		t.Errorf("got %v, want DEADLINE_EXCEEDED", err)
	}
}

func TestStopFinishesCallsAndEndsHealthWatches(t *testing.T) {
	fake := newFake(Limit{Running: 1})
	s := start(t, Config{StopTimeout: time.Hour}, fake)
	watch, err := grpc_health_v1.NewHealthClient(s.conn).Watch(t.Context(), &grpc_health_v1.HealthCheckRequest{})
	if err != nil {
		t.Fatal(err)
	}
	if first, err := watch.Recv(); first.GetStatus() != grpc_health_v1.HealthCheckResponse_SERVING {
		t.Fatalf("health is %v, %v", first, err)
	}
	go func() {
		<-fake.entered
		go func() { _ = s.stop() }()
		_, _ = watch.Recv()
		close(fake.release)
	}()
	if _, err := s.client.Encode(t.Context(), &sparsightv1.EncodeRequest{}); err != nil {
		t.Errorf("the call in hand: %v", err)
	}
	if err := s.stop(); err != nil {
		t.Error(err)
	}
}

func TestStopCutsStuckCallsAndReportsWhatWasLeft(t *testing.T) {
	fake := newFake(Limit{Running: 1})
	fake.drainErr = errors.New("one left")
	s := start(t, Config{StopTimeout: 50 * time.Millisecond}, fake)
	if _, err := s.client.EncodeStream(t.Context()); err != nil {
		t.Fatal(err)
	}
	<-fake.entered
	if err := s.stop(); !errors.Is(err, fake.drainErr) {
		t.Errorf("got %v, want the drain's error", err)
	}
}

func TestOnlyTheDefaultMetricsPortGivesWay(t *testing.T) {
	taken := start(t, Config{}, newFake(Limit{})).MetricsAddr()
	second := start(t, Config{DefaultMetricsListen: taken}, newFake(Limit{})).MetricsAddr()
	if second == taken || !strings.HasPrefix(second, "127.0.0.1:") {
		t.Errorf("the second server's metrics are at %s, the first's at %s", second, taken)
	}
	if _, err := Listen(Config{Listen: "127.0.0.1:0", MetricsListen: taken}, newFake(Limit{}), zap.NewNop(), NewRegistry()); err == nil {
		t.Error("a taken address that was asked for gave no error")
	}
}

func TestBeyondLoopbackNeedsTLS(t *testing.T) {
	for _, address := range []string{":7410", "0.0.0.0:7410", "[::]:7410", "192.0.2.1:7410", "ground.example:7410"} {
		for _, err := range []error{
			Config{Listen: address}.Check(""), Config{Listen: "localhost:0", MetricsListen: address}.Check(""),
			Config{Listen: address, Identity: &identity.Identity{}, PlainLocal: true}.Check(""), client.Target{Address: "192.0.2.1:7420"}.Check(),
		} {
			if err == nil || !strings.Contains(err.Error(), "needs mutual TLS") {
				t.Errorf("%s gave %v", address, err)
			}
		}
	}
}
