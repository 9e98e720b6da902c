package raster

import (
	"encoding/json"
	"fmt"
	"image"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/sparsight/sparsight/pkg/raster/band"
	"github.com/sparsight/sparsight/tests/oracle"
)

// reading is what GDAL finds in a file.
type reading struct {
	Path, Prefix, Type   string
	Width, Height, Bands int
	Colour               [3]int
	Palette              [][3]int
	EPSG                 int
	Transform            *[6]float64

	samples, mask []byte
	sampleType    band.Type
}

func gdal(t *testing.T, args ...string) []byte {
	return oracle.Run(t, "gdal_oracle.py", nil, args...)
}

func TestFilesThatGDALWrites(t *testing.T) {
	folder := t.TempDir()
	gdal(t, "write", folder)
	compareWithGDAL(t, folder, 140)
}

func TestRealGeoTIFFs(t *testing.T) {
	data := os.Getenv("SPARSIGHT_DATA")
	if data == "" {
		t.Skip("SPARSIGHT_DATA is not set")
	}
	compareWithGDAL(t, filepath.Join(data, "image-files"), 11)
}

func compareWithGDAL(t *testing.T, folder string, atLeast int) {
	paths, err := filepath.Glob(filepath.Join(folder, "*"))
	check(t, err)
	var readings []reading
	check(t, json.Unmarshal(gdal(t, append([]string{"read", t.TempDir()}, paths...)...), &readings))
	if len(readings) < atLeast {
		t.Errorf("only %d files", len(readings))
	}
	for _, r := range readings {
		t.Run(filepath.Base(r.Path), func(t *testing.T) {
			r.samples, err = os.ReadFile(r.Prefix + ".samples")
			check(t, err)
			r.mask, err = os.ReadFile(r.Prefix + ".mask")
			check(t, err)
			r.sampleType = map[string]band.Type{
				"int8": band.Int8, "uint16": band.Uint16, "int16": band.Int16, "uint32": band.Uint32, "int32": band.Int32,
				"float16": band.Float16, "float32": band.Float32, "float64": band.Float64,
			}[r.Type]
			s, err := openScene(r.Path, Options{Threads: 3}, MaxPixels)
			check(t, err)
			defer s.Close()
			if size, err := ReadSize(r.Path); s.Size() != image.Pt(r.Width, r.Height) || size != s.Size() {
				t.Fatalf("the size is %v, or from the header %v, %v", s.Size(), size, err)
			}
			r.compareGrid(t, s.metadata)
			r.comparePicture(t, s)
			if !r.isLossy() {
				r.compareSamples(t, s)
			}
		})
	}
}

// isLossy is true where decoders may differ: libjpeg and libwebp interpolate chroma, and Go's decoders repeat it.
func (r *reading) isLossy() bool {
	name := filepath.Base(r.Path)
	return strings.HasPrefix(name, "lossy") || name == "cogeo.tif" || name == "cog_rgb.tif"
}

func (r *reading) value(b, x, y int) float64 {
	return r.sampleType.Value(r.samples[((b*r.Height+y)*r.Width+x)*r.sampleType.Size():])
}

func (r *reading) compareGrid(t *testing.T, m Metadata) {
	if m.Grid == nil || r.Transform == nil {
		if m.Grid != nil || r.Transform != nil || (m.Unplaced != nil) != strings.Contains(r.Path, "control_points") {
			t.Errorf("got %+v, and GDAL %v", m, r.Transform)
		}
		return
	}
	if diff := cmp.Diff(*r.Transform, m.Grid.Transform, cmpopts.EquateApprox(1e-14, 0)); diff != "" || m.Grid.EPSG != r.EPSG {
		t.Errorf("EPSG:%d, and GDAL's is %d\n%s", m.Grid.EPSG, r.EPSG, diff)
	}
}

func (r *reading) compareSamples(t *testing.T, s *scene) {
	bands, seen := make([]int, r.Bands), 0
	for i := range bands {
		bands[i] = i
	}
	check(t, s.samples.Scan(image.Rectangle{Max: s.Size()}, bands, 1, func(_ int, span band.Span) {
		seen += span.Width
		for b, samples := range span.Bands {
			for x := range span.Width {
				got, want := s.layout.Type.Value(samples.From(x)), r.value(b, span.X+x, span.Y)
				if got != want && (!math.IsNaN(got) || !math.IsNaN(want)) {
					t.Fatalf("band %d at (%d, %d) is %g, and GDAL's is %g", b, span.X+x, span.Y, got, want)
				}
			}
		}
	}))
	if seen != r.Width*r.Height {
		t.Errorf("%d pixels were visited", seen)
	}
}

// comparePicture reads down the image in bands, and then windows in any order.
func (r *reading) comparePicture(t *testing.T, s *scene) {
	var windows []image.Rectangle
	for y, rows := 0, r.Height/5+1; y < r.Height; y += rows {
		windows = append(windows, image.Rect(0, y, r.Width, min(y+rows, r.Height)))
	}
	random := rand.New(rand.NewPCG(5, 6))
	for range 6 {
		x, y := random.IntN(r.Width), random.IntN(r.Height)
		windows = append(windows, image.Rect(x, y, min(x+1+random.IntN(60), r.Width), min(y+1+random.IntN(30), r.Height)))
	}
	var w Window
	var sum, count, worst float64
	for _, window := range windows {
		check(t, s.Read(&w, window))
		for i := range window.Dx() * window.Dy() {
			x, y := window.Min.X+i%window.Dx(), window.Min.Y+i/window.Dx()
			missing := r.mask[y*r.Width+x] == 0
			if got := len(w.Missing) > 0 && w.Missing[i]; got != missing {
				t.Fatalf("(%d, %d): missing is %v", x, y, got)
			}
			for c, got := range w.Image.Row(y - window.Min.Y)[3*(x-window.Min.X):][:3] {
				want := r.value(r.Colour[c], x, y)
				switch {
				case missing:
					want = MissingGrey
				case r.Palette != nil:
					want = float64(r.Palette[int(want)][c])
				case s.metadata.Stretch != nil:
					want = float64(s.metadata.Stretch.Level(want))
				}
				gap := math.Abs(float64(got) - want)
				sum, count, worst = sum+gap, count+1, max(worst, gap)
			}
		}
	}
	summary := fmt.Sprintf("levels differ from GDAL's by %.3f on average and %g at most; stretch %v", sum/count, worst, s.metadata.Stretch)
	// Wide samples go through a table, which may round the other way.
	exact := !r.isLossy() && s.layout.Type.Size() <= 2
	if exact && worst > 0 || !r.isLossy() && worst > 1 || sum/count > 2 {
		t.Error(summary)
	} else {
		t.Log(summary)
	}
}
