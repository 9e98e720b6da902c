package sampler

import (
	"image"
	"math"
	"strconv"

	"github.com/sparsight/sparsight/pkg/nn"
	"github.com/sparsight/sparsight/pkg/raster"
)

const (
	// CellSize is the side in pixels of what one place of the saliency network's output covers.
	// Its channels are those pixels in raster order, which is all that DUpsampling's rearrangement says.
	CellSize = 32

	// widthMultiplier takes MobileNetV3-Large's widths down to about the 0.47 M parameters that the paper states.
	widthMultiplier = 0.35
)

// Saliency is the network of "Computer-Vision-Oriented Adaptive Sampling in Compressive Sensing", table 1:
// MobileNetV3 and one DUpsampling layer. A pixel's saliency is a hard sigmoid of its output.
type Saliency struct {
	Weights *nn.Weights
}

// NewSaliency returns an untrained network.
func NewSaliency(seed uint64) *Saliency {
	s := &Saliency{nn.OpenWeights(nil, seed)}
	s.Build(nn.NewGraph(s.Weights))
	return s
}

// Build adds the network to a graph over its Weights. FoldPixels fills the input.
func (s *Saliency) Build(graph *nn.Graph) (input, output nn.Value) {
	return s.build(graph, FoldedShape(1, image.Pt(1, 1)))
}

func (s *Saliency) build(graph *nn.Graph, shape nn.Shape) (input, output nn.Value) {
	const excited, plain = true, false
	relu, swish := nn.ReLU{}, nn.HardSwish{}
	input = graph.Input(shape)
	x := nn.Apply(swish, graph.Scope("1").ConvNorm(input, narrowed(16), 1, 1)) // on folded pixels: 2×2, with stride 2
	// Layers 2 to 16. What the table leaves out is as in MobileNetV3-Large.
	for i, layer := range []struct {
		size, expanded, channels, stride int
		excited                          bool
		activation                       nn.Op
	}{
		{3, 16, 16, 1, plain, relu},
		{3, 64, 24, 2, plain, relu},
		{3, 72, 24, 1, plain, relu},
		{5, 72, 40, 2, excited, relu},
		{5, 120, 40, 1, excited, relu},
		{5, 120, 40, 1, excited, relu},
		{3, 240, 80, 2, plain, swish},
		{3, 200, 80, 1, plain, swish},
		{3, 184, 80, 1, plain, swish},
		{3, 184, 80, 1, plain, swish},
		{3, 480, 112, 1, excited, swish},
		{3, 672, 112, 1, excited, swish},
		{5, 672, 160, 2, excited, swish},
		{5, 960, 160, 1, excited, swish},
		{5, 960, 160, 1, excited, swish},
	} {
		b := nn.Bottleneck{
			Size: layer.size, Stride: layer.stride, Activation: layer.activation,
			Expanded: narrowed(layer.expanded), Channels: narrowed(layer.channels),
		}
		if layer.excited {
			b.Squeezed = max(1, b.Expanded/4/nn.ChannelMultiple) * nn.ChannelMultiple
		}
		x = graph.Scope(strconv.Itoa(i+2)).Bottleneck(x, b)
	}
	return input, graph.Scope("17").Output(x, nn.Pairs(1, -1.5), CellSize*CellSize)
}

// narrowed applies the width multiplier as MobileNet does: to the nearest multiple, but never down by over a tenth.
func narrowed(channels int) int {
	multiples := widthMultiplier * float64(channels) / nn.ChannelMultiple
	return int(max(math.Round(multiples), math.Ceil(0.9*multiples))) * nn.ChannelMultiple
}

// FoldedShape is the shape of the saliency network's input for a batch of images, padded to whole cells.
func FoldedShape(batch int, size image.Point) nn.Shape {
	folded := func(n int) int { return (n + CellSize - 1) / CellSize * CellSize / 2 }
	return nn.Shape{batch, folded(size.Y), folded(size.X), nn.ChannelMultiple}
}

// FoldPixels writes an area of img into one image of FoldedShape, each square of 2×2 pixels as the channels of one.
// Padding is zero, which stands for mid-grey.
func FoldPixels(dst nn.Tensor, img *raster.Image, area image.Rectangle) {
	const width, pair = nn.ChannelMultiple, 2 * 3
	var levels [256]float32
	for i := range levels {
		levels[i] = float32(i-128) / 64
	}
	clear(dst.Data)
	for y := range area.Dy() {
		src, line := img.Row(area.Min.Y + y)[3*area.Min.X:3*area.Max.X], dst.Data[y/2*dst.Shape[2]*width:]
		for first := y % 2 * pair; len(src) > 0; first += width {
			if len(src) < pair {
				line[first], line[first+1], line[first+2] = levels[src[0]], levels[src[1]], levels[src[2]]
				break
			}
			to := (*[pair]float32)(line[first:])
			to[0], to[1], to[2], to[3], to[4], to[5] = levels[src[0]], levels[src[1]], levels[src[2]], levels[src[3]], levels[src[4]], levels[src[5]]
			src = src[pair:]
		}
	}
}

// EachRun visits the pixels of an area in one image of the saliency network's output, or of a tensor like it,
// in runs that lie together both in the picture and in the tensor.
func EachRun(output nn.Tensor, area image.Rectangle, visit func(run []float32)) {
	for y := area.Min.Y; y < area.Max.Y; y++ {
		for x := area.Min.X; x < area.Max.X; {
			length := min(area.Max.X-x, CellSize-x%CellSize)
			visit(output.Pixel(0, y/CellSize, x/CellSize)[y%CellSize*CellSize+x%CellSize:][:length])
			x += length
		}
	}
}
