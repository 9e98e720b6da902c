package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/sparsight/sparsight/pkg/atomicfile"
	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/preview"
	"github.com/sparsight/sparsight/pkg/program"
	"github.com/sparsight/sparsight/pkg/report"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

type closerCommand struct {
	Source   string    `arg:"" help:"The frame's source, as 'watch --format json' gives it."`
	Epoch    uint64    `arg:"" help:"The frame's epoch."`
	Sequence uint64    `arg:"" help:"The frame's sequence number."`
	Box      []float32 `required:"" placeholder:"X0,Y0,X1,Y1" help:"The detection's box, in pixels."`
	Output   string    `short:"o" required:"" type:"path" placeholder:"FILE" help:"A .png file for the picture, or a .sps file for the frame."`
	program.KitFlags
	detectorFlags
}

func (c *closerCommand) extension() string { return strings.ToLower(filepath.Ext(c.Output)) }

func (c *closerCommand) Run(ctx context.Context) error {
	if len(c.Box) != 4 {
		return errors.New("--box must be four numbers, X0,Y0,X1,Y1")
	}
	if c.extension() != ".png" && c.extension() != ".sps" {
		return fmt.Errorf("%s: the output's name must end in .png or .sps", c.Output)
	}
	kit, err := c.LoadKit()
	if err != nil {
		return err
	}
	detector, err := c.connect(ctx)
	if err != nil {
		return err
	}
	defer detector.Close()
	request := &sparsightv1.LookCloserRequest{
		Source: c.Source, Epoch: c.Epoch, Sequence: c.Sequence, Retry: true, Box: &sparsightv1.Box{X0: c.Box[0], Y0: c.Box[1], X1: c.Box[2], Y1: c.Box[3]},
	}
	look, err := detector.LookCloser(ctx, request)
	if err == nil && look.GetAnswer() == nil {
		report.Note(os.Stderr, fmt.Sprintf("waiting for the encoder %q; if you stop, the request stands, and the same command collects it", c.Source))
		look, err = detector.AwaitLook(ctx, request)
	}
	if err != nil {
		return err
	}
	if refusal := look.GetRefusal(); refusal != nil {
		return fmt.Errorf("no closer look: %s", refusal.GetMessage())
	}
	f, err := frame.Unmarshal(look.GetFrame())
	if err != nil {
		return err
	}
	if c.extension() == ".sps" {
		err = atomicfile.Write(c.Output, look.GetFrame(), 0o666)
	} else {
		var decoded *frame.Decoded
		if uint64(f.GetWidth())*uint64(f.GetHeight()) > frame.MaxCloserPixels {
			return errors.New("the encoder's answer is larger than a closer look may be")
		}
		if decoded, err = frame.Decode(f, kit.Profile, 0); errors.Is(err, frame.ErrUnknownProfile) {
			return fmt.Errorf("%w: give its model with --sampler-file", err)
		} else if err == nil {
			err = writePNG(c.Output, preview.Picture(decoded, kit.Profile))
		}
	}
	if area, _ := frame.AreaInParent(f); err == nil {
		report.Note(os.Stderr, fmt.Sprintf("%s: %d×%d pixels at %d,%d, from %d bytes", c.Output, area.Dx(), area.Dy(), area.Min.X, area.Min.Y, len(look.GetFrame())))
	}
	return err
}
