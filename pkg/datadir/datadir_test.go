package datadir

import (
	"errors"
	"os"
	"testing"
)

func TestNeighboursGetTheirOwnFolderAndARerunItsOld(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	open := func(listen, purpose string) *Dir {
		dir, err := Open("", "encoder", listen, purpose)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = dir.Close() })
		return dir
	}
	// Each of these would fail, or share a path, if another had its folder.
	fixed, free := open("127.0.0.1:7410", "a"), open("127.0.0.1:0", "a")
	paths := map[string]bool{fixed.Path: true, free.Path: true}
	for _, listen := range []string{"127.0.0.1:7412", "127.0.0.2:7410", "127.0.0.1:0"} {
		paths[open(listen, "a").Path] = true
	}
	if _, err := Open(fixed.Path, "", "", ""); !errors.Is(err, ErrInUse) || len(paths) != 5 {
		t.Errorf("got %v and %v", err, paths)
	}
	if info, err := os.Stat(fixed.Path); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("the folder is not private: %v", err)
	}
	_, _ = fixed.Close(), free.Close()
	if open(":7410", "b").Path != fixed.Path || open("127.0.0.1:0", "b").Path == free.Path || open("127.0.0.1:0", "a").Path != free.Path {
		t.Error("a rerun did not get its own folder, or got another's")
	}
}
