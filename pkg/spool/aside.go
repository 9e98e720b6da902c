package spool

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"
	"go.uber.org/zap"

	"github.com/sparsight/sparsight/pkg/datadir"
	"github.com/sparsight/sparsight/pkg/frame"
)

const (
	asideFolder      = "set-aside"
	frameExtension   = frame.Extension
	damagedExtension = ".damaged"
)

// aside keeps refused and damaged frames as plain files, for a person to look at. Past its
// limits the oldest go, since they must never take the room of frames that can be delivered.
type aside struct {
	folder string
	limits Limits
	log    *zap.Logger
	files  []asideFile // oldest first
	bytes  int64
}

type asideFile struct {
	name string
	size int64
}

func openAside(folder string, limits Limits, log *zap.Logger) (*aside, error) {
	if err := datadir.Make(folder); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(folder)
	a := &aside{folder: folder, limits: limits, log: log}
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && slices.Contains([]string{frameExtension, damagedExtension}, filepath.Ext(entry.Name())) {
			a.files, a.bytes = append(a.files, asideFile{entry.Name(), info.Size()}), a.bytes+info.Size()
		}
	}
	return a, err
}

func (a *aside) keep(entry Entry, extension string, data []byte) error {
	name := fmt.Sprintf("%013d-%d-%d%s", entry.AddedUnixMilli, entry.Epoch, entry.Sequence, extension)
	if err := renameio.WriteFile(filepath.Join(a.folder, name), data, 0o600, renameio.WithTempDir(a.folder)); err != nil {
		return err
	}
	a.files, a.bytes = append(a.files, asideFile{name, int64(len(data))}), a.bytes+int64(len(data))
	for len(a.files) > 1 && (len(a.files) > a.limits.Frames || a.bytes > a.limits.Bytes) {
		oldest := a.files[0]
		a.log.Error("too many frames are set aside: deleting the oldest", zap.String("file", oldest.name))
		if err := os.Remove(filepath.Join(a.folder, oldest.name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		a.files, a.bytes = a.files[1:], a.bytes-oldest.size
	}
	return datadir.Sync(a.folder)
}
