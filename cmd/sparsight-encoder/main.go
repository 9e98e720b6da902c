// Command sparsight-encoder is the edge service.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/alecthomas/kong"

	"github.com/sparsight/sparsight/pkg/client"
	"github.com/sparsight/sparsight/pkg/datadir"
	"github.com/sparsight/sparsight/pkg/identity"
	"github.com/sparsight/sparsight/pkg/program"
	"github.com/sparsight/sparsight/pkg/server"
	"github.com/sparsight/sparsight/pkg/spool"
	"github.com/sparsight/sparsight/pkg/wire"
	"github.com/sparsight/sparsight/services/encoder"
)

type command struct {
	Listen      string        `default:"${listen}" placeholder:"ADDR" help:"Address for gRPC (default: ${default})."`
	Detector    string        `default:"${detector}" placeholder:"ADDR" help:"The detector that frames go to (default: ${default})."`
	Source      string        `placeholder:"NAME" help:"This device's name in its frames (default: its certificate's, or the host name)."`
	Watch       string        `type:"path" placeholder:"DIR" help:"Also encode each image that appears in this folder, or in one inside it."`
	WatchSettle time.Duration `default:"2s" help:"How long a watched file must stay the same before it is read."`
	program.KitFlags
	program.SamplingFlags
	program.BandFlags
	Workers      int             `default:"4" help:"Images received and encoded at once."`
	OriginalsMiB uint32          `name:"originals-mib" placeholder:"N" help:"Most disk for the latest images, kept for closer looks (default: none are kept)."`
	SpoolFrames  int             `default:"100000" help:"Most frames kept for the detector."`
	SpoolMiB     uint32          `name:"spool-mib" default:"512" help:"Most bytes of frames kept for the detector."`
	LinkRate     program.BitRate `placeholder:"RATE" help:"Fit a link of this many bits a second, such as 100k: keep to it, and lower quality as frames queue."`
	NewestFirst  bool            `help:"Send the newest frame of the backlog first."`
	program.TLSFlags
	PlainLocal bool         `help:"With --tls, ask callers on this machine for no certificate. --listen must then be on loopback."`
	Server     server.Flags `embed:""`
	program.Flags
}

func (c *command) Run(ctx context.Context) error {
	if c.WatchSettle <= 0 {
		return errors.New("--watch-settle must be above zero")
	}
	program.KeepHeapSmall()
	kit, err := c.LoadKit()
	if err != nil {
		return err
	}
	id, err := c.LoadIdentity()
	if err != nil {
		return err
	}
	serving, target := c.Server.Config(c.Listen, wire.EncoderMetricsAddress, id), client.Target{Address: c.Detector, Identity: id}
	serving.PlainLocal = c.PlainLocal
	if err := cmp.Or(serving.Check(identity.Device), target.Check()); err != nil {
		return err
	}
	source, err := c.sourceName(id)
	if err != nil {
		return err
	}
	dir, err := datadir.Open(c.Server.DataDir, "encoder", c.Listen, source+" "+c.Detector)
	if err != nil {
		return err
	}
	defer dir.Close()
	log, registry := c.Server.Logger(), server.NewRegistry()
	service, err := encoder.New(encoder.Config{
		Detector: target, Source: source, Version: program.Version(), Workers: c.Workers,
		Kit: kit, Options: c.Options(), Bands: c.Bands, Watch: c.Watch, WatchSettle: c.WatchSettle,
		Folder: dir.Path, Spool: spool.Limits{Frames: c.SpoolFrames, Bytes: int64(c.SpoolMiB) << 20},
		LinkRate: float64(c.LinkRate), NewestFirst: c.NewestFirst, OriginalsBytes: int64(c.OriginalsMiB) << 20,
	}, log, registry)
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

func (c *command) sourceName(id *identity.Identity) (string, error) {
	switch {
	case id != nil && c.Source != "" && c.Source != id.Self().Name:
		return "", fmt.Errorf("--source is %q, but a source's name comes from its certificate, which says %q", c.Source, id.Self().Name)
	case id != nil:
		return id.Self().Name, nil
	case c.Source != "":
		return c.Source, nil
	}
	return os.Hostname()
}

func main() {
	program.Main("sparsight-encoder", "Turns images into frames of block measurements, and sends them to a detector.", &command{},
		kong.Vars{"listen": wire.EncoderAddress, "detector": wire.DetectorAddress, "metrics_listen": wire.EncoderMetricsAddress})
}
