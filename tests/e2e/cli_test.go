package e2e

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/profile"
	"github.com/sparsight/sparsight/pkg/raster"
	"github.com/sparsight/sparsight/pkg/sampler"
	"github.com/sparsight/sparsight/pkg/sampling"
)

// writeBadImages spoils scenes/0.png, and returns each file's cause of failure.
func (u *user) writeBadImages() map[string]string {
	good := u.read("scenes/0.png")
	huge, flipped := slices.Clone(good), slices.Clone(good)
	binary.BigEndian.PutUint32(huge[16:], 60000) // The header's width, height and checksum.
	binary.BigEndian.PutUint32(huge[20:], 60000)
	binary.BigEndian.PutUint32(huge[29:], crc32.ChecksumIEEE(huge[12:29]))
	flipped[len(good)/2] ^= 1
	causes := map[string]string{}
	for _, c := range []struct {
		name, cause string
		data        []byte
	}{
		{"cut.png", "malformed image", good[:len(good)/2]},
		{"flipped.png", "malformed image", flipped},
		{"huge.png", "too large", huge},
		{"empty.jpg", "empty", nil},
		{"text.jpg", "image: ", []byte("<html>404 Not Found</html>")},
	} {
		u.write("bad-images/"+c.name, c.data)
		causes["bad-images/"+c.name] = c.cause
	}
	return causes
}

type refusal struct {
	code  codes.Code
	cause string
}

// writeBadFrames spoils the frame of scenes/0.png, and returns how each file must be refused.
func (u *user) writeBadFrames() map[string]refusal {
	u.cli(0, "encode", "scenes/0.png", "-o", "good")
	good := u.read("good/0.sps")
	changed := func(change func(*frame.Frame)) []byte {
		f, err := frame.Unmarshal(good)
		u.must(err)
		change(f)
		u.must(frame.Seal(f))
		data, err := proto.Marshal(f)
		u.must(err)
		return data
	}
	flipped := slices.Clone(good)
	flipped[len(good)/2] ^= 1
	refusals := map[string]refusal{}
	for name, c := range map[string]struct {
		data []byte
		refusal
	}{
		"cut":     {good[:len(good)/2], refusal{codes.InvalidArgument, "malformed frame"}},
		"flipped": {flipped, refusal{codes.InvalidArgument, "checksum"}},
		"empty":   {nil, refusal{codes.InvalidArgument, "malformed frame"}},
		"image":   {u.read("scenes/0.png"), refusal{codes.InvalidArgument, "malformed frame"}},
		"huge":    {changed(func(f *frame.Frame) { f.Width, f.Height = 1<<31, 1<<31 }), refusal{codes.InvalidArgument, "too large"}},
		"version": {changed(func(f *frame.Frame) { f.Version = 99 }), refusal{codes.FailedPrecondition, "version 99"}},
		"profile": {changed(func(f *frame.Frame) { f.ProfileId++ }), refusal{codes.FailedPrecondition, "unknown sensing profile"}},
	} {
		path := "bad-frames/" + name + ".sps"
		u.write(path, c.data)
		refusals[path] = c.refusal
	}
	return refusals
}

// writeOtherProfile returns the name of a sampler file with 8×8 blocks.
func (u *user) writeOtherProfile() string {
	projection, err := sampling.NewDCT(8, sampling.DefaultCounts(8))
	u.must(err)
	u.must(sampler.Kit{Profile: profile.New(projection)}.Save(filepath.Join(u.dir, "other.sampler")))
	return "other.sampler"
}

// namesEach wants a line for each file, with its cause after its name.
func (u *user) namesEach(stderr string, causes map[string]string) {
	u.Helper()
	for name, cause := range causes {
		if !regexp.MustCompile(regexp.QuoteMeta(name) + ":.*" + regexp.QuoteMeta(cause)).MatchString(stderr) {
			u.Errorf("no line gives %s with %q:\n%s", name, cause, stderr)
		}
	}
}

func TestAFrameFileGivesWhatItsImageGives(t *testing.T) {
	u := newUser(t)
	u.drawScenes(2)
	flags := []string{"--sampler", "entropy", "--rate", "0.2", "--bpp", "0.15"}
	u.cli(0, append([]string{"encode", "scenes/0.png", "scenes/1.png", "-o", "frames"}, flags...)...)
	fromFrames, _ := u.cli(0, "detect", "frames", "--format", "json", "--draw", "plain")
	fromImages, _ := u.cli(0, append([]string{"detect", "scenes", "--format", "json", "--draw", "drawn"}, flags...)...)
	if fromFrames != fromImages {
		t.Errorf("the frames gave\n%sand the images\n%s", fromFrames, fromImages)
	}
	for _, r := range u.results(fromFrames, 2) {
		if size := len(u.read("frames/" + r.Name + ".sps")); size != r.Bytes || 8*float64(size) > 0.15*sceneSide*sceneSide {
			t.Errorf("%s.sps is %d bytes, and reported as %d", r.Name, size, r.Bytes)
		}
		for _, folder := range []string{"plain/", "drawn/"} {
			if picture, err := raster.Decode(u.read(folder + r.Name + ".png")); err != nil || picture.Width != sceneSide {
				t.Errorf("%s%s.png: %v", folder, r.Name, err)
			}
		}
	}
	u.env = append(u.env, "SPARSIGHT_MIN_SCORE=1")
	table, _ := u.cli(0, "detect", "frames/0.sps")
	u.contains(table, "0: 512×512", "0 objects")
}

