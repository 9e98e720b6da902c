package quantised_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/sparsight/sparsight/pkg/engine"
	"github.com/sparsight/sparsight/pkg/engine/cpu"
	"github.com/sparsight/sparsight/pkg/engine/enginetest"
	"github.com/sparsight/sparsight/pkg/engine/quantised"
	"github.com/sparsight/sparsight/pkg/kernel/integer"
	"github.com/sparsight/sparsight/pkg/nn"
)

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

type backend struct {
	kernels *integer.Set
	threads int
}

func (b backend) Name() string { return fmt.Sprint(b.kernels, " on ", b.threads, " threads") }

func (b backend) Load(program *engine.Program) (engine.Plan, error) {
	if !quantised.Suits(program) {
		return nil, errors.New("the program does not suit")
	}
	return quantised.Load(program, b.kernels, cpu.New(1), b.threads)
}

func TestOpSuite(t *testing.T) {
	var backends []engine.Backend
	for i, kernels := range integer.Available() {
		backends = append(backends, backend{kernels, 1 + i%3})
	}
	enginetest.RunInt8(t, cpu.New(1), backends, 0.04)
}

// pyramid is a small detector: a dealt stem, three levels, and a path from the top down.
type pyramid struct {
	program *engine.Program
	input   nn.Value
	levels  []nn.Value
}

func newPyramid(sparse, mixed bool) pyramid {
	graph := nn.NewGraph(nn.OpenWeights(nil, 1))
	s, p := graph.Scope("net"), pyramid{input: graph.Input(nn.Shape{1, 8, 8, 16})}
	x := nn.Apply(nn.Conv{Stride: 1}, p.input, s.Param("cells", nn.Shape{1, 1, 16, 64}, nn.Fixed, nn.Normal(1)))
	features := []nn.Value{s.In("0").Residual(s.In("mix").ConvNormReLU(nn.Apply(nn.DepthToSpace{Factor: 2}, x), 16, 1, 1))}
	for _, name := range []string{"1", "2"} {
		x = s.In(name).ConvNormReLU(features[len(features)-1], 16, 3, 2)
		if mixed {
			x = s.In(name).In("depth").DepthwiseNorm(x, 3, 1)
		}
		features = append(features, x)
	}
	for level := 2; level >= 0; level-- {
		s := s.In(fmt.Sprint("level", level))
		if y := s.ConvNorm(features[level], 16, 1, 1); level < 2 {
			x = nn.Apply(nn.ReLU{}, nn.Apply(nn.Add{}, y, nn.Apply(nn.Upsample{Factor: 2}, x)))
		} else {
			x = y
		}
		p.levels = slices.Insert(p.levels, 0, s.In("out").Output(s.In("head").Residual(x), nn.Pairs(100, 0), 16))
	}
	c := must(engine.NewCalibrator(cpu.New(1), graph, p.levels))
	check(c.Resize(p.input.Shape()))
	nn.Normal(0.5)(c.Tensor(p.input), rand.New(rand.NewPCG(1, 1)))
	check(c.Observe())
	p.program = must(engine.Compile(graph, p.levels))
	p.program.Numbers, p.program.Ranges, p.program.Sparse = engine.Int8, c.Ranges, sparse
	return p
}

func (p pyramid) load(threads int) engine.Skipper {
	return must(cpu.New(threads).Load(p.program)).(engine.Skipper)
}

func randomImages(rng *rand.Rand, shape nn.Shape) [][]engine.Entry {
	images := make([][]engine.Entry, shape[0])
	for n := range images {
		for i := rng.IntN(9); i < shape.Size()/shape[0]; i += 1 + rng.IntN(9) {
			images[n] = append(images[n], engine.Entry{Index: uint32(i), Value: float32(rng.NormFloat64())})
		}
	}
	return images
}

