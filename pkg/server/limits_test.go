package server

import (
	"bytes"
	"encoding/binary"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"

	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

const unfinishedLimit = 1 << 20

func TestOnlyUnfinishedMessagesCountAgainstTheLimit(t *testing.T) {
	fake := newFake(Limit{Running: 1, Waiting: 4}) // a call leaves the gate only after its answer
	close(fake.release)
	s := start(t, Config{}, fake)
	for _, step := range []struct {
		bytes int
		want  codes.Code
	}{{unfinishedLimit / 2, codes.OK}, {unfinishedLimit / 2, codes.OK}, {unfinishedLimit / 2, codes.OK}, {2 * unfinishedLimit, codes.Unavailable}, {unfinishedLimit / 2, codes.OK}} {
		if _, err := s.client.Encode(t.Context(), &sparsightv1.EncodeRequest{Image: make([]byte, step.bytes)}); status.Code(err) != step.want {
			t.Errorf("%d bytes gave %v, want %v", step.bytes, err, step.want)
		}
	}
}

// scriptedConn gives a server what a test has written, in pieces of any size.
type scriptedConn struct {
	net.TCPConn
	script bytes.Buffer
	client *http2.Framer
	server net.Conn
	random *rand.Rand
	closed chan struct{}
}

func (c *scriptedConn) Read(p []byte) (int, error) {
	return c.script.Read(p[:min(len(p), 1+c.random.IntN(12))])
}
func (c *scriptedConn) Write(p []byte) (int, error) { return len(p), nil }
func (c *scriptedConn) Close() error                { close(c.closed); return nil }

func TestTheConnectionThatHoldsMostIsClosed(t *testing.T) {
	var shed []int64
	all := &unfinished{TransportCredentials: insecure.NewCredentials(), limit: 1000, held: map[*meteredConn]int64{}, closed: func(_ net.Addr, bytes int64) { shed = append(shed, bytes) }}
	dial := func(seed uint64) *scriptedConn {
		c := &scriptedConn{random: rand.New(rand.NewPCG(seed, 0)), closed: make(chan struct{})}
		c.client = http2.NewFramer(&c.script, nil)
		c.script.WriteString(http2.ClientPreface)
		for _, stream := range []uint32{1, 3, 5} {
			_ = c.client.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: make([]byte, stream-1), EndHeaders: true})
		}
		c.server, _, _ = all.ServerHandshake(c)
		return c
	}
	message := func(size, sent int) []byte {
		return append(binary.BigEndian.AppendUint32([]byte{0}, uint32(size)), make([]byte, sent)...)
	}
	a, b := dial(1), dial(2)
	want := func(total int64, c *scriptedConn, err error) {
		t.Helper()
		if _, _ = io.Copy(io.Discard, c.server); all.total != total || err != nil {
			t.Fatalf("%d bytes are held, not %d: %v", all.total, total, err)
		}
	}
	want(105, a, a.client.WriteData(1, false, slices.Concat(message(300, 300), message(0, 0), message(200, 100))))
	want(108, a, a.client.WriteDataPadded(3, false, message(50, 0)[:3], make([]byte, 40)))
	want(108, a, a.client.WritePing(false, [8]byte{}))
	want(105, a, a.client.WriteDataPadded(3, false, message(50, 50)[3:], make([]byte, 7)))
	want(0, a, a.client.WriteRSTStream(1, http2.ErrCodeCancel))
	want(0, a, a.client.WriteData(1, false, message(200, 100)))
	want(15, a, a.client.WriteData(3, false, message(200, 10)))
	want(0, a, http2.NewFramer(a.server, nil).WriteHeaders(http2.HeadersFrameParam{StreamID: 3, BlockFragment: []byte{1}, EndStream: true}))
	want(705, a, a.client.WriteData(5, false, message(900, 700)))
	want(405, b, b.client.WriteData(1, false, message(900, 400)))
	if <-a.closed; !slices.Equal(shed, []int64{705}) {
		t.Errorf("connections with %v bytes were closed", shed)
	}
	want(0, b, b.server.Close())
}

func TestPatienceIsForStallsAndTricklesAlone(t *testing.T) {
	const patience = 500 * time.Millisecond
	for partBytes, want := range map[int]codes.Code{leastBytesPerSecond: codes.OK, 1: codes.DeadlineExceeded} {
		fake := newFake(Limit{Running: 1, Patience: patience})
		stream, err := start(t, Config{}, fake).client.EncodeStream(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		for range 30 {
			time.Sleep(patience / 20)
			_ = stream.Send(&sparsightv1.EncodeStreamRequest{Data: make([]byte, partBytes)})
		}
		time.AfterFunc(3*patience/2, func() { close(fake.release) })
		if _, err := stream.CloseAndRecv(); status.Code(err) != want {
			t.Errorf("parts of %d bytes gave %v, want %v", partBytes, err, want)
		}
	}
}

func TestReflectionCallsAreLimited(t *testing.T) {
	reflection := grpc_reflection_v1.NewServerReflectionClient(start(t, Config{}, newFake(Limit{})).conn)
	for i := range maxReflectionCalls + 1 {
		stream, err := reflection.ServerReflectionInfo(t.Context())
		if err == nil {
			_ = stream.Send(&grpc_reflection_v1.ServerReflectionRequest{MessageRequest: &grpc_reflection_v1.ServerReflectionRequest_ListServices{}})
			_, err = stream.Recv()
		}
		if (status.Code(err) == codes.ResourceExhausted) != (i == maxReflectionCalls) {
			t.Errorf("call %d gave %v", i, err)
		}
	}
}
