package dataset

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/sparsight/sparsight/pkg/raster"
)

const (
	// maxClasses catches files whose "names" are something else.
	maxClasses = 10_000
	// maxCopies bounds the objects that stand for KITTI's DontCare regions, one in each class.
	maxCopies = 1 << 22
)

// readSheets reads label files, which must share a format. An empty path stands for an image that has no file.
func readSheets(paths []string) ([]*sheet, Format, error) {
	sheets := make([]*sheet, len(paths))
	first := &sheet{}
	for i, path := range paths {
		if sheets[i] = (&sheet{}); path == "" {
			continue
		}
		s, err := readSheet(path)
		if err != nil {
			return nil, "", err
		}
		if sheets[i] = s; first.format == "" {
			first = s
		}
		if s.format != "" && s.format != first.format {
			return nil, "", fmt.Errorf("%s holds %s labels, but %s holds %s; keep each format in a folder of its own",
				s.path, s.format, first.path, first.format)
		}
	}
	return sheets, first.format, nil
}

// loadSheets makes a set of the label files in one folder.
func (l loader) loadSheets(origin string, paths []string) (*Set, error) {
	sheets, format, err := readSheets(paths)
	if err != nil {
		return nil, err
	}
	set := &Set{Format: format, Origin: origin}
	if format == YOLO {
		if set.Classes, err = findClassNames(paths[0]); err != nil {
			return nil, err
		}
	}
	if !l.needImages && format != YOLO {
		for _, s := range sheets {
			s.image = cmp.Or(s.image, stem(s.path))
		}
		return set, set.fill(sheets, false)
	}
	unlabelled, err := pairImages(sheets, l.imagesDir)
	if err != nil {
		return nil, err
	}
	if unlabelled > 0 && origin != paths[0] {
		set.Notes = append(set.Notes, fmt.Sprintf(
			"%d images that are not among the labels were left out; an empty label file marks an image with no objects", unlabelled))
	}
	return set, set.fill(sheets, true)
}

// fill adds a sample for each sheet. If measure is set, it reads from the image any size that a sheet does not give.
func (set *Set) fill(sheets []*sheet, measure bool) error {
	classOf, err := set.numberClasses(sheets)
	if err != nil {
		return err
	}
	copies := 0
	for _, s := range sheets {
		sample := Sample{Path: s.image, Width: s.width, Height: s.height}
		if measure && (s.width == 0 || s.height == 0) {
			size, err := raster.ReadSize(s.image)
			if err != nil {
				return err
			}
			sample.Width, sample.Height = size.X, size.Y
		}
		scale := point{1, 1}
		if set.Format == YOLO {
			scale = point{float64(sample.Width), float64(sample.Height)}
		}
		var reach float32
		for _, m := range s.marks {
			if m.everyKind {
				if copies += len(set.Classes); copies > maxCopies {
					return fmt.Errorf("%s: DontCare regions times classes come to over %d", s.path, maxCopies)
				}
				for class := range set.Classes {
					sample.Objects = append(sample.Objects, m.object(class, scale))
				}
				continue
			}
			class, err := classOf(m)
			if err != nil {
				return fmt.Errorf("%s: %w", s.path, lineError{m.line, err})
			}
			o := m.object(class, scale)
			sample.Objects, reach = append(sample.Objects, o), max(reach, o.Box.X1, o.Box.Y1)
		}
		if set.Format != YOLO && 0 < reach && reach <= 1 {
			return fmt.Errorf("%s: every box lies in the image's first pixel; %s boxes are in pixels, not fractions of the image", s.path, set.Format)
		}
		set.Samples = append(set.Samples, sample)
	}
	set.numberSamples()
	return nil
}

// numberClasses lists the classes, if the set does not have them yet, and returns a function that finds a mark's.
func (set *Set) numberClasses(sheets []*sheet) (func(mark) (int, error), error) {
	firstID, byName := 1, map[string]int{}
	switch set.Format {
	case YOLO:
		firstID = 0
	case NWPU:
		set.Classes = nwpuClasses()
	default:
		for _, s := range sheets {
			for _, m := range s.marks {
				if !m.everyKind {
					byName[m.name] = 0
				}
			}
		}
		set.Classes = slices.Sorted(maps.Keys(byName))
	}
	if len(set.Classes) > maxClasses {
		return nil, fmt.Errorf("%s: the labels have %d classes, and the limit is %d", set.Origin, len(set.Classes), maxClasses)
	}
	for i, name := range set.Classes {
		byName[name], set.CategoryIDs = i, append(set.CategoryIDs, int64(firstID+i))
	}
	return func(m mark) (int, error) {
		if m.name != "" {
			return byName[m.name], nil
		}
		if last := firstID + len(set.Classes) - 1; m.index < firstID || m.index > last {
			return 0, fmt.Errorf("the class is %d, but the names run from %d to %d", m.index, firstID, last)
		}
		return m.index - firstID, nil
	}, nil
}

// numberSamples takes ids from the images' names: as numbers if all are, else as text, and by position if two are alike.
func (set *Set) numberSamples() {
	names, numbers := map[string]bool{}, map[int64]bool{}
	for _, sample := range set.Samples {
		names[stem(sample.Path)] = true
		if n, err := strconv.ParseInt(stem(sample.Path), 10, 53); err == nil {
			numbers[n] = true
		}
	}
	for i := range set.Samples {
		switch sample := &set.Samples[i]; len(set.Samples) {
		case len(numbers):
			sample.ID, _ = strconv.ParseInt(stem(sample.Path), 10, 53)
		case len(names):
			sample.ID, sample.TextID = int64(i+1), stem(sample.Path)
		default:
			sample.ID = int64(i + 1)
		}
	}
}
