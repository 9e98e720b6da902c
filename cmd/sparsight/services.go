package main

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/sparsight/sparsight/pkg/batch"
	"github.com/sparsight/sparsight/pkg/client"
	"github.com/sparsight/sparsight/pkg/program"
	"github.com/sparsight/sparsight/pkg/report"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

type waitFlags struct {
	Wait time.Duration `default:"5s" help:"How long to wait for a service to answer, or for room in an encoder's queue."`
}

type sendCommand struct {
	Images  []string `arg:"" name:"image" help:"JPEG or PNG files, or folders of them."`
	Encoder string   `default:"${encoder}" placeholder:"ADDR" help:"The encoder (default: ${default})."`
	program.SamplingFlags
	waitFlags
}

func (c *sendCommand) Run(ctx context.Context) error {
	encoder, err := client.ConnectEncoder(ctx, c.Encoder, c.Wait)
	if err != nil {
		return err
	}
	defer encoder.Close()
	return batch.Send(ctx, formatFlags{}.console(), batch.Images(c.Images), batch.Sending{Encoder: encoder, Sampling: c.Sampling()})
}

type watchCommand struct {
	Detector string         `default:"${detector}" placeholder:"ADDR" help:"The detector (default: ${default})."`
	From     startingPoint  `default:"now" placeholder:"WHERE" help:"Where to begin: now (the default), start, or an offset."`
	MinScore *program.Score `placeholder:"S" help:"Lowest score to report (default: the detector's)."`
	Source   []string       `sep:"none" env:"SPARSIGHT_WATCH_SOURCE" placeholder:"NAME" help:"Only frames from this source. May be repeated."`
	Class    []string       `placeholder:"NAME" help:"Only objects of these classes."`
	Count    uint32         `placeholder:"N" help:"Exit after this many frames."`
	formatFlags
	waitFlags
}

// startingPoint is "now", "start" or an offset.
type startingPoint string

func (p startingPoint) apply(request *sparsightv1.SubscribeRequest) error {
	switch offset, err := strconv.ParseUint(string(p), 10, 64); {
	case err == nil:
		request.Start = &sparsightv1.SubscribeRequest_FromOffset{FromOffset: offset}
	case p == "start":
		request.Start = &sparsightv1.SubscribeRequest_FromStart{FromStart: true}
	case p != "now":
		return fmt.Errorf("%q is not now, start or an offset", string(p))
	}
	return nil
}

func (c *watchCommand) Validate() error { return c.From.apply(&sparsightv1.SubscribeRequest{}) }

func (c *watchCommand) Run(ctx context.Context) error {
	request := &sparsightv1.SubscribeRequest{MinScore: (*float32)(c.MinScore), Sources: c.Source, Classes: c.Class}
	if err := c.From.apply(request); err != nil {
		return err
	}
	detector, err := client.ConnectDetector(ctx, c.Detector, c.Wait)
	if err != nil {
		return err
	}
	defer detector.Close()
	events, err := detector.Subscribe(ctx, request)
	if err != nil {
		return err
	}
	report.Note(os.Stderr, "watching "+c.Detector)
	return batch.Watch(ctx, c.console(), events, int(c.Count))
}
