package nn

import "math"

// Scope names the weights of the layers built through it.
type Scope struct {
	graph *Graph
	path  string
}

// Scope returns a top-level scope.
func (g *Graph) Scope(name string) Scope { return Scope{g, name} }

// In returns a nested scope.
func (s Scope) In(name string) Scope { return Scope{s.graph, s.path + "." + name} }

// Param is Graph.Param within the scope.
func (s Scope) Param(name string, shape Shape, role Role, initialise Initialiser) Value {
	return s.graph.Param(s.In(name).path, shape, role, initialise)
}

// ConvNorm is a convolution followed by batch normalisation.
func (s Scope) ConvNorm(x Value, channels, size, stride int) Value {
	return s.convNorm(x, channels, size, stride, 1)
}

// ConvNormReLU is ConvNorm followed by a ReLU.
func (s Scope) ConvNormReLU(x Value, channels, size, stride int) Value {
	return Apply(ReLU{}, s.ConvNorm(x, channels, size, stride))
}

// Residual is two 3×3 convolutions around a shortcut.
func (s Scope) Residual(x Value) Value {
	const quietStart = 0.3 // a new block starts near the identity
	channels := x.Shape().Channels()
	y := s.In("a").ConvNormReLU(x, channels, 3, 1)
	y = s.In("b").convNorm(y, channels, 3, 1, quietStart)
	return Apply(ReLU{}, Apply(Add{}, y, x))
}

// Output is a 1×1 convolution with a learned scale and shift. It starts out close to the given shifts.
func (s Scope) Output(x Value, startAt Initialiser, channels int) Value {
	filter := s.Param("filter", Shape{1, 1, x.Shape().Channels(), channels}, Direct, Normal(0.01))
	return Apply(Affine{}, Apply(Conv{Stride: 1}, x, filter), s.Param("affine", PairShape(channels), Direct, startAt))
}

func (s Scope) convNorm(x Value, channels, size, stride int, gain float32) Value {
	shape := Shape{size, size, x.Shape().Channels(), channels}
	filter := s.Param("filter", shape, HiddenFilter, Normal(math.Sqrt(1/float64(shape.Pixels()))))
	y := Apply(Conv{Stride: stride}, x, filter)
	moments := s.Param("moments", PairShape(channels), Statistic, Pairs(1, 0))
	if g := s.graph; g.training {
		running := g.params[moments.node]
		moments = Apply(Moments{}, y)
		g.statistics = append(g.statistics, Binding{running, moments})
	}
	return Apply(Affine{}, y, Apply(Normaliser{}, moments, s.Param("affine", PairShape(channels), Direct, Pairs(gain, 0))))
}
