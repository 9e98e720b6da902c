package frame

import (
	"bytes"
	"encoding/binary"
	"errors"
	"flag"
	"hash/crc32"
	"math"
	"math/bits"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sparsight/sparsight/pkg/bitstream"
	"github.com/sparsight/sparsight/pkg/profile"
	"github.com/sparsight/sparsight/pkg/sampling"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

var update = flag.Bool("update", false, "rewrite the golden frame")

const goldenPath, gradedPath = "testdata/golden.sps", "testdata/graded.sps"

// goldenProfile is a Hadamard projection with made-up tables. Its arithmetic is exact, so every processor gives the same bytes.
func goldenProfile() *profile.Profile {
	p := &sampling.Projection{BlockSize: 8, Colour: [3][3]float32{{0.5, 1, 0.25}, {0.5, 0, -0.5}, {0.5, -1, 0.5}}}
	counts := [3]int{40, 8, 4}
	tables := bitstream.NewTables(8, counts)
	for c, count := range counts {
		for k := range count {
			for i := range 64 {
				p.Rows[c] = append(p.Rows[c], float32(1-bits.OnesCount(uint(k&i))%2*2)/8)
			}
			tables.Weights[c][k] = uint16(256 + 8*k)
		}
	}
	for level := range tables.Steps {
		tables.Steps[level] = int32(256 * (level + 1))
	}
	// The first 40 of a measurement's 72 taps are those of its size, which are not negative.
	for i := range tables.Taps {
		tables.Taps[i] = int32(i*397%2048 - i%72/40*1024)
	}
	for i := range tables.DCTaps {
		tables.DCTaps[i] = int32(i*397%1024 - 200)
	}
	for i := range tables.Signs {
		tables.Signs[i] = uint16(80 + i*7%97)
	}
	// Every context differs, so that a change in the choice of contexts changes the bytes.
	for context, rest := 0, tables.Frequencies; len(rest) > 0; context++ {
		symbols := 16
		if context >= 1920 {
			symbols = 80
		}
		rest[0] = 1 << 15
		for s := 1; s < symbols; s++ {
			rest[s] = uint16(1 + (8000+2*context)>>s)
			rest[0] -= rest[s]
		}
		rest = rest[symbols:]
	}
	return must(profile.WithTables(p, tables))
}

func georeference(transform ...float64) *sparsightv1.Georeference {
	return &sparsightv1.Georeference{Epsg: 32633, Transform: transform}
}

func TestGoldenFrames(t *testing.T) {
	checkGolden(t, goldenPath, Options{Sampler: "uniform", Rate: 0.625, Step: 24})
	checkGolden(t, gradedPath, Options{Step: 6})
}

func checkGolden(t *testing.T, path string, o Options) {
	p, img := goldenProfile(), scene(530, 35, 1)
	header := Header{
		Source: "drone-7", Name: "fields", Epoch: 1<<63 + 5, Sequence: 300,
		CaptureTime: time.Unix(1_800_000_000, 999_999_999), Georeference: georeference(5e5, 0.3, 0, 4e6, 0, -0.3),
	}
	e := NewEncoder(p, WithGrader(byTexture(8)))
	data := must(Marshal(must(e.Encode(img, header, o)).Frame))
	if *update {
		if err := os.WriteFile(path, data, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if !bytes.Equal(data, must(os.ReadFile(path))) {
		t.Error("the encoder's bytes have changed")
	}
	end := len(data) - 4
	if binary.LittleEndian.Uint32(data[end:]) != crc32.Checksum(data[:end-1], crc32.MakeTable(crc32.Castagnoli)) {
		t.Error("the file does not end with the CRC-32C of its other fields")
	}

	f, reads := must(ReadFile(path)), p.Projection.Counts()
	if f.Source != header.Source || f.Name != header.Name || f.Epoch != header.Epoch || f.Sequence != header.Sequence ||
		!f.CaptureTime.AsTime().Equal(header.CaptureTime) || !proto.Equal(f.Georeference, header.Georeference) {
		t.Error("the header has changed")
	}
	got := whole(must(Decode(f, p, 0)), reads)
	want := dirty(len(got))
	if err := e.Measure(want, img, o, reads); err != nil || !slices.Equal(got, want) {
		t.Errorf("the golden frame decodes to other measurements (%v)", err)
	}
}

func TestEveryFlippedBitAndTruncationIsRefused(t *testing.T) {
	data := must(os.ReadFile(goldenPath))
	for i := range data {
		if _, err := Unmarshal(data[:i]); !errors.Is(err, ErrMalformed) {
			t.Fatalf("cut to %d bytes: got %v", i, err)
		}
		for bit := range 8 {
			data[i] ^= 1 << bit
			if _, err := Unmarshal(data); err == nil {
				t.Fatalf("accepted a flip of bit %d in byte %d", bit, i)
			}
			data[i] ^= 1 << bit
		}
	}
	if _, err := Unmarshal(slices.Concat(data, data[:2])); !errors.Is(err, ErrMalformed) {
		t.Errorf("trailing bytes gave %v", err)
	}
}

func TestSealedBadFramesAreRefusedCheaply(t *testing.T) {
	p := goldenProfile()
	for name, c := range map[string]struct {
		spoil func(*Frame)
		want  error
	}{
		"later version":    {func(f *Frame) { f.Version++ }, ErrUnsupported},
		"other profile":    {func(f *Frame) { f.ProfileId++ }, ErrUnknownProfile},
		"long side":        {func(f *Frame) { f.Width = math.MaxUint32 }, ErrTooLarge},
		"many pixels":      {func(f *Frame) { f.Width, f.Height = 60000, 60000 }, ErrTooLarge},
		"no pixels":        {func(f *Frame) { f.Height = 0 }, ErrMalformed},
		"too few chunks":   {func(f *Frame) { f.Width, f.Height = 30000, 30000 }, ErrMalformed},
		"too few blocks":   {func(f *Frame) { f.Height = 500 }, ErrMalformed},
		"too many blocks":  {func(f *Frame) { f.Height -= 8 }, ErrMalformed},
		"swapped chunks":   {func(f *Frame) { slices.Reverse(f.Chunks) }, ErrMalformed},
		"empty chunk":      {func(f *Frame) { f.Chunks[1] = nil }, ErrMalformed},
		"long name":        {func(f *Frame) { f.Name = strings.Repeat("n", MaxNameBytes+1) }, ErrMalformed},
		"impossible time":  {func(f *Frame) { f.CaptureTime.Nanos = -1 }, ErrMalformed},
		"bad georeference": {func(f *Frame) { f.Georeference.Transform[2] = math.NaN() }, ErrMalformed},
		"grid and camera":  {func(f *Frame) { f.Georeference.Camera = &sparsightv1.Camera{Height: 1, FieldOfView: 60} }, ErrMalformed},
		"buried camera": {func(f *Frame) {
			f.Georeference = &sparsightv1.Georeference{Camera: &sparsightv1.Camera{Height: -1, FieldOfView: 60}}
		}, ErrMalformed},
		"flat stretch":    {func(f *Frame) { f.Stretch = &sparsightv1.Stretch{Low: 1, High: 1} }, ErrMalformed},
		"distant parent":  {func(f *Frame) { f.Parent = &sparsightv1.Parent{X: math.MaxUint32} }, ErrMalformed},
		"too much nodata": {func(f *Frame) { f.Nodata = []byte{100, 3} }, ErrMalformed},
		"half a run":      {func(f *Frame) { f.Nodata = []byte{1} }, ErrMalformed},
		"empty run":       {func(f *Frame) { f.Nodata = []byte{1, 0} }, ErrMalformed},
		"hollow gigapixel": {func(f *Frame) {
			f.Width, f.Height, f.Chunks = 1<<15, 1<<15, slices.Repeat([][]byte{{0, 0x80}}, 4096)
		}, ErrMalformed},
	} {
		f := must(ReadFile(goldenPath))
		c.spoil(f)
		if err := Seal(f); err != nil {
			t.Fatal(err)
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := Decode(f, p, 2)
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, c.want) || used > 2<<20 { // each thread may set up for one chunk
			t.Errorf("%s: got %v after allocating %d bytes", name, err, used)
		}
	}
	if err := Check(nil); !errors.Is(err, ErrMalformed) {
		t.Errorf("no frame gave %v", err)
	}
}

func TestReadFileNamesTheFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "notes.sps")
	if err := os.WriteFile(path, []byte("not a frame"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := ReadFile(path); !errors.Is(err, ErrMalformed) || !strings.Contains(err.Error(), path) {
		t.Errorf("got %v", err)
	}
}

func FuzzUnmarshal(f *testing.F) {
	f.Add(must(os.ReadFile(goldenPath)))
	f.Add(must(os.ReadFile(gradedPath)))
	f.Fuzz(func(t *testing.T, data []byte) {
		if frame, err := Unmarshal(data); err == nil && !bytes.Equal(must(Marshal(frame)), data) {
			t.Error("accepted bytes that are not the frame's own")
		}
	})
}

// FuzzDecode seals what it is given, so that the entropy decoder is what gets tested.
func FuzzDecode(f *testing.F) {
	profiles := []*profile.Profile{goldenProfile(), profile.Default()}
	for i, p := range profiles {
		for _, side := range []int{1, 20, 70} {
			e := NewEncoder(p, WithGrader(byTexture(p.Projection.BlockSize)))
			for _, o := range []Options{{Sampler: "entropy", Step: float64(side)}, {Step: float64(side)}, {MaxBytes: 60 + 4*side}} {
				f.Add(uint8(i), uint16(side), uint16(side), must(e.Encode(scene(side, side, 1), Header{}, o)).Frame.Chunks[0])
			}
		}
	}
	f.Fuzz(func(t *testing.T, which uint8, width, height uint16, chunk []byte) {
		p := profiles[int(which)%len(profiles)]
		frame := &Frame{Version: Version, Width: uint32(width % 513), Height: uint32(height % 513), ProfileId: p.ID(), Chunks: [][]byte{chunk}}
		if err := Seal(frame); err != nil {
			t.Fatal(err)
		}
		d, err := Decode(frame, p, 1)
		if err != nil {
			if !errors.Is(err, ErrMalformed) {
				t.Fatalf("got %v", err)
			}
			return
		}
		if bits := sum(d.Bits()); bits > 8*float64(len(chunk)) {
			t.Errorf("%d bytes hold %v bits", len(chunk), bits)
		}
		values := slices.DeleteFunc(whole(d, p.Projection.Counts()), func(v float32) bool { return v == 0 })
		if s := d.Stats(); len(values) != s.NonZero || s.NonZero > s.Measurements {
			t.Errorf("%d bytes gave %d values, with %+v", len(chunk), len(values), s)
		}
	})
}
