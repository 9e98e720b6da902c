package tiff

import (
	"fmt"
	"strings"

	"github.com/sparsight/sparsight/pkg/geo"
)

// Tags, keys and values of OGC GeoTIFF 1.1.
const (
	tagPixelScale, tagTiepoints, tagTransformation, tagGeoKeys, tagGeoText Tag = 33550, 33922, 34264, 34735, 34737
	tagRPC                                                                 Tag = 50844

	keyModelType, keyRasterType, keyGeographicCRS, keyDatum, keyAngularUnits = 1024, 1025, 2048, 2050, 2054
	keyProjectedCRS, keyProjection, keyMethod, keyLinearUnits                = 3072, 3074, 3075, 3076

	modelGeographic, pixelIsPoint, userDefined = 2, 2, 32767
)

// Grid returns the image's place on a map, nil if it has no georeference, or the reason why that cannot be used.
func (d *Directory) Grid() (*geo.Grid, error) {
	scale, ties, matrix, keys := d.Floats(tagPixelScale), d.Floats(tagTiepoints), d.Floats(tagTransformation), d.geoKeys()
	g := &geo.Grid{EPSG: epsg(keys, d.Text(tagGeoText))}
	switch {
	case d.err != nil:
		return nil, fmt.Errorf("%w: its georeference is damaged: %w", geo.ErrUnplaced, d.err)
	case len(scale) >= 2 && scale[0] != 0 && scale[1] != 0 && len(ties) >= 6:
		// GDAL takes north as up whatever the scale's sign.
		down := -max(scale[1], -scale[1])
		g.Transform = [6]float64{ties[3] - ties[0]*scale[0], scale[0], 0, ties[4] - ties[1]*down, 0, down}
	case len(matrix) == 16:
		g.Transform = [6]float64{matrix[3], matrix[0], matrix[1], matrix[7], matrix[4], matrix[5]}
	case len(ties) > 0 || d.Has(tagRPC):
		return nil, fmt.Errorf("%w: it has control points or RPCs, and no map grid; rectify it, as with gdalwarp", geo.ErrUnplaced)
	default:
		return nil, nil
	}
	t := &g.Transform
	if keys[keyRasterType] == pixelIsPoint { // The transform gives pixels' centres.
		t[0], t[3] = t[0]-(t[1]+t[2])/2, t[3]-(t[4]+t[5])/2
	}
	if sum := t[0] + t[1] + t[2] + t[3] + t[4] + t[5]; sum*0 != 0 {
		return nil, fmt.Errorf("%w: its transform %g holds a value that is not a number", geo.ErrUnplaced, *t)
	}
	return g, nil
}

// geoKeys returns the keys whose values are short numbers.
func (d *Directory) geoKeys() map[uint64]int {
	keys := map[uint64]int{}
	list := d.uints(tagGeoKeys)
	for i := 4; i+4 <= len(list); i += 4 {
		if key, location, value := list[i], list[i+1], list[i+3]; location == 0 {
			keys[key] = int(uint16(value))
		}
	}
	return keys
}

// epsg returns the code of the keys' CRS, or 0.
func epsg(keys map[uint64]int, citation string) int {
	const metre, degree, supplierDegree, wgs84, wgs84Datum = 9001, 9102, 9122, 4326, 6326
	isCode := func(value int) bool { return value != 0 && value < userDefined }
	geographic := keys[keyGeographicCRS]
	if !isCode(geographic) {
		if geographic = 0; keys[keyDatum] == wgs84Datum {
			geographic = wgs84
		}
	}
	projected, projection, units := keys[keyProjectedCRS], keys[keyProjection], keys[keyLinearUnits]
	if model := keys[keyModelType]; model == modelGeographic || model == 0 && projected == 0 && projection == 0 && keys[keyMethod] == 0 {
		if angles := keys[keyAngularUnits]; angles != 0 && angles != degree && angles != supplierDegree {
			return 0
		}
		return geographic
	}
	if units != 0 && units != metre && (!isCode(projected) || isMetric(projected)) {
		return 0
	}
	switch zone := projection % 100; {
	case isCode(projected):
		return projected
	case strings.Contains(citation, "Web_Mercator_Auxiliary_Sphere"): // Esri's spelling.
		return 3857
	case geographic != wgs84 || zone < 1 || zone > 60:
	case projection-zone == 16000:
		return 32600 + zone
	case projection-zone == 16100:
		return 32700 + zone
	}
	return 0
}

// isMetric reports whether package geo would take a projected CRS's coordinates for metres.
func isMetric(code int) bool {
	_, err := geo.Grid{EPSG: code, Transform: [6]float64{500e3, 1, 0, 5e6, 0, -1}}.Locator()
	return err == nil
}
