package server

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"maps"
	"net"
	"slices"
	"sync"

	"golang.org/x/net/http2"
	"google.golang.org/grpc/credentials"
)

const (
	frameHeaderBytes   = 9 // RFC 9113, 4.1
	messagePrefixBytes = 5 // a flag and a length, in gRPC over HTTP/2
)

// unfinished bounds the bytes of all the messages that have come in part. gRPC holds a message until it is whole, and has
// only a limit for each. Waiting for room could leave every message stuck, so the connection that holds most is closed.
type unfinished struct {
	credentials.TransportCredentials
	limit  int64
	closed func(peer net.Addr, bytes int64)

	mu    sync.Mutex
	total int64
	held  map[*meteredConn]int64
}

func (u *unfinished) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, info, err := u.TransportCredentials.ServerHandshake(raw)
	if err != nil {
		return nil, nil, err
	}
	metered := &meteredConn{Conn: conn, all: u, in: splitter{left: len(http2.ClientPreface)}, messages: map[uint32]*message{}}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.held[metered] = 0
	return metered, info, nil
}

func (u *unfinished) add(c *meteredConn, bytes int64) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if _, open := u.held[c]; open {
		u.held[c], u.total = u.held[c]+bytes, u.total+bytes
	}
	for u.total > u.limit {
		most := slices.MaxFunc(slices.Collect(maps.Keys(u.held)), func(a, b *meteredConn) int { return cmp.Compare(u.held[a], u.held[b]) })
		u.closed(most.RemoteAddr(), u.held[most])
		u.forget(most)
		go func() { _ = most.Conn.Close() }() // TLS may wait to say goodbye.
	}
}

func (u *unfinished) forget(c *meteredConn) {
	u.total -= u.held[c]
	delete(u.held, c)
}

// meteredConn follows the HTTP/2 frames that pass, since gRPC tells nobody of a message until it is whole.
type meteredConn struct {
	net.Conn
	all *unfinished

	mu         sync.Mutex
	in, out    splitter
	lastStream uint32
	padding    int                 // of the DATA frame being read
	messages   map[uint32]*message // by open stream
}

func (c *meteredConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.in.split(p[:n], c.received)
	return n, err
}

func (c *meteredConn) Write(p []byte) (int, error) {
	c.mu.Lock()
	c.out.split(p, func(frame http2.FrameHeader, _ int, _ []byte) {
		if frame.Type == http2.FrameRSTStream || frame.Type == http2.FrameHeaders && frame.Flags.Has(http2.FlagHeadersEndStream) {
			c.end(frame.StreamID)
		}
	})
	c.mu.Unlock()
	return c.Conn.Write(p)
}

func (c *meteredConn) Close() error {
	c.all.mu.Lock()
	c.all.forget(c)
	c.all.mu.Unlock()
	return c.Conn.Close()
}

func (c *meteredConn) received(frame http2.FrameHeader, offset int, piece []byte) {
	switch m := c.messages[frame.StreamID]; {
	case frame.Type == http2.FrameHeaders && frame.StreamID > c.lastStream:
		c.lastStream, c.messages[frame.StreamID] = frame.StreamID, &message{}
	case frame.Type == http2.FrameRSTStream:
		c.end(frame.StreamID)
	case frame.Type == http2.FrameData && m != nil && len(piece) > 0:
		if offset == 0 {
			if c.padding = 0; frame.Flags.Has(http2.FlagDataPadded) {
				c.padding, offset, piece = int(piece[0]), 1, piece[1:]
			}
		}
		before := m.got
		m.take(piece[:min(len(piece), max(0, int(frame.Length)-c.padding-offset))])
		c.all.add(c, m.got-before)
	}
}

func (c *meteredConn) end(stream uint32) {
	if m := c.messages[stream]; m != nil {
		c.all.add(c, -m.got)
		delete(c.messages, stream)
	}
}

// message is how far a stream has come with its next message.
type message struct {
	prefix [messagePrefixBytes]byte
	got    int64
}

func (m *message) take(data []byte) {
	for len(data) > 0 {
		if m.got < messagePrefixBytes {
			n := copy(m.prefix[m.got:], data)
			m.got, data = m.got+int64(n), data[n:]
		}
		size := messagePrefixBytes + int64(binary.BigEndian.Uint32(m.prefix[1:]))
		n := min(size-m.got, int64(len(data)))
		m.got, data = (m.got+n)%size, data[n:]
	}
}

// splitter cuts one direction of a connection into frames, without holding any.
type splitter struct {
	header []byte
	frame  http2.FrameHeader // with no length during the client's preface
	left   int
}

// split gives visit each piece of a payload that is in data, with its offset. An empty payload is one piece.
func (s *splitter) split(data []byte, visit func(frame http2.FrameHeader, offset int, piece []byte)) {
	for len(data) > 0 {
		if n := min(s.left, len(data)); n > 0 {
			if s.frame.Length > 0 {
				visit(s.frame, int(s.frame.Length)-s.left, data[:n])
			}
			s.left, data = s.left-n, data[n:]
			continue
		}
		n := min(frameHeaderBytes-len(s.header), len(data))
		if s.header, data = append(s.header, data[:n]...), data[n:]; len(s.header) == frameHeaderBytes {
			s.frame, _ = http2.ReadFrameHeader(bytes.NewReader(s.header)) // It fails only for too few bytes.
			s.header, s.left = s.header[:0], int(s.frame.Length)
			if s.left == 0 {
				visit(s.frame, 0, nil)
			}
		}
	}
}
