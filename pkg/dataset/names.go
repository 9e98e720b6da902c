package dataset

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

func checkedNames(names []string) ([]string, error) {
	seen := map[string]int{}
	for i, name := range names {
		var err error
		if names[i], err = className(name); err != nil {
			return nil, fmt.Errorf("class %d: %w", i, err)
		}
		if first, taken := seen[names[i]]; taken {
			return nil, fmt.Errorf("classes %d and %d are both named %q; merge or rename them", first, i, names[i])
		}
		seen[names[i]] = i
	}
	return names, nil
}

func readClassList(path string) ([]string, error) {
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	names := lines([]byte(strings.TrimRight(string(text), " \t\r\n\x1a")))
	if len(names) == 1 && names[0] == "" {
		return nil, fmt.Errorf("%s: the list of classes is empty", path)
	}
	if i := slices.IndexFunc(names, func(name string) bool { return strings.TrimSpace(name) == "" }); i >= 0 {
		return nil, fmt.Errorf("%s: line %d is blank, and may or may not count as a class; remove it or give it a name", path, i+1)
	}
	if names, err = checkedNames(names); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return names, nil
}

// findClassNames reads the nearest classes.txt, NAME.names or data.yaml in or above a label file's folder.
func findClassNames(labelPath string) ([]string, error) {
	path := filepath.Dir(labelPath)
	for range 4 {
		var names []string
		files := where(peek(path).files, func(file string) bool { return isClassList(file) || isProject(file) })
		for _, file := range files {
			read := readClassList
			if isYAML(file) {
				read = readProjectNames
			}
			these, err := read(file)
			if err != nil {
				return nil, err
			}
			if names != nil && !slices.Equal(names, these) {
				return nil, fmt.Errorf("%s and %s name the classes differently; remove one", files[0], file)
			}
			names = these
		}
		if names != nil {
			return names, nil
		}
		path = parent(path)
	}
	return nil, fmt.Errorf("%s: YOLO labels number their classes; put a classes.txt, with a name on each line, or a data.yaml in or above their folder", labelPath)
}

func readProjectNames(path string) ([]string, error) {
	p, err := readProject(path)
	if err != nil {
		return nil, err
	}
	return p.classes, nil
}
