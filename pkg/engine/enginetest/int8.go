package enginetest

import (
	"fmt"
	"slices"
	"testing"

	"github.com/sparsight/sparsight/pkg/engine"
	"github.com/sparsight/sparsight/pkg/nn"
)

// Int8Cases adds to Cases networks of fixed filters, with each form that 8 bits take, and passages to and from float32.
func Int8Cases() []Case {
	cases := Cases()
	for _, x := range []nn.Shape{{1, 2, 2, 16}, {2, 6, 14, 32}, {1, 10, 38, 16}} {
		for _, conv := range [][3]int{{1, 1, 16}, {1, 2, 80}, {3, 1, 48}, {3, 2, 64}, {5, 1, 16}} {
			cases = append(cases, Case{Name: fmt.Sprint("fixed", x, conv), Inputs: []nn.Shape{x}, Define: func(s nn.Scope, in []nn.Value) nn.Value {
				y := s.In("a").ConvNormReLU(in[0], conv[2], conv[0], conv[1])
				return s.In("b").ConvNorm(y, 16, conv[0], 1)
			}})
		}
	}
	x := []nn.Shape{{2, 6, 10, 16}}
	return append(cases,
		Case{Name: "dealt stem", Inputs: x, Define: func(s nn.Scope, in []nn.Value) nn.Value {
			cells := nn.Apply(nn.Conv{Stride: 1}, in[0], s.Param("cells", nn.Shape{1, 1, 16, 64}, nn.Fixed, nn.Normal(0.25)))
			return s.In("b").Residual(s.In("a").ConvNormReLU(nn.Apply(nn.DepthToSpace{Factor: 2}, cells), 144, 1, 1))
		}},
		Case{Name: "loose ops", Inputs: x, Define: func(s nn.Scope, in []nn.Value) nn.Value {
			affine := func(name string, v nn.Value) nn.Value {
				return nn.Apply(nn.Affine{}, v, s.Param(name, nn.PairShape(16), nn.Fixed, nn.Pairs(-3, 0.5)))
			}
			signed := s.In("fine").ConvNorm(affine("first", in[0]), 16, 3, 1)
			fine := nn.Apply(nn.ReLU{}, signed)
			coarse := nn.Apply(nn.Upsample{Factor: 2}, s.In("coarse").ConvNormReLU(signed, 16, 3, 2))
			return s.In("last").ConvNorm(affine("second", nn.Apply(nn.Add{}, fine, coarse)), 16, 3, 1)
		}},
		Case{Name: "both forms", Inputs: x, Define: func(s nn.Scope, in []nn.Value) nn.Value {
			y := s.In("a").ConvNormReLU(in[0], 16, 1, 1)
			return nn.Apply(nn.Add{}, s.In("c").ConvNorm(s.In("b").Excite(y, 16), 16, 3, 1), y)
		}},
	)
}

// Calibrated returns a back end that loads the network with a wish for 8 bits, and with the ranges of its own inputs.
func (n *Network) Calibrated(t testing.TB, floats, backend engine.Backend, sparse bool) engine.Backend {
	c, err := engine.NewCalibrator(floats, n.Graph, n.Stages[0])
	must(t, err)
	var shapes []nn.Shape
	for _, in := range n.Graph.Inputs() {
		shapes = append(shapes, in.Shape())
	}
	must(t, c.Resize(shapes...))
	for v, values := range n.feed {
		copy(c.Tensor(v).Data, values.Data)
	}
	must(t, c.Observe())
	must(t, c.Close())
	return calibrated{backend, c.Ranges, sparse}
}

type calibrated struct {
	engine.Backend
	ranges engine.Ranges
	sparse bool
}

func (c calibrated) Load(program *engine.Program) (engine.Plan, error) {
	program.Numbers, program.Ranges, program.Sparse = engine.Int8, c.ranges, c.sparse
	return c.Backend.Load(program)
}

// RunInt8 holds the first back end to TapeMachine in every case, and the others to the first's very bits.
// Tolerance bounds the error as a share of a tensor's largest value.
func RunInt8(t *testing.T, floats engine.Backend, backends []engine.Backend, tolerance float64) {
	for _, c := range Int8Cases() {
		t.Run(c.Name, func(t *testing.T) {
			n := c.Build(t, false)
			for _, sparse := range []bool{false, true} {
				want := n.Run(t, n.Load(t, n.Calibrated(t, floats, backends[0], sparse)))
				requireReference(t, n, want, tolerance)
				for _, other := range backends[1:] {
					if got := n.Run(t, n.Load(t, n.Calibrated(t, floats, other, sparse))); !slices.Equal(got[0].Data, want[0].Data) {
						t.Errorf("%s differs from %s", other.Name(), backends[0].Name())
					}
				}
			}
		})
	}
}
