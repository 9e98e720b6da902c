package train

import (
	"math"
	"math/rand/v2"

	"github.com/sparsight/sparsight/pkg/kernel"
)

// tone comes within four levels of 255·(v/255)^gamma, by Lagrange's interpolation between the gammas ½, 1 and 1½.
func tone(gamma float64) [3]float32 {
	d, root := 2*(gamma-1), math.Sqrt(255)
	return [3]float32{float32(d * (d - 1) / 2 * root), float32(1 - d*d), float32(d * (d + 1) / 2 / root)}
}

// randomPalette stands for other light, haze and sensors.
func randomPalette(rng *rand.Rand) (p kernel.Palette) {
	gain, saturation := logUniform(rng, 0.7, 1.35), logUniform(rng, 0.55, 1.6)
	for out := range p.Mix {
		tinted := gain * logUniform(rng, 0.93, 1.07)
		for in := range p.Mix[out] {
			p.Mix[out][in] = float32(tinted * (1 - saturation) / 3)
		}
		p.Mix[out][out] += float32(tinted * saturation)
	}
	p.Tone, p.Offset = tone(logUniform(rng, 0.8, 1.25)), float32((1-gain)*60+rng.Float64()*30-15)
	return p
}

// repaint turns a palette's hues by any angle and fades them, so that paint alone does not tell an object.
func repaint(p *kernel.Palette, rng *rand.Rand) {
	sin, cos := math.Sincos(2 * math.Pi * rng.Float64())
	strength := logUniform(rng, 0.1, 1.2)
	// A rotation about the grey axis weighs each colour, the next and the one before.
	own, across := float32(strength*cos), float32(strength*sin/math.Sqrt(3))
	grey, was := (1-own)/3, p.Mix
	for out := range p.Mix {
		for in := range p.Mix[out] {
			p.Mix[out][in] = (grey+own)*was[out][in] + (grey+across)*was[(out+1)%3][in] + (grey-across)*was[(out+2)%3][in]
		}
	}
}

// darken stands for dusk, or too short an exposure.
func darken(p *kernel.Palette, rng *rand.Rand) {
	gain := float32(logUniform(rng, 0.2, 0.7))
	for i := range p.Tone {
		p.Tone[i] *= gain
	}
	p.Offset *= gain
}
