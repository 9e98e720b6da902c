package nn

import (
	"slices"
	"strings"
	"testing"
)

// The other tests hold back ends to Eval; this holds Eval to arithmetic done by hand.
func TestStridedConvolutionByHand(t *testing.T) {
	x, filter := NewTensor(Shape{1, 2, 4, 16}), NewTensor(Shape{3, 3, 16, 16})
	for i := range 8 {
		x.Pixel(0, i/4, i%4)[2] = float32(i + 1)
	}
	for i := range 9 {
		filter.Pixel(i/3, i%3, 2)[5] = float32(i + 1)
	}
	y, err := Evaluate(Conv{Stride: 2}, []Tensor{x, filter})
	if err != nil {
		t.Fatal(err)
	}
	want := NewTensor(Shape{1, 1, 2, 16})
	want.Pixel(0, 0, 0)[5] = 1*5 + 2*6 + 5*8 + 6*9
	want.Pixel(0, 0, 1)[5] = 2*4 + 3*5 + 4*6 + 6*7 + 7*8 + 8*9
	if y.Shape != want.Shape || !slices.Equal(y.Data, want.Data) {
		t.Fatalf("got %v, want %v", y, want)
	}
}

func TestMistakesAreReportedNotPanicked(t *testing.T) {
	input := Shape{1, 3, 4, 16}
	for want, build := range map[string]func(g *Graph){
		"multiple of 16":         func(g *Graph) { g.Scope("a").ConvNormReLU(g.Input(input), 10, 1, 1) },
		"multiple of the stride": func(g *Graph) { g.Scope("a").Residual(g.Scope("b").ConvNorm(g.Input(input), 16, 3, 2)) },
		"an operand has shape":   func(g *Graph) { Apply(Add{}, g.Input(input), g.Input(Shape{1, 4, 4, 16})) },
		"the network needs":      func(g *Graph) { g.Scope("a").ConvNorm(g.Scope("a").ConvNorm(g.Input(input), 32, 1, 1), 32, 1, 1) },
		"only once": func(g *Graph) {
			y := []Value{g.Scope("a").ConvNorm(g.Input(input), 16, 1, 1)}
			for range 2 {
				_, _ = g.Differentiate(y)
			}
		},
	} {
		g := NewTrainingGraph(OpenWeights(nil, 1))
		if build(g); g.Err() == nil || !strings.Contains(g.Err().Error(), want) {
			t.Errorf("got %v, want an error about %q", g.Err(), want)
		}
	}
}

func TestStoredWeightsInventNothing(t *testing.T) {
	g := NewGraph(StoredWeights(nil))
	if g.Scope("a").ConvNorm(g.Input(Shape{1, 1, 1, 16}), 16, 1, 1); g.Err() == nil || !strings.Contains(g.Err().Error(), `"a.filter" is missing`) {
		t.Fatal(g.Err())
	}
}

func TestLookalikeNodesStayApart(t *testing.T) {
	g := NewGraph(OpenWeights(nil, 1))
	a, b := g.Input(Shape{1, 1, 1, 16}), g.Input(Shape{1, 1, 1, 16})
	nodes, err := g.Walk([]Value{Apply(ReLU{}, a), Apply(ReLU{}, a), Apply(ReLU{}, b)})
	if err != nil || len(nodes) != 5 {
		t.Fatalf("%d nodes, %v", len(nodes), err)
	}
}
