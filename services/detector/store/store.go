// Package store keeps the detector's frame queue and detection log in NATS JetStream, in this
// process or on a cluster. docs/delivery.md describes the streams.
package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"
)

const (
	formatVersion = "1"
	formatKey     = "sparsight.format"
	idKey         = "sparsight.id"

	queueSubjects    = "sparsight.queue"
	logSubjects      = "sparsight.log"
	failedSubjects   = "sparsight.failed"
	receiptsSubjects = "sparsight.receipts"
	keptSubjects     = "sparsight.kept"
	looksSubjects    = "sparsight.looks"

	// NATS indexes subjects in memory, so counts are limited as well as bytes.
	maxQueueMessages = 1 << 18
	maxLogMessages   = 1 << 20
	maxFailedBytes   = 256 << 20
	maxLooksBytes    = 256 << 20
	maxSenders       = 1 << 16

	requestTimeout = 5 * time.Second
	retryPause     = 250 * time.Millisecond
)

var errFormat = errors.New("the stored format is another version's")

// Config sets up a Store.
type Config struct {
	// Folder holds the in-process server's files. It is unused when Cluster has a URL.
	Folder  string
	Cluster ClusterFlags
	Limits
}

// Limits bound what is stored.
type Limits struct {
	QueueBytes int64
	// SourceFrames and SourceBytes bound each source's share of the queue.
	SourceFrames int
	SourceBytes  int64
	LogBytes     int64
	LogAge       time.Duration
	// KeptBytes bounds the frames that are kept for previews. Zero keeps none.
	KeptBytes int64
}

// Store is safe for concurrent use. A method that fails may be called again: none does harm twice.
type Store struct {
	config   Config
	log      *zap.Logger
	embedded *embedded // nil with a cluster
	conn     *nats.Conn
	js       jetstream.JetStream

	queue, events, failed, receipts, kept, looks *stream
	shares                                       shares
	// appended wakes the log's reader.
	appended chan struct{}
	up       atomic.Bool
	close    func()
}

// stream is one of the six.
type stream struct {
	jetstream.Stream
	prefix string
	config jetstream.StreamConfig
}

// Open connects, and creates the streams or brings their limits up to date.
func Open(ctx context.Context, config Config, log *zap.Logger) (_ *Store, err error) {
	if l := config.Limits; l.QueueBytes <= 0 || l.SourceFrames <= 0 || l.SourceBytes <= 0 || l.LogBytes <= 0 || l.LogAge < time.Second {
		return nil, errors.New("the queue's and the log's limits must be above zero, and the log's age a second or more")
	}
	if config.SourceFrames > maxQueueMessages/2 {
		return nil, fmt.Errorf("--source-frames must be at most %d, or one source could fill the queue for all", maxQueueMessages/2)
	}
	s := &Store{config: config, log: log, appended: make(chan struct{}, maxHints)}
	background, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var tender sync.WaitGroup
	s.close = func() {
		cancel()
		tender.Wait()
		if s.conn != nil {
			_ = s.conn.FlushTimeout(time.Second)
			s.conn.Close()
		}
		s.embedded.stop()
	}
	defer func() {
		if err != nil {
			s.close()
		}
	}()
	if err := s.connect(ctx); err != nil {
		return nil, err
	}
	s.queue = s.describe("SPARSIGHT_QUEUE", queueSubjects, jetstream.StreamConfig{
		Retention: jetstream.WorkQueuePolicy, Discard: jetstream.DiscardNew, MaxBytes: config.QueueBytes, MaxMsgs: maxQueueMessages,
	})
	s.events = s.describe("SPARSIGHT_LOG", logSubjects, jetstream.StreamConfig{MaxBytes: config.LogBytes, MaxMsgs: maxLogMessages, MaxAge: config.LogAge})
	s.failed = s.describe("SPARSIGHT_FAILED", failedSubjects, jetstream.StreamConfig{MaxBytes: maxFailedBytes, MaxMsgs: maxQueueMessages})
	s.receipts = s.describe("SPARSIGHT_RECEIPTS", receiptsSubjects, jetstream.StreamConfig{MaxMsgsPerSubject: 1, MaxMsgs: maxSenders, MaxBytes: maxSenders << 10})
	s.kept = s.describe("SPARSIGHT_KEPT", keptSubjects, jetstream.StreamConfig{MaxBytes: max(1, config.KeptBytes), MaxMsgs: maxQueueMessages, MaxAge: config.LogAge})
	if s.embedded != nil {
		// A preview is not worth a sync. NATS cannot leave it out of a replicated stream.
		s.kept.config.PersistMode = jetstream.AsyncPersistMode
	}
	s.looks = s.describe("SPARSIGHT_LOOKS", looksSubjects, jetstream.StreamConfig{MaxBytes: maxLooksBytes, MaxMsgs: maxQueueMessages, MaxAge: config.LogAge})
	// A cluster that is starting takes a while to elect its leaders.
	patience, stop := context.WithTimeout(ctx, time.Minute)
	defer stop()
	for _, each := range s.streams() {
		for each.Stream, err = s.declare(patience, each.config); err != nil; each.Stream, err = s.declare(patience, each.config) {
			if s.embedded != nil || errors.Is(err, errFormat) || !Pause(patience) {
				return nil, fmt.Errorf("the NATS stream %s: %w", each.config.Name, err)
			}
		}
	}
	if _, err := s.conn.Subscribe(wakeSubject, func(*nats.Msg) { s.wake() }); err != nil {
		return nil, err
	}
	s.up.Store(true)
	tender.Go(func() { s.tend(background) })
	return s, nil
}

