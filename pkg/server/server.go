// Package server gives a gRPC service its health, reflection, metrics, logs, panic recovery,
// keepalive, call limits and graceful stop.
package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	grpcprom "github.com/grpc-ecosystem/go-grpc-middleware/providers/prometheus"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/recovery"
	"github.com/oklog/run"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.uber.org/zap"
	"golang.org/x/net/netutil"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"

	"github.com/sparsight/sparsight/pkg/identity"
)

const (
	maxStreamsPerConnection = 1024
	maxConnections          = 4096
	maxHeaderBytes          = 64 << 10
	maxReflectionCalls      = 32
	streamWorkers           = 8
)

// Config says where a server listens and how long it may take to stop.
type Config struct {
	Listen string
	// MetricsListen is the address of /metrics, or "off". When empty, the server takes
	// DefaultMetricsListen, or a free port on that host if another instance has it.
	MetricsListen        string
	DefaultMetricsListen string
	// PageListen and DefaultPageListen are the same for the service's page. With neither, it is not served.
	PageListen, DefaultPageListen string
	StopTimeout                   time.Duration
	// Identity turns mutual TLS on. Without one, the server listens on loopback only.
	Identity *identity.Identity
	// PlainLocal serves loopback addresses without TLS, though there is an Identity.
	PlainLocal bool
}

// Flags are those that both services take, beside their own --listen.
type Flags struct {
	MetricsListen string        `placeholder:"ADDR" help:"Address for Prometheus metrics, or 'off' (default: ${metrics_listen}, or a free port if that is taken)."`
	DataDir       string        `type:"path" placeholder:"DIR" help:"Folder for the state on disk (default: one for this port, in ~/.local/state/sparsight)."`
	StopTimeout   time.Duration `default:"10s" help:"How long to finish work after SIGTERM or SIGINT."`
	LogFlags
}

// Config joins the flags with a service's own addresses.
func (f Flags) Config(listen, defaultMetricsListen string, id *identity.Identity) Config {
	return Config{Listen: listen, MetricsListen: f.MetricsListen, DefaultMetricsListen: defaultMetricsListen, StopTimeout: f.StopTimeout, Identity: id}
}

// API is what a service puts on the network.
type API struct {
	Description *grpc.ServiceDesc
	// Role is the one that the service's own certificate must have.
	Role identity.Role
	// Callers are the roles that may make each call, by full method name. Under TLS, nobody may make the others.
	Callers map[string][]identity.Role
	// Gates limit calls, by full method name.
	Gates   map[string]*Gate
	Options []grpc.ServerOption
	// UnfinishedBytes bounds the sum of the messages that have come in part.
	UnfinishedBytes int64
	// Page, unless nil, is for browsers. Under TLS, only PageCallers may see it.
	Page        http.Handler
	PageCallers []identity.Role
}

// Service implements the methods in its API's description.
type Service interface {
	API() API
	// Run does background work until ctx ends, which is after Drain.
	Run(ctx context.Context) error
	// Drain finishes the work in hand and ends the service's endless streams. If ctx ends
	// first, its error says what was left.
	Drain(ctx context.Context) error
}

// Server serves one Service.
type Server struct {
	config  Config
	service Service
	api     API
	log     *zap.Logger

	grpc     *grpc.Server
	health   *health.Server
	listener net.Listener
	metrics  *webServer // nil when off
	page     *webServer // nil when off
	refused  *prometheus.CounterVec

	// drained ends the health and reflection streams, for which GracefulStop would wait.
	drained     context.Context
	markDrained context.CancelFunc
}

