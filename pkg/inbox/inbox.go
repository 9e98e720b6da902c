// Package inbox hands over each image that appears in a folder, once it is whole, and remembers that it has.
// docs/services.md describes the stored format.
package inbox

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/sparsight/sparsight/pkg/raster"
)

const (
	// retryAfter is the pause before a file that could not be read is tried again.
	retryAfter = time.Minute
	// maxAbsent files are remembered though they are gone, as those of a card that is taken out and put back are.
	maxAbsent = 100000
)

// What a taker's error may wrap. After any other, the file is tried again later.
var (
	// ErrBusy says that no file can be taken now.
	ErrBusy = errors.New("no file can be taken now")
	// ErrBad says that this file cannot be used, unless it changes.
	ErrBad = errors.New("the file cannot be used")
)

var errChanging = errors.New("the file is being written")

// File is an image that has stopped changing.
type File struct {
	*io.SectionReader
	Path     string
	Modified time.Time
	// ID stands for this content, written at this time to this path. After a crash, the last file that was
	// taken may be offered again, with the same ID.
	ID string

	file  *os.File
	stamp stamp
}

// Verify fails if the file is being written, or has been since it was found. Call it after reading, and return its error.
func (f File) Verify() error {
	info, err := f.file.Stat()
	if err == nil && (stampOf(info) != f.stamp || openForWriting(f.file)) {
		return errChanging
	}
	return err
}

// stamp changes whenever a file does.
type stamp struct {
	Size, Modified, Changed int64
	Inode                   uint64
}

// waiting is a file that is yet to be taken.
type waiting struct {
	stamp stamp
	due   time.Time
	bad   bool
}

// Inbox is a watched folder, for one goroutine.
type Inbox struct {
	folder  string
	settle  time.Duration
	log     *zap.Logger
	ledger  *ledger
	waiting map[string]waiting
	// trouble is the last failure to list the folder, which is logged once.
	trouble string
}

// Open watches a folder and those inside it, and keeps its memory in ledgerPath.
// A file must stay the same for settle before it is taken.
func Open(folder, ledgerPath string, settle time.Duration, log *zap.Logger) (*Inbox, error) {
	folder, err := filepath.Abs(folder)
	if err != nil {
		return nil, err
	}
	if _, err := os.ReadDir(folder); err != nil {
		return nil, fmt.Errorf("the folder to watch: %w", err)
	}
	ledger, err := openLedger(ledgerPath)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", ledgerPath, err)
	}
	return &Inbox{folder: folder, settle: settle, log: log, ledger: ledger}, nil
}

// Close closes the ledger.
func (in *Inbox) Close() error { return in.ledger.db.Close() }

// Poll looks at the folder, and offers the files that are ready, oldest first. It returns how many failed.
func (in *Inbox) Poll(ctx context.Context, take func(File) error) (failed int) {
	// The next file must wait until the last is on record: a taker remembers only so many IDs.
	if err := in.ledger.flush(); err != nil {
		in.complain(err)
		return 0
	}
	for _, path := range in.scan() {
		entry := in.waiting[path]
		switch err := in.offer(path, entry.stamp, take); {
		case ctx.Err() != nil || errors.Is(err, ErrBusy):
			return failed
		case err == nil:
			if in.ledger.flush() != nil {
				return failed
			}
		case errors.Is(err, errChanging) || errors.Is(err, fs.ErrNotExist):
		default:
			failed++
			entry.bad, entry.due = errors.Is(err, ErrBad), time.Now().Add(retryAfter)
			in.waiting[path] = entry
			in.log.Error("a watched file was not taken", zap.String("path", path), zap.Error(err))
		}
	}
	return failed
}

// scan lists the folder, since no system reports the changes on a network share, and returns what is ready.
func (in *Inbox) scan() (ready []string) {
	found, present := map[string]waiting{}, map[string]bool{}
	var trouble error
	// With the separator, a folder that is a link is followed.
	root := in.folder + string(filepath.Separator)
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			trouble = cmp.Or(trouble, err)
			return nil
		}
		hidden := path != root && strings.HasPrefix(entry.Name(), ".")
		if hidden && entry.IsDir() {
			return fs.SkipDir
		}
		if hidden || !raster.IsImagePath(path) {
			return nil
		}
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			present[path] = true
			if now := stampOf(info); in.ledger.taken[path].Stamp != now {
				found[path] = in.waiting[path]
				// Our own clock times the wait, since a camera's may be wrong.
				if found[path].stamp != now {
					found[path] = waiting{stamp: now, due: time.Now().Add(in.settle)}
				} else if !found[path].bad && !time.Now().Before(found[path].due) {
					ready = append(ready, path)
				}
			}
		}
		return nil
	})
	in.waiting = found
	if trouble == nil {
		trouble = in.ledger.forgetAbsent(present, maxAbsent)
	}
	in.complain(trouble)
	slices.SortStableFunc(ready, func(a, b string) int { return cmp.Compare(found[a].stamp.Modified, found[b].stamp.Modified) })
	return ready
}

func (in *Inbox) complain(err error) {
	before := in.trouble
	if in.trouble = fmt.Sprint(err); err != nil && in.trouble != before {
		in.log.Error("watching the folder failed, and will be tried again", zap.Error(err))
	}
}

func (in *Inbox) offer(path string, seen stamp, take func(File) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	f := File{SectionReader: io.NewSectionReader(file, 0, seen.Size), Path: path, Modified: time.Unix(0, seen.Modified), file: file, stamp: seen}
	if err := f.Verify(); err != nil {
		return err
	}
	// The rest of the stamp is left out: it changes with a file's permissions, or when its card is mounted again.
	hash := sha256.New()
	fmt.Fprintf(hash, "%q %d ", path, seen.Modified)
	if _, err := io.Copy(hash, io.NewSectionReader(file, 0, seen.Size)); err != nil {
		return err
	}
	id, earlier := hash.Sum(nil), in.ledger.taken[path].ID
	if f.ID = hex.EncodeToString(id); !bytes.Equal(id, earlier[:]) {
		if err := take(f); err != nil {
			// A file that changed while it was read is not at fault.
			return cmp.Or(f.Verify(), err)
		}
	}
	in.ledger.add(path, record{seen, [sha256.Size]byte(id)})
	return nil
}
