package dataset

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sparsight/sparsight/pkg/box"
)

func sceneTree(t *testing.T, files string) string {
	all := map[string]string{}
	for name := range strings.SplitSeq(files, ",") {
		all[name] = "text"
	}
	return tree(t, all)
}

func TestFoldersOfClasses(t *testing.T) {
	// Each has the files, then the split, and the class and name of each image or else part of the error.
	for name, c := range map[string][3]string{
		"plain":                  {"b/2.png,a/1.JPG,a/deep/3.png", "val", "a:1 a:3 b:2"},
		"litter":                 {"a/1.png,a/._1.png,a/Thumbs.db,a/@eaDir/1.png,b/2.png,c/x.txt,.git/0.png,__MACOSX/a/1.png,README.txt,x.json,0.png", "train", "a:1 b:2"},
		"splits":                 {"train/a/1.png,train/b/2.png,Validation/a/3.png,Validation/b/4.png", "val", "a:3 b:4"},
		"unlabelled test images": {"train/a/1.png,train/b/2.png,test/3.png,extra/4.png", "train", "a:1 b:2"},
		"archives":               {"x/seg_train/seg_train/a/1.png,x/seg_train/seg_train/b/2.png,x/seg_test/seg_test/a/3.png,x/seg_pred/4.png", "train", "a:1 b:2"},
		"splits in each class":   {"a/train/1.png,a/val/2.png,b/train/3.png,b/val/4.png", "val", "a:2 b:4"},
		"classes like splits":    {"bus/1.png,test site/2.png,train/3.png", "val", "bus:1 test site:2 train:3"},
		"one class in a split":   {"train/a/1.png,train/b/2.png,val/b/3.png", "val", "b:3"},
		"only another split":     {"train/a/1.png,train/b/2.png", "val", `no "val" split`},
		"splits without classes": {"train/1.png,test/2.png", "train", "a subfolder of"},
		"two of a split":         {"train/a/1.png,train/b/1.png,train2/a/2.png", "train", "2 sets of labels"},
		"no classes":             {"1.png", "train", "a subfolder of"},
		"one name twice":         {"a b/1.png,a  b/2.png", "train", `two folders name the class "a b"`},
	} {
		var got []string
		set, err := LoadScenes(sceneTree(t, c[0]), c[1])
		if err != nil {
			if strings.Contains(c[2], ":") || !strings.Contains(err.Error(), c[2]) {
				t.Errorf("%s: got %v, want %s", name, err, c[2])
			}
			continue
		}
		for _, s := range set.Samples {
			if got = append(got, set.Classes[s.Objects[0].Class]+":"+stem(s.Path)); s.Objects[0].Box != (box.Box{X1: 40, Y1: 30}) || s.Width != 40 {
				t.Errorf("%s: %+v", name, s)
			}
		}
		if strings.Join(got, " ") != c[2] {
			t.Errorf("%s: got %q, want %s", name, got, c[2])
		}
	}
}

func TestFoldersOfClassesSayWhatIsWrong(t *testing.T) {
	root := sceneTree(t, "a/1.png,a/2.gif,b/3.png,4.png")
	check(t, os.Mkdir(filepath.Join(root, "empty"), 0o700))
	set, err := LoadScenes(root, "train")
	check(t, err)
	if len(set.Notes) != 3 || !strings.HasSuffix(set.Notes[0], "empty") || !strings.HasSuffix(set.Notes[1], "4.png") || !strings.HasSuffix(set.Notes[2], "2.gif") {
		t.Errorf("the notes are %q", set.Notes)
	}
	_, err = LoadScenes(filepath.Join(root, "4.png"), "train")
	wantError(t, err, "4.png", "are a folder")
	write(t, filepath.Join(root, "b", "cut.jpg"), "")
	_, err = LoadScenes(root, "train")
	wantError(t, err, "cut.jpg")
	check(t, os.Symlink(root, filepath.Join(root, "a", "up")))
	_, err = LoadScenes(root, "train")
	wantError(t, err, "up", "leads back")
}
