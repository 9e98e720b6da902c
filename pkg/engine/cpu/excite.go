package cpu

import (
	"github.com/sparsight/sparsight/pkg/kernel"
	"github.com/sparsight/sparsight/pkg/nn"
)

// imageSums writes, for each image, one row of the pair that channelSums makes: 0 for Σ x·y, 1 for Σ y.
func (p *plan) imageSums(out, x, y nn.Tensor, row int, divisor float64) {
	pair := nn.Tensor{Shape: nn.PairShape(out.Shape.Channels())}
	pair.Data = p.filter.sized(pair.Shape.Size())
	for n := range out.Shape[0] {
		p.channelSums(pair, x.Image(n), y.Image(n), divisor)
		copy(out.Image(n).Data, pair.Pixel(0, 0, row))
	}
}

func (p *plan) scaleImages(out, x, scales nn.Tensor) {
	for n := range out.Shape[0] {
		p.blend(out.Image(n), kernel.Blend{X: x.Image(n).Data, XScale: scales.Image(n).Data})
	}
}

func (p *plan) globalMeanGradient(out, grad nn.Tensor, after epilogue) {
	share, base := p.filter.sized(out.Shape.Channels()), nn.Tensor{Shape: out.Shape, Data: after.addend}
	if after.addend == nil {
		clear(out.Data)
		base = out
	}
	for n := range out.Shape[0] {
		for c, v := range grad.Image(n).Data {
			share[c] = v / float32(out.Shape[1]*out.Shape[2])
		}
		p.blend(out.Image(n), kernel.Blend{X: base.Image(n).Data, Shift: share, ReLU: after.relu})
	}
}
