// Package batch runs the CLI's jobs over many files. One bad file is reported, and stops no other.
package batch

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/raster"
)

// Input is one file of a batch.
type Input struct {
	Path string
	// Err, if set, is why the file cannot be used.
	Err error
}

// Name is the file's name without folder or extension. It holds no separator, so a path made
// by adding an extension to it stays inside its folder.
func (in Input) Name() string {
	base := filepath.Base(in.Path)
	return strings.ToValidUTF8(strings.TrimSuffix(base, filepath.Ext(base)), "\ufffd")
}

// IsFramePath reports whether path has the extension of a frame file, in any case.
func IsFramePath(path string) bool {
	return strings.EqualFold(filepath.Ext(path), frame.Extension)
}

// Images lists the given files, and the images directly inside the given folders.
func Images(paths []string) []Input {
	return expand(paths, raster.IsImagePath, raster.Formats)
}

// ImagesAndFrames is Images, with a folder's .sps files too.
func ImagesAndFrames(paths []string) []Input {
	return expand(paths, func(path string) bool { return raster.IsImagePath(path) || IsFramePath(path) }, frame.Extension+", "+raster.Formats)
}

// Frames lists the given files, and the .sps files directly inside the given folders.
func Frames(paths []string) []Input { return expand(paths, IsFramePath, frame.Extension) }

func expand(paths []string, wanted func(string) bool, kinds string) []Input {
	var inputs []Input
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil || !info.IsDir() {
			inputs = append(inputs, Input{path, err})
			continue
		}
		entries, err := os.ReadDir(path)
		before := len(inputs)
		for _, entry := range entries {
			// Hidden files include the ._NAME.jpg that macOS leaves on memory cards.
			if name := entry.Name(); wanted(name) && !entry.IsDir() && !strings.HasPrefix(name, ".") {
				inputs = append(inputs, Input{Path: filepath.Join(path, name)})
			}
		}
		if err == nil && len(inputs) == before {
			err = fmt.Errorf("%s: the folder holds no %s file", path, kinds)
		}
		if err != nil {
			inputs = append(inputs, Input{path, err})
		}
	}
	return inputs
}

// outputs is a folder that gets one file for each input.
type outputs struct{ folder, extension string }

func (o outputs) path(in Input) string { return filepath.Join(o.folder, in.Name()+o.extension) }

// claim makes the folder, and marks the inputs whose outputs would overwrite each other or an input.
func (o outputs) claim(inputs []Input) error {
	if o.folder == "" {
		return errors.New("the output folder's name is empty")
	}
	if err := os.MkdirAll(o.folder, 0o777); err != nil {
		return err
	}
	owners := map[string]int{}
	for i, in := range inputs {
		if in.Err != nil {
			continue
		}
		// Many file systems ignore case and Unicode form.
		key := norm.NFC.String(cases.Fold().String(in.Name()))
		if first, taken := owners[key]; taken {
			inputs[i].Err = o.clash(in, inputs[first])
			inputs[first].Err = o.clash(inputs[first], in)
			continue
		}
		owners[key] = i
		if sameFile(in.Path, o.path(in)) {
			inputs[i].Err = fmt.Errorf("%s: the output would overwrite it: choose another folder", in.Path)
		}
	}
	return nil
}

func (o outputs) clash(in, other Input) error {
	return fmt.Errorf("%s: it has the same name as %s, and both would be written to %s", in.Path, other.Path, o.path(in))
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
