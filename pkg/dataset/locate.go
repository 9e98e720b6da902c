package dataset

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// likelyFolders lists where data sets keep the images of a labels file. Folders named for its split come first,
// because splits often reuse file names.
func likelyFolders(labelsPath string) []string {
	beside := filepath.Dir(labelsPath)
	above := filepath.Join(beside, "..")
	name := strings.TrimSuffix(filepath.Base(labelsPath), filepath.Ext(labelsPath))
	splits := []string{name}
	if _, split, ok := strings.Cut(name, "_"); ok { // As in instances_val2017.json.
		splits = append(splits, split)
	}
	var folders []string
	for _, root := range []string{beside, above} {
		for _, split := range splits {
			folders = append(folders,
				filepath.Join(root, "images", split), filepath.Join(root, split, "images"), filepath.Join(root, split))
		}
		folders = append(folders, filepath.Join(root, "images"), root, filepath.Join(root, "data"))
	}
	return folders
}

// locate turns each sample's file name into a path, in the first folder that holds them all.
func locate(samples []Sample, folders []string) error {
	paths := make([]string, len(samples))
	var missing string
	best := 0
	for _, folder := range folders {
		found := 0
		for ; found < len(samples); found++ {
			paths[found] = samples[found].Path
			if !filepath.IsAbs(paths[found]) {
				paths[found] = filepath.Join(folder, paths[found])
			}
			if info, err := os.Stat(paths[found]); err != nil || info.IsDir() {
				break
			}
		}
		if found == len(samples) {
			for i := range samples {
				samples[i].Path = paths[i]
			}
			return nil
		}
		if found > best || len(folders) == 1 || filepath.IsAbs(samples[found].Path) {
			best, missing = found, paths[found]
		}
	}
	if missing != "" {
		return fmt.Errorf("image %q is missing", missing)
	}
	return fmt.Errorf("image %q is not beside the labels, in images/ or in a folder named for the split; name the images' folder",
		samples[0].Path)
}
