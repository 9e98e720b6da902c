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
		if sampler.Score(got, new(Scratch), img, 8, image.Rect(0, 0, 4, 1)); !slices.Equal(got, want) {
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

// randomImage ends with its last pixel.
func randomImage(rng *rand.Rand, width, height, gap int) *raster.Image {
	img := &raster.Image{Width: width, Height: height, Stride: 3*width + gap}
	for i := range (height-1)*img.Stride + 3*width {
		img.Pix = append(img.Pix, byte(i/64+rng.IntN(1<<(1+i/48%8))))
	}
	return img
}

func TestEntropyIsEquationOne(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	var scratch Scratch
	grey := &Projection{Colour: [3][3]float32{{77. / 256, 150. / 256, 29. / 256}}}
	for trial := range 12 {
		side := 8 << (trial % 4)
		img := randomImage(rng, 1+rng.IntN(20*side), 1+rng.IntN(3*side), trial%3)
		grid := Grid(img.Width, img.Height, side)
		got := make([]float32, grid.X*grid.Y)
		Entropy.Score(got, &scratch, img, side, image.Rectangle{Max: grid})
		grey.BlockSize = side
		for i := range got {
			histogram, want := map[float64]float64{}, 0.0
			for _, level := range slowBlock(grey, img, i%grid.X, i/grid.X, 0) {
				histogram[math.Floor(level+0.5)] += 1 / float64(side*side)
			}
			for _, p := range histogram {
				want -= p * math.Log2(p)
			}
			if math.Abs(float64(got[i])-want) > 1e-4 {
				t.Fatalf("trial %d, block %d: got %v, want %v", trial, i, got[i], want)
			}
		}
	}
}

func TestProjectionMatchesTheSlowOne(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	var m Measurements
	var scratch Scratch
	near := func(a float32, b float64) bool { return math.Abs(float64(a)-b) < 4e-3 }
	for trial := range 24 {
		// The fast DCT has every other trial, and any other projection the rest.
		fast, side := trial%2 == 0, 8<<(trial/2%4)
		p, _ := NewDCT(side, [3]int{1 + rng.IntN(60), 1 + rng.IntN(60), 1 + rng.IntN(60)})
		if fast {
			p, _ = NewDCT(16, [3]int{256 >> (trial % 3), 1 + rng.IntN(100), 1 + rng.IntN(20)})
		}
		side = p.BlockSize
		area := side * side
		for c, rows := range p.Rows {
			p.Colour[c] = [3]float32{rng.Float32(), -rng.Float32(), rng.Float32()}
			for i := 0; i < len(rows) && !fast; i++ {
				rows[i] = float32(rng.NormFloat64()) / float32(side)
			}
		}
		img := randomImage(rng, 1+rng.IntN(600), 1+rng.IntN(3*side), trial%3)
		grid := Grid(img.Width, img.Height, side)
		// The image stands for a band of a larger one.
		origin, part := image.Pt(3, 5), image.Rect(grid.X/8, grid.Y/3, grid.X, grid.Y)
		count := func(block image.Point, channel int) int {
			return (block.X*37 + block.Y*11 + channel*5) % (1 + 300>>((trial/2+block.Y+channel)%9))
		}
		projector := NewProjector(p)
		if (projector.waves != nil) != fast {
			t.Fatalf("trial %d: took the wrong path", trial)
		}
		projector.Project(&m, &scratch, img, origin, part.Add(origin), func(dst []int16, channel int, first image.Point) {
			for i := range dst {
				dst[i] = int16(count(first.Sub(origin).Add(image.Pt(i, 0)), channel))
			}
		})

		blocks := make([]float32, grid.X*grid.Y*area)
		for channel, rows := range p.Counts() {
			p.Blocks(blocks, img, channel)
			for i := range part.Dx() * part.Dy() {
				at, lane := part.Min.Add(image.Pt(i%part.Dx(), i/part.Dx())), i/part.Dx()*m.Stride+i%part.Dx()
				block := slowBlock(p, img, at.X, at.Y, channel)
				if !slices.EqualFunc(blocks[(at.Y*grid.X+at.X)*area:][:area], block, near) {
					t.Fatalf("trial %d: Blocks is wrong at %v", trial, at)
				}
				got, want := make([]float32, m.Counts(channel)[lane]), make([]float64, min(count(at, channel), rows))
				for k := range got {
					got[k] = m.Plane(channel, k)[lane]
				}
				for k := range want {
					for j, v := range block {
						want[k] += float64(p.Rows[channel][k*area+j]) * v
					}
				}
				if !slices.EqualFunc(got, want, near) {
					t.Fatalf("trial %d, block %v, channel %d: got %v, want %v", trial, at, channel, got, want)
				}
			}
		}
	}
}
