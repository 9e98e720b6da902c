package geo

import (
	"fmt"
	"image"
	"math"
)

// Grid ties pixels to a coordinate reference system (CRS).
type Grid struct {
	// EPSG is the CRS's code, or 0 if it has none.
	EPSG int
	// Transform is in GDAL's order: X = t[0] + x*t[1] + y*t[2] and Y = t[3] + x*t[4] + y*t[5].
	// In EPSG:4326, X is longitude.
	Transform [6]float64
}

// Crop returns the grid of the part of an image that starts at corner.
func (g Grid) Crop(corner image.Point) Grid {
	t, x, y := &g.Transform, float64(corner.X), float64(corner.Y)
	t[0], t[3] = t[0]+x*t[1]+y*t[2], t[3]+x*t[4]+y*t[5]
	return g
}

// Locator returns the grid's Locator, or the reason why it has none.
func (g Grid) Locator() (*Locator, error) {
	t := g.Transform
	if !finite(t[:]...) || t[1]*t[5] == t[2]*t[4] {
		return nil, fmt.Errorf("%w: its transform %g gives pixels no area", ErrUnplaced, t)
	}
	unproject := unprojection(g.EPSG)
	if unproject == nil {
		crs := fmt.Sprintf("is EPSG:%d", g.EPSG)
		if g.EPSG == 0 {
			crs = "has no EPSG code"
		}
		return nil, fmt.Errorf("%w: its coordinate system %s, and only EPSG:4326, EPSG:3857 and UTM zones are converted; "+
			"reproject it, as with gdalwarp -t_srs EPSG:3857", ErrUnplaced, crs)
	}
	l := &Locator{place: func(x, y float64) (Position, bool) {
		return unproject(t[0]+x*t[1]+y*t[2], t[3]+x*t[4]+y*t[5])
	}}
	// A world map's corner may overhang a pole by part of a pixel.
	_, corner := l.Locate(0, 0)
	if _, inner := l.Locate(1, 1); !corner && !inner {
		return nil, fmt.Errorf("%w: its corner (%g, %g) lies outside EPSG:%d; the code may be wrong", ErrUnplaced, t[0], t[3], g.EPSG)
	}
	return l, nil
}

type unprojector func(x, y float64) (Position, bool)

func unprojection(epsg int) unprojector {
	switch epsg {
	case 4326:
		return func(x, y float64) (Position, bool) { return Position{x, y}, true }
	case 3857:
		return webMercator
	}
	// Runs of codes for consecutive zones. The datums after the first lie within about 2 m of WGS 84, and are taken as it.
	for _, run := range []struct {
		first, last, firstZone int
		south                  bool
	}{
		{32601, 32660, 1, false}, {32701, 32760, 1, true}, // WGS 84
		{26901, 26923, 1, false},                            // NAD83
		{6330, 6348, 1, false},                              // NAD83(2011)
		{25828, 25837, 28, false},                           // ETRS89
		{28348, 28358, 48, true},                            // GDA94
		{7846, 7859, 46, true},                              // GDA2020
		{31965, 31976, 11, false}, {31977, 31985, 17, true}, // SIRGAS 2000
	} {
		if run.first <= epsg && epsg <= run.last {
			return utm(run.firstZone+epsg-run.first, run.south)
		}
	}
	return nil
}

func webMercator(x, y float64) (Position, bool) {
	return Position{x / equatorialRadius / degree, math.Atan(math.Sinh(y/equatorialRadius)) / degree}, true
}

// utm inverts a zone's transverse Mercator projection by Krüger's series in the third flattening, to its fourth power.
func utm(zone int, south bool) unprojector {
	const (
		n          = flattening / (2 - flattening)
		n2, n3, n4 = n * n, n * n * n, n * n * n * n
		radius     = 0.9996 * equatorialRadius / (1 + n) * (1 + n2/4 + n4/64)
		reach      = 4e6 // Metres from the central meridian, within which the series is good to a millimetre.
	)
	toSphere := [...]float64{n/2 - 2*n2/3 + 37*n3/96 - n4/360, n2/48 + n3/15 - 437*n4/1440, 17*n3/480 - 37*n4/840, 4397 * n4 / 161280}
	toLatitude := [...]float64{2*n - 2*n2/3 - 2*n3 + 116*n4/45, 7*n2/3 - 8*n3/5 - 227*n4/45, 56*n3/15 - 136*n4/35, 4279 * n4 / 630}
	return func(x, y float64) (Position, bool) {
		if x -= 500e3; south {
			y -= 10000e3
		}
		north, east := y/radius, x/radius
		xi, eta := north, east
		for i, c := range toSphere {
			k := float64(2 * (i + 1))
			sin, cos := math.Sincos(k * north)
			xi, eta = xi-c*sin*math.Cosh(k*east), eta-c*cos*math.Sinh(k*east)
		}
		conformal := math.Asin(math.Sin(xi) / math.Cosh(eta))
		lat := conformal
		for i, c := range toLatitude {
			lat += c * math.Sin(float64(2*(i+1))*conformal)
		}
		lon := float64(6*zone-183) + math.Atan2(math.Sinh(eta), math.Cos(xi))/degree
		return Position{lon, lat / degree}, math.Abs(x) <= reach && math.Abs(north) <= math.Pi/2
	}
}
