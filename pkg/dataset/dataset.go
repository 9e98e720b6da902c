// Package dataset reads labelled images for training and evaluation.
package dataset

import (
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sparsight/sparsight/pkg/box"
	"github.com/sparsight/sparsight/pkg/raster"
)

// MaxLabelBytes is the largest labels file that is read.
const MaxLabelBytes = 1 << 30

// Object is one labelled thing. Its box is as labelled: it may be empty, or reach outside the image.
type Object struct {
	Class   int // An index into Set.Classes.
	Box     box.Box
	Outline []box.Point // The vertices of all its polygons; nil if it has none.
	Crowd   bool        // A region of many objects, which counts neither for a detector nor against it.
}

// Sample is one image and its objects, in the labels' order.
type Sample struct {
	ID            int64
	TextID        string // The id, where the labels give it as a string. Unless it is a number, ID is the position, from 1.
	Path          string
	Width, Height int
	Objects       []Object
}

// Set is a labelled collection of images. Classes are in the order of their ids, and samples in the labels' order.
type Set struct {
	Classes     []string
	CategoryIDs []int64 // The labels' own id for each class.
	Samples     []Sample
}

// Load reads COCO labels and checks that each image's file exists. If imagesDir is empty, it looks beside the labels,
// in images/ and in the usual COCO layouts.
func Load(labelsPath, imagesDir string) (*Set, error) {
	set, err := LoadLabels(labelsPath)
	if err != nil {
		return nil, err
	}
	folders := []string{filepath.Clean(imagesDir)}
	if imagesDir == "" {
		folders = likelyFolders(labelsPath)
	}
	if err := locate(set.Samples, folders); err != nil {
		return nil, fmt.Errorf("%s: %w", labelsPath, err)
	}
	return set, nil
}

// LoadLabels is Load for work that needs no pixels: it looks for no image, and each Path is the labels' file name.
func LoadLabels(path string) (*Set, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if info.IsDir() {
		return nil, fmt.Errorf("%s is a folder; name the COCO JSON file of labels", path)
	}
	if info.Size() > MaxLabelBytes {
		return nil, fmt.Errorf("%s: the labels are over the limit of %d MiB", path, MaxLabelBytes>>20)
	}
	text, err := io.ReadAll(transform.NewReader(io.LimitReader(file, MaxLabelBytes), unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	set, err := parseCOCO(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return set, nil
}

// Open decodes the sample's image. A size other than the labels' is an error, since every box would be misplaced.
func (s Sample) Open() (*raster.Image, error) {
	img, err := raster.Open(s.Path)
	if err != nil {
		return nil, err
	}
	if img.Width == s.Width && img.Height == s.Height {
		return img, nil
	}
	hint := ""
	if img.Width == s.Height && img.Height == s.Width {
		hint = "; they may have been made without the image's EXIF orientation"
	}
	return nil, fmt.Errorf("%s: the image is %d×%d, but its labels say %d×%d%s", s.Path, img.Width, img.Height, s.Width, s.Height, hint)
}
