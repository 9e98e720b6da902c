package atomicfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestTheLongestNameIsWrittenAndKeepsItsMode(t *testing.T) {
	folder := t.TempDir()
	path := filepath.Join(folder, strings.Repeat("n", 255))
	if err := errors.Join(Write(path, []byte("old"), 0o600), Write(path, []byte("new"), 0o666)); err != nil {
		t.Fatal(err)
	}
	if data, err := os.ReadFile(path); string(data) != "new" {
		t.Errorf("it holds %q: %v", data, err)
	}
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("its mode changed: %v, %v", info, err)
	}
	if err := Write(path+"n", nil, 0o666); err == nil || strings.Contains(err.Error(), ".sparsight") {
		t.Errorf("a name too long: got %v", err)
	}
	if left, _ := os.ReadDir(folder); len(left) != 1 {
		t.Errorf("the folder holds %v", left)
	}
	if err := Write(filepath.Join(folder, "absent", "f"), nil, 0o666); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing folder: got %v", err)
	}
}
