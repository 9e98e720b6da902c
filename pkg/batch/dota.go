package batch

import (
	"os"
	"path/filepath"

	"github.com/sparsight/sparsight/pkg/export"
)

// dotaResults is a folder of DOTA's results files in the making.
type dotaResults struct {
	*export.DOTA
	folder string
}

// newDOTA makes the folder at once, so that a bad path costs no run.
func newDOTA(folder string, classes []string) (*dotaResults, error) {
	files, err := export.NewDOTA(classes)
	if err != nil {
		return nil, err
	}
	return &dotaResults{files, folder}, os.MkdirAll(folder, 0o777)
}

func (d *dotaResults) write() error {
	for name, text := range d.Files() {
		if err := writeFile(filepath.Join(d.folder, name), text); err != nil {
			return err
		}
	}
	return nil
}
