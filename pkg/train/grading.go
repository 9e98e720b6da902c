package train

import (
	"math"

	"github.com/sparsight/sparsight/pkg/box"
	"github.com/sparsight/sparsight/pkg/nn"
	"github.com/sparsight/sparsight/pkg/sampler"
)

// importances writes what the sampler should learn to expect of each region of a crop: how much of it objects
// cover, with a small object counting for more, since it has fewer regions to be recognised by.
func importances(dst []float32, cols int, targets []target) {
	const margin, middlingSize, smallestSize = 8, 50, 25
	clear(dst)
	for _, t := range targets {
		size := max(float32(math.Sqrt(float64(t.box.Area()))), smallestSize)
		if t.ignored {
			size = max(size, middlingSize) // its true size is larger than what shows
		}
		grown := box.Box{X0: t.box.X0 - margin, Y0: t.box.Y0 - margin, X1: t.box.X1 + margin, Y1: t.box.Y1 + margin}
		for i := range dst {
			x, y := float32(i%cols*sampler.RegionSize), float32(i/cols*sampler.RegionSize)
			region := box.Box{X0: x, Y0: y, X1: x + sampler.RegionSize, Y1: y + sampler.RegionSize}
			dst[i] = max(dst[i], grown.Intersect(region).Area()/region.Area()*float32(math.Sqrt(float64(middlingSize/size))))
		}
	}
}

// importanceLoss seeds the Poisson loss, under which an output tends to the logarithm of its target's mean.
// It returns the deviance for each unit of importance.
func importanceLoss(verdicts, seeds nn.Tensor, crops []crop) float64 {
	cols, regions, width := verdicts.Shape[2], verdicts.Shape[1]*verdicts.Shape[2], verdicts.Shape.Channels()
	wanted := make([]float32, len(crops)*regions)
	var total, loss float64
	for i := range crops {
		importances(wanted[i*regions:][:regions], cols, crops[i].targets)
	}
	for _, w := range wanted {
		total += float64(w)
	}
	total = max(total, 1)
	clear(seeds.Data)
	for i, w := range wanted {
		const highest = 3 // keeps an untrained network's gradient finite
		logarithm, want := float64(min(*sampler.Verdict(verdicts.Data[i*width:]).Importance(), highest)), float64(w)
		*sampler.Verdict(seeds.Data[i*width:]).Importance() = float32((math.Exp(logarithm) - want) / total)
		loss += math.Exp(logarithm) - want + want*(math.Log(want+1e-9)-logarithm)
	}
	return loss / total
}
