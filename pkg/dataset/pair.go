package dataset

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sparsight/sparsight/pkg/raster"
)

// imageIndex lists image files by their stems.
type imageIndex map[string][]string

func indexImages(files []string) imageIndex {
	index := imageIndex{}
	for _, file := range where(files, raster.IsImagePath) {
		index[stem(file)] = append(index[stem(file)], file)
	}
	return index
}

// of returns the images for a label file: NAME.txt or NAME.jpg.txt labels NAME.jpg.
func (index imageIndex) of(labelPath string) []string {
	name := stem(labelPath)
	if found := index[name]; found != nil || !raster.IsImagePath(name) {
		return found
	}
	return named(index[stem(name)], strings.ToLower(name))
}

func besideImages(f folder, sheets []string) bool {
	index := indexImages(f.files)
	return slices.ContainsFunc(sheets, func(sheet string) bool { return index.of(sheet) != nil })
}

// imagePlaces lists where the images of a folder of labels may be, likeliest first. A place may be several folders.
func imagePlaces(labels string) [][]string {
	isImageFolder := func(path string) bool {
		name := strings.ToLower(filepath.Base(path))
		return slices.Contains([]string{"images", "image", "imgs", "img", "image_2", "allimages", "positive image set"}, name)
	}
	places := [][]string{{labels}}
	// First the mirror of the labels' path, as labels/train has images/train, since splits often reuse names.
	root, below := parent(labels), ""
	for range 3 {
		f := peek(root)
		for _, images := range where(f.folders, isImageFolder) {
			places = append(places, []string{filepath.Join(images, below)})
			if below != "" && splitIn(below) == "" {
				places = append(places, []string{images})
			}
		}
		// DIOR divides its images between JPEGImages-trainval and JPEGImages-test.
		places = append(places, where(f.folders, func(path string) bool { return strings.HasPrefix(strings.ToLower(filepath.Base(path)), "jpegimages") }))
		if below == "" {
			places = append(places, []string{root})
		}
		below, labels, root = filepath.Join(baseName(labels), below), root, parent(root)
	}
	return places
}

// pairImages sets each sheet's image, from the first place that has them all, and counts the images left over there.
func pairImages(sheets []*sheet, imagesDir string) (unlabelled int, err error) {
	places := [][]string{{imagesDir}}
	if imagesDir == "" {
		places = imagePlaces(filepath.Dir(sheets[0].path))
	} else if _, err := list(imagesDir); err != nil {
		return 0, err
	}
	err = fmt.Errorf("%s: its image is not beside it or in a folder such as images/ or JPEGImages/; name the images' folder", sheets[0].path)
	fewest := len(sheets)
	for _, place := range places {
		var files []string
		for _, path := range place {
			files = append(files, peek(path).files...)
		}
		index := indexImages(files)
		alone := slices.DeleteFunc(slices.Clone(sheets), func(s *sheet) bool { return index.of(s.path) != nil })
		if len(alone) == 0 {
			return len(index) - len(sheets), index.assign(sheets)
		}
		if len(alone) < fewest || imagesDir != "" {
			fewest = len(alone)
			err = fmt.Errorf("%s: %s has no image of that name (%d of %d label files have none)",
				alone[0].path, strings.Join(place, " or "), len(alone), len(sheets))
		}
	}
	return 0, err
}

func (index imageIndex) assign(sheets []*sheet) error {
	for _, s := range sheets {
		found := index.of(s.path)
		// The name inside an XML file is often out of date, so it only settles a tie.
		if stated := named(found, strings.ToLower(filepath.Base(fromAnySystem(s.image)))); len(stated) == 1 {
			found = stated
		}
		if len(found) > 1 {
			return fmt.Errorf("%s could be the labels of %s or of %s; remove or rename one", s.path, found[0], found[1])
		}
		s.image = found[0]
	}
	return nil
}
