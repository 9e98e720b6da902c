// Command sparsight-detector is the ground service.
package main

import (
	"context"
	"errors"
	"time"

	"github.com/alecthomas/kong"
	"go.uber.org/zap"

	"github.com/sparsight/sparsight/pkg/datadir"
	"github.com/sparsight/sparsight/pkg/identity"
	"github.com/sparsight/sparsight/pkg/program"
	"github.com/sparsight/sparsight/pkg/server"
	"github.com/sparsight/sparsight/pkg/wire"
	"github.com/sparsight/sparsight/services/detector"
	"github.com/sparsight/sparsight/services/detector/store"
)

type command struct {
	Listen     string `default:"${listen}" placeholder:"ADDR" help:"Address for gRPC (default: ${default})."`
	PageListen string `placeholder:"ADDR" help:"Address for the ground station's page, or 'off' (default: ${page_listen}, or a free port if that is taken)."`
	detector.ModelFlags
	Models       string        `type:"path" placeholder:"DIR" help:"Folder of more models, for other sensing profiles. Changes are loaded live."`
	Workers      int           `placeholder:"N" help:"Frames decoded and searched at once (default: 8, or 32 on a GPU)."`
	QueueMiB     uint32        `name:"queue-mib" default:"2048" help:"Most disk for the frames that await detection."`
	SourceMiB    uint32        `name:"source-mib" default:"128" help:"Most of the queue for one source."`
	SourceFrames int           `default:"1024" help:"Most frames in the queue for one source."`
	HistoryMiB   uint32        `name:"history-mib" default:"2048" help:"Most disk for the log of results, which subscribers read."`
	HistoryAge   time.Duration `default:"168h" help:"How long the log keeps a result."`
	PreviewMiB   uint32        `name:"preview-mib" default:"1024" help:"Most disk for the latest frames, which the page draws. 0 keeps none."`
	store.ClusterFlags
	program.TLSFlags
	Server server.Flags `embed:""`
	program.Flags
}

func (c *command) Validate() error {
	if c.SourceMiB > c.QueueMiB/2 {
		return errors.New("--source-mib must be at most half of --queue-mib, or one source could fill the queue for all")
	}
	return nil
}

func (c *command) Run(ctx context.Context) error {
	id, err := c.LoadIdentity()
	if err != nil {
		return err
	}
	serving := c.Server.Config(c.Listen, wire.DetectorMetricsAddress, id)
	serving.PageListen, serving.DefaultPageListen = c.PageListen, wire.DetectorPageAddress
	if err := serving.Check(identity.Detector); err != nil {
		return err
	}
	go limitMemory(ctx)
	log, registry := c.Server.Logger(), server.NewRegistry()
	config := detector.Config{Models: c.Source(c.Models), Workers: c.Workers, Store: store.Config{Cluster: c.ClusterFlags, Limits: store.Limits{
		QueueBytes: int64(c.QueueMiB) << 20, SourceBytes: int64(c.SourceMiB) << 20, SourceFrames: c.SourceFrames,
		LogBytes: int64(c.HistoryMiB) << 20, LogAge: c.HistoryAge, KeptBytes: int64(c.PreviewMiB) << 20,
	}}}
	if c.NATS == "" {
		dir, err := datadir.Open(c.Server.DataDir, "detector", c.Listen, c.Model)
		if err != nil {
			return err
		}
		defer dir.Close()
		config.Store.Folder = dir.Path
		log.Info("keeping the queue and the log", zap.String("data_dir", dir.Path))
	}
	service, err := detector.New(ctx, config, log, registry)
	if err != nil {
		return err
	}
	defer service.Close()
	s, err := server.Listen(serving, service, log, registry)
	if err != nil {
		return err
	}
	return s.Serve(ctx)
}

func main() {
	program.Main("sparsight-detector", "Finds objects in the frames that encoders send, and tells subscribers.", &command{},
		kong.Vars{"listen": wire.DetectorAddress, "metrics_listen": wire.DetectorMetricsAddress, "page_listen": wire.DetectorPageAddress})
}