// Listen binds the server's addresses. The caller must go on to Serve.
func Listen(config Config, service Service, log *zap.Logger, registry *prometheus.Registry) (*Server, error) {
	if err := config.Check(service.API().Role); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", config.Listen)
	if err != nil {
		return nil, err
	}
	s := &Server{config: config, service: service, api: service.API(), log: log, listener: netutil.LimitListener(listener, maxConnections), health: health.NewServer()}
	if s.metrics, err = listenForMetrics(config, log, registry); err != nil {
		return nil, errors.Join(fmt.Errorf("metrics: %w", err), listener.Close())
	}
	if s.page, err = s.listenForPage(); err != nil {
		if s.metrics != nil {
			err = errors.Join(err, s.metrics.listener.Close())
		}
		return nil, errors.Join(fmt.Errorf("page: %w", err), listener.Close())
	}
	s.drained, s.markDrained = context.WithCancel(context.Background())
	s.refused = promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
		Name: "sparsight_calls_refused_total", Help: "Calls turned away for a limit, or for the caller's role.",
	}, []string{"method", "reason"})

	calls := grpcprom.NewServerMetrics(grpcprom.WithServerHandlingTimeHistogram())
	registry.MustRegister(calls)
	onPanic := recovery.WithRecoveryHandler(func(value any) error { return Panicked(log, value) })
	s.grpc = grpc.NewServer(append([]grpc.ServerOption{
		grpc.Creds(s.metered(s.credentials(registry), registry)),
		grpc.ChainUnaryInterceptor(calls.UnaryServerInterceptor(), s.logUnary, recovery.UnaryServerInterceptor(onPanic)),
		grpc.ChainStreamInterceptor(calls.StreamServerInterceptor(), s.logStream, limitReflection(), recovery.StreamServerInterceptor(onPanic)),
		grpc.InTapHandle(s.callContext),
		// Their stacks have grown already, which a new goroutine's would do in every call.
		grpc.NumStreamWorkers(streamWorkers),
		grpc.MaxConcurrentStreams(maxStreamsPerConnection),
		grpc.MaxHeaderListSize(maxHeaderBytes),
		// Timeout also sets TCP_USER_TIMEOUT, so it must outlast a slow link's stalls.
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: time.Minute, Timeout: time.Minute}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
	}, s.api.Options...)...)

	s.grpc.RegisterService(s.gated(*s.api.Description), service)
	grpc_health_v1.RegisterHealthServer(s.grpc, s.health)
	s.health.SetServingStatus(s.api.Description.ServiceName, grpc_health_v1.HealthCheckResponse_SERVING)
	reflection.Register(s.grpc)
	calls.InitializeMetrics(s.grpc)
	return s, nil
}

// Panicked logs a recovered panic with its stack, and returns the status for the caller.
func Panicked(log *zap.Logger, value any) error {
	log.Error("recovered from a panic", zap.Any("panic", value), zap.Stack("stack"))
	return status.Error(codes.Internal, "internal error; the service's log has the details")
}

// Addr is the address that gRPC is served on.
func (s *Server) Addr() string { return s.listener.Addr().String() }

// MetricsAddr is the address that /metrics is served on, or "off".
func (s *Server) MetricsAddr() string {
	if s.metrics == nil {
		return MetricsOff
	}
	return s.metrics.listener.Addr().String()
}

// Serve runs until ctx ends or a part fails, then stops within the stop timeout.
func (s *Server) Serve(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	background, endBackground := context.WithCancel(context.WithoutCancel(ctx))
	defer endBackground()

	// The group interrupts its members in this order, so the later ones outlive the drain.
	var group run.Group
	var drainErr error
	group.Add(func() error { <-ctx.Done(); return nil }, func(error) { cancel() })
	group.Add(func() error { return s.grpc.Serve(s.listener) }, func(error) { drainErr = s.stop() })
	group.Add(func() error { return s.service.Run(background) }, func(error) { endBackground() })
	for _, web := range []*webServer{s.metrics, s.page} {
		if web != nil {
			group.Add(web.serve, func(error) { web.close() })
		}
	}

	s.log.Info("listening", zap.String("address", s.Addr()), zap.String("metrics", s.MetricsAddr()), zap.String("page", s.PageURL()), zap.Bool("tls", s.config.secure()))
	err := group.Run()
	s.log.Info("stopped")
	return errors.Join(err, drainErr)
}

