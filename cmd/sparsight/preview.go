package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/sparsight/sparsight/pkg/atomicfile"
	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/preview"
	"github.com/sparsight/sparsight/pkg/program"
	"github.com/sparsight/sparsight/pkg/raster"
)

type previewCommand struct {
	File   string `arg:"" help:"A .sps file."`
	Output string `env:"SPARSIGHT_PREVIEW_OUTPUT" short:"o" required:"" placeholder:"OUT.png" help:"The picture to write."`
	Bits   string `placeholder:"OUT.png" help:"Also write a picture of where the bits went."`
	program.KitFlags
}

func (c *previewCommand) Validate() error {
	for _, path := range []string{c.Output, c.Bits} {
		if path != "" && !strings.EqualFold(filepath.Ext(path), ".png") {
			return fmt.Errorf("%s: a preview is a PNG file, so its name must end in .png", path)
		}
	}
	if c.Bits != "" && filepath.Clean(c.Bits) == filepath.Clean(c.Output) {
		return errors.New("--output and --bits name the same file")
	}
	return nil
}

func (c *previewCommand) Run() error {
	kit, err := c.LoadKit()
	if err != nil {
		return err
	}
	f, err := frame.ReadFile(c.File)
	if err != nil {
		return err
	}
	if uint64(f.GetWidth())*uint64(f.GetHeight()) > raster.MaxPixels {
		return fmt.Errorf("%s: %d×%d is too large to preview: the limit is %d pixels", c.File, f.GetWidth(), f.GetHeight(), raster.MaxPixels)
	}
	decoded, err := frame.Decode(f, kit.Profile, 0)
	if errors.Is(err, frame.ErrUnknownProfile) {
		return fmt.Errorf("%s: %w: give its model with --sampler-file", c.File, err)
	} else if err != nil {
		return fmt.Errorf("%s: %w", c.File, err)
	}
	if err := writePNG(c.Output, preview.Picture(decoded, kit.Profile)); err != nil || c.Bits == "" {
		return err
	}
	return writePNG(c.Bits, preview.Bits(decoded, kit.Profile))
}

func writePNG(path string, picture *raster.Image) error {
	data, err := picture.PNG()
	if err != nil {
		return err
	}
	return writeFile(path, data)
}

func writeFile(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return atomicfile.Write(path, data, 0o666)
}
