// Package export writes detections for other programs: GeoJSON for maps, and CSV for spreadsheets.
package export

import (
	"math"
	"time"

	"github.com/sparsight/sparsight/pkg/geo"
	"github.com/sparsight/sparsight/pkg/wire"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

// Writer makes one document of any number of results, as they come. It is not safe for concurrent use.
type Writer interface {
	// Write adds a result's detections, in a single write.
	Write(*sparsightv1.Result) error
	// Close ends the document, and leaves what it was written to open.
	Close() error
}

// Place is where a box's centre lies on WGS 84.
type Place struct {
	Longitude float64 `json:"longitude"`
	Latitude  float64 `json:"latitude"`
	// Estimated is set where it comes from a camera's pose, and not from a map grid.
	Estimated bool `json:"estimated"`
}

// Locate returns nil if locator is nil, or if part of the box is not on the Earth.
func Locate(locator *geo.Locator, b *sparsightv1.Box) *Place {
	const perDegree = 1e9 // A tenth of a millimetre.
	if locator == nil {
		return nil
	}
	centre, ok := locator.Locate((float64(b.GetX0())+float64(b.GetX1()))/2, (float64(b.GetY0())+float64(b.GetY1()))/2)
	if _, whole := locator.Footprint(wire.Box(b)); !ok || !whole {
		return nil
	}
	return &Place{math.Round(centre.Lon*perDegree) / perDegree, math.Round(centre.Lat*perDegree) / perDegree, locator.Estimated}
}

func captureTime(info *sparsightv1.FrameInfo) string {
	if info.GetCaptureTime() == nil {
		return ""
	}
	return info.GetCaptureTime().AsTime().Format(time.RFC3339Nano)
}
