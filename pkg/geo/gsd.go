package geo

import "math"

// GSD returns the ground sampling distance at a point: the root of a pixel's area, in metres, on a sphere.
// It is zero for a point that is not on the Earth.
func (l *Locator) GSD(x, y float64) float64 {
	here, ok := l.unwrapped(x, y)
	right, okRight := l.unwrapped(x+1, y)
	below, okBelow := l.unwrapped(x, y+1)
	if !ok || !okRight || !okBelow {
		return 0
	}
	squareDegrees := (right.Lon-here.Lon)*(below.Lat-here.Lat) - (right.Lat-here.Lat)*(below.Lon-here.Lon)
	return math.Sqrt(math.Abs(squareDegrees)*math.Cos(here.Lat*degree)) * degree * equatorialRadius
}
