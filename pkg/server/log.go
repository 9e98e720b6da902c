package server

import (
	"context"
	"os"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
)

// LogFlags choose how a service logs.
type LogFlags struct {
	LogLevel  zapcore.Level `default:"info" placeholder:"LEVEL" help:"Least level to log: debug, info (the default), warn or error."`
	LogFormat string        `default:"json" enum:"json,console" help:"Log format: ${enum}."`
}

// Logger writes to standard error. Both formats escape their fields, so outside text belongs
// in a field and never in the message.
func (f LogFlags) Logger() *zap.Logger {
	config := zap.NewProductionEncoderConfig()
	config.EncodeTime = zapcore.ISO8601TimeEncoder
	config.EncodeDuration = zapcore.StringDurationEncoder
	encoder := zapcore.NewJSONEncoder(config)
	if f.LogFormat == "console" {
		encoder = zapcore.NewConsoleEncoder(config)
	}
	return zap.New(zapcore.NewCore(encoder, zapcore.Lock(os.Stderr), f.LogLevel))
}

func (s *Server) logUnary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	start := time.Now()
	response, err := handler(ctx, request)
	s.logCall(ctx, info.FullMethod, start, err)
	return response, err
}

func (s *Server) logStream(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	start := time.Now()
	err := handler(service, stream)
	s.logCall(stream.Context(), info.FullMethod, start, err)
	return err
}

func (s *Server) logCall(ctx context.Context, method string, start time.Time, err error) {
	code, level := status.Code(err), zap.WarnLevel
	switch code {
	case codes.OK, codes.Canceled, codes.Unavailable:
		level = zap.DebugLevel
	case codes.Internal, codes.Unknown:
		level = zap.ErrorLevel
	}
	if entry := s.log.Check(level, "call ended"); entry != nil {
		fields := []zap.Field{zap.String("method", method), zap.Stringer("code", code), zap.Duration("took", time.Since(start)), zap.Error(err)}
		if caller, ok := peer.FromContext(ctx); ok {
			fields = append(fields, zap.Stringer("peer", caller.Addr))
		}
		entry.Write(fields...)
	}
}
