// Command sparsight-detector is the ground service.
package main

import (
	"context"

	"github.com/alecthomas/kong"

	"github.com/sparsight/sparsight/pkg/program"
	"github.com/sparsight/sparsight/pkg/server"
	"github.com/sparsight/sparsight/pkg/wire"
	"github.com/sparsight/sparsight/services/detector"
)

type command struct {
	Listen string `default:"${listen}" placeholder:"ADDR" help:"Address for gRPC (default: ${default})."`
	detector.ModelFlags
	HistoryMiB uint16       `name:"history-mib" default:"64" help:"Memory for past results, which late and slow subscribers read."`
	Server     server.Flags `embed:""`
	program.Flags
}

func (c *command) Run(ctx context.Context) error {
	model, err := c.Load()
	if err != nil {
		return err
	}
	log, registry := c.Server.Logger(), server.NewRegistry()
	service, err := detector.New(detector.Config{Model: model, HistoryBytes: int(c.HistoryMiB) << 20}, log, registry)
	if err != nil {
		return err
	}
	s, err := server.Listen(c.Server.Config(c.Listen, wire.DetectorMetricsAddress), service, log, registry)
	if err != nil {
		return err
	}
	return s.Serve(ctx)
}

func main() {
	program.Main("sparsight-detector", "Finds objects in the frames that encoders send, and tells subscribers.", &command{},
		kong.Vars{"listen": wire.DetectorAddress, "metrics_listen": wire.DetectorMetricsAddress})
}
