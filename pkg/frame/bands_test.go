package frame

import (
	"bytes"
	"context"
	"errors"
	"image"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/sparsight/sparsight/pkg/geo"
	"github.com/sparsight/sparsight/pkg/profile"
	"github.com/sparsight/sparsight/pkg/raster"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

// file is a Source that keeps count of what is read.
type file struct {
	*raster.Image
	metadata        raster.Metadata
	missing         func(x, y int) bool
	fail            func() error
	pixels, largest int
}

func (f *file) Metadata() raster.Metadata { return f.metadata }

func (f *file) Read(dst *raster.Window, r image.Rectangle) error {
	f.pixels, f.largest = f.pixels+r.Dx()*r.Dy(), max(f.largest, r.Dx()*r.Dy())
	err := f.Image.Read(dst, r)
	for i := 0; f.missing != nil && i < r.Dx()*r.Dy(); i++ {
		dst.Missing = append(dst.Missing, f.missing(r.Min.X+i%r.Dx(), r.Min.Y+i/r.Dx()))
	}
	if f.fail != nil {
		return f.fail()
	}
	return err
}

// rowsAround scores a block by the pixels 32 rows above and below it, as far as it is shown them.
type rowsAround struct{}

func (rowsAround) Score(scores []float32, img *raster.Image, side, _ int) error {
	cols := (img.Width + side - 1) / side
	for i := range scores {
		x, y := 3*(i%cols)*side, i/cols*side
		scores[i] = float32(img.Row(max(y-32, 0))[x]) + float32(img.Row(min(y+side+31, img.Height-1))[x])
	}
	return nil
}

// banded returns an encoder that reads one row of chunks at a time.
func banded(p *profile.Profile) *Encoder {
	e := NewEncoder(p, WithGrader(byTexture(p.Projection.BlockSize)), WithSalience(rowsAround{}))
	e.wholeBytes = 0
	return e
}

func TestBandsGiveTheBytesOfTheWholeImage(t *testing.T) {
	for side, img := range map[int]*raster.Image{8: scene(40, 5200, 1), 16: scene(1050, 1100, 2), 64: scene(70, 1030, 3)} {
		e := banded(dctProfile(side))
		for sampler, reads := range map[string]int{"uniform": 1, "entropy": 2, "learned": 1, "saliency": 2} {
			for _, bpp := range []float64{0, 0.3} {
				o, source := Options{Sampler: sampler, BitsPerPixel: bpp}, &file{Image: img}
				if !proto.Equal(must(e.EncodeSource(t.Context(), source, Header{}, o, nil)).Frame, must(e.Encode(img, Header{}, o)).Frame) {
					t.Errorf("block %d, %+v: the frames differ", side, o)
				}
				if source.largest > img.Width*ChunkSize || bpp == 0 && source.pixels != reads*img.Width*img.Height {
					t.Errorf("block %d, %+v: read %d pixels, up to %d at once", side, o, source.pixels, source.largest)
				}
			}
		}
	}
	source := &file{Image: scene(600, 1100, 4)}
	must(NewEncoder(profile.Default()).EncodeSource(t.Context(), source, Header{}, Options{BitsPerPixel: 0.1}, nil))
	if source.pixels != 600*1100 {
		t.Errorf("a small source had %d pixels read", source.pixels)
	}
}

func TestCodingWhileGradingGivesTheBytesOfTwoPasses(t *testing.T) {
	// Bands have this many rows of chunks, and the last is more than a window grades.
	for rows, height := range map[int]int{0: 700, 1: 1600, 2: 2600, 5: 5300} {
		e, img := banded(profile.Default()), scene(520, height, 5)
		e.wholeBytes = rows * 2 * 3 * img.Width * ChunkSize
		missing := func(x, y int) bool { return x > y/3 }
		j, want := must(e.begin(input{ctx: t.Context(), source: &file{Image: img, missing: missing}}, Options{})), &Frame{}
		if err := j.code(want, pass{Coding, j.chunkCount(), 1}, 0, j.chunkCount()); err != nil {
			t.Fatal(err)
		}
		for _, threads := range []int{1, 3} {
			source, last := &file{Image: img, missing: missing}, Progress{}
			got := must(e.EncodeSource(t.Context(), source, Header{}, Options{Threads: threads}, func(p Progress) {
				if p.Stage != Coding || p.Done < last.Done {
					t.Errorf("%v came after %v", p, last)
				}
				last = p
			})).Frame
			if !slices.EqualFunc(got.Chunks, want.Chunks, bytes.Equal) || !bytes.Equal(got.Nodata, want.Nodata) {
				t.Errorf("%d rows, %d threads: the frames differ", rows, threads)
			}
			if source.pixels != img.Width*height || last.Done != j.chunkCount() {
				t.Errorf("%d rows: read %d pixels, and ended at %v", rows, source.pixels, last)
			}
		}
	}
}

func TestProgressEndsEachStageAndAnyReadMayFail(t *testing.T) {
	e, img, broken := banded(profile.Default()), scene(40, 1100, 1), errors.New("broken")
	for _, sampler := range []string{"entropy", "learned", "saliency"} {
		o, reads := Options{Sampler: sampler, BitsPerPixel: 0.2}, 0
		var ended []Stage
		var last Progress
		must(e.EncodeSource(t.Context(), &file{Image: img, fail: func() error { reads++; return nil }}, Header{}, o, func(p Progress) {
			if p.Done < last.Done && last.Done < last.Total {
				t.Errorf("%v came after %v", p, last)
			}
			if last = p; p.Done == p.Total {
				ended = append(ended, p.Stage)
			}
		}))
		if !slices.Equal(ended[:3], []Stage{Sampling, Surveying, Coding}) || last.Done != last.Total {
			t.Errorf("%s: %v ended, and the last was %v", sampler, ended, last)
		}
		for n := range 2 * reads {
			ctx, cancel := context.WithCancel(t.Context())
			left, want := n/2, []error{broken, context.Canceled}[n%2]
			_, err := e.EncodeSource(ctx, &file{Image: img, fail: func() error {
				if left--; left == -1 && n%2 == 0 {
					return broken
				} else if left == -1 {
					cancel()
				}
				return nil
			}}, Header{}, o, nil)
			if cancel(); !errors.Is(err, want) || left != -1 {
				t.Errorf("%s, read %d: got %v, and %d more reads", sampler, n/2, err, -1-left)
			}
		}
	}
}

func TestNodataIsRecordedAndCostsAlmostNothing(t *testing.T) {
	p, img := profile.Default(), scene(1100, 1100, 1)
	e, before := banded(p), slices.Clone(img.Pix)
	for _, sampler := range []string{"uniform", "entropy", "learned"} {
		encode := func(s raster.Source, bytes int) *Frame {
			return must(e.EncodeSource(t.Context(), s, Header{}, Options{Sampler: sampler, MaxBytes: bytes}, nil)).Frame
		}
		full := encode(img, 0)
		if !proto.Equal(encode(&file{Image: img, missing: func(_, _ int) bool { return false }}, 0), full) {
			t.Errorf("%s: a mask with nothing missing changed the frame", sampler)
		}
		half := &file{Image: img, missing: func(x, y int) bool { return x > y+y*y%7 }}
		f, none := encode(half, 0), encode(&file{Image: img, missing: func(_, _ int) bool { return true }}, 0)
		if size := float64(proto.Size(full)); float64(proto.Size(f)) > 0.56*size || float64(proto.Size(none)) > 0.02*size {
			t.Errorf("%s: %v bytes became %d with half missing, and %d with all", sampler, size, proto.Size(f), proto.Size(none))
		}
		n := must(NewDecoder(f, p)).Nodata(nil)
		if n.Share(image.Rect(600, -50, 1200, 560)) != 1 || n.Share(image.Rect(0, 560, 550, 1100)) != 0 || math.Abs(n.Share(image.Rect(0, 0, 1100, 1100))-0.5) > 0.01 {
			t.Errorf("%s: the nodata is misplaced", sampler)
		}
		if f = encode(half, 3000); proto.Size(f) > 3000 || proto.Size(f) < 2910 || len(f.Nodata) == 0 {
			t.Errorf("%s: %d bytes under a ceiling of 3000", sampler, proto.Size(f))
		}
	}
	if !bytes.Equal(img.Pix, before) {
		t.Error("the source's pixels were written to")
	}
}

func TestRunsOfNodataRoundTrip(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 200 {
		want, got, share := make([]bool, 15*13), make([]bool, 15*13), rng.IntN(101)
		for i := range want {
			want[i] = rng.IntN(100) < share
		}
		err := eachRun(&Frame{Width: 15 * NodataCell, Height: 13*NodataCell - 3, Nodata: runsOf(want)}, func(start, end int) { fill(got[start:end], true) })
		if err != nil || !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v (%v)", got, want, err)
		}
	}
}

