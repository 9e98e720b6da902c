//go:build linux

package faults

import (
	"context"
	"crypto/tls"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/sparsight/sparsight/pkg/client"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

// holding is a client that shows a certificate whatever the server asks for, and checks nothing, so that any refusal is the server's.
func (s *site) holding(folder string) *tls.Config {
	var certificate tls.Certificate
	if folder != "" {
		var err error
		certificate, err = tls.LoadX509KeyPair(s.path(folder, "tls.crt"), s.path(folder, "tls.key"))
		s.must(err)
	}
	return &tls.Config{InsecureSkipVerify: true, GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &certificate, nil }}
}

// allowed lists the calls that get through.
func (s *site) allowed(security credentials.TransportCredentials, config *tls.Config, encoder, detector *process) string {
	ctx, cancel := context.WithTimeout(s.Context(), patience)
	defer cancel()
	dial := func(p *process) *grpc.ClientConn {
		conn, err := grpc.NewClient(p.Address, grpc.WithTransportCredentials(security))
		s.must(err)
		s.Cleanup(func() { _ = conn.Close() })
		return conn
	}
	var passed []string
	note := func(name string, err error) {
		if code := status.Code(err); code != codes.Unavailable && code != codes.PermissionDenied {
			passed = append(passed, name)
		}
	}
	edge, ground := sparsightv1.NewEncoderServiceClient(dial(encoder)), sparsightv1.NewDetectorServiceClient(dial(detector))
	_, err := edge.Encode(ctx, &sparsightv1.EncodeRequest{})
	note("Encode", err)
	parts, err := edge.EncodeStream(ctx)
	if err == nil {
		_, err = parts.CloseAndRecv()
	}
	note("EncodeStream", err)
	frames, err := ground.Ingest(ctx)
	if err == nil {
		_ = frames.CloseSend()
		_, err = frames.Recv()
	}
	note("Ingest", err)
	events, err := ground.Subscribe(ctx, &sparsightv1.SubscribeRequest{Classes: []string{"whale"}})
	if err == nil {
		_, err = events.Recv()
	}
	note("Subscribe", err)
	_, err = ground.Detect(ctx, &sparsightv1.DetectRequest{})
	note("Detect", err)
	_, err = ground.GetModel(ctx, &sparsightv1.GetModelRequest{})
	note("GetModel", err)
	_, err = ground.Replay(ctx, &sparsightv1.ReplayRequest{})
	note("Replay", err)
	web := http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
	if response, err := web.Get("https://" + detector.Metrics + "/metrics"); err == nil {
		passed = append(passed, "metrics")
		_ = response.Body.Close()
	}
	return strings.Join(passed, " ")
}

func TestOnlyTheRightCertificateGetsIn(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.cli("certs", "init", "--dir", "other")
	s.cli("certs", "issue", "operator", "--role", "operator", "--dir", "other")
	s.cli("certs", "issue", "operator", "--role", "operator")
	s.cli("certs", "issue", "gone", "--role", "operator")
	s.cli("certs", "revoke", "gone")
	detector := s.detector()
	encoder := s.encoder(detector.Address)
	if got := s.allowed(insecure.NewCredentials(), s.holding(""), encoder, detector); got != "" {
		t.Errorf("without TLS: %s", got)
	}
	for folder, want := range map[string]string{
		"": "", "other/operator": "", "certs/gone": "", "certs/detector": "", "certs/broker": "",
		"certs/device": "Ingest", "certs/camera": "Encode EncodeStream", "certs/subscriber": "Subscribe Detect GetModel", "certs/monitor": "metrics",
		"certs/operator": "Encode EncodeStream Subscribe Detect GetModel Replay metrics",
	} {
		if got := s.allowed(credentials.NewTLS(s.holding(folder)), s.holding(folder), encoder, detector); got != want {
			t.Errorf("%q may call %q, want %q", folder, got, want)
		}
	}
	if _, err := client.ConnectDetector(t.Context(), s.target(encoder.Address, "subscriber"), time.Second); err == nil {
		t.Error("a device passed for a detector")
	}
}

func TestASourceIsItsCertificateAndRevocationCostsNoFrame(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	detector := s.detector()
	encoder := s.encoder(detector.Address, "--plain-local")
	watch := s.run(&process{program: "sparsight", ready: "watching", args: []string{"watch", "--tls", "certs/subscriber", "--detector", detector.Address, "--format", "json"}})
	camera, err := client.ConnectEncoder(t.Context(), client.Target{Address: encoder.Address}, patience)
	s.must(err)
	defer camera.Close()
	request := noise("first", 16)
	request.ReturnFrame = true
	response, err := camera.Encode(t.Context(), request)
	s.must(err)

	s.cli("certs", "issue", "other", "--role", "device")
	conn, err := s.target(detector.Address, "other").Dial("detector")
	s.must(err)
	defer conn.Close()
	stream, err := sparsightv1.NewDetectorServiceClient(conn).Ingest(t.Context())
	s.must(err)
	s.must(stream.Send(&sparsightv1.IngestRequest{Content: &sparsightv1.IngestRequest_Report{Report: &sparsightv1.DeviceReport{Source: "device"}}}))
	s.must(stream.Send(&sparsightv1.IngestRequest{Content: &sparsightv1.IngestRequest_Frame{Frame: response.GetFrame()}}))
	s.eventually("each under its own name", func() bool { return watch.said(`"source":"device"`) == 1 && watch.said(`"source":"other"`) == 1 })

	s.cli("certs", "revoke", "device")
	s.eventually("the open stream to be cut", func() bool { return s.metric(encoder, "sparsight_encoder_link_up") == 0 })
	_, err = camera.Encode(t.Context(), noise("second", 16))
	s.must(err)
	s.eventually("a refusal", func() bool { return detector.said("is revoked") > 0 })
	if aside, _ := os.ReadDir(s.path("sparsight", "encoder-"+strings.Split(encoder.Address, ":")[1], "set-aside")); len(aside) > 0 || watch.said("second") > 0 {
		t.Error("the frame did not wait")
	}
	s.cli("certs", "issue", "device", "--role", "device")
	s.eventually("the frame, under a new certificate", func() bool { return watch.said("second") == 1 })
}
