package inbox

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"time"

	"go.uber.org/zap"
)

// camera writes to a watched folder.
type camera struct {
	*testing.T
	inbox          *Inbox
	folder, ledger string
	clock          time.Time
	ids            []string
	// answer, if set, is the taker's.
	answer func(File, string) error
}

func newCamera(t *testing.T) *camera {
	c := &camera{T: t, folder: t.TempDir(), ledger: filepath.Join(t.TempDir(), "watch.db"), clock: time.Unix(1e9, 0)}
	c.restart()
	t.Cleanup(func() { c.must(c.inbox.Close()) })
	return c
}

func (c *camera) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func (c *camera) restart() {
	if c.inbox != nil {
		c.must(c.inbox.Close())
	}
	var err error
	c.inbox, err = Open(c.folder, c.ledger, 0, zap.NewNop())
	c.must(err)
}

func (c *camera) write(name, content string) string {
	path := filepath.Join(c.folder, name)
	c.clock = c.clock.Add(time.Second)
	c.must(errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600), os.Chtimes(path, c.clock, c.clock)))
	return path
}

// poll looks once, and returns the content of each file that was offered.
func (c *camera) poll() (offered []string) {
	c.inbox.Poll(c.Context(), func(f File) error {
		content, err := io.ReadAll(f)
		c.must(err)
		offered, c.ids = append(offered, string(content)), append(c.ids, f.ID)
		if c.answer != nil {
			return c.answer(f, string(content))
		}
		return f.Verify()
	})
	return offered
}

// wants looks twice: once to find files, and once to see that they have settled.
func (c *camera) wants(contents ...string) {
	c.Helper()
	if got := slices.Concat(c.poll(), c.poll()); !slices.Equal(got, contents) {
		c.Errorf("got %q, want %q", got, contents)
	}
}

func TestEachPictureIsTakenOnceAcrossRestartsAndReusedNames(t *testing.T) {
	c := newCamera(t)
	path := c.write("z.jpg", "one")
	c.write("DCIM/100/a.JPG", "two")
	for _, ignored := range []string{"._z.jpg", "z.jpg.part", ".trash/b.jpg", "notes.txt"} {
		c.write(ignored, "no")
	}
	c.wants("one", "two")
	c.restart()
	c.must(os.Chmod(path, 0o400))
	c.wants()

	c.must(os.Remove(path))
	c.write("z.jpg", "six")
	c.wants("six")
	c.write("z.jpg", "six")
	c.restart()
	c.wants("six")

	// A card that is taken out and put back.
	c.must(os.Rename(c.folder, c.folder+"-out"))
	c.wants()
	c.must(os.Rename(c.folder+"-out", c.folder))
	c.wants()
	if slices.Sort(c.ids); len(slices.Compact(c.ids)) != 4 {
		t.Errorf("the ids are %q", c.ids)
	}
}

func TestAFileThatIsBeingWrittenWaits(t *testing.T) {
	c := newCamera(t)
	for _, content := range []string{"w", "wh", "who"} {
		if c.write("a.png", content); c.poll() != nil {
			t.Errorf("%q was taken", content)
		}
	}
	c.answer = func(f File, _ string) error {
		c.write("a.png", "whole")
		return f.Verify()
	}
	c.poll()
	c.answer = nil
	c.wants("whole")

	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells whether a writer has a file open")
	}
	stalled, err := os.OpenFile(c.write("b.tif", "half"), os.O_WRONLY, 0)
	c.must(err)
	c.wants()
	c.must(stalled.Close())
	c.wants("half")
}

func TestABadFileBlocksNothingAndABusyTakerLosesNothing(t *testing.T) {
	c := newCamera(t)
	c.write("a.jpg", "bad")
	c.write("b.jpg", "first")
	c.write("c.jpg", "second")
	refusals := map[string]error{"bad": ErrBad, "first": ErrBusy}
	c.answer = func(_ File, content string) error { return refusals[content] }
	c.wants("bad", "first")
	delete(refusals, "first")
	c.wants("first", "second")
	if c.ids[1] != c.ids[2] {
		t.Error("a file came again under another id")
	}
	c.write("a.jpg", "mended")
	c.wants("mended")
}

func TestOnlyAbsentFilesAreForgotten(t *testing.T) {
	c := newCamera(t)
	kept := c.write("a.jpg", "kept")
	gone := c.write("b.jpg", "gone")
	c.wants("kept", "gone")
	c.must(errors.Join(os.Remove(gone), c.inbox.ledger.forgetAbsent(map[string]bool{kept: true}, 0)))
	c.restart()
	if c.wants(); len(c.inbox.ledger.taken) != 1 {
		t.Errorf("the ledger holds %v", c.inbox.ledger.taken)
	}
}
