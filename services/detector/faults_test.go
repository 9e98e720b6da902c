package detector

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/sparsight/sparsight/pkg/frame"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

func TestAFrameThatCanNeverFitIsRefusedAndBlocksNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(_ *rig, c *Config) { c.Store.QueueBytes, c.Store.SourceBytes = 2<<20, 1<<20 })
	r.equal(r.ingest(r.frame("a", "huge", func(f *frame.Frame) { f.Chunks[0] = make([]byte, 3<<20) }), r.frame("a", "small")), "1:InvalidArgument")
	r.expect(r.subscribe(fromStart()), "huge/InvalidArgument small/2")
}

func TestLiveSubscribersAreToldOfARestoredLogAndALostQueue(t *testing.T) {
	t.Parallel()
	live, backup := t.TempDir(), filepath.Join(t.TempDir(), "copy")
	var broker *natsserver.Server
	port := natsserver.RANDOM_PORT
	start := func(folder string) {
		var err error
		if broker, err = natsserver.NewServer(&natsserver.Options{Host: "127.0.0.1", Port: port, NoSigs: true, JetStream: true, StoreDir: folder, JetStreamMaxStore: 1 << 40}); err != nil {
			t.Fatal(err)
		}
		if broker.Start(); !broker.ReadyForConnections(time.Minute) {
			t.Fatal("NATS did not start")
		}
		port = broker.Addr().(*net.TCPAddr).Port
	}
	stop := func() { broker.Shutdown(); broker.WaitForShutdown() }
	start(live)
	t.Cleanup(stop)
	r := newRig(t, func(_ *rig, c *Config) { c.Store.Cluster.NATS, c.Store.Cluster.NATSReplicas = broker.ClientURL(), 1 })
	events := r.subscribe(nil)
	// A refusal is logged without a trip through the queue.
	r.ingest([]byte("shared"))
	r.expect(events, "/InvalidArgument")
	stop()
	r.must(os.CopyFS(backup, os.DirFS(live)))
	start(live)
	r.ingest([]byte("lost"))
	r.expect(events, "/InvalidArgument")
	stop()
	start(backup)
	r.ingest([]byte("new"))
	r.expect(events, "gap/0/true /InvalidArgument")

	conn, err := nats.Connect(broker.ClientURL())
	r.must(err)
	defer conn.Close()
	js, err := jetstream.New(conn)
	r.must(err)
	r.must(js.DeleteStream(t.Context(), "SPARSIGHT_QUEUE"))
	r.expect(events, "/DataLoss")
	r.ingest(r.frame("a", "later"))
	r.expect(events, "later/2")
}

// silentStream is an Ingest stream on which nothing comes.
type silentStream struct {
	sparsightv1.DetectorService_IngestServer
	ctx      context.Context
	outcomes chan error
}

func (s silentStream) Context() context.Context { return s.ctx }

func (s silentStream) SendHeader(metadata.MD) error {
	s.outcomes <- nil
	return nil
}

func (s silentStream) Recv() (*sparsightv1.IngestRequest, error) {
	<-s.ctx.Done()
	return nil, s.ctx.Err()
}

func TestSilentStreamsCountAgainstTheirCertificate(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	open := func(name string) string {
		chain := []*x509.Certificate{{Subject: pkix.Name{CommonName: name, OrganizationalUnit: []string{"device"}}}}
		auth := credentials.TLSInfo{State: tls.ConnectionState{PeerCertificates: chain, VerifiedChains: [][]*x509.Certificate{chain}}}
		stream := silentStream{ctx: peer.NewContext(t.Context(), &peer.Peer{AuthInfo: auth}), outcomes: make(chan error, 2)}
		go func() { stream.outcomes <- r.service.Ingest(stream) }()
		return status.Code(<-stream.outcomes).String()
	}
	for range maxOpenPerCertificate {
		r.equal(open("a"), "OK")
	}
	r.equal(open("a")+" "+open("b"), "ResourceExhausted OK")
}
