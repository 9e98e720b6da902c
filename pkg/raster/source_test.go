package raster

import (
	"bytes"
	"context"
	"errors"
	"image"
	"image/color"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	xtiff "golang.org/x/image/tiff"

	"github.com/sparsight/sparsight/pkg/geo"
)

// asTIFF writes one strip.
func asTIFF(t testing.TB, img image.Image, compression xtiff.CompressionType) []byte {
	var file bytes.Buffer
	check(t, xtiff.Encode(&file, img, &xtiff.Options{Compression: compression}))
	return file.Bytes()
}

func sourceOf(t testing.TB, file []byte, o Options) Source {
	s, err := NewSource(bytes.NewReader(file), int64(len(file)), o)
	check(t, err)
	return s
}

func gdalFiles(t testing.TB) map[string][]byte {
	paths, err := filepath.Glob("testdata/gdal/*")
	check(t, err)
	files := map[string][]byte{}
	for _, path := range paths {
		files[filepath.Base(path)], err = os.ReadFile(path)
		check(t, err)
	}
	return files
}

// tests/peers/gdal_oracle.py wrote these, all from one picture of waves.
func TestStoredFilesShowOnePicture(t *testing.T) {
	files := gdalFiles(t)
	if len(files) < 8 {
		t.Fatalf("only %d files", len(files))
	}
	for name, file := range files {
		s := sourceOf(t, file, Options{})
		var w Window
		check(t, s.Read(&w, image.Rect(0, 0, 75, 53)))
		hasHole := strings.Contains(name, "mask") || strings.Contains(name, "sparse") || strings.Contains(name, "alpha")
		if w.AllMissing(image.Rect(27, 13, 70, 35)) != hasHole || w.AllMissing(image.Rect(26, 13, 70, 35)) {
			t.Errorf("%s: the mask is wrong", name)
		}
		var sum float64
		for i, got := range w.Image.Pix {
			c, x, y := float64(i%3), float64(i/3%75), float64(i/3/75)
			want := 255 * (0.505 + 0.45*math.Sin(x/19+c)*math.Cos(y/17+c/2))
			if hasHole && w.Missing[i/3] {
				want = MissingGrey
			}
			sum += math.Abs(float64(got) - want)
		}
		if mean := sum / float64(len(w.Image.Pix)); mean > 1.5 && (mean > 4 || !strings.HasPrefix(name, "lossy")) {
			t.Errorf("%s is off by %.1f levels", name, mean)
		}
		l, err := s.Metadata().Locator(s.Size())
		if filepath.Ext(name) != ".tif" {
			if !errors.Is(err, geo.ErrUnplaced) {
				t.Errorf("%s: %v", name, err)
			}
			continue
		}
		check(t, err)
		if p, _ := l.Locate(0, 0); math.Abs(p.Lon-13.82376261) > 1e-7 || math.Abs(p.Lat-47.84731634) > 1e-7 { // PROJ's answer.
			t.Errorf("%s is at %v", name, p)
		}
	}
}

type countingReader struct {
	*bytes.Reader
	bytes atomic.Int64
}

func (c *countingReader) ReadAt(p []byte, offset int64) (int, error) {
	c.bytes.Add(int64(len(p)))
	return c.Reader.ReadAt(p, offset)
}

func TestOneTallStripIsReadOnceAPassInLittleMemory(t *testing.T) {
	tall := image.NewGray(image.Rect(0, 0, 500, 8000))
	_, _ = rand.NewChaCha8([32]byte{}).Read(tall.Pix)
	file := &countingReader{Reader: bytes.NewReader(asTIFF(t, tall, xtiff.Deflate))}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	s, err := NewSource(file, file.Size(), Options{})
	check(t, err)
	var w Window
	const passes = 2
	for i := range passes * 80 {
		y := i % 80 * 100
		check(t, s.Read(&w, image.Rect(0, y, 500, y+100)))
		if got, want := w.Image.Row(99)[3*499], tall.GrayAt(499, y+99).Y; got != want {
			t.Fatalf("row %d ends in %d, want %d", y+99, got, want)
		}
	}
	runtime.ReadMemStats(&after)
	if read, allocated := file.bytes.Load(), after.TotalAlloc-before.TotalAlloc; read > (passes+1)*file.Size() || allocated > 1<<20 {
		t.Errorf("read %d bytes of %d, and allocated %d", read, file.Size(), allocated)
	}
}

func TestAnImageIsASource(t *testing.T) {
	img := FromImage(opaque(image.NewRGBA(image.Rect(0, 0, 9, 7))))
	var w Window
	check(t, Source(img).Read(&w, image.Rect(2, 3, 9, 7)))
	if &w.Image.Row(3)[0] != &img.Row(6)[6] || w.Image.Width != 7 || w.AllMissing(w.Bounds) {
		t.Errorf("got %v", w)
	}
	// A window that was a view must not be written through.
	kept := slices.Clone(img.Pix)
	check(t, sourceOf(t, smallFiles(t)["grey"], Options{}).Read(&w, image.Rect(0, 0, 2, 2)))
	if !bytes.Equal(kept, img.Pix) {
		t.Error("the image changed")
	}
	for _, r := range []image.Rectangle{{}, image.Rect(-1, 0, 2, 2), image.Rect(0, 0, 10, 7)} {
		if img.Read(&w, r) == nil {
			t.Errorf("%v was read", r)
		}
	}
}

