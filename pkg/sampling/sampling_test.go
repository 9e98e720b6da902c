package sampling

import (
	"image"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/sparsight/sparsight/pkg/raster"
)

func TestScoresMatchCasesWorkedByHand(t *testing.T) {
	// Four blocks: flat; halves of 0 and 200; a half, a quarter and two eighths; 64 different levels.
	img := raster.New(32, 8)
	for y := range 8 {
		for x := range 32 {
			level := [...]int{90, 200 * (y / 4), [...]int{0, 0, 0, 0, 8, 8, 16, 32}[y], 8*y + x%8}[x/8]
			copy(img.Pix[y*img.Stride+3*x:], slices.Repeat([]byte{byte(level)}, 3))
		}
	}
	for name, want := range map[string][]float32{
		"":         {0, 1, 1.75, 6},
		"entropy":  {0, 1, 1.75, 6},
		"mean":     {90, 100, 8, 31.5},
		"max":      {90, 200, 32, 63},
		"variance": {0, 10000, 112, 341.25},
		"uniform":  {0, 0, 0, 0},
	} {
		sampler, err := ParseSampler(name)
		if err != nil {
			t.Fatal(err)
		}
		got := []float32{-1, -1, -1, -1}
		if sampler.Score(got, img, 8, image.Rect(0, 0, 4, 1)); !slices.Equal(got, want) {
			t.Errorf("%q: got %v, want %v", name, got, want)
		}
	}
	if _, err := ParseSampler("median"); err == nil {
		t.Error("accepted an unknown sampler")
	}
}

func TestDCTIsOrthonormalAndStartsAtTheLowestFrequencies(t *testing.T) {
	dot := func(a, b []float32) (sum float64) {
		for i := range a {
			sum += float64(a[i]) * float64(b[i])
		}
		return sum
	}
	for _, side := range []int{8, 16, 32, 64} {
		p, err := NewDCT(side, [3]int{64, 2, 1})
		if err != nil {
			t.Fatal(err)
		}
		colour := [][]float32{p.Colour[0][:], p.Colour[1][:], p.Colour[2][:]}
		for _, rows := range [][][]float32{colour, slices.Collect(slices.Chunk(p.Rows[0], side*side))} {
			for i, a := range rows {
				for j, b := range rows {
					if got := dot(a, b); i == j && math.Abs(got-1) > 1e-6 || i != j && math.Abs(got) > 1e-6 {
						t.Fatalf("side %d: rows %d and %d have the product %v", side, i, j, got)
					}
				}
			}
		}
		for i, weight := range p.Rows[1][side*side:] {
			want := math.Sqrt2 / float64(side) * math.Cos(math.Pi*(float64(i%side)+0.5)/float64(side))
			if math.Abs(float64(weight)-want) > 1e-7 {
				t.Fatalf("side %d: the second row is not half a wave across", side)
			}
		}
	}
	want := []image.Point{{0, 0}, {1, 0}, {0, 1}, {1, 1}, {2, 0}, {0, 2}, {2, 1}, {1, 2}, {2, 2}, {3, 0}}
	if got := Frequencies(16)[:10]; !slices.Equal(got, want) {
		t.Errorf("got the order %v", got)
	}
}

func TestBadProjectionsAreRefused(t *testing.T) {
	for name, spoil := range map[string]func(*Projection){
		"block size":   func(p *Projection) { p.BlockSize = 0 },
		"no rows":      func(p *Projection) { p.Rows[2] = nil },
		"partial row":  func(p *Projection) { p.Rows[0] = p.Rows[0][1:] },
		"excess rows":  func(p *Projection) { p.Rows[0] = make([]float32, 65*64) },
		"not a number": func(p *Projection) { p.Rows[1][3] = float32(math.NaN()) },
		"huge colour":  func(p *Projection) { p.Colour[2][1] = 1e30 },
	} {
		p, _ := NewDCT(8, DefaultCounts(8))
		if spoil(p); p.Validate() == nil {
			t.Errorf("%s: accepted", name)
		}
	}
}

// slowBlock is the obvious way to find one channel of a block.
func slowBlock(p *Projection, img *raster.Image, col, row, channel int) []float64 {
	block := make([]float64, p.BlockSize*p.BlockSize)
	for i := range block {
		x, y := min(col*p.BlockSize+i%p.BlockSize, img.Width-1), min(row*p.BlockSize+i/p.BlockSize, img.Height-1)
		for j, weight := range p.Colour[channel] {
			block[i] += float64(weight) * (float64(img.Pix[y*img.Stride+3*x+j]) - 128)
		}
	}
	return block
}

func TestProjectionMatchesTheSlowOne(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	var m Measurements
	for trial := range 24 {
		p := &Projection{BlockSize: 8 << (trial % 4)}
		area := p.BlockSize * p.BlockSize
		for c := range p.Rows {
			p.Colour[c] = [3]float32{rng.Float32(), -rng.Float32(), rng.Float32()}
			for range (1 + rng.IntN(60)) * area {
				p.Rows[c] = append(p.Rows[c], float32(rng.NormFloat64())/float32(p.BlockSize))
			}
		}
		img := &raster.Image{Width: 1 + rng.IntN(5*p.BlockSize), Height: 1 + rng.IntN(4*p.BlockSize)}
		img.Stride = 3*img.Width + trial%3
		for range (img.Height-1)*img.Stride + 3*img.Width {
			img.Pix = append(img.Pix, byte(rng.Uint32()))
		}
		grid := Grid(img.Width, img.Height, p.BlockSize)
		counts := make([]uint16, grid.X*grid.Y)
		for i := range counts {
			counts[i] = uint16(1 + rng.IntN(64))
		}
		part, limits := image.Rect(grid.X/3, grid.Y/3, grid.X, grid.Y), [3]int{64, trial, 64}
		NewProjector(p).Project(&m, img, part, counts, limits)

		blocks := make([]float32, len(counts)*area)
		for channel, rows := range p.Counts() {
			p.Blocks(blocks, img, channel)
			for i := range m.Blocks() {
				col, row := part.Min.X+i%part.Dx(), part.Min.Y+i/part.Dx()
				block, got := slowBlock(p, img, col, row, channel), m.Block(i, channel)
				near := func(a float32, b float64) bool { return math.Abs(float64(a)-b) < 2e-3 }
				if !slices.EqualFunc(blocks[(row*grid.X+col)*area:][:area], block, near) {
					t.Fatalf("trial %d: Blocks is wrong at (%d, %d)", trial, col, row)
				}
				want := make([]float64, min(int(counts[row*grid.X+col]), rows, limits[channel]))
				for k := range want {
					for j, v := range block {
						want[k] += float64(p.Rows[channel][k*area+j]) * v
					}
				}
				if !slices.EqualFunc(got, want, near) {
					t.Fatalf("trial %d, block (%d, %d), channel %d: got %v, want %v", trial, col, row, channel, got, want)
				}
			}
		}
	}
}
