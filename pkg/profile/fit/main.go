// Command fit writes a DCT profile whose tables are fitted to the images that a COCO file lists.
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/raster"
	"github.com/sparsight/sparsight/pkg/safetensors"
	"github.com/sparsight/sparsight/pkg/sampling"
)

func main() {
	log.SetFlags(0)
	out := flag.String("o", "profile.safetensors", "file to write")
	blockSize := flag.Int("block", sampling.DefaultBlockSize, "side of a block: 8, 16, 32 or 64")
	flag.Parse()
	if err := run(*out, *blockSize, flag.Args()); err != nil {
		log.Fatal(err)
	}
}

// grader returns the learned sampler whose frames the tables are also fitted to, or nil if the block size has none.
func grader(_ int) frame.Grader { return nil }

func run(out string, blockSize int, args []string) error {
	if len(args) != 2 {
		return errors.New("usage: fit [-o FILE] [-block SIDE] LABELS.json IMAGE_DIR")
	}
	text, err := os.ReadFile(args[0])
	if err != nil {
		return err
	}
	var labels struct {
		Images []struct {
			FileName string `json:"file_name"`
		}
	}
	if err := json.Unmarshal(text, &labels); err != nil {
		return fmt.Errorf("%s: %w", args[0], err)
	}
	projection, err := sampling.NewDCT(blockSize, sampling.DefaultCounts(blockSize))
	if err != nil {
		return err
	}
	fitted, err := frame.FitProfile(projection, func(yield func(*raster.Image, error) bool) {
		for _, listed := range labels.Images {
			if !yield(raster.Open(filepath.Join(args[1], listed.FileName))) {
				return
			}
		}
	}, frame.WithGrader(grader(blockSize)))
	if err != nil {
		return err
	}
	var file safetensors.File
	fitted.Store(&file)
	data, err := file.Bytes()
	if err != nil {
		return err
	}
	return renameio.WriteFile(out, data, 0o644)
}
