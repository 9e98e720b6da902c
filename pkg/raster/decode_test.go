package raster

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"image"
	"image/color"
	"image/color/palette"
	"image/draw"
	"image/jpeg"
	"image/png"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
)

const markerSOF0, markerSOS, markerAPP1, maxScans = 0xc0, 0xda, 0xe1, 100

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func speckled(dst draw.Image) draw.Image {
	random := rand.New(rand.NewPCG(1, 2))
	sample := func() uint16 { return uint16(random.Uint32()) }
	for y := range dst.Bounds().Dy() {
		for x := range dst.Bounds().Dx() {
			dst.Set(x, y, color.NRGBA64{sample(), sample(), sample(), sample()})
		}
	}
	return dst
}

func opaque(dst draw.Image) draw.Image {
	draw.Draw(dst, dst.Bounds(), image.White, image.Point{}, draw.Src)
	draw.Draw(dst, dst.Bounds(), speckled(image.NewNRGBA64(dst.Bounds())), image.Point{}, draw.Over)
	return dst
}

func asPNG(t testing.TB, img image.Image) []byte {
	var file bytes.Buffer
	check(t, png.Encode(&file, img))
	return file.Bytes()
}

func asJPEG(t testing.TB, img image.Image) []byte {
	var file bytes.Buffer
	check(t, jpeg.Encode(&file, img, nil))
	return file.Bytes()
}

func smallFiles(t testing.TB) map[string][]byte {
	r := image.Rect(0, 0, 19, 13)
	return map[string][]byte{
		"jpeg":         asJPEG(t, opaque(image.NewRGBA(r))),
		"grey jpeg":    asJPEG(t, speckled(image.NewGray(r))),
		"png":          asPNG(t, opaque(image.NewRGBA(r))),
		"16-bit":       asPNG(t, opaque(image.NewRGBA64(r))),
		"alpha":        asPNG(t, speckled(image.NewNRGBA(r))),
		"16-bit alpha": asPNG(t, speckled(image.NewNRGBA64(r))),
		"grey":         asPNG(t, speckled(image.NewGray(r))),
		"16-bit grey":  asPNG(t, speckled(image.NewGray16(r))),
		"palette":      asPNG(t, speckled(image.NewPaletted(r, append(color.Palette{color.NRGBA{200, 9, 9, 99}}, palette.WebSafe...)))),
	}
}

func TestDecodeAgreesWithAt(t *testing.T) {
	for name, file := range smallFiles(t) {
		got, err := Decode(file)
		check(t, err)
		reference, _, err := image.Decode(bytes.NewReader(file))
		check(t, err)
		var want []byte
		for y := range 13 {
			for x := range 19 {
				c := reference.At(x, y)
				if deep, ok := c.(color.NRGBA64); ok { // The model would lose a faint pixel's colour.
					c = color.NRGBA{byte(deep.R >> 8), byte(deep.G >> 8), byte(deep.B >> 8), byte(min(deep.A, 1))}
				}
				pixel := color.NRGBAModel.Convert(c).(color.NRGBA)
				if pixel.A == 0 {
					pixel = color.NRGBA{MissingGrey, MissingGrey, MissingGrey, 0}
				}
				want = append(want, pixel.R, pixel.G, pixel.B)
			}
		}
		// JPEG's colours and deep samples are rounded.
		slack := map[bool]int{true: 1}[name == "jpeg" || strings.HasPrefix(name, "16-bit")]
		if got.Width != 19 || !slices.EqualFunc(got.Pix, want, func(a, b byte) bool { return int(max(a, b)-min(a, b)) <= slack }) {
			t.Errorf("%s: the pixels differ", name)
		}
	}
}