func TestBands(t *testing.T) {
	src := image.NewNRGBA(image.Rect(0, 0, 2, 1))
	src.SetNRGBA(0, 0, color.NRGBA{1, 2, 3, 4})
	src.SetNRGBA(1, 0, color.NRGBA{5, 6, 7, 0})
	for _, file := range [][]byte{asTIFF(t, src, xtiff.Uncompressed), asPNG(t, src)} {
		for _, c := range []struct {
			bands []int
			want  []byte
		}{
			{nil, []byte{1, 2, 3, 128, 128, 128}}, {[]int{3, 2, 1}, []byte{3, 2, 1, 128, 128, 128}},
			{[]int{2}, []byte{2, 2, 2, 128, 128, 128}}, {[]int{4, 1, 2}, []byte{4, 1, 2, 0, 5, 6}},
		} {
			img, err := ReadAll(sourceOf(t, file, Options{Bands: c.bands}))
			check(t, err)
			if !bytes.Equal(img.Pix, c.want) {
				t.Errorf("bands %v gave %v", c.bands, img.Pix)
			}
		}
		for _, o := range []Options{{Bands: []int{5}}, {Bands: []int{0, 1, 2}}, {Bands: []int{1, 2}}, {Stretch: &Stretch{}}} {
			if _, err := NewSource(bytes.NewReader(file), int64(len(file)), o); !errors.Is(err, ErrBadOptions) {
				t.Errorf("%+v: %v", o, err)
			}
		}
	}
}

func deep(width, height int, value func(x, y int) int) *image.Gray16 {
	img := image.NewGray16(image.Rect(0, 0, width, height))
	for i := range width * height {
		img.SetGray16(i%width, i/width, color.Gray16{Y: uint16(value(i%width, i/width))})
	}
	return img
}

func TestDeepCopiesOfAPictureGiveThatPicture(t *testing.T) {
	level := func(x, y int) int { return 30 + (x+y)%150 }
	for name, widen := range map[string]func(int) int{
		"8 bits": func(v int) int { return v }, "10 bits": func(v int) int { return v * 1023 / 255 },
		"12 bits": func(v int) int { return v * 4095 / 255 }, "12 bits, shifted": func(v int) int { return v << 4 },
		"16 bits": func(v int) int { return v * 257 },
	} {
		src := deep(120, 90, func(x, y int) int { return widen(level(x, y)) })
		for _, file := range [][]byte{asPNG(t, src), asTIFF(t, src, xtiff.Deflate)} {
			img, err := Decode(file)
			check(t, err)
			for i := range 120 * 90 {
				if d := int(img.Pix[3*i]) - level(i%120, i/120); d < -1 || d > 1 {
					t.Fatalf("%s: pixel %d is off by %d", name, i, d)
				}
			}
		}
	}
}

func TestShipsOnOpenWater(t *testing.T) {
	// Two small ships are a 30,000th of the scene. It also has a hot pixel, a hot column and an undeclared border.
	src := deep(1200, 1200, func(x, y int) int {
		switch {
		case x == 1100 && y == 40, x == 501:
			return 60000
		case x < 30:
			return 65535
		case y >= 1001 && y < 1005 && x >= 701 && x < 707:
			return 3900
		case y >= 1001 && y < 1005 && x >= 801 && x < 807:
			return 2600
		}
		return 140 + (x*7+y*3)%20
	})
	s := sourceOf(t, asTIFF(t, src, xtiff.Uncompressed), Options{})
	img, err := ReadAll(s)
	check(t, err)
	row := img.Row(1002)
	if water, ship, brighter := row[3*300], row[3*803], row[3*703]; water < 40 || water > 100 || ship < 180 || brighter < ship+20 || brighter == 255 {
		t.Errorf("with %+v, the water is %d and the ships are %d and %d", s.Metadata().Stretch, water, ship, brighter)
	}
}

func TestUnusualRanges(t *testing.T) {
	for name, c := range map[string]struct {
		img  image.Image
		want Stretch
	}{
		"temperatures": {deep(40, 4, func(x, _ int) int { return 29000 + x/4*100 }), Stretch{29000, 29900, 1}},
		"black":        {deep(40, 4, func(int, int) int { return 0 }), Stretch{0, 255, 1}},
		"flat":         {deep(1, 1, func(int, int) int { return 3000 }), Stretch{0, 4095, 1}},
		"black border": {deep(40, 4, func(x, _ int) int { return x / 32 * 1500 }), Stretch{0, 2047, 1}},
	} {
		if got := sourceOf(t, asPNG(t, c.img), Options{}).Metadata().Stretch; *got != c.want {
			t.Errorf("%s: got %+v", name, *got)
		}
	}
}