func TestAPartDecodesAsTheWholeDoes(t *testing.T) {
	p, reads := profile.Default(), [3]int{20, 3, 2}
	f := must(NewEncoder(p).Encode(scene(1100, 600, 1), Header{}, Options{})).Frame
	decoder := must(NewDecoder(f, p))
	left := must(decoder.Decode(image.Rect(0, 0, 513, 10), nil, 0))
	shared := left.decoded[1]
	right := must(decoder.Decode(image.Rect(512, 0, 2000, 512), left, 0))
	got, want := dirty(37*32*25), dirty(37*32*25)
	right.Window(got, 32, 0, 37, 32, reads)
	must(Decode(f, p, 0)).Window(want, 32, 0, 37, 32, reads)
	if !slices.Equal(got, want) || right.decoded[1] != shared || right.Stats().Blocks != 37*32 || right.Bits()[0] != 0 {
		t.Errorf("the part differs, with %+v", right.Stats())
	}
	last := -1
	for i, value := range right.NonZero(32, 0, 37, 32, reads) {
		if i <= last || value == 0 || want[i] != value {
			t.Fatalf("got %v at %d, after %d", value, i, last)
		}
		want[i], last = 0, i
	}
	if slices.ContainsFunc(want, func(v float32) bool { return v != 0 }) {
		t.Error("NonZero left some out")
	}
}

