// Package datadir finds and locks the folder where a service keeps its state.
package datadir

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"
)

const (
	// lockPatience lets a rerun outwait the process that it replaces.
	lockPatience = 2 * time.Second
	maxSlots     = 1024
)

// ErrInUse reports a folder that another process has locked.
var ErrInUse = errors.New("another process is using it")

// Dir is a folder that this process alone uses.
type Dir struct {
	Path string
	lock *flock.Flock
}

// Close frees the folder. So does the end of the process.
func (d *Dir) Close() error { return d.lock.Close() }

// Open locks path. If that is empty, it takes a folder in the user's state directory that is named
// for the service and its address, so that a rerun finds its own state and a neighbour does not.
// Port 0 names nobody: such instances take the first free folder of those with the same purpose.
func Open(path, service, listen, purpose string) (*Dir, error) {
	if path != "" {
		return lock(path, lockPatience)
	}
	host, port, err := net.SplitHostPort(listen)
	if err != nil {
		return nil, fmt.Errorf("the address to listen on: %w", err)
	}
	root, err := stateHome()
	if err != nil {
		return nil, fmt.Errorf("there is no home folder for the service's state, so set --data-dir: %w", err)
	}
	if !slices.Contains([]string{"", "localhost", "127.0.0.1", "0.0.0.0", "::"}, host) {
		service += "-" + filepath.Base(host)
	}
	path = filepath.Join(root, "sparsight", service)
	if port != "0" && port != "" {
		return lock(path+"-"+filepath.Base(port), lockPatience)
	}
	tag := sha256.Sum256([]byte(purpose))
	for slot := 1; ; slot++ {
		if dir, err := lock(fmt.Sprintf("%s-any-%x-%d", path, tag[:4], slot), 0); !errors.Is(err, ErrInUse) || slot == maxSlots {
			return dir, err
		}
	}
}

func stateHome() (string, error) {
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return state, nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		account, err := user.Current()
		if err != nil {
			return "", err
		}
		home = account.HomeDir
	}
	return filepath.Join(home, ".local", "state"), nil
}

func lock(path string, patience time.Duration) (*Dir, error) {
	dir := &Dir{Path: path, lock: flock.New(filepath.Join(path, "lock"))}
	locked, err := false, Make(path)
	if err == nil {
		locked, err = dir.lock.TryLock()
	}
	if err == nil && !locked {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		if locked, _ = dir.lock.TryLockContext(ctx, 50*time.Millisecond); !locked {
			err = ErrInUse
		}
	}
	if err != nil {
		return nil, fmt.Errorf("the data folder %s (--data-dir): %w", path, err)
	}
	return dir, nil
}

// Make creates a private folder and its parents, so that they outlive a power cut.
func Make(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(filepath.Clean(path))
	if err := Make(parent); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return Sync(parent)
}

// Sync makes a folder's entries durable, which syncing its files does not.
func Sync(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