// Close ends the connection, and the in-process server.
func (s *Store) Close() { s.close() }

// Up says whether the streams answered, and had room to write, when last checked.
func (s *Store) Up() bool { return s.up.Load() }

// Pause waits before a retry. It is false if ctx ended first.
func Pause(ctx context.Context) bool {
	select {
	case <-time.After(retryPause):
		return true
	case <-ctx.Done():
		return false
	}
}

func (s *Store) connect(ctx context.Context) (err error) {
	url := s.config.Cluster.NATS
	options := []nats.Option{
		nats.Name("sparsight-detector"), nats.MaxReconnects(-1), nats.ReconnectWait(retryPause), nats.PingInterval(5 * time.Second),
		// A write held back for a reconnection would land long after its caller had retried it.
		nats.ReconnectBufSize(-1), nats.IgnoreAuthErrorAbort(),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			s.log.Warn("NATS reported an error", zap.Error(err))
		}),
	}
	if url == "" {
		if s.embedded, err = startEmbedded(s.config.Folder, s.log); err != nil {
			return err
		}
		options = append(options, nats.InProcessServer(s.embedded))
	} else {
		security, err := s.config.Cluster.options()
		if err != nil {
			return err
		}
		options = append(options, security...)
	}
	if s.conn, err = nats.Connect(url, options...); err != nil {
		return fmt.Errorf("connecting to NATS: %w", errors.Join(err, ctx.Err()))
	}
	if s.conn.MaxPayload() < 2*pieceBytes {
		return fmt.Errorf("the NATS server's max_payload is %d, and must be at least %d", s.conn.MaxPayload(), 2*pieceBytes)
	}
	s.js, err = jetstream.New(s.conn, jetstream.WithDefaultTimeout(requestTimeout))
	return err
}

func (s *Store) streams() []*stream {
	return []*stream{s.queue, s.events, s.failed, s.receipts, s.kept, s.looks}
}

func (s *Store) describe(name, prefix string, config jetstream.StreamConfig) *stream {
	config.Name, config.Subjects, config.Storage, config.Replicas = name, []string{prefix + ".>"}, jetstream.FileStorage, 1
	if s.embedded == nil {
		config.Replicas = s.config.Cluster.NATSReplicas
	}
	// Direct reads spare each message a trip through JSON and base64. On a cluster, they could come from a stale replica.
	config.AllowDirect = s.embedded != nil
	return &stream{prefix: prefix, config: config}
}

// declare creates a stream with an id of its own, or updates it and keeps its id.
func (s *Store) declare(ctx context.Context, config jetstream.StreamConfig) (jetstream.Stream, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	existing, err := s.js.Stream(ctx, config.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		config.Metadata = map[string]string{formatKey: formatVersion, idKey: rand.Text()[:8]}
		return s.js.CreateStream(ctx, config)
	}
	if err != nil {
		return nil, err
	}
	if config.Metadata = existing.CachedInfo().Config.Metadata; config.Metadata[formatKey] != formatVersion {
		return nil, fmt.Errorf("%w: %q, and this program reads %q", errFormat, config.Metadata[formatKey], formatVersion)
	}
	return s.js.UpdateStream(ctx, config)
}

// tend restarts an in-process server that a failed write has stopped, and makes deleted streams again.
func (s *Store) tend(ctx context.Context) {
	for ticks := time.Tick(time.Second); ; {
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
		err := s.embedded.revive()
		for _, each := range s.streams() {
			if err == nil {
				_, err = each.Info(ctx)
			}
			if errors.Is(err, jetstream.ErrStreamNotFound) {
				s.log.Error("a NATS stream is gone: making it again", zap.String("stream", each.config.Name))
				_, err = s.declare(ctx, each.config)
			}
		}
		if wasUp := s.up.Swap(err == nil); wasUp && err != nil && ctx.Err() == nil {
			s.log.Error("the store is down: senders are held back", zap.Error(err))
		} else if !wasUp && err == nil {
			s.log.Info("the store is up again")
		}
	}
}
