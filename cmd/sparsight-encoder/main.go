// Command sparsight-encoder is the edge service.
package main

import (
	"context"
	"os"

	"github.com/alecthomas/kong"

	"github.com/sparsight/sparsight/pkg/program"
	"github.com/sparsight/sparsight/pkg/server"
	"github.com/sparsight/sparsight/pkg/wire"
	"github.com/sparsight/sparsight/services/encoder"
)

type command struct {
	Listen   string `default:"${listen}" placeholder:"ADDR" help:"Address for gRPC (default: ${default})."`
	Detector string `default:"${detector}" placeholder:"ADDR" help:"The detector that frames go to (default: ${default})."`
	Source   string `placeholder:"NAME" help:"This device's name in its frames (default: the host name)."`
	program.ProfileFlags
	program.SamplingFlags
	Workers     int          `default:"4" help:"Images received and encoded at once."`
	QueueFrames int          `default:"10000" help:"Most frames held for the detector."`
	QueueMiB    uint16       `name:"queue-mib" default:"64" help:"Most memory for the frames held for the detector."`
	Server      server.Flags `embed:""`
	program.Flags
}

func (c *command) Run(ctx context.Context) error {
	sensing, err := c.LoadProfile()
	if err != nil {
		return err
	}
	if c.Source == "" {
		if c.Source, err = os.Hostname(); err != nil {
			return err
		}
	}
	log, registry := c.Server.Logger(), server.NewRegistry()
	service, err := encoder.New(encoder.Config{
		Detector: c.Detector, Source: c.Source, Profile: sensing, Options: c.Options(),
		Workers: c.Workers, QueueFrames: c.QueueFrames, QueueBytes: int(c.QueueMiB) << 20,
	}, log, registry)
	if err != nil {
		return err
	}
	s, err := server.Listen(c.Server.Config(c.Listen, wire.EncoderMetricsAddress), service, log, registry)
	if err != nil {
		return err
	}
	return s.Serve(ctx)
}

func main() {
	program.Main("sparsight-encoder", "Turns images into frames of block measurements, and sends them to a detector.", &command{},
		kong.Vars{"listen": wire.EncoderAddress, "detector": wire.DetectorAddress, "metrics_listen": wire.EncoderMetricsAddress})
}
