package nvidia

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ebitengine/purego"
)

// LibrariesVariable names the environment variable that lists folders to search first.
const LibrariesVariable = "SPARSIGHT_CUDA_LIBS"

// ErrNotFound reports a library that is not installed.
var ErrNotFound = errors.New("not found")

// Search says where to look for libraries: in First, then on the loader's path, then in Last.
// A folder holds the libraries itself, or is laid out as Python's nvidia package, with them in */lib.
type Search struct{ First, Last []string }

// DefaultSearch covers LibrariesVariable, the toolkit's usual homes and the Python installations on the PATH.
func DefaultSearch() Search {
	s := Search{First: filepath.SplitList(os.Getenv(LibrariesVariable)), Last: []string{"/usr/local/nvidia/lib64", "/usr/local/cuda/lib64"}}
	for _, bin := range filepath.SplitList(os.Getenv("PATH")) {
		if filepath.IsAbs(bin) { // code is never loaded from wherever the program happens to run
			lib := filepath.Join(bin, "..", "lib")
			packages, _ := filepath.Glob(filepath.Join(lib, "python3*", "*-packages", "nvidia"))
			s.Last = append(append(s.Last, lib), packages...)
		}
	}
	return s
}

func filesIn(folders, names []string) (files []string) {
	for _, folder := range folders {
		if folder == "" {
			continue
		}
		for _, name := range names {
			nested, _ := filepath.Glob(filepath.Join(folder, "*", "lib", name))
			for _, file := range append([]string{filepath.Join(folder, name)}, nested...) {
				if _, err := os.Stat(file); err == nil {
					files = append(files, file)
				}
			}
		}
	}
	return files
}

// open loads the first library that it finds under any of the names.
func (s Search) open(names []string) (library uintptr, path string, err error) {
	for _, path := range slices.Concat(filesIn(s.First, names), names, filesIn(s.Last, names)) {
		library, err := openWithBuiltins(path)
		if err == nil {
			return library, path, nil
		}
		if !slices.Contains(names, path) {
			return 0, "", fmt.Errorf("load %s: %w", path, err)
		}
	}
	return 0, "", fmt.Errorf("%s %w in $%s, on the loader's path, in /usr/local/cuda or among Python's nvidia packages",
		strings.Join(names, " or "), ErrNotFound, LibrariesVariable)
}

// openWithBuiltins also loads NVRTC's other half from beside it. NVRTC asks for that by name when it first compiles,
// and the build in Python's packages does not look in its own folder.
func openWithBuiltins(path string) (uintptr, error) {
	const mode = purego.RTLD_LAZY | purego.RTLD_LOCAL
	if folder, name := filepath.Split(path); folder != "" && strings.HasPrefix(name, "libnvrtc.") {
		builtins, _ := filepath.Glob(filepath.Join(folder, "libnvrtc-builtins.so.*"))
		for _, file := range builtins {
			if _, err := purego.Dlopen(file, mode); err != nil {
				return 0, err
			}
		}
	}
	return purego.Dlopen(path, mode)
}
