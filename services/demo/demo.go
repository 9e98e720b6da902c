// Package demo runs both services in one process and sends images through them.
package demo

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/renameio/v2"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/sparsight/sparsight/pkg/batch"
	"github.com/sparsight/sparsight/pkg/client"
	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/report"
	"github.com/sparsight/sparsight/pkg/sampler"
	"github.com/sparsight/sparsight/pkg/scene"
	"github.com/sparsight/sparsight/pkg/server"
	"github.com/sparsight/sparsight/pkg/spool"
	"github.com/sparsight/sparsight/pkg/terminal"
	"github.com/sparsight/sparsight/services/detector"
	"github.com/sparsight/sparsight/services/detector/store"
	"github.com/sparsight/sparsight/services/encoder"
)

const (
	sceneSide = 768
	// firstSeed is a multiple of four, and below the seeds that training draws from.
	firstSeed = 0
	patience  = 10 * time.Minute
)

// Config sets up a demonstration.
type Config struct {
	// Images is a folder or a file. When empty, the demonstration draws scenes of its own.
	Images string
	// Output is the folder for scenes/ and boxes/.
	Output  string
	Model   detector.Model
	Kit     sampler.Kit
	Options frame.Options
}

// Run prints what was found and what it cost, and saves pictures with boxes.
func Run(ctx context.Context, console batch.Console, config Config) (err error) {
	paths := []string{config.Images}
	if config.Images == "" {
		if paths, err = drawScenes(filepath.Join(config.Output, "scenes")); err != nil {
			return err
		}
	}
	state, err := os.MkdirTemp("", "sparsight-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(state)
	pair, err := Start(ctx, config, state)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, pair.Stop()) }()

	fmt.Fprintf(console.Out, "The encoder at %s sends frames to the detector at %s.\n\n", pair.Encoder, pair.Detector)
	pipeline, err := batch.Connect(ctx, batch.Services{
		Encoder: client.Target{Address: pair.Encoder}, Detector: client.Target{Address: pair.Detector}, Wait: patience, ResultWait: patience,
	})
	if err != nil {
		return err
	}
	defer pipeline.Close()
	boxes := filepath.Join(config.Output, "boxes")
	totals, err := batch.Detect(ctx, console, batch.Images(paths), pipeline, batch.Outputs{DrawFolder: boxes})
	if totals.Frames > 0 {
		fmt.Fprintf(console.Out, "\nFound %s in %s. %d bytes crossed the link (%.3f bits per pixel), 1/%.0f of the raw pixels.\nPictures with boxes are in %s\n",
			report.Count(totals.Objects, "object"), report.Count(totals.Frames, "image"), totals.Bytes,
			8*float64(totals.Bytes)/float64(totals.Pixels), 3*float64(totals.Pixels)/float64(totals.Bytes), terminal.Text(boxes))
	}
	return err
}

// Pair is an encoder and the detector that it sends to, in this process.
type Pair struct {
	// Encoder and Detector are their addresses, on free loopback ports.
	Encoder, Detector string

	stops []func() error
}

// Start runs both services until Stop, with their state in a folder.
func Start(ctx context.Context, config Config, state string) (_ *Pair, err error) {
	pair, log := &Pair{}, server.LogFlags{LogLevel: zap.ErrorLevel, LogFormat: "console"}.Logger()
	defer func() {
		if err != nil {
			err = errors.Join(err, pair.Stop())
		}
	}()
	ground, err := detector.New(ctx, detector.Config{Models: detector.Fixed(config.Model), Store: store.Config{
		Folder: state, Limits: store.Limits{QueueBytes: 1 << 30, SourceFrames: 16, SourceBytes: 256 << 20, LogBytes: 256 << 20, LogAge: time.Hour},
	}}, log, prometheus.NewRegistry())
	if err != nil {
		return nil, err
	}
	pair.stops = append(pair.stops, func() error { ground.Close(); return nil })
	if pair.Detector, err = pair.serve(ground, log); err != nil {
		return nil, err
	}
	edge, err := encoder.New(encoder.Config{
		Detector: client.Target{Address: pair.Detector}, Source: "demo", Kit: config.Kit, Options: config.Options,
		Workers: 2, Folder: state, Spool: spool.Limits{Frames: 16, Bytes: 256 << 20},
	}, log, prometheus.NewRegistry())
	if err != nil {
		return nil, err
	}
	pair.stops = append(pair.stops, edge.Close)
	if pair.Encoder, err = pair.serve(edge, log); err != nil {
		return nil, err
	}
	return pair, nil
}

// Stop ends the encoder, and then the detector.
func (p *Pair) Stop() (err error) {
	for _, stop := range slices.Backward(p.stops) {
		err = errors.Join(err, stop())
	}
	return err
}

func (p *Pair) serve(service server.Service, log *zap.Logger) (address string, err error) {
	config := server.Config{Listen: "127.0.0.1:0", MetricsListen: server.MetricsOff, StopTimeout: 5 * time.Second}
	s, err := server.Listen(config, service, log, prometheus.NewRegistry())
	if err != nil {
		return "", err
	}
	p.stops = append(p.stops, s.Start())
	return s.Addr(), nil
}

func drawScenes(folder string) ([]string, error) {
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return nil, err
	}
	var paths []string
	for kind, name := range []string{"airfield", "tanks", "courts", "ships"} {
		picture, err := scene.Draw(firstSeed+uint64(kind), sceneSide, sceneSide).Image.PNG()
		if err != nil {
			return nil, err
		}
		path := filepath.Join(folder, name+".png")
		if err := renameio.WriteFile(path, picture, 0o666); err != nil {
			return nil, err
		}
		paths = append(paths, path)
	}
	return paths, nil
}
