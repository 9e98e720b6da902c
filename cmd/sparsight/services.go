package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sparsight/sparsight/pkg/batch"
	"github.com/sparsight/sparsight/pkg/client"
	"github.com/sparsight/sparsight/pkg/geo"
	"github.com/sparsight/sparsight/pkg/program"
	"github.com/sparsight/sparsight/pkg/report"
	"github.com/sparsight/sparsight/pkg/wire"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
	"github.com/sparsight/sparsight/services/detector/store"
)

// callFlags are for the commands that call a service.
type callFlags struct {
	Wait time.Duration `default:"5s" help:"How long to wait for a service to answer, or for room in an encoder's spool."`
	program.TLSFlags
}

type detectorFlags struct {
	Detector string `default:"${detector}" placeholder:"ADDR" help:"The detector (default: ${default})."`
	callFlags
}

func (f detectorFlags) connect(ctx context.Context) (*client.Detector, error) {
	id, err := f.LoadIdentity()
	if err != nil {
		return nil, err
	}
	return client.ConnectDetector(ctx, client.Target{Address: f.Detector, Identity: id}, f.Wait)
}

type sendCommand struct {
	Images  []string `arg:"" name:"image" help:"${formats} files, or folders of them."`
	Encoder string   `default:"${encoder}" placeholder:"ADDR" help:"The encoder (default: ${default})."`
	Urgent  bool     `help:"Put these frames ahead of the backlog."`
	program.SamplingFlags
	ImageFlags
	callFlags
}

func (c *sendCommand) Run(ctx context.Context) error {
	id, err := c.LoadIdentity()
	if err != nil {
		return err
	}
	encoder, err := client.ConnectEncoder(ctx, client.Target{Address: c.Encoder, Identity: id}, c.Wait)
	if err != nil {
		return err
	}
	defer encoder.Close()
	return batch.Send(ctx, formatFlags{}.console(), batch.Images(c.Images), batch.Sending{
		Encoder: encoder, Sampling: c.Sampling(), Urgent: c.Urgent, Reading: c.reading(),
	})
}

type watchCommand struct {
	detectorFlags
	From     startingPoint  `default:"now" placeholder:"WHERE" help:"Where to begin: now (the default), start, a time such as 2026-03-01T12:00:00Z, a time ago such as 10m, or a cursor."`
	MinScore *program.Score `placeholder:"S" help:"Lowest score to report (default: the detector's)."`
	Source   []string       `sep:"none" env:"SPARSIGHT_WATCH_SOURCE" placeholder:"NAME" help:"Only frames from this source. May be repeated."`
	Class    []string       `placeholder:"NAME" help:"Only objects of these classes."`
	Area     *program.Area  `placeholder:"W,S,E,N" help:"Only objects that overlap this area, in degrees of longitude and latitude."`
	Count    uint32         `placeholder:"N" help:"Exit after this many frames."`
	Format   report.Format  `default:"table" enum:"table,json,geojson,csv" help:"Output: table, json (lines), geojson or csv."`
}

// startingPoint is "now", "start", a time, a time ago or a cursor.
type startingPoint string

func (p startingPoint) apply(request *sparsightv1.SubscribeRequest) error {
	text := string(p)
	ago, notDuration := time.ParseDuration(text)
	when, notTime := time.Parse(time.RFC3339, strings.Replace(text, " ", "T", 1))
	_, notCursor := store.ParseCursor(text)
	switch {
	case text == "now":
	case text == "start":
		request.Start = &sparsightv1.SubscribeRequest_FromStart{FromStart: true}
	case notDuration == nil && ago != 0:
		request.Start = &sparsightv1.SubscribeRequest_FromTime{FromTime: timestamppb.New(time.Now().Add(-ago.Abs()))}
	case notTime == nil:
		request.Start = &sparsightv1.SubscribeRequest_FromTime{FromTime: timestamppb.New(when)}
	case notCursor == nil:
		request.Start = &sparsightv1.SubscribeRequest_AfterCursor{AfterCursor: text}
	default:
		return fmt.Errorf("%q is not now, start, a time with its zone (2026-03-01T12:00:00Z), a time ago (10m) or a cursor", text)
	}
	return nil
}

func (c *watchCommand) Validate() error { return c.From.apply(&sparsightv1.SubscribeRequest{}) }

func (c *watchCommand) Run(ctx context.Context) error {
	request := &sparsightv1.SubscribeRequest{MinScore: (*float32)(c.MinScore), Sources: c.Source, Classes: c.Class}
	if c.Area != nil {
		request.Area = wire.Area(geo.Area(*c.Area))
	}
	if err := c.From.apply(request); err != nil {
		return err
	}
	detector, err := c.connect(ctx)
	if err != nil {
		return err
	}
	defer detector.Close()
	events, err := detector.Subscribe(ctx, request)
	if err != nil {
		return err
	}
	report.Note(os.Stderr, "watching "+c.Detector)
	return batch.Watch(ctx, console(c.Format), events, int(c.Count))
}

type replayCommand struct{ detectorFlags }

func (c *replayCommand) Run(ctx context.Context) error {
	detector, err := c.connect(ctx)
	if err != nil {
		return err
	}
	defer detector.Close()
	frames, err := detector.Replay(ctx)
	if err == nil {
		_, err = fmt.Println("queued", report.Count(int(frames), "frame"), "again")
	}
	return err
}
