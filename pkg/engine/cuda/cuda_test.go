package cuda

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/sparsight/sparsight/pkg/engine"
	"github.com/sparsight/sparsight/pkg/engine/cpu"
	"github.com/sparsight/sparsight/pkg/engine/cuda/cudatest"
	"github.com/sparsight/sparsight/pkg/engine/enginetest"
	"github.com/sparsight/sparsight/pkg/model"
	"github.com/sparsight/sparsight/pkg/nn"
	"github.com/sparsight/sparsight/pkg/profile"
	"github.com/sparsight/sparsight/pkg/reconstruct"
)

// The tests of this file run on the real GPU if cudatest.Real, and else on the mock.

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// binaries spares each test a compilation, by the name of the device.
var binaries = map[string]map[bool][]byte{}

func open(t testing.TB, options Options) *Backend {
	if options.Search.First == nil {
		options.Search = cudatest.Search(t)
	}
	b, err := Open(options)
	must(t, err)
	t.Cleanup(func() { must(t, b.Close()) })
	if binaries[b.name] == nil {
		binaries[b.name] = b.binaries
	}
	b.binaries = binaries[b.name]
	return b
}

// cases adds to the shared ones the fusions that only constant filters have, and sums of more parts than one round takes.
func cases() []enginetest.Case {
	all := enginetest.Cases()
	for _, conv := range [][2]int{{1, 1}, {3, 1}, {3, 2}, {1, 2}} {
		for fusion := range 8 {
			bias, addend, relu := fusion&1 != 0, fusion&2 != 0, fusion&4 != 0
			size, stride := conv[0], conv[1]
			c := enginetest.Case{
				Name:   fmt.Sprintf("conv %d stride %d bias=%v addend=%v relu=%v", size, stride, bias, addend, relu),
				Inputs: []nn.Shape{{2, 6, 10, 32}},
				Define: func(s nn.Scope, in []nn.Value) (y nn.Value) {
					if bias {
						y = s.ConvNorm(in[0], 48, size, stride)
					} else {
						y = nn.Apply(nn.Conv{Stride: stride}, in[0], s.Param("filter", nn.Shape{size, size, 32, 48}, nn.Direct, nn.Normal(0.1)))
					}
					if addend {
						y = nn.Apply(nn.Add{}, y, in[1])
					}
					if relu {
						y = nn.Apply(nn.ReLU{}, y)
					}
					return y
				},
			}
			if addend {
				c.Inputs = append(c.Inputs, nn.Shape{2, 6 / stride, 10 / stride, 48})
			}
			all = append(all, c)
		}
	}
	return append(all, enginetest.Case{
		Name: "long sums", Inputs: []nn.Shape{{1, 191, 181, 16}},
		Define: func(_ nn.Scope, in []nn.Value) nn.Value { return nn.Apply(nn.Moments{}, in[0]) },
	})
}

// auditor counts steps by route, and logs why any took a worse route than the first.
func auditor(t *testing.T) (routes map[string]int, audit func(StepReport)) {
	routes = map[string]int{}
	var worst StepReport
	t.Cleanup(func() {
		t.Logf("routes: %v; worst error: %.2g, of %s by %s", routes, worst.Error, worst.Step, worst.Route)
	})
	return routes, func(r StepReport) {
		if routes[r.Route]++; r.Error > worst.Error {
			worst = r
		}
		if r.Refusals != nil && cudatest.Real() {
			t.Logf("%s fell back to %s: %v", r.Step, r.Route, r.Refusals)
		}
	}
}

func runCases(t *testing.T, backend engine.Backend) {
	for _, c := range cases() {
		for _, training := range []bool{false, true} {
			t.Run(fmt.Sprint(c.Name, " training=", training), func(t *testing.T) {
				network := c.Build(t, training)
				network.Run(t, network.Load(t, backend))
			})
		}
	}
}

// A failure here names the op, its shapes and the library call, so it is the first test to read.
func TestEveryStepMatchesItsDefinition(t *testing.T) {
	for _, exact := range []bool{false, true} {
		t.Run(fmt.Sprint("exact=", exact), func(t *testing.T) {
			routes, audit := auditor(t)
			backend := open(t, Options{Exact: exact, Audit: audit})
			t.Log(backend.Name())
			runCases(t, backend)
			if !exact && (routes["cuBLASLt"] == 0 || routes["cuDNN, fused"] == 0) {
				t.Errorf("a fast route was never taken, only %v", slices.Sorted(maps.Keys(routes)))
			}
		})
	}
}

// Whole networks have fusions and shapes that no single case has.
func TestEveryStepOfEveryBackboneAndHead(t *testing.T) {
	designs := []model.Design{model.DefaultDesign()}
	backbones, domains := model.BackboneNames(), []string{"", model.ImageDomain, model.ReconstructionDomain}
	for i, head := range model.HeadNames() {
		designs = append(designs, model.Design{Domain: domains[i%len(domains)], Backbone: backbones[i%len(backbones)], Head: head, Width: 0.1})
	}
	for _, design := range designs {
		t.Run(fmt.Sprint(design), func(t *testing.T) {
			p := design.ProfileAfter(profile.Default())
			a := design.Architecture(p.Projection)
			if design.Width != 0 {
				a.NeckWidth = 32
				for i := range a.Stages {
					a.Stages[i].Blocks = 1
				}
			}
			m, err := model.New(a, []string{"ship"}, p, 1)
			must(t, err)
			if design.Domain == model.ReconstructionDomain {
				n, err := reconstruct.New(reconstruct.Light, m.Kit(), 1)
				must(t, err)
				for _, param := range n.Params { // or its corrections would be all rounding
					nn.Normal(0.1)(param.Tensor, rand.New(rand.NewPCG(3, 4)))
				}
				must(t, m.UseReconstruction(n))
			}
			auditNetwork(t, m, true)
			auditNetwork(t, m, false)
		})
	}
}