func TestAFrameAndItsCloserLookLieWhereTheSourceDoes(t *testing.T) {
	p, img, area := profile.Default(), scene(700, 500, 1), image.Rect(533, 71, 700, 190)
	e := NewEncoder(p)
	for _, m := range []raster.Metadata{
		{Grid: &geo.Grid{EPSG: 32633, Transform: [6]float64{5e5, 0.3, 0.1, 4e6, 0.1, -0.3}}, Stretch: &raster.Stretch{High: 4095, Gamma: 1}},
		{Camera: &geo.Camera{Lon: 8.123456789, Lat: 47.1, Height: 120.3, Yaw: 33.3, Pitch: -61.7, Roll: 2.1, FieldOfView: 73.7}, Stretch: &raster.Stretch{Low: -0.1, High: 0.7, Gamma: 0.45}},
	} {
		source := &file{Image: img, metadata: m}
		parent := must(Unmarshal(must(Marshal(must(e.EncodeSource(t.Context(), source, Header{Source: "drone", Epoch: 3, Sequence: 4}, Options{}, nil)).Frame))))
		request := Closer{Parent: parent, Area: image.Rect(533, 71, 800, 190), Epoch: 3, Sequence: 9}
		f := must(Unmarshal(must(Marshal(must(e.EncodeCloser(t.Context(), source, request)).Frame))))
		if got, ok := AreaInParent(f); !ok || got != area || f.Parent.Sequence != 4 || f.Sequence != 9 || f.Source != "drone" || *Stretch(f) != *m.Stretch {
			t.Errorf("got %v of %v, with %v", got, f.Parent, f.Stretch)
		}
		want, _ := must(m.Locator(img.Size())).Locate(540, 180)
		inParent, _ := must(Locator(parent)).Locate(540, 180)
		inCloser, _ := must(Locator(f)).Locate(540-533, 180-71)
		for _, got := range []geo.Position{inParent, inCloser} {
			if !(math.Hypot(got.Lon-want.Lon, got.Lat-want.Lat) < 1e-8) { // about a millimetre
				t.Errorf("got %v, want %v", got, want)
			}
		}
		got, exact := whole(must(Decode(f, p, 0)), p.Projection.Counts()), dirty(11*8*288)
		if err := e.Lowest(exact, must(raster.ReadAll(must(raster.Crop(img, area)))), p.Projection.Counts()); err != nil {
			t.Fatal(err)
		}
		if !slices.EqualFunc(got, exact, func(a, b float32) bool { return max(a-b, b-a) < 6*CloserStep }) {
			t.Error("the closer look is far from the image")
		}
		for _, bad := range []struct {
			source raster.Source
			Closer
		}{{img, request}, {&file{Image: scene(70, 50, 1), metadata: m}, request}, {source, Closer{Parent: parent, Area: image.Rect(700, 0, 800, 9)}}, {source, Closer{}}} {
			if _, err := e.EncodeCloser(t.Context(), bad.source, bad.Closer); !errors.Is(err, ErrBadOptions) {
				t.Errorf("%v: got %v", bad.Area, err)
			}
		}
	}
}

func TestABareFrameHasASmallHeaderAndNoPlace(t *testing.T) {
	f := must(NewEncoder(profile.Default()).Encode(scene(200, 200, 1), Header{}, Options{})).Frame
	if _, err := Locator(f); !errors.Is(err, geo.ErrUnplaced) {
		t.Errorf("got %v", err)
	}
	if _, err := Locator(&sparsightv1.FrameInfo{Georeference: &sparsightv1.Georeference{Epsg: 2056, Transform: []float64{0, 1, 0, 0, 0, 1}}}); !errors.Is(err, geo.ErrUnplaced) {
		t.Errorf("got %v", err)
	}
	if f.Chunks = nil; proto.Size(f) > 18 {
		t.Errorf("the header takes %d bytes", proto.Size(f))
	}
}
