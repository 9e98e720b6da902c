package dataset

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// folder is a listing, in name order, without hidden files such as the ._NAME that macOS leaves.
type folder struct {
	path           string
	files, folders []string // Paths.
}

func list(path string) (folder, error) {
	entries, err := os.ReadDir(path)
	f := folder{path: path}
	for _, entry := range entries {
		child := filepath.Join(path, entry.Name())
		switch {
		case strings.HasPrefix(entry.Name(), "."):
		case entry.IsDir() || entry.Type()&os.ModeSymlink != 0 && isFolder(child):
			f.folders = append(f.folders, child)
		default:
			f.files = append(f.files, child)
		}
	}
	return f, err
}

// peek lists a place where something may be. One that cannot be read holds nothing.
func peek(path string) folder {
	f, _ := list(path)
	return f
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func where(paths []string, wanted func(string) bool) []string {
	return slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return !wanted(path) })
}

// named returns the paths that end in one of the names, which are in lower case.
func named(paths []string, names ...string) []string {
	return where(paths, func(path string) bool { return slices.Contains(names, strings.ToLower(filepath.Base(path))) })
}

func extension(path string) string { return strings.ToLower(filepath.Ext(path)) }

// stem is a file's name without its extension, in one Unicode form.
func stem(path string) string {
	return norm.NFC.String(strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)))
}

// parent also climbs out of ".".
func parent(path string) string { return filepath.Join(path, "..") }

// baseName is a folder's own name, even where its path is "." or "..".
func baseName(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	return filepath.Base(path)
}

// fromAnySystem reads a path that a tool on Windows may have written.
func fromAnySystem(path string) string { return filepath.FromSlash(strings.ReplaceAll(path, `\`, "/")) }

// isLabelFile reports whether a file's name is that of one image's labels.
func isLabelFile(path string) bool {
	name := strings.ToLower(stem(path))
	switch extension(path) {
	case ".txt":
		return !isClassList(path) && !strings.HasPrefix(name, "readme") && !slices.Contains([]string{"license", "licence", "notes", "requirements"}, name) && //nolint:misspell // Both occur.
			splitNamed(name) == ""
	case ".xml":
		return extension(name) != ".aux" // GDAL leaves NAME.aux.xml beside an image.
	}
	return false
}
