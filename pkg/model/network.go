package model

import (
	"strconv"

	"github.com/sparsight/sparsight/pkg/nn"
)

// Network is a model's graph: measurements in, one map of predictions for each level out.
type Network struct {
	Graph  *nn.Graph
	Input  nn.Value
	Levels []nn.Value // level i has stride Stride(i)
}

// Stride is the distance in pixels between the predictions of a level.
func Stride(level int) int { return cellSide << level }

// Build adds the network to a graph over the model's Weights, for images of any size.
func (m *Model) Build(graph *nn.Graph) (Network, error) {
	return m.build(graph, m.InputShape(1, 1, 1))
}

func (m *Model) build(graph *nn.Graph, shape nn.Shape) (Network, error) {
	input := graph.Input(shape)
	return Network{graph, input, m.afterTrunk(graph, "", m.Trunk(graph, input))}, graph.Err()
}

// Trunk adds the stem and the backbone's first stage to a graph.
func (m *Model) Trunk(graph *nn.Graph, measurements nn.Value) nn.Value {
	return m.stage(graph.Scope("backbone"), 0, m.stem(graph.Scope("stem"), measurements))
}

// afterTrunk adds the rest, with a prefix to its weights' names.
func (m *Model) afterTrunk(graph *nn.Graph, prefix string, x nn.Value) []nn.Value {
	features := []nn.Value{x}
	for i := 1; i < len(m.Architecture.Stages); i++ {
		features = append(features, m.stage(graph.Scope(prefix+"backbone"), i, features[i-1]))
	}
	return m.head(graph.Scope(prefix+"head"), m.neck(graph.Scope(prefix+"neck"), features))
}

func (m *Model) stem(s nn.Scope, measurements nn.Value) nn.Value {
	side := m.Profile.Projection.BlockSize / cellSide
	shape := nn.Shape{1, 1, m.Architecture.InputWidth(), side * side * cellWidth}
	x := nn.Apply(nn.Conv{Stride: 1}, measurements, s.Param("cells", shape, nn.Fixed, m.initialiseCells))
	x = nn.Apply(nn.DepthToSpace{Factor: side}, x)
	return s.In("mix").ConvNormReLU(x, m.Architecture.StemWidth, 1, 1)
}

func (m *Model) stage(backbone nn.Scope, i int, x nn.Value) nn.Value {
	s, stage := backbone.In(strconv.Itoa(i)), m.Architecture.Stages[i]
	if i == 0 {
		x = s.In("entry").ConvNormReLU(x, stage.Width, 1, 1)
	} else {
		x = s.In("entry").ConvNormReLU(x, stage.Width, 3, 2)
	}
	for block := range stage.Blocks {
		x = s.In(strconv.Itoa(block)).Residual(x)
	}
	return x
}

// neck carries what the coarse levels know down to the fine ones.
func (m *Model) neck(s nn.Scope, features []nn.Value) []nn.Value {
	merged := make([]nn.Value, len(features))
	for i := len(features) - 1; i >= 0; i-- {
		x := s.In(strconv.Itoa(i)).ConvNorm(features[i], m.Architecture.NeckWidth, 1, 1)
		if i+1 < len(features) {
			x = nn.Apply(nn.Add{}, x, nn.Apply(nn.Upsample{Factor: 2}, merged[i+1]))
		}
		merged[i] = nn.Apply(nn.ReLU{}, x)
	}
	return merged
}

func (m *Model) head(s nn.Scope, features []nn.Value) (levels []nn.Value) {
	for i, x := range features {
		s := s.In(strconv.Itoa(i))
		x = s.In("a").ConvNormReLU(x, m.Architecture.NeckWidth, 3, 1)
		x = s.In("b").ConvNormReLU(x, m.Architecture.NeckWidth, 3, 1)
		levels = append(levels, s.In(outputLayer).Output(x, initialiseOutput, predictionWidth(len(m.Classes))))
	}
	return levels
}

// Alignment is the multiple of pixels that an input's sides are padded to.
func (m *Model) Alignment() int {
	return max(m.Profile.Projection.BlockSize, Stride(len(m.Architecture.Stages)-1))
}

// InputShape is the shape of the measurements of a batch of images, padded.
func (m *Model) InputShape(batch, width, height int) nn.Shape {
	blocks := func(pixels int) int { return roundUp(pixels, m.Alignment()) / m.Profile.Projection.BlockSize }
	return nn.Shape{batch, blocks(height), blocks(width), m.Architecture.InputWidth()}
}

func roundUp(n, multiple int) int { return (n + multiple - 1) / multiple * multiple }
