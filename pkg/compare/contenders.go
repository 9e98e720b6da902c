package compare

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/sparsight/sparsight/pkg/sampling"
)

const (
	ourModel  = "sparsight"
	ourCurve  = ourModel + "-learned"
	plainJPEG = "jpeg"
	jpeg2000  = "jpeg2000"
)

// contender is one way to get an image to a detector, and makes one curve.
type contender struct {
	name, label, colour string
	// sampler is for ours, and codec for a rival.
	sampler sampling.Sampler
	codec   string
	half    bool
	// ladder holds our steps or the codec's qualities, from the fewest bytes to the most.
	ladder []float64
}

func contenders() []contender {
	ours := func(s sampling.Sampler, colour string, steps ...float64) contender {
		return contender{name: ourModel + "-" + s.String(), label: "Sparsight, " + s.String(), colour: colour, sampler: s, ladder: steps}
	}
	rival := func(codec, label, colour string, full, half []float64) []contender {
		return []contender{
			{name: codec, label: label, colour: colour, codec: codec, ladder: full},
			{name: codec + "-half", label: label + ", half size", colour: colour, codec: codec, half: true, ladder: half},
		}
	}
	return slices.Concat(
		[]contender{
			ours(sampling.Learned, "#0550ae", 72, 48, 32, 22, 16, 11, 8),
			ours(sampling.Saliency, "#1b9aaa", 280, 160, 90, 50),
			ours(sampling.Entropy, "#6cb6ff", 340, 200, 120, 70),
			ours(sampling.Uniform, "#6e7781", 340, 200, 120, 70),
		},
		// On aerial images, each ladder runs from about 0.02 bits per pixel, or the codec's floor, to 0.3; JPEG's to 0.6.
		rival(plainJPEG, "JPEG", "#cf222e", []float64{1, 5, 9, 18, 42}, []float64{1, 7, 14, 30, 70}),
		rival("webp", "WebP", "#1a7f37", []float64{0, 1, 4, 12, 28}, []float64{0, 4, 18, 50, 82}),
		rival(jpeg2000, "JPEG 2000", "#bf8700", []float64{0.02, 0.04, 0.08, 0.15, 0.3}, []float64{0.08, 0.16, 0.32, 0.6, 1.2}),
		rival("avif", "AVIF", "#a040c8", []float64{0, 8, 18, 28, 40}, []float64{0, 18, 33, 48, 66}),
	)
}

func (c contender) isRival() bool { return c.codec != "" }

// startsAtFloor reports that the ladder begins at the codec's lowest quality. JPEG 2000 has none, and nor have we.
func (c contender) startsAtFloor() bool { return c.isRival() && c.codec != jpeg2000 }

// model names the detector that it uses. Our samplers share one.
func (c contender) model() string {
	if c.isRival() {
		return c.name
	}
	return ourModel
}

// drawQuality spreads training evenly over the ladder's rungs, and so about evenly over the logarithm of the rate.
func (c contender) drawQuality(rng *rand.Rand) float64 {
	rung := rng.IntN(len(c.ladder) - 1)
	return c.ladder[rung] + rng.Float64()*(c.ladder[rung+1]-c.ladder[rung])
}

// choose returns the contenders that have, or whose model has, one of the names. No names means all.
func choose(names []string) ([]contender, error) {
	all, known := contenders(), []string{ourModel}
	for _, c := range all {
		known = append(known, c.name)
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("unknown contender %.40q: choose from %s", name, strings.Join(known, ", "))
		}
	}
	return slices.DeleteFunc(all, func(c contender) bool {
		return len(names) > 0 && !slices.Contains(names, c.name) && !slices.Contains(names, c.model())
	}), nil
}
