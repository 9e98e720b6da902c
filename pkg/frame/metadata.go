package frame

import (
	"cmp"
	"errors"
	"fmt"
	"image"
	"math"
	"slices"

	"github.com/sparsight/sparsight/pkg/geo"
	"github.com/sparsight/sparsight/pkg/raster"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

// Placeable is a Frame, or the FrameInfo that describes one.
type Placeable interface {
	GetGeoreference() *sparsightv1.Georeference
	GetWidth() uint32
	GetHeight() uint32
}

// Locator returns what places a frame's pixels on the Earth, or an error that wraps geo.ErrUnplaced and says why nothing does.
func Locator(f Placeable) (*geo.Locator, error) {
	if f.GetGeoreference() == nil {
		return nil, fmt.Errorf("%w: it was encoded without a usable georeference or camera's pose", geo.ErrUnplaced)
	}
	m, err := placeOf(f.GetGeoreference())
	if err != nil {
		return nil, err
	}
	return m.Locator(image.Pt(int(f.GetWidth()), int(f.GetHeight())))
}

// Georeference returns the message for m's grid or camera, or nil if it has neither.
func Georeference(m raster.Metadata) *sparsightv1.Georeference {
	switch c := m.Camera; {
	case m.Grid != nil:
		return &sparsightv1.Georeference{Epsg: uint32(m.Grid.EPSG), Transform: slices.Clone(m.Grid.Transform[:])}
	case c != nil:
		return &sparsightv1.Georeference{Camera: &sparsightv1.Camera{
			Longitude: c.Lon, Latitude: c.Lat, Height: float32(c.Height), Yaw: float32(c.Yaw), Pitch: float32(c.Pitch), Roll: float32(c.Roll),
			FieldOfView: float32(c.FieldOfView), ShiftX: float32(c.ShiftX), ShiftY: float32(c.ShiftY),
		}}
	}
	return nil
}

// placeOf checks a georeference, and undoes Georeference.
func placeOf(g *sparsightv1.Georeference) (m raster.Metadata, err error) {
	wild := func(v float64) bool { return math.IsNaN(v) || math.IsInf(v, 0) }
	switch c := g.GetCamera(); {
	case g == nil:
	case c != nil && (g.Epsg != 0 || len(g.Transform) > 0):
		err = fmt.Errorf("%w: the georeference has both a map grid and a camera", geo.ErrUnplaced)
	case c != nil:
		m.Camera = &geo.Camera{
			Lon: c.Longitude, Lat: c.Latitude, Height: float64(c.Height), Yaw: float64(c.Yaw), Pitch: float64(c.Pitch), Roll: float64(c.Roll),
			FieldOfView: float64(c.FieldOfView), ShiftX: float64(c.ShiftX), ShiftY: float64(c.ShiftY),
		}
		err = m.Camera.Validate()
	case len(g.Transform) != 6 || slices.ContainsFunc(g.Transform, wild):
		err = fmt.Errorf("%w: the georeference's transform must be six finite numbers", geo.ErrUnplaced)
	default:
		m.Grid = &geo.Grid{EPSG: int(g.Epsg), Transform: [6]float64(g.Transform)}
	}
	return m, err
}

// Stretch returns how a frame's levels were made, for raster.Options. It is nil for an 8-bit image.
func Stretch(f *Frame) *raster.Stretch {
	s := f.GetStretch()
	if s == nil {
		return nil
	}
	return &raster.Stretch{Low: s.Low, High: s.High, Gamma: cmp.Or(s.Gamma, 1)}
}

func stretchMessage(s *raster.Stretch) *sparsightv1.Stretch {
	if s == nil {
		return nil
	}
	message := &sparsightv1.Stretch{Low: s.Low, High: s.High}
	if s.Gamma != 1 {
		message.Gamma = s.Gamma
	}
	return message
}

// metadataOf checks and returns what a frame keeps of its source's.
func metadataOf(f *Frame) (raster.Metadata, error) {
	m, err := placeOf(f.Georeference)
	if m.Stretch = Stretch(f); (raster.Options{Stretch: m.Stretch}).Validate() != nil {
		return m, errors.New("the stretch needs a low below its high, and a gamma from 0.01 to 100")
	}
	return m, err
}
