package model

import (
	"math"
	"strings"

	"github.com/sparsight/sparsight/pkg/box"
	"github.com/sparsight/sparsight/pkg/nn"
)

// Orientation gives an object's smallest rectangle relative to its upright box, in numbers that never jump as it turns:
//
//	0, 1  the centre's offset, over the upright box's size (the root of its area)
//	2     the logarithm of the rectangle's size over that size
//	3, 4  log(length/width) · (cos 2θ, sin 2θ), which is the same whichever side is called the length
//	5, 6  cos 4θ, sin 4θ, which give a square its heading too
type Orientation [7]float32

func sizeOf(area float32) float32 { return float32(math.Sqrt(float64(max(area, 1)))) }

// OrientationOf encodes a rectangle.
func OrientationOf(o box.Oriented, upright box.Box) Orientation {
	size, centre := sizeOf(upright.Area()), upright.Centre()
	length, width := float64(max(o.Length, 1)), float64(max(o.Width, 1))
	sin2, cos2 := math.Sincos(2 * float64(o.Angle))
	sin4, cos4 := math.Sincos(4 * float64(o.Angle))
	aspect := math.Log(length / width)
	return Orientation{
		(o.Centre.X - centre.X) / size, (o.Centre.Y - centre.Y) / size, float32(math.Log(math.Sqrt(length*width) / float64(size))),
		float32(aspect * cos2), float32(aspect * sin2), float32(cos4), float32(sin4),
	}
}

// Rectangle undoes OrientationOf.
func (o *Orientation) Rectangle(upright box.Box) box.Oriented {
	size, centre := sizeOf(upright.Area()), upright.Centre()
	// Squared, the aspect's vector also points along 4θ, and it outweighs the other for a long object.
	aspectVector := complex(float64(o[3]), float64(o[4]))
	heading := complex(float64(o[5]), float64(o[6])) + 4*aspectVector*aspectVector
	// Where the network has no opinion, as of a round object, the rectangle leans to upright and not to noise.
	const lean, sure = 0.15, 0.9
	if doubt := 1 - (real(heading)*real(heading)+imag(heading)*imag(heading))/sure; doubt > 0 {
		heading += complex(lean*doubt, 0)
	}
	angle := math.Atan2(imag(heading), real(heading)) / 4
	sin2, cos2 := math.Sincos(2 * angle)
	aspect := real(aspectVector)*cos2 + imag(aspectVector)*sin2
	const farthest = 6 // the bound only keeps an untrained network finite
	side := func(log float64) float32 { return size * float32(math.Exp(max(-farthest, min(log, farthest)))) }
	return box.Oriented{
		Centre: box.Point{X: centre.X + o[0]*size, Y: centre.Y + o[1]*size}, Angle: float32(angle),
		Length: side(float64(o[2]) + aspect/2), Width: side(float64(o[2]) - aspect/2),
	}
}

// KeepOrientationLearning holds the scales of the orientation's outputs away from zero, by moving their smallness into
// the filter, which changes no prediction. A level that sees few objects shrinks a scale to silence its early noise.
// The filter's gradient is a multiple of that scale, so it then vanishes, or flickers in sign.
func (m *Model) KeepOrientationLearning() {
	const least = 0.15
	var filter nn.Tensor
	for _, param := range m.Weights.Params() {
		switch {
		case strings.HasSuffix(param.Name, "."+outputLayer+".filter"):
			filter = param.Tensor
		case strings.HasSuffix(param.Name, "."+outputLayer+".affine"):
			pair, _ := param.Pair()
			scales := Prediction(pair).Orientation()
			for i, scale := range scales {
				if max(scale, -scale) >= least {
					continue
				}
				scales[i] = least
				for row := range filter.Shape[2] {
					Prediction(filter.Pixel(0, 0, row)).Orientation()[i] *= scale / least
				}
			}
		}
	}
}
