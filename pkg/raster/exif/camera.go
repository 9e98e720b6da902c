package exif

import (
	"cmp"
	"fmt"
	"image"
	"math"
	"strings"

	"github.com/sparsight/sparsight/pkg/geo"
	"github.com/sparsight/sparsight/pkg/raster/tiff"
)

// Camera returns the pose for the upright image, given the stored size, or the reason why there is none.
// It returns nil for both if the tags say nothing of one.
func (t Tags) Camera(stored image.Point) (*geo.Camera, error) {
	xmp, lens := parseXMP(t.xmp), t.root.Child(tagEXIF)
	c := &geo.Camera{Position: t.position(xmp), Height: xmp.number("Camera:AboveGroundAltitude", "dji:RelativeAltitude")}
	c.Yaw, c.Pitch, c.Roll = attitude(xmp)
	if len(xmp) == 0 && math.IsNaN(c.Lat) {
		return nil, nil
	}
	across := float64(stored.X)
	if t.SwapsSides() {
		across = float64(stored.Y)
	}
	c.FieldOfView = 2 * math.Atan(across/2/focalPixels(xmp, lens, stored)) * 180 / math.Pi

	var lacks []string
	for _, part := range []struct {
		name  string
		value float64
	}{
		{"GPS position", c.Lon + c.Lat}, {"height above the ground", c.Height},
		{"camera attitude", c.Yaw + c.Pitch + c.Roll}, {"field of view", c.FieldOfView},
	} {
		if math.IsNaN(part.value) {
			lacks = append(lacks, part.name)
		}
	}
	var reason string
	switch {
	case lacks != nil:
		reason = "its metadata has no " + strings.Join(lacks, " and no ")
	case strings.EqualFold(xmp["Camera:ModelType"], "fisheye"):
		reason = "it was taken with a fisheye lens"
	case positive(lens, tagZoom) > 1.01:
		reason = "it was taken with digital zoom, which its focal length may or may not include"
	case t.Orientation == 2, t.Orientation == 4, t.Orientation == 5, t.Orientation == 7:
		reason = "its EXIF orientation mirrors it"
	}
	if reason != "" {
		return nil, fmt.Errorf("%w: %s", geo.ErrUnplaced, reason)
	}
	// The tags describe the sensor. Turning its image is the same as rolling it back.
	c.Roll -= map[int]float64{6: 90, 3: 180, 8: -90}[t.Orientation]
	if _, err := c.Locator(int(across), stored.X*stored.Y/int(across)); err != nil {
		return nil, err
	}
	return c, nil
}

// position is NaN where it is unknown.
func (t Tags) position(xmp properties) geo.Position {
	gps := t.root.Child(tagGPS)
	fromEXIF := geo.Position{Lon: degrees(gps, tagLongitude, tagLongitudeSide, "E", "W"), Lat: degrees(gps, tagLatitude, tagLatitudeSide, "N", "S")}
	if gps.Text(tagGPSStatus) == "V" { // Void.
		fromEXIF = geo.Position{}
	}
	for _, p := range []geo.Position{
		{Lon: xmp.number("dji:GpsLongitude", "dji:GpsLongtitude", "dji:Longitude"), Lat: xmp.number("dji:GpsLatitude", "dji:Latitude")}, //nolint:misspell // DJI's spelling.
		fromEXIF,
	} {
		// Without a fix, cameras write zeros.
		if !math.IsNaN(p.Lon+p.Lat) && p != (geo.Position{}) {
			return p
		}
	}
	return geo.Position{Lon: math.NaN(), Lat: math.NaN()}
}

func degrees(gps *tiff.Directory, value, side tiff.Tag, plus, minus string) float64 {
	parts := gps.Floats(value)
	sign, known := map[string]float64{plus: 1, minus: -1}[strings.ToUpper(gps.Text(side))]
	if len(parts) != 3 || !known {
		return math.NaN()
	}
	return sign * (parts[0] + parts[1]/60 + parts[2]/3600)
}

// attitude is NaN where it is unknown.
func attitude(xmp properties) (yaw, pitch, roll float64) {
	yaw, pitch, roll = xmp.number("dji:GimbalYawDegree"), xmp.number("dji:GimbalPitchDegree"), xmp.number("dji:GimbalRollDegree")
	// Three exact zeros are a gimbal that reported nothing.
	if !math.IsNaN(yaw+pitch+roll) && (yaw != 0 || pitch != 0 || roll != 0) {
		return yaw, pitch, roll
	}
	return geo.FromAirframe(xmp.number("Camera:Yaw"), xmp.number("Camera:Pitch"), xmp.number("Camera:Roll"))
}

// focalPixels returns the focal length in stored pixels, or NaN. It holds for a picture that was resized, but not cropped.
func focalPixels(xmp properties, lens *tiff.Directory, stored image.Point) float64 {
	long, short := float64(max(stored.X, stored.Y)), float64(min(stored.X, stored.Y))
	// The optical centre is about half the width that the calibration was made at.
	if widths := xmp.number("dji:CalibratedFocalLength") / (2 * xmp.number("dji:CalibratedOpticalCenterX")); widths > 0 && widths < 1e3 {
		return widths * long
	}
	// The equivalent length is rounded to a millimetre, but outlives resizing.
	equivalent := math.NaN()
	if mm := positive(lens, tagFocalLength35); mm > 0 {
		if long > 1.55*short { // Wide pictures are cut from a 4:3 sensor.
			short = long * 3 / 4
		}
		equivalent = mm / math.Hypot(36, 24) * math.Hypot(long, short)
	}
	mm := xmp.number("Camera:PerspectiveFocalLength")
	if !(mm > 0) || !strings.EqualFold(cmp.Or(xmp["Camera:PerspectiveFocalLengthUnits"], "mm"), "mm") {
		mm = positive(lens, tagFocalLength)
	}
	const inch = 2
	perMM := positive(lens, tagSensorResolution) * map[int]float64{inch: 1 / 25.4, 3: 0.1, 4: 1, 5: 1000}[lens.Int(tagSensorUnit, inch)]
	exact := mm * perMM * float64(stored.X) / cmp.Or(positive(lens, tagStoredWidth), float64(stored.X))
	if exact > 0 && !(math.Abs(exact/equivalent-1) > 0.1) {
		return exact
	}
	return equivalent
}