func TestBadFilesAreNamedAndStopNoBatch(t *testing.T) {
	u := newUser(t)
	u.drawScenes(1)
	causes := u.writeBadImages()
	_, stderr := u.cli(1, "encode", "bad-images", "scenes", "-o", "frames")
	u.namesEach(stderr, causes)
	for name, want := range u.writeBadFrames() {
		causes[name] = want.cause
	}
	causes["absent.jpg"] = "no such file"
	lines, stderr := u.cli(1, "detect", "--format", "json", "bad-images", "absent.jpg", "bad-frames", "frames/0.sps")
	u.namesEach(stderr, causes)
	u.contains(stderr, "13 of 14 files failed")
	u.results(lines, 1)

	for wrong, cause := range map[string]string{"scenes/0.png": "not a Sparsight", u.writeOtherProfile(): "holds no model"} {
		_, stderr = u.cli(1, "detect", "--model", wrong, "frames/0.sps")
		u.namesEach(stderr, map[string]string{wrong: cause})
		_, stderr = u.start("sparsight-detector", "--listen", "127.0.0.1:0", "--model", wrong).exits(1)
		u.namesEach(stderr, map[string]string{wrong: cause})
	}
}

func TestBadFlagsAreRefusedBeforeAnyWork(t *testing.T) {
	u := newUser(t)
	for line, want := range map[string]string{
		"detect a.png --min-score 30":              "from 0 to 1",
		"watch --min-score NaN":                    "from 0 to 1",
		"watch --from yesterday":                   "is not now, start, a time",
		"encode a.png -o out --bpp 0":              "above zero",
		"encode a.png -o out --rate 25":            "rate",
		"detect a.png --sampler best":              "entropy",
		"eval --data a.json --sampler best":        "entropy",
		"eval --data a.json --encoder 127.0.0.1:0": "--detector",
		"encode a.png -o out --bands 1,2":          "give three",
		"eval --data a.json --max-detections 0":    "at least 1",
		"train --data a.json -o m --steps=-1":      "at least 1",
		"detect a.png --format coco":               "needs --data",
		"send a.png --camera-roll 3":               "a pose needs all of",
		"watch --area 1,2,3":                       "WEST,SOUTH,EAST,NORTH",
		"encode a.png":                             "--output",
	} {
		_, stderr := u.cli(2, strings.Fields(line)...)
		u.contains(stderr, want)
	}
	u.env = append(u.env, "SPARSIGHT_DATA=tests-only")
	_, stderr := u.cli(2, "eval")
	u.contains(stderr, "--data")
}

func TestInspectKnowsEachKindOfFile(t *testing.T) {
	u := newUser(t)
	u.drawScenes(1)
	other := u.writeOtherProfile()
	u.cli(0, "encode", "scenes", "-o", "frames", "--sampler-file", other)
	lines, _ := u.cli(0, "inspect", "--format", "json", "frames", other)
	u.contains(lines, `"kind":"frame"`, fmt.Sprintf(`"bytes":%d,`, len(u.read("frames/0.sps"))), "not decoded", `"kind":"sampler"`, `"block_size":8`)
	lines, _ = u.cli(0, "inspect", "--format", "json", "frames", "--sampler-file", other)
	u.contains(lines, `"blocks":4096`)
	builtIn, _ := u.cli(0, "inspect")
	u.contains(builtIn, "airplane", "parameters", fmt.Sprintf("%07x", profile.Default().ID()))
	for _, program := range []string{"sparsight", "sparsight-encoder", "sparsight-detector"} {
		version, _ := u.start(program, "--version").exits(0)
		u.contains(version, program+" ")
	}
}

func TestDemo(t *testing.T) {
	u := newUser(t)
	stdout, _ := u.cli(0, "demo")
	u.contains(stdout, "  airplane ", "  storage_tank ", "_court ", "  ship ", "in 4 images", "bytes crossed the link")
	if slices.Equal(u.read("out/demo/boxes/airfield.png"), u.read("out/demo/scenes/airfield.png")) {
		t.Error("the picture has no boxes")
	}
	u.drawScenes(2)
	u.write("scenes/bad.jpg", []byte("text"))
	stdout, stderr := u.cli(1, "demo", "--images", "scenes")
	u.contains(stdout+stderr, "in 2 images", "scenes/bad.jpg")
	u.read("out/demo/boxes/1.png")
}
