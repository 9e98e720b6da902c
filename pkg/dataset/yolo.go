package dataset

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/sparsight/sparsight/pkg/raster"
)

// project is a YOLO data.yaml.
type project struct {
	path    string
	root    string
	classes []string
	splits  map[string][]string // Folders of images, or files that list them.
}

func isYAML(path string) bool { return extension(path) == ".yaml" || extension(path) == ".yml" }

// isProject tells a data.yaml, whatever it is called, from other YAML.
func isProject(path string) bool {
	if !isYAML(path) {
		return false
	}
	text, err := readText(path)
	return err == nil && (strings.EqualFold(stem(path), "data") ||
		slices.ContainsFunc(lines(text), func(line string) bool { return strings.HasPrefix(line, "names:") }))
}

func isClassList(path string) bool {
	return extension(path) == ".names" || len(named([]string{path}, "classes.txt", "_darknet.labels")) > 0
}

func readProject(path string) (*project, error) {
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	p, err := parseProject(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	p.path = path
	return p, nil
}

func parseProject(text []byte) (*project, error) {
	const maxBytes = 1 << 20
	if len(text) > maxBytes {
		return nil, fmt.Errorf("it is over the limit of %d MiB", maxBytes>>20)
	}
	var file struct {
		Path                           string
		Count                          string    `yaml:"nc"`
		Keypoints                      yaml.Node `yaml:"kpt_shape"`
		Names, Train, Val, Valid, Test yaml.Node
	}
	if err := yaml.Unmarshal(text, &file); err != nil {
		return nil, err
	}
	if !file.Keypoints.IsZero() {
		return nil, errors.New("these are labels of key points, whose lines would be mistaken for polygons; export boxes")
	}
	names, err := projectNames(&file.Names)
	if err != nil {
		return nil, err
	}
	if count, _ := number(file.Count); file.Count != "" && count != float64(len(names)) {
		return nil, fmt.Errorf(`"nc" is %.40q, but there are %d names`, file.Count, len(names))
	}
	p := &project{root: fromAnySystem(file.Path), splits: map[string][]string{}}
	for split, node := range map[string]*yaml.Node{"train": &file.Train, "val": &file.Val, "valid": &file.Valid, "test": &file.Test} {
		places := make([]string, 1)
		if err := node.Decode(&places[0]); err != nil {
			if err := node.Decode(&places); err != nil {
				return nil, fmt.Errorf("line %d: %q is not a path or a list of paths", node.Line, split)
			}
		}
		if places = where(places, func(place string) bool { return place != "" }); len(places) > 0 && (split != "valid" || file.Val.IsZero()) {
			p.splits[splitNamed(split)] = places
		}
	}
	p.classes, err = checkedNames(names)
	return p, err
}

// projectNames reads a list, or a map from 0 up.
func projectNames(node *yaml.Node) ([]string, error) {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	var names []string
	switch node.Kind {
	case yaml.SequenceNode:
		for _, item := range node.Content {
			names = append(names, item.Value)
		}
	case yaml.MappingNode:
		names = make([]string, len(node.Content)/2)
		for pair := range slices.Chunk(node.Content, 2) {
			index, err := number(pair[0].Value)
			if i := int(index); err != nil || float64(i) != index || i < 0 || i >= len(names) || names[i] != "" {
				return nil, fmt.Errorf("line %d: the names must be numbered from 0 to %d, once each", pair[0].Line, len(names)-1)
			}
			names[int(index)] = pair[1].Value
		}
	}
	if len(names) == 0 {
		return nil, errors.New(`it has no list of class "names"`)
	}
	return names, nil
}

// resolve finds a path from the project, or returns "". Projects are often moved without their "path" being changed,
// and Roboflow writes ../train/images for a folder that lies beside the file.
func (p *project) resolve(place string) string {
	place, beside := fromAnySystem(place), filepath.Dir(p.path)
	candidates := []string{place}
	if !filepath.IsAbs(place) {
		root := p.root
		if !filepath.IsAbs(root) {
			root = filepath.Join(beside, root)
		}
		candidates = []string{filepath.Join(root, place), filepath.Join(beside, place)}
		if inside, ok := strings.CutPrefix(place, ".."+string(filepath.Separator)); ok && p.root == "" {
			candidates = slices.Insert(candidates, 0, filepath.Join(beside, inside))
		}
	}
	for _, candidate := range candidates {
		if _, err := os.Stat(candidate); err == nil {
			return candidate
		}
	}
	return ""
}

func (l loader) loadProject(path string, depth int) (*Set, error) {
	p, err := readProject(path)
	if err != nil {
		return nil, err
	}
	var present []string
	for _, split := range []string{"train", "val", "test"} {
		if slices.ContainsFunc(p.splits[split], func(place string) bool { return p.resolve(place) != "" }) {
			present = append(present, split)
		}
	}
	if present == nil {
		f, err := list(filepath.Dir(path))
		if err != nil {
			return nil, err
		}
		set, err := l.loadContents(f, depth)
		if err == nil && len(p.splits) > 0 {
			set.Notes = append(set.Notes, fmt.Sprintf("the folders that %s names do not exist, so the labels in %s were read", path, set.Origin))
		}
		return set, err
	}
	split := cmp.Or(l.split, present[0])
	switch {
	case !slices.Contains(present, split):
		return nil, errNoSplit(path, split, present)
	case l.split == "" && slices.ContainsFunc(present, func(other string) bool { return !slices.Equal(p.splits[other], p.splits[split]) }):
		return nil, fmt.Errorf("%s: the labels have the splits %q; name the one to read", path, present)
	case l.imagesDir != "":
		return nil, fmt.Errorf("%s says where its images are; to use those in %s, name the labels' folder instead", path, l.imagesDir)
	}
	return p.load(split)
}

// load reads a split as Ultralytics does: an image with no label file has no objects.
func (p *project) load(split string) (*Set, error) {
	var images []string
	for _, place := range p.splits[split] {
		found, err := p.images(place)
		if err != nil {
			return nil, err
		}
		images = append(images, found...)
	}
	slices.Sort(images)
	images = slices.Compact(images)
	paths, unlabelled := labelFilesOf(images)
	if unlabelled == len(images) {
		return nil, fmt.Errorf("%s: none of the %d images of %q has labels; those of images/NAME.jpg are labels/NAME.txt", p.path, len(images), split)
	}
	sheets, format, err := readSheets(paths)
	if err != nil {
		return nil, err
	}
	if format != YOLO && format != "" {
		return nil, fmt.Errorf("%s: its labels are %s's, not YOLO's; name their folder", p.path, format)
	}
	for i, s := range sheets {
		s.image = images[i]
	}
	set := &Set{Classes: p.classes, Format: YOLO, Origin: p.path}
	if unlabelled > 0 {
		set.Notes = []string{fmt.Sprintf("%d of %d images have no label file, and count as having no objects", unlabelled, len(images))}
	}
	return set, set.fill(sheets, true)
}

// images lists those under a folder, or named in a text file.
func (p *project) images(place string) ([]string, error) {
	path := p.resolve(place)
	if path == "" {
		return nil, fmt.Errorf("%s: %.200q does not exist", p.path, place)
	}
	var images []string
	if isFolder(path) {
		// The separator makes the walk enter a link.
		err := filepath.WalkDir(path+string(filepath.Separator), func(file string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil:
			case strings.HasPrefix(entry.Name(), ".") && filepath.Clean(file) != path && entry.IsDir():
				return fs.SkipDir
			case !strings.HasPrefix(entry.Name(), ".") && !entry.IsDir() && raster.IsImagePath(file):
				images = append(images, file)
			}
			return err
		})
		return images, err
	}
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	fromList := &project{path: path}
	for i, line := range lines(text) {
		if line = strings.TrimSpace(line); line == "" {
			continue
		}
		image := cmp.Or(fromList.resolve(line), p.resolve(line))
		if image == "" {
			return nil, fmt.Errorf("%s: line %d: the image %.200q is missing", path, i+1, line)
		}
		images = append(images, image)
	}
	return images, nil
}

// labelFilesOf returns each image's label file, or "": it is where the path's last images/ is labels/, or else beside it.
func labelFilesOf(images []string) (paths []string, unlabelled int) {
	byFolder := map[string]map[string]string{}
	for _, image := range images {
		beside := filepath.Dir(image)
		if byFolder[beside] == nil {
			byFolder[beside] = map[string]string{}
			for _, file := range slices.Concat(peek(beside).files, peek(labelsMirror(beside)).files) {
				if extension(file) == ".txt" {
					byFolder[beside][stem(file)] = file
				}
			}
		}
		path := byFolder[beside][stem(image)]
		if paths = append(paths, path); path == "" {
			unlabelled++
		}
	}
	return paths, unlabelled
}

func labelsMirror(images string) string {
	below := ""
	for path := images; filepath.Dir(path) != path; path, below = filepath.Dir(path), filepath.Join(filepath.Base(path), below) {
		if strings.EqualFold(filepath.Base(path), "images") {
			if labels := named(peek(filepath.Dir(path)).folders, "labels"); len(labels) > 0 {
				return filepath.Join(labels[0], below)
			}
		}
	}
	return images
}