// Start is Serve in the background. Calling stop ends it and returns its error.
func (s *Server) Start() (stop func() error) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- s.Serve(ctx) }()
	return sync.OnceValue(func() error {
		cancel()
		return <-done
	})
}

func (s *Server) stop() error {
	s.log.Info("stopping", zap.Duration("timeout", s.config.StopTimeout))
	ctx, cancel := context.WithTimeout(context.Background(), s.config.StopTimeout)
	defer cancel()
	s.health.Shutdown()
	callsEnded := make(chan struct{})
	go func() {
		s.grpc.GracefulStop()
		close(callsEnded)
	}()
	err := s.service.Drain(ctx)
	s.markDrained()
	select {
	case <-callsEnded:
	case <-ctx.Done():
		s.log.Warn("the stop timeout has passed: closing any connections that remain")
		s.grpc.Stop()
	}
	return err
}

// callContext makes the context that a call's reads and writes obey.
func (s *Server) callContext(ctx context.Context, info *tap.Info) (context.Context, error) {
	if gate := s.api.Gates[info.FullMethodName]; gate != nil && gate.limit.Patience > 0 {
		return withPatience(ctx, gate.limit.Patience), nil
	}
	if strings.HasPrefix(info.FullMethodName, "/grpc.") {
		limited, cancel := context.WithCancel(ctx)
		forget := context.AfterFunc(s.drained, cancel)
		context.AfterFunc(ctx, func() { forget() })
		return limited, nil
	}
	return ctx, nil
}

// limitReflection is for the one call without a gate on which whole messages can wait unread.
func limitReflection() grpc.StreamServerInterceptor {
	gate := NewGate(Limit{Running: maxReflectionCalls})
	return func(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		if strings.HasPrefix(info.FullMethod, "/grpc.reflection.") {
			if err := gate.enter(stream.Context()); err != nil {
				return err
			}
			defer gate.leave()
		}
		return handler(service, stream)
	}
}

// gated returns a copy of description whose handlers first pass their gates.
func (s *Server) gated(description grpc.ServiceDesc) *grpc.ServiceDesc {
	description.Methods = slices.Clone(description.Methods)
	for i, method := range description.Methods {
		pass := s.passage(method.MethodName)
		description.Methods[i].Handler = func(service any, ctx context.Context, decode func(any) error, interceptor grpc.UnaryServerInterceptor) (response any, err error) {
			err = pass(ctx, func() (err error) {
				response, err = method.Handler(service, ctx, func(request any) error { return receive(ctx, request, decode) }, interceptor)
				return err
			})
			return response, err
		}
	}
	description.Streams = slices.Clone(description.Streams)
	for i, method := range description.Streams {
		pass := s.passage(method.StreamName)
		description.Streams[i].Handler = func(service any, stream grpc.ServerStream) error {
			return pass(stream.Context(), func() error { return method.Handler(service, patientStream{stream}) })
		}
	}
	return &description
}

// passage returns a function that checks the caller, and runs a call inside the method's gate if it has one.
func (s *Server) passage(method string) func(context.Context, func() error) error {
	fullName := "/" + s.api.Description.ServiceName + "/" + method
	gate, refused, denied := s.api.Gates[fullName], s.refused.WithLabelValues(method, "limit"), s.refused.WithLabelValues(method, "role")
	return func(ctx context.Context, call func() error) error {
		if err := s.authorise(ctx, fullName); err != nil {
			denied.Inc()
			s.logCall(ctx, fullName, time.Now(), err)
			return err
		}
		if gate == nil {
			return call()
		}
		if err := gate.enter(ctx); err != nil {
			if status.Code(err) == codes.ResourceExhausted {
				refused.Inc()
			}
			return err
		}
		defer gate.leave()
		return call()
	}
}
