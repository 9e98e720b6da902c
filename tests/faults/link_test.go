//go:build linux

package faults

import (
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const packetBytes = 512

// link is a TCP proxy with a rate, a delay and outages. Its buffers are endless, as the worst links' seem.
type link struct {
	Address string
	targets []string
	// bitsPerSecond and delay are for each direction. Zero is no limit.
	bitsPerSecond float64
	delay         time.Duration

	// A severed link breaks its connections. A stalled one keeps them, and passes nothing.
	severed, stalled atomic.Bool
	// cutAfter, when it counts down through zero bytes upward, breaks every connection once.
	cutAfter, cuts atomic.Int64
	carried        [2]atomic.Int64 // up and down

	mu    sync.Mutex
	free  [2]time.Time
	conns map[net.Conn]bool
	turn  int
}

// newLink sends each connection to the next of the targets that answers.
func (s *site) newLink(bitsPerSecond float64, roundTrip time.Duration, targets ...string) *link {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	s.must(err)
	l := &link{Address: listener.Addr().String(), targets: targets, bitsPerSecond: bitsPerSecond, delay: roundTrip / 2, conns: map[net.Conn]bool{}}
	s.Cleanup(func() {
		_ = listener.Close()
		l.stalled.Store(false)
		l.cut()
	})
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			go l.join(near)
		}
	}()
	return l
}

func (l *link) cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for conn := range l.conns {
		_ = conn.Close()
	}
	clear(l.conns)
}

func (l *link) join(near net.Conn) {
	defer near.Close()
	if l.severed.Load() {
		return
	}
	l.mu.Lock()
	l.turn++
	far, err := net.Dial("tcp", l.targets[l.turn%len(l.targets)])
	if err == nil {
		l.conns[near], l.conns[far] = true, true
	}
	l.mu.Unlock()
	if err != nil {
		return
	}
	defer far.Close()
	go l.carry(1, far, near)
	l.carry(0, near, far)
}

type packet struct {
	data []byte
	due  time.Time
}

func (l *link) carry(direction int, from, to net.Conn) {
	waiting, flying := make(chan []byte, 1<<14), make(chan packet, 1<<10)
	var reset atomic.Bool
	go func() {
		defer close(waiting)
		for {
			data := make([]byte, packetBytes)
			n, err := from.Read(data)
			if err != nil {
				reset.Store(!errors.Is(err, io.EOF))
				return
			}
			waiting <- data[:n]
		}
	}()
	go func() {
		defer close(flying)
		if l.awaitUp(); direction == 0 {
			time.Sleep(2 * l.delay) // TCP's own handshake
		}
		for data := range waiting {
			if l.awaitUp(); !reset.Load() {
				flying <- packet{data, l.transmit(direction, len(data)).Add(l.delay)}
			}
		}
	}()
	for p := range flying {
		time.Sleep(time.Until(p.due))
		l.awaitUp()
		if left := l.cutAfter.Load(); direction == 0 && left > 0 && l.cutAfter.Add(-int64(len(p.data))) <= 0 {
			_, _ = to.Write(p.data[:len(p.data)/2])
			l.cuts.Add(1)
			l.cut()
		}
		_, _ = to.Write(p.data)
	}
	_ = to.Close()
}

func (l *link) awaitUp() {
	for l.stalled.Load() {
		time.Sleep(10 * time.Millisecond)
	}
}

// transmit takes the line for a packet, and returns when it is through. It returns early by a
// little, so that a late wake-up leaves the line no gap.
func (l *link) transmit(direction, bytes int) time.Time {
	l.carried[direction].Add(int64(bytes))
	now := time.Now()
	if l.bitsPerSecond == 0 {
		return now
	}
	l.mu.Lock()
	if l.free[direction].Before(now) {
		l.free[direction] = now
	}
	l.free[direction] = l.free[direction].Add(time.Duration(8 * float64(bytes) / l.bitsPerSecond * float64(time.Second)))
	through := l.free[direction]
	l.mu.Unlock()
	time.Sleep(time.Until(through) - 50*time.Millisecond)
	return through
}