// Pillow wrote these from one picture of four flat colours; turned.jpg is stored on its side.
func TestFilesFromAnotherEncoder(t *testing.T) {
	for _, name := range []string{"cmyk.jpg", "progressive.jpg", "turned.jpg"} {
		img, err := Open(filepath.Join("testdata", name))
		check(t, err)
		if size, err := ReadSize(filepath.Join("testdata", name)); size != image.Pt(48, 32) || img.Size() != size {
			t.Fatalf("%s is %v, and by its header %v, %v", name, img.Size(), size, err)
		}
		for at, want := range map[image.Point][3]int{{8, 8}: {200, 30, 40}, {40, 8}: {20, 180, 60}, {8, 24}: {30, 50, 220}, {40, 24}: {240, 230, 90}} {
			for c, got := range img.Row(at.Y)[3*at.X:][:3] {
				if d := int(got) - want[c]; d < -3 || d > 3 {
					t.Errorf("%s: channel %d at %v is %d, want %d", name, c, at, got, want[c])
				}
			}
		}
	}
}

func TestRestartsThatTheStandardDecoderMiscounts(t *testing.T) {
	if _, err := Open("testdata/progressive_subsampled_restarts.jpg"); !errors.Is(err, ErrUnsupported) {
		t.Errorf("got %v", err)
	}
}

func withOrientation(file []byte, order binary.AppendByteOrder, magic string, orientation int) []byte {
	exif := order.AppendUint32([]byte("Exif\x00\x00"+magic), 8)
	exif = order.AppendUint16(order.AppendUint16(order.AppendUint16(exif, 1), 0x112), 3)
	exif = append(order.AppendUint16(order.AppendUint32(exif, 1), uint16(orientation)), 0, 0)
	return slices.Concat(file[:2], []byte{0xff, markerAPP1, 0, byte(2 + len(exif))}, exif, file[2:])
}

func TestOrientations(t *testing.T) {
	const w, h = 70, 67
	file := asJPEG(t, opaque(image.NewRGBA(image.Rect(0, 0, w, h))))
	stored, err := Decode(file)
	check(t, err)
	for orientation := range 10 {
		for magic, order := range map[string]binary.AppendByteOrder{"II*\x00": binary.LittleEndian, "MM\x00*": binary.BigEndian} {
			got, err := Decode(withOrientation(file, order, magic, orientation))
			check(t, err)
			for i := range w * h {
				x, y := i%w, i/w
				// Where a stored pixel is shown (TIFF 6.0, Orientation); 0 and 9 mean nothing.
				shown := []image.Point{
					{x, y}, {x, y}, {w - 1 - x, y}, {w - 1 - x, h - 1 - y}, {x, h - 1 - y},
					{y, x}, {h - 1 - y, x}, {h - 1 - y, w - 1 - x}, {y, w - 1 - x}, {x, y},
				}[orientation]
				if !bytes.Equal(got.Row(shown.Y)[3*shown.X:][:3], stored.Pix[3*i:][:3]) {
					t.Fatalf("orientation %d, %v: (%d, %d) is not at %v", orientation, order, x, y, shown)
				}
			}
		}
	}
}

func TestEveryTruncationIsMalformed(t *testing.T) {
	files := smallFiles(t)
	progressive, err := os.ReadFile("testdata/progressive.jpg")
	check(t, err)
	for _, file := range [][]byte{files["jpeg"], files["grey"], progressive} {
		for n := range len(file) {
			if _, err := Decode(file[:n]); !errors.Is(err, ErrMalformed) {
				t.Fatalf("%d of %d bytes: %v", n, len(file), err)
			}
		}
	}
}

func TestFalseSizesAreRefusedCheaply(t *testing.T) {
	files := smallFiles(t)
	claimJPEG := func(width, height uint16) []byte {
		file := slices.Clone(files["jpeg"])
		_, frame, _ := bytes.Cut(file, []byte{0xff, markerSOF0})
		binary.BigEndian.PutUint16(frame[3:], height)
		binary.BigEndian.PutUint16(frame[5:], width)
		return file
	}
	claimPNG := func(width, height uint32) []byte {
		file := slices.Clone(files["16-bit alpha"])
		binary.BigEndian.PutUint32(file[16:], width)
		binary.BigEndian.PutUint32(file[20:], height)
		binary.BigEndian.PutUint32(file[29:], crc32.ChecksumIEEE(file[12:29]))
		return file
	}
	end := len(files["jpeg"]) - 2
	manyScans := slices.Concat(files["jpeg"][:end], bytes.Repeat([]byte{0xff, markerSOS, 0, 2}, maxScans), files["jpeg"][end:])
	for want, claims := range map[error][][]byte{
		ErrTooLarge:  {claimJPEG(65535, 65535), claimPNG(65536, 1), claimPNG(16385, 16384), manyScans},
		ErrMalformed: {claimJPEG(16000, 16000), claimJPEG(19, 0), claimPNG(16000, 16000), claimPNG(1000, 1000)},
	} {
		for i, file := range claims {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			_, err := Decode(file)
			runtime.ReadMemStats(&after)
			if allocated := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, want) || allocated > 1<<20 {
				t.Errorf("claim %d: %v after allocating %d bytes, want %v", i, err, allocated, want)
			}
		}
	}
}