// One plan serves every size, so its memory is stale wherever the mask lets it be. A new plan gives the truth.
func TestAMaskChangesNothingThatIsWanted(t *testing.T) {
	rng, sieve := rand.New(rand.NewPCG(2, 3)), engine.Sieve{FirstChannel: 3, Channels: 2, Least: -1}
	for kind := range 4 {
		p := newPyramid(kind&1 == 0, kind&2 != 0)
		plan, compared := p.load(3), 0
		for range 25 {
			mask := engine.Mask{Rows: 1 + rng.IntN(20), Cols: 1 + rng.IntN(20)}
			shape, rarity := nn.Shape{1 + rng.IntN(2), 2 * mask.Rows, 2 * mask.Cols, 16}, 1+rng.IntN(60)
			for range shape[0] * mask.Rows * mask.Cols {
				mask.Skips = append(mask.Skips, uint8(min(rng.IntN(3*rarity), 3)))
			}
			images, whole := randomImages(rng, shape), p.load(1)
			check(errors.Join(plan.Resize(shape), plan.SiftWithin(images, sieve, mask), whole.Resize(shape)))
			for n, entries := range images {
				for _, e := range entries {
					whole.Tensor(p.input).Image(n).Data[e.Index] = e.Value
				}
			}
			check(whole.Run(0))
			for level, value := range p.levels {
				var want []engine.Hit
				all, side := whole.Tensor(value), 4>>level
				for pixel, values := range slices.Collect(slices.Chunk(all.Data, 16)) {
					skips := mask.Skips[pixel/all.Shape[2]/side*mask.Cols+pixel%all.Shape[2]/side]
					if int(skips) <= level && max(values[3], values[4]) >= sieve.Least {
						want = append(want, engine.Hit{Pixel: pixel, Values: values})
					}
				}
				if !slices.EqualFunc(plan.Hits(value), want, func(a, b engine.Hit) bool { return a.Pixel == b.Pixel && slices.Equal(a.Values, b.Values) }) {
					t.Fatalf("network %d, shape %v: the hits of level %d differ", kind, shape, level)
				}
				compared += len(want)
			}
		}
		if compared < 1000 {
			t.Errorf("network %d: only %d hits were compared", kind, compared)
		}
	}
}

func TestSizesMayVaryWithoutAllocating(t *testing.T) {
	p, rng := newPyramid(true, false), rand.New(rand.NewPCG(4, 5))
	plan, shapes := p.load(2), []nn.Shape{{1, 20, 8, 16}, {1, 2, 2, 16}, {1, 6, 30, 16}}
	images := [][][]engine.Entry{randomImages(rng, shapes[0]), randomImages(rng, shapes[1]), randomImages(rng, shapes[2])}
	if n := testing.AllocsPerRun(5, func() {
		for i := range shapes {
			check(plan.Resize(shapes[i : i+1]...))
			check(plan.Sift(images[i], engine.Sieve{Channels: 1}))
			plan.Hits(p.levels[0])
		}
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestMisuseIsAnError(t *testing.T) {
	p := newPyramid(true, false)
	plan, none := p.load(1), make([][]engine.Entry, 1)
	if err := plan.Run(0); !errors.Is(err, engine.ErrNotSized) {
		t.Errorf("before Resize: %v", err)
	}
	if plan.Resize(nn.Shape{1, 3, 4, 16}) == nil || !errors.Is(plan.Sift(none, engine.Sieve{}), engine.ErrNotSized) {
		t.Error("an odd size was accepted")
	}
	check(plan.Resize(nn.Shape{1, 4, 4, 16}))
	for _, mask := range []engine.Mask{{Rows: 2, Cols: 2}, {Rows: 3, Cols: 1, Skips: make([]uint8, 3)}} {
		if plan.SiftWithin(none, engine.Sieve{}, mask) == nil {
			t.Errorf("%v was accepted", mask)
		}
	}
}

func TestRangesThatAreMissingOrAbsurdGiveNoWrongAnswer(t *testing.T) {
	p := newPyramid(true, false)
	for _, pair := range p.program.Ranges {
		nn.Pairs(-3e38, 3e38)(pair, nil)
	}
	if _, err := cpu.New(1).Load(p.program); !errors.Is(err, engine.ErrNotFinite) {
		t.Errorf("absurd ranges: %v", err)
	}
	delete(p.program.Ranges, "input")
	if _, skips := must(cpu.New(1).Load(p.program)).(engine.Skipper); skips {
		t.Error("a program that lacks a range was given 8 bits")
	}
}
