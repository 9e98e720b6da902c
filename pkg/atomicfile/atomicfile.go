// Package atomicfile writes files that users name.
package atomicfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// Write is renameio.WriteFile for a name of any length. That one's temporary name is 20 bytes longer than the file's.
func Write(path string, data []byte, mode fs.FileMode) error {
	err := write(path, data, mode)
	if cause := errors.Unwrap(err); cause != nil { // without the temporary name
		err = cause
	}
	if err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return nil
}

func write(path string, data []byte, mode fs.FileMode) error {
	permissions := renameio.WithPermissions(mode)
	if old, err := os.Lstat(path); err == nil && old.Mode().IsRegular() {
		permissions = renameio.WithStaticPermissions(old.Mode().Perm())
	}
	pending, err := renameio.NewPendingFile("sparsight", renameio.WithTempDir(filepath.Dir(path)), permissions)
	if err != nil {
		return err
	}
	defer func() { _ = pending.Cleanup() }()
	if _, err := pending.Write(data); err != nil {
		return err
	}
	if err := pending.Sync(); err != nil {
		return err
	}
	return os.Rename(pending.Name(), path)
}
