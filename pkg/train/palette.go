package train

import (
	"math"
	"math/rand/v2"
)

// palette is a change of colours, as tables: each input channel's contribution to the three outputs, then a clamp.
type palette struct {
	contribution [3][256]uint64
	clamp        [paletteRange]byte
}

// Contributions may be negative, so each lane of the sum is offset to the middle of this range.
const paletteRange = 2048

func newPalette(mix [3][3]float64, gamma, offset float64) *palette {
	p := new(palette)
	for level := range 256 {
		toned := 255 * math.Pow(float64(level)/255, gamma)
		for in := range 3 {
			for out := range 3 {
				p.contribution[in][level] += uint64(int64(math.Round(toned*mix[out][in])) << (laneBits * out))
			}
		}
	}
	for i := range p.clamp {
		p.clamp[i] = byte(min(max(float64(i-paletteRange/2)+offset, 0), 255))
	}
	return p
}

// randomPalette stands for other light, haze and sensors.
func randomPalette(rng *rand.Rand) *palette {
	gain, saturation := logUniform(rng, 0.7, 1.35), logUniform(rng, 0.55, 1.6)
	var mix [3][3]float64
	for out := range mix {
		tinted := gain * logUniform(rng, 0.93, 1.07)
		for in := range mix[out] {
			mix[out][in] = tinted * (1 - saturation) / 3
		}
		mix[out][out] += tinted * saturation
	}
	return newPalette(mix, logUniform(rng, 0.8, 1.25), (1-gain)*60+rng.Float64()*30-15)
}

func (p *palette) apply(pixel uint64) (r, g, b byte) {
	sum := laneOnes*paletteRange/2 + p.contribution[0][byte(pixel)] +
		p.contribution[1][byte(pixel>>laneBits)] + p.contribution[2][byte(pixel>>(2*laneBits))]
	return p.clamp[sum%paletteRange], p.clamp[sum>>laneBits%paletteRange], p.clamp[sum>>(2*laneBits)%paletteRange]
}
