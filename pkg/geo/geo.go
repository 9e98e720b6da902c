// Package geo places an image's pixels on the Earth.
package geo

import (
	"errors"
	"math"
)

// ErrUnplaced is wrapped by every reason why an image cannot be placed.
var ErrUnplaced = errors.New("the image cannot be placed on a map")

// The WGS 84 ellipsoid.
const (
	equatorialRadius = 6378137.0
	flattening       = 1 / 298.257223563
	eccentricity2    = flattening * (2 - flattening)
)

const degree = math.Pi / 180

// Position is a WGS 84 longitude and latitude, in degrees.
type Position struct{ Lon, Lat float64 }

// Locator finds the positions of one image's pixels. It is safe for concurrent use.
type Locator struct {
	// Estimated is set where positions come from a camera's pose, and not from a map grid.
	Estimated bool
	// place leaves longitude unwrapped, so that it is continuous across the antimeridian.
	place func(x, y float64) (Position, bool)
}

// Locate returns the position of a point, with (0, 0) the image's top left corner. Longitude is in [-180, 180].
// It reports false for a point that is not on the Earth, such as one in the sky.
func (l *Locator) Locate(x, y float64) (Position, bool) {
	p, ok := l.unwrapped(x, y)
	p.Lon = math.Remainder(p.Lon, 360)
	return p, ok
}

func (l *Locator) unwrapped(x, y float64) (Position, bool) {
	const maxLon, rounding = 720, 1e-9
	p, ok := l.place(x, y)
	if !ok || !(math.Abs(p.Lat) <= 90+rounding && math.Abs(p.Lon) <= maxLon) {
		return Position{}, false
	}
	p.Lat = max(-90, min(p.Lat, 90))
	return p, true
}

func finite(values ...float64) bool {
	for _, v := range values {
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return false
		}
	}
	return true
}
