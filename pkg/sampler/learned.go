// Package sampler holds the small networks that tell an encoder where to spend its bytes.
package sampler

import (
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/sparsight/sparsight/pkg/engine"
	"github.com/sparsight/sparsight/pkg/nn"
	"github.com/sparsight/sparsight/pkg/sampling"
)

const (
	// BlockSize is the only block size that the learned sampler reads.
	BlockSize = 16
	// RegionSize is the side in pixels of what gets one grade.
	RegionSize = 2 * BlockSize

	alignment = 4 // blocks under one place of the coarsest layer
)

// Reads is how many of each channel's lowest measurements the learned sampler looks at.
func Reads() [3]int { return [3]int{32, 8, 8} }

// InputShape is the shape of the lowest measurements of a batch, given in blocks, padded.
func InputShape(batch, cols, rows int) nn.Shape {
	padded, reads := func(n int) int { return (n + alignment - 1) / alignment * alignment }, Reads()
	return nn.Shape{batch, padded(rows), padded(cols), reads[0] + reads[1] + reads[2]}
}

// Learned grades each region by how much its detail matters to the detector.
type Learned struct {
	Weights *nn.Weights
	// Ranges, unless nil, have an encoder run the network in 8 bits. They are void once the weights change.
	Ranges engine.Ranges
}

// NewLearned returns an untrained sampler.
func NewLearned(seed uint64) *Learned {
	l := &Learned{Weights: nn.OpenWeights(nil, seed)}
	l.Build(nn.NewGraph(l.Weights))
	return l
}

// Clone returns a copy to fine-tune.
func (l *Learned) Clone() *Learned {
	clone := NewLearned(0)
	for i, param := range clone.Weights.Params() {
		copy(param.Data, l.Weights.Params()[i].Data)
	}
	return clone
}

// Build adds the network to a graph over its Weights. The output holds a Verdict for each region.
func (l *Learned) Build(graph *nn.Graph) (input, output nn.Value) {
	return l.build(graph, InputShape(1, 1, 1))
}

func (l *Learned) build(graph *nn.Graph, shape nn.Shape) (input, output nn.Value) {
	s, input := graph.Scope("learned"), graph.Input(shape)
	x := nn.Apply(nn.Affine{}, input, s.Param("spread", nn.PairShape(shape.Channels()), nn.Fixed, evenOut))
	x = s.In("blocks.narrow").ConvNormReLU(s.In("blocks").ConvNormReLU(x, 96, 1, 1), 32, 1, 1)
	x = s.In("neighbours.mix").ConvNormReLU(s.In("neighbours").ConvNormReLU(x, 32, 3, 1), 32, 1, 1)
	regions := s.In("regions.mix").Residual(s.In("regions").ConvNormReLU(x, 32, 3, 2))
	context := s.In("context.mix").Residual(s.In("context").ConvNormReLU(regions, 64, 3, 2))
	context = nn.Apply(nn.Upsample{Factor: 2}, s.In("return").ConvNormReLU(context, 32, 1, 1))
	x = s.In("merge").ConvNormReLU(nn.Apply(nn.Add{}, regions, context), 48, 3, 1)
	return input, s.In("output").Output(x, startUnimportant, nn.ChannelMultiple)
}

// MACs counts the network's multiply-accumulates for one image.
func (l *Learned) MACs(width, height int) (int64, error) {
	graph, blocks := nn.NewGraph(l.Weights), sampling.Grid(width, height, BlockSize)
	_, output := l.build(graph, InputShape(1, blocks.X, blocks.Y))
	return graph.MACs([]nn.Value{output})
}

func evenOut(affine nn.Tensor, _ *rand.Rand) {
	scale, _ := affine.Pair()
	for channel, reads := range Reads() {
		for k, spread := range TypicalSpreads(BlockSize, channel)[:reads] {
			scale[k] = 1 / spread
		}
		scale = scale[reads:]
	}
}

func startUnimportant(affine nn.Tensor, rng *rand.Rand) {
	nn.Pairs(1, 0)(affine, rng)
	_, shift := affine.Pair()
	*Verdict(shift).Importance() = -2
	for class := range Verdict(shift).Covers() {
		Verdict(shift).Covers()[class] = -4
	}
}

// Verdict is what the network says of one region.
type Verdict []float32

// Importance is the logarithm of what the region is expected to be worth to the detector, over what it costs to send.
// Zero is a region of the usual cost, inside an object of the usual worth.
func (v Verdict) Importance() *float32 { return &v[0] }

// Correction, in grades, is what training with the detector has found to add.
func (v Verdict) Correction() *float32 { return &v[1] }

// Covers are logits of the share of the region that each class covers. Only training reads them.
func (v Verdict) Covers() []float32 { return v[2:] }

// Grade is the region's grade before it is rounded and bounded.
// Loss grows with importance × step² and bits fall with log step, so the best step goes as importance^−½.
func (v Verdict) Grade() float32 {
	const objectGrade, octavesPerGrade = 2.2, 10. / 16
	return objectGrade - *v.Importance()/(2*math.Ln2*octavesPerGrade) + *v.Correction()
}

// Fits says why the learned sampler cannot read a projection's measurements.
func Fits(projection *sampling.Projection) error {
	counts, reads := projection.Counts(), Reads()
	if projection.BlockSize != BlockSize || counts[0] < reads[0] || counts[1] < reads[1] || counts[2] < reads[2] {
		return fmt.Errorf("the learned sampler needs blocks of %d pixels with at least %v measurements", BlockSize, reads)
	}
	return nil
}