func auditNetwork(t *testing.T, m *model.Model, training bool) {
	graph := nn.NewGraph(m.Weights)
	if training {
		graph = nn.NewTrainingGraph(m.Weights, reconstruct.Scope)
	}
	network, err := m.Build(graph)
	must(t, err)
	stages, fed := network.Stages(), []nn.Value{network.Input}
	if training {
		gradients, err := graph.Differentiate(slices.Concat(stages...), network.Input)
		must(t, err)
		backward := gradients.Inputs
		for _, gradient := range gradients.Params {
			backward = append(backward, gradient.Value)
		}
		stages, fed = append(stages, backward), append(fed, gradients.Seeds...)
	}
	_, audit := auditor(t)
	program, err := engine.Compile(graph, stages...)
	must(t, err)
	backend := open(t, Options{Audit: audit})
	must(t, backend.check(program, audit))
	plan, err := backend.Load(program)
	must(t, err)
	defer func() { must(t, plan.Close()) }()
	must(t, plan.Resize(network.Shapes(m.InputShape(2, 64, 64))...))
	for i, v := range fed {
		nn.Normal(10)(plan.Tensor(v), rand.New(rand.NewPCG(1, uint64(i))))
	}
	if _, ok := network.Sequel.(*model.RCNN); ok {
		for _, regions := range graph.Inputs()[1:] {
			enginetest.RandomRegions(2, len(network.Levels), 64)(plan.Tensor(regions), rand.New(rand.NewPCG(2, 3)))
		}
	}
	for stage := range stages {
		must(t, plan.Run(stage))
	}
}

// Finite differences need float32.
func TestOpSuite(t *testing.T) { enginetest.Run(t, open(t, Options{Exact: true}), 1e-4) }

// distance is ‖got − want‖ / ‖want‖.
func distance(got, want []float32) float64 {
	var off, length float64
	for i := range want {
		off, length = off+math.Pow(float64(got[i]-want[i]), 2), length+math.Pow(float64(want[i]), 2)
	}
	return math.Sqrt(off / max(length, 1e-4))
}

func TestGraphsMatchTheCPU(t *testing.T) {
	backend := open(t, Options{})
	for _, c := range cases() {
		for _, training := range []bool{false, true} {
			t.Run(fmt.Sprint(c.Name, " training=", training), func(t *testing.T) {
				network := c.Build(t, training)
				want, plan := network.Run(t, network.Load(t, cpu.New(1))), network.Load(t, backend)
				for _, run := range []string{"step by step", "captured", "replayed"} {
					for i, got := range network.Run(t, plan) {
						tolerance := 5e-3
						if i > 0 {
							tolerance = 0.1 // rounding opens or shuts a few ReLUs, and each changes a gradient outright
						}
						if d := distance(got.Data, want[i].Data); !(d <= tolerance) {
							t.Errorf("%s: output %d is off by %.2g", run, i, d)
						}
					}
					clear(plan.Tensor(network.Stages[0][0]).Data)
				}
			})
		}
	}
}

func block(shape nn.Shape) enginetest.Case {
	return enginetest.Case{Inputs: []nn.Shape{shape}, Define: func(s nn.Scope, in []nn.Value) nn.Value {
		return s.In("out").Output(s.Residual(in[0]), nn.Pairs(10, 0), 32)
	}}
}

// Each size comes round three times, with new entries and a new sieve, while memory grows under the older graphs.
func TestSiftAgreesWithRun(t *testing.T) {
	network := block(nn.Shape{1, 2, 2, 16}).Build(t, false)
	plan := network.Load(t, open(t, Options{})).(engine.Sifter)
	input, output, rng := network.Graph.Inputs()[0], network.Stages[0][0], rand.New(rand.NewPCG(1, 2))
	passed, all := 0, 0
	for round := range 9 {
		shape := []nn.Shape{{1, 3, 5, 16}, {3, 9, 7, 16}, {2, 50, 44, 16}}[round%3]
		must(t, plan.Resize(shape))
		dense, images := plan.Tensor(input).Data, make([][]engine.Entry, shape[0])
		clear(dense)
		for i, size := 0, len(dense)/len(images); i < len(dense) && round != 3; i += 1 + rng.IntN(5) {
			dense[i] = float32(rng.NormFloat64())
			images[i/size] = append(images[i/size], engine.Entry{Index: uint32(i % size), Value: dense[i]})
		}
		must(t, plan.Run(0))
		sieve := engine.Sieve{FirstChannel: 1 + 2*round, Channels: 3, Least: rng.Float32()}
		var want []engine.Hit
		for pixel := range shape.Pixels() {
			if values := plan.Tensor(output).Data[pixel*32:][:32]; slices.Max(values[sieve.FirstChannel:][:sieve.Channels]) >= sieve.Least {
				want = append(want, engine.Hit{Pixel: pixel, Values: slices.Clone(values)})
			}
		}
		must(t, plan.Sift(images, sieve))
		if got := plan.Hits(output); !slices.EqualFunc(got, want, func(a, b engine.Hit) bool { return a.Pixel == b.Pixel && slices.Equal(a.Values, b.Values) }) {
			t.Errorf("round %d: the %d hits differ from the %d of a whole run", round, len(got), len(want))
		}
		passed, all = passed+len(want), all+shape.Pixels()
	}
	if passed == 0 || passed == all {
		t.Errorf("%d of %d pixels passed, which tests nothing", passed, all)
	}
	if plan.Sift([][]engine.Entry{{{Index: 50 * 44 * 16}}, nil}, engine.Sieve{}) == nil {
		t.Error("an entry outside its image was accepted")
	}
}
