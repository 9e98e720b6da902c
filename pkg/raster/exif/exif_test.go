package exif

import (
	"bytes"
	"errors"
	"image"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/sparsight/sparsight/pkg/geo"
)

const dji = `<?xpacket begin="" id="W5M0MpCehiHzreSzNTczkc9d"?><x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF><rdf:Description
 xmlns:drone-dji="http://www.dji.com/drone-dji/1.0/" drone-dji:AbsoluteAltitude="+640.2" drone-dji:RelativeAltitude="+80.50"
 drone-dji:GimbalRollDegree="+0.00" drone-dji:GimbalYawDegree="-120.30" drone-dji:GimbalPitchDegree="-60.00"
 drone-dji:FlightYawDegree="+5.0" MORE/></rdf:RDF></x:xmpmeta>`

const pix4d = `<rdf:Description xmlns:c="http://pix4d.com/camera/1.0"><c:Yaw>40</c:Yaw> <c:Pitch> 10.0 </c:Pitch><c:Roll>0</c:Roll>
 <c:AboveGroundAltitude>161/2</c:AboveGroundAltitude>MORE</rdf:Description>`

// block was written by Pillow. It has 33°51′31.5″ S, 70°30′ W, and an 8.8 mm lens, equivalent to 24 mm, on a sensor of
// 5472 pixels at 4145 a centimetre. Each pair of strings is a change to it.
func block(t testing.TB, oldNew ...string) []byte {
	data, err := os.ReadFile("testdata/drone.exif")
	if err != nil {
		t.Fatal(err)
	}
	for i := 0; i < len(oldNew); i += 2 {
		if bytes.Count(data, []byte(oldNew[i])) != 1 {
			t.Fatalf("%q is not there once", oldNew[i])
		}
		data = bytes.Replace(data, []byte(oldNew[i]), []byte(oldNew[i+1]), 1)
	}
	return data
}

func with(xmp, more string, oldNew ...string) []byte {
	return []byte(strings.NewReplacer(append(oldNew, "MORE", more)...).Replace(xmp))
}

func TestPoses(t *testing.T) {
	at, full := geo.Position{Lon: -70.5, Lat: -33.85875}, image.Pt(5472, 3648)
	noSensor := block(t, "\xa2\x0e\x00\x05", "\xa2\x0d\x00\x05")
	gimbal := func(p geo.Position, fieldOfView float64) geo.Camera {
		return geo.Camera{Position: p, Height: 80.5, Yaw: -120.3, Pitch: -60, FieldOfView: fieldOfView}
	}
	for name, c := range map[string]struct {
		block, xmp []byte
		size       image.Point
		want       geo.Camera
	}{
		"DJI":              {block(t), with(dji, ""), full, gimbal(at, 73.7458)},
		"resized":          {block(t), with(dji, ""), full.Div(4), gimbal(at, 73.7458)},
		"35 mm equivalent": {noSensor, with(dji, ""), image.Pt(4000, 3000), gimbal(at, 71.59152)},
		"cut to 16:9":      {noSensor, with(dji, ""), image.Pt(4000, 2250), gimbal(at, 71.59152)},
		"XMP alone": {nil, with(dji, `drone-dji:GpsLatitude="+22.5" drone-dji:GpsLongitude="113.9" drone-dji:CalibratedFocalLength="2736"
			drone-dji:CalibratedOpticalCenterX="2736"`), full.Div(2), gimbal(geo.Position{Lon: 113.9, Lat: 22.5}, 90)},
		"Pix4D": {block(t), with(pix4d, ""), full, geo.Camera{Position: at, Height: 80.5, Yaw: 40, Pitch: -80, FieldOfView: 73.7458}},
	} {
		got, err := Parse(c.block, c.xmp).Camera(c.size)
		if diff := cmp.Diff(&c.want, got, cmpopts.EquateApprox(1e-6, 1e-9)); diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
}

func TestRefusalsSayWhy(t *testing.T) {
	for want, tags := range map[string]Tags{
		"no height above the ground and no camera attitude": Parse(block(t), nil),
		"no GPS position and no field of view":              Parse(nil, with(dji, `drone-dji:GpsLatitude="0" drone-dji:GpsLongitude="0"`)),
		"has no camera attitude":                            Parse(block(t), with(dji, "", "-120.30", "+0.00", "-60.00", "+0.00")),
		"height above the ground is -3":                     Parse(block(t), with(dji, "", "+80.50", "-3")),
		"sees no ground":                                    Parse(block(t), with(dji, "", "-60.00", "+60")),
		"fisheye":                                           Parse(block(t), with(pix4d, "<c:ModelType>fisheye</c:ModelType>")),
		"digital zoom":                                      Parse(block(t, "\xa4\x04\x00\x05", "\xa4\x03\x00\x05", "\x92\x0a\x00\x05", "\xa4\x04\x00\x05"), with(dji, "")),
		"mirrors":                                           Parse(block(t, "\x01\x12\x00\x03\x00\x00\x00\x01\x00\x01", "\x01\x12\x00\x03\x00\x00\x00\x01\x00\x02"), with(dji, "")),
	} {
		if c, err := tags.Camera(image.Pt(600, 400)); c != nil || !errors.Is(err, geo.ErrUnplaced) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, %v, want %q", c, err, want)
		}
	}
	if c, err := Parse([]byte("damaged"), []byte("<a")).Camera(image.Pt(600, 400)); c != nil || err != nil {
		t.Errorf("got %v, %v", c, err)
	}
}

func FuzzCamera(f *testing.F) {
	f.Add(block(f), with(dji, ""))
	f.Add(block(f), with(pix4d, ""))
	f.Fuzz(func(t *testing.T, block, xmp []byte) {
		c, err := Parse(block, xmp).Camera(image.Pt(600, 400))
		if c != nil && (err != nil || c.Validate() != nil) || err != nil && !errors.Is(err, geo.ErrUnplaced) {
			t.Errorf("got %+v, %v", c, err)
		}
	})
}
