package program

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/sparsight/sparsight/pkg/geo"
	"github.com/sparsight/sparsight/pkg/raster"
)

// BandFlags choose what a file's picture is made of.
type BandFlags struct {
	Bands bands `placeholder:"R,G,B" help:"A file's red, green and blue bands, or its one grey band, counting from 1."`
}

type bands []int

func (b *bands) UnmarshalText(text []byte) error {
	*b = nil
	for field := range strings.SplitSeq(string(text), ",") {
		band, err := strconv.ParseUint(strings.TrimSpace(field), 10, 16)
		if err != nil {
			return fmt.Errorf("%q is not a list of band numbers, such as 3,2,1", text)
		}
		*b = append(*b, int(band))
	}
	return raster.Options{Bands: *b}.Validate()
}

// CameraFlags give a pose. Only the roll has a default: any other would place things wrongly without a word.
type CameraFlags struct {
	CameraPosition *position `group:"Camera" placeholder:"LON,LAT" help:"Where the camera was, in degrees. The pose overrides each file's own."`
	CameraHeight   *signed   `group:"Camera" placeholder:"M" help:"Its height above the ground in view, in metres."`
	CameraYaw      *signed   `group:"Camera" placeholder:"DEG" help:"Clockwise from true north. Looking down, where the image's top points."`
	CameraPitch    *signed   `group:"Camera" placeholder:"DEG" help:"-90 is straight down, and 0 the horizon."`
	CameraRoll     signed    `group:"Camera" placeholder:"DEG" help:"Clockwise about the line of sight (default: 0)."`
	CameraFOV      *signed   `group:"Camera" name:"camera-fov" placeholder:"DEG" help:"The angle between the image's left and right edges."`
}

// levelPitch stands for a typed 0, which an encoder could not tell from a pitch that was left out.
const levelPitch = -1e-6

// Camera returns the pose, or nil if none is given.
func (f CameraFlags) Camera() *geo.Camera {
	if f.CameraPosition == nil || f.CameraHeight == nil || f.CameraYaw == nil || f.CameraPitch == nil || f.CameraFOV == nil {
		return nil
	}
	return &geo.Camera{
		Position: geo.Position(*f.CameraPosition), Height: float64(*f.CameraHeight), FieldOfView: float64(*f.CameraFOV),
		Yaw: float64(*f.CameraYaw), Pitch: cmp.Or(float64(*f.CameraPitch), levelPitch), Roll: float64(f.CameraRoll),
	}
}

// Validate is called by the flag parser.
func (f CameraFlags) Validate() error {
	if camera := f.Camera(); camera != nil {
		return camera.Validate()
	}
	if f != (CameraFlags{}) {
		return errors.New("a pose needs all of --camera-position, --camera-height, --camera-yaw, --camera-pitch (-90 is straight down) and --camera-fov")
	}
	return nil
}

// nextText takes a flag's value even if it begins with a minus sign, which the parser would take for another flag.
func nextText(ctx *kong.DecodeContext) string {
	if token := ctx.Scan.Pop(); !token.IsEOL() {
		return token.String()
	}
	return ""
}

func parseNumber(text string) (float64, bool) {
	value, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	return value, err == nil && !math.IsNaN(value) && !math.IsInf(value, 0)
}

type signed float64

func (s *signed) Decode(ctx *kong.DecodeContext) error {
	text := nextText(ctx)
	value, ok := parseNumber(text)
	if !ok {
		return fmt.Errorf("%q is not a number", text)
	}
	*s = signed(value)
	return nil
}

type position geo.Position

func (p *position) Decode(ctx *kong.DecodeContext) error {
	text := nextText(ctx)
	east, north, _ := strings.Cut(text, ",")
	lon, lonOK := parseNumber(east)
	lat, latOK := parseNumber(north)
	if !lonOK || !latOK {
		return fmt.Errorf("%q is not a longitude and a latitude in degrees, such as -122.38,37.62", text)
	}
	*p = position{Lon: lon, Lat: lat}
	return nil
}

// Area is a flag's WEST,SOUTH,EAST,NORTH.
type Area geo.Area

// Decode implements kong.MapperValue.
func (a *Area) Decode(ctx *kong.DecodeContext) error {
	area, err := geo.ParseArea(nextText(ctx))
	*a = Area(area)
	return err
}