func TestAGivenStretchNeedsNoSurvey(t *testing.T) {
	file := asTIFF(t, deep(8, 8, func(int, int) int { return 125 }), xtiff.Deflate)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := NewSource(bytes.NewReader(file), int64(len(file)), Options{Context: cancelled}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	img, err := ReadAll(sourceOf(t, file, Options{Context: cancelled, Stretch: &Stretch{100, 200, 0.5}}))
	if err != nil || img.Pix[0] != 128 {
		t.Errorf("got %v, %v", img, err)
	}
}

func TestDamagedTIFFsAreRefused(t *testing.T) {
	for name, file := range gdalFiles(t) {
		whole, err := Decode(file)
		check(t, err)
		for n := 4; n < len(file); n += 1 + n/20 {
			// A file may end in an overview, which is not needed.
			if img, err := Decode(file[:n]); !errors.Is(err, ErrMalformed) && (err != nil || !bytes.Equal(img.Pix, whole.Pix)) &&
				(filepath.Ext(name) == ".tif" || err == nil) {
				t.Fatalf("%s, %d of %d bytes: %v", name, n, len(file), err)
			}
		}
	}
	noise := image.NewGray(image.Rect(0, 0, 64, 64))
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise.Pix)
	file := asTIFF(t, noise, xtiff.Deflate)
	file[2000] ^= 1
	if _, err := Decode(file); !errors.Is(err, ErrMalformed) || !strings.Contains(err.Error(), "checksum") {
		t.Errorf("a flipped bit gave %v", err)
	}
}

func TestTIFFsPastTheLimitsAreRefusedCheaply(t *testing.T) {
	for _, c := range []struct {
		tags map[byte]uint16 // By the low byte of a tag from 256.
		want error
	}{
		{map[byte]uint16{0: 40000, 1: 40000}, ErrTooLarge}, {map[byte]uint16{21: 513}, ErrTooLarge},
		{map[byte]uint16{0: 30000, 1: 30000, 21: 100, 22: 30000}, ErrTooLarge}, {map[byte]uint16{0: 9000, 1: 9000, 3: 7, 22: 9000}, ErrTooLarge},
		{map[byte]uint16{0: 30000, 1: 30000}, ErrMalformed}, {map[byte]uint16{0: 30000}, ErrMalformed}, {map[byte]uint16{1: 0}, ErrMalformed},
		{map[byte]uint16{3: 34887}, ErrUnsupported}, {map[byte]uint16{2: 24}, ErrUnsupported}, {map[byte]uint16{6: 8}, ErrUnsupported},
	} {
		file := asTIFF(t, image.NewGray(image.Rect(0, 0, 4, 4)), xtiff.Uncompressed)
		for tag, value := range c.tags {
			_, entry, _ := bytes.Cut(file, []byte{tag, 1, 3, 0, 1, 0, 0, 0})
			entry[0], entry[1] = byte(value), byte(value>>8)
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := NewSource(bytes.NewReader(file), int64(len(file)), Options{})
		runtime.ReadMemStats(&after)
		if allocated := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, c.want) || allocated > 1<<20 {
			t.Errorf("%v: %v after allocating %d bytes", c.tags, err, allocated)
		}
	}
}

func FuzzTIFF(f *testing.F) {
	for name, file := range gdalFiles(f) {
		if filepath.Ext(name) == ".tif" {
			f.Add(file)
		}
	}
	f.Add(asTIFF(f, speckled(image.NewPaletted(image.Rect(0, 0, 3, 2), color.Palette{color.Black, color.White})), xtiff.Uncompressed))
	f.Add(asTIFF(f, speckled(image.NewNRGBA(image.Rect(0, 0, 3, 2))), xtiff.Uncompressed))
	f.Fuzz(func(t *testing.T, data []byte) {
		s, err := newScene(bytes.NewReader(data), int64(len(data)), Options{Threads: 1}, 1<<14)
		var img *Image
		if err == nil {
			img, err = ReadAll(s)
		}
		if err != nil {
			if !errors.Is(err, ErrMalformed) && !errors.Is(err, ErrUnsupported) && !errors.Is(err, ErrTooLarge) {
				t.Errorf("no sentinel in %v", err)
			}
			return
		}
		var w Window
		r := image.Rect(img.Width/2, img.Height/2, img.Width, img.Height)
		if err := s.Read(&w, r); err != nil || !bytes.Equal(w.Image.Row(0), img.Row(r.Min.Y)[3*r.Min.X:]) {
			t.Errorf("a window differs from the whole: %v", err)
		}
		if stretch := s.metadata.Stretch; (Options{Stretch: stretch}).Validate() != nil {
			t.Errorf("chose %+v", stretch)
		}
	})
}