func TestFlatPicturesAreNotTakenForFalseSizes(t *testing.T) {
	r := image.Rect(0, 0, 2000, 2000)
	for _, file := range [][]byte{asJPEG(t, image.NewGray(r)), asPNG(t, image.NewGray(r)), asPNG(t, image.NewPaletted(r, color.Palette{color.Black}))} {
		_, err := Decode(file)
		check(t, err)
	}
}

func TestOpenNamesTheFileAndTheCause(t *testing.T) {
	path := filepath.Join(t.TempDir(), "scene.jpg")
	flipped := smallFiles(t)["png"]
	flipped[len(flipped)/2] ^= 1
	for content, want := range map[string]string{
		"":                  "empty",
		"II*\x00 and so on": "malformed image: the file is truncated",
		"GIF89a":            "unsupported image: this is GIF; JPEG, PNG, TIFF, WebP and BMP are read",
		"<html>":            "no known image format",
		string(flipped):     "malformed image",
	} {
		check(t, os.WriteFile(path, []byte(content), 0o600))
		if _, err := Open(path); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestIsImagePath(t *testing.T) {
	for path, want := range map[string]bool{"a/DJI_1.JPG": true, "b.Jpeg": true, "c.png": true, "g.TIF": true, "h.webp": true, "d.sps": false, "e.png/f": false, "png": false} {
		if IsImagePath(path) != want {
			t.Errorf("%s: want %v", path, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	files := smallFiles(f)
	f.Add(files["palette"])
	f.Add(files["16-bit alpha"])
	f.Add(withOrientation(files["jpeg"], binary.BigEndian, "MM\x00*", 6))
	f.Fuzz(func(t *testing.T, data []byte) {
		img, err := Decode(data)
		if err == nil && (img.Width < 1 || img.Height < 1 || len(img.Pix) != 3*img.Width*img.Height) {
			t.Errorf("%d bytes for %d×%d", len(img.Pix), img.Width, img.Height)
		}
		if err != nil && !errors.Is(err, ErrMalformed) && !errors.Is(err, ErrUnsupported) && !errors.Is(err, ErrTooLarge) {
			t.Errorf("no sentinel in %v", err)
		}
	})
}

// Pillow wrote drone.jpg: straight down from 100 m, facing north, with an 8.8 mm lens on a sensor 13.2 mm wide.
func TestTurningAPhotographLeavesItsPixelsInPlace(t *testing.T) {
	file, err := os.ReadFile("testdata/drone.jpg")
	check(t, err)
	// Where the stored top right corner is shown.
	for orientation, corner := range map[byte][2]float64{1: {48, 0}, 3: {0, 32}, 6: {32, 48}, 8: {0, 0}} {
		_, value, _ := bytes.Cut(file, []byte{1, 0x12, 0, 3, 0, 0, 0, 1})
		value[1] = orientation
		s := sourceOf(t, file, Options{})
		l, err := s.Metadata().Locator(s.Size())
		check(t, err)
		p, _ := l.Locate(corner[0], corner[1])
		// The lengths of a degree there.
		if east, north := (p.Lon+70.5)*92537, (p.Lat+33.85875)*110920; math.Abs(east-75) > 0.05 || math.Abs(north-50) > 0.05 || !l.Estimated {
			t.Errorf("orientation %d: the corner is %.2f m east and %.2f m north", orientation, east, north)
		}
	}
}
