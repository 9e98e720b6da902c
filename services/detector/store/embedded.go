package store

import (
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"go.uber.org/zap"
	"golang.org/x/sys/unix"
)

// A failed write stops a stream until the server restarts, so writes leave the disk this much.
// Frames for previews stop first, and then new frames, so that those in the queue can still be finished.
const (
	keptReserve  = 256 << 20
	frameReserve = 16 << 20
	eventReserve = 4 << 20
)

const notReady = "failed to be ready for connections"

// embedded is a NATS server that opens no port. A nil one stands for a cluster, and has nothing to check.
type embedded struct {
	folder string
	log    *zap.Logger
	server atomic.Pointer[natsserver.Server]
}

func startEmbedded(folder string, log *zap.Logger) (*embedded, error) {
	e := &embedded{folder: folder, log: log}
	return e, e.start()
}

func (e *embedded) start() error {
	server, err := natsserver.NewServer(&natsserver.Options{
		DontListen: true, NoSigs: true, JetStream: true, StoreDir: e.folder, SyncAlways: true,
		// The streams have limits of their own. By default they would have to fit the disk's free space.
		JetStreamMaxStore: 1 << 60, JetStreamMaxMemory: 1 << 20,
	})
	if err != nil {
		return err
	}
	server.SetLoggerV2(serverLog{e.log.Named("nats")}, false, false, false)
	e.server.Store(server)
	if server.Start(); !server.JetStreamEnabled() || !server.ReadyForConnections(time.Minute) {
		return fmt.Errorf("the queue in %s could not be opened: the log says why", e.folder)
	}
	return nil
}

// InProcessConn implements nats.InProcessConnProvider, across restarts.
func (e *embedded) InProcessConn() (net.Conn, error) {
	if err := e.sound(); err != nil {
		return nil, err
	}
	return e.server.Load().InProcessConn()
}

func (e *embedded) stop() {
	if e != nil && e.server.Load() != nil {
		e.server.Load().Shutdown()
		e.server.Load().WaitForShutdown()
	}
}

// sound fails once a write has. The server's memory may then hold messages that its disk does not.
func (e *embedded) sound() error {
	if e == nil {
		return nil
	}
	server := e.server.Load()
	if !server.Running() || !server.JetStreamEnabled() {
		return errors.New("the in-process NATS server has stopped")
	}
	// The check first gives the server a millisecond to show that it has started, which a busy machine can miss.
	problem := notReady
	for try := 0; try < 100 && strings.HasPrefix(problem, notReady); try++ {
		problem = server.Healthz(&natsserver.HealthzOptions{}).Error
	}
	if problem != "" {
		return errors.New(problem)
	}
	return nil
}

func (e *embedded) checkRoom(bytes int) error {
	if e == nil {
		return nil
	}
	var disk unix.Statfs_t
	if err := unix.Statfs(e.folder, &disk); err != nil {
		return err
	}
	if free := disk.Bavail * uint64(disk.Bsize); free < uint64(bytes) {
		return fmt.Errorf("the disk of %s has only %d bytes free", e.folder, free)
	}
	return nil
}

// revive restarts a server that is not sound, once there is room. Its error says why frames cannot be taken.
func (e *embedded) revive() error {
	if err := e.sound(); err != nil && e.checkRoom(eventReserve) == nil {
		e.log.Error("restarting the in-process NATS server", zap.Error(err))
		e.stop()
		if err := e.start(); err != nil {
			return err
		}
	}
	return e.checkRoom(frameReserve)
}

// serverLog implements natsserver.Logger. Its Fatalf does not exit: start reports the failure.
type serverLog struct{ log *zap.Logger }

func (l serverLog) Noticef(format string, v ...any) { l.Debugf(format, v...) }
func (l serverLog) Tracef(format string, v ...any)  { l.Debugf(format, v...) }
func (l serverLog) Fatalf(format string, v ...any)  { l.Errorf(format, v...) }
func (l serverLog) Debugf(format string, v ...any)  { l.log.Debug("NATS", said(format, v)) }
func (l serverLog) Warnf(format string, v ...any)   { l.log.Warn("NATS", said(format, v)) }
func (l serverLog) Errorf(format string, v ...any)  { l.log.Error("NATS", said(format, v)) }

func said(format string, values []any) zap.Field {
	return zap.String("text", fmt.Sprintf(format, values...))
}
