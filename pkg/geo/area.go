package geo

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Area is a range of longitude and latitude, edges included. As in RFC 7946 section 5.2, West is greater than East
// where it crosses the antimeridian.
type Area struct{ West, South, East, North float64 }

// ParseArea reads "WEST,SOUTH,EAST,NORTH", in degrees, with or without a GeoJSON bbox's brackets.
func ParseArea(text string) (Area, error) {
	var edges []float64
	for field := range strings.SplitSeq(strings.Trim(strings.TrimSpace(text), "[]"), ",") {
		edge, err := strconv.ParseFloat(strings.TrimSpace(field), 64)
		if err != nil {
			edges = nil
			break
		}
		edges = append(edges, edge)
	}
	if len(edges) != 4 {
		return Area{}, fmt.Errorf("the area %.80q is not four numbers of degrees, WEST,SOUTH,EAST,NORTH", text)
	}
	a := Area{edges[0], edges[1], edges[2], edges[3]}
	return a, a.Validate()
}

// Validate says what, if anything, is wrong with the edges.
func (a Area) Validate() error {
	switch {
	case !(math.Abs(a.West) <= 180 && math.Abs(a.East) <= 180):
		return fmt.Errorf("the area's longitudes, %g and %g, must be from -180 to 180", a.West, a.East)
	case !(math.Abs(a.South) <= 90 && math.Abs(a.North) <= 90):
		return fmt.Errorf("the area's latitudes, %g and %g, must be from -90 to 90; the order is west, south, east, north", a.South, a.North)
	case a.South > a.North:
		return fmt.Errorf("the area's south, %g, is above its north, %g", a.South, a.North)
	}
	return nil
}

// Contains reports whether p is in the area.
func (a Area) Contains(p Position) bool { return a.Overlaps(Footprint{{p}}) }

// Overlaps reports whether any of the footprint is in the area.
func (a Area) Overlaps(f Footprint) bool {
	if a.West > a.East {
		a.East += 360
	}
	return slices.ContainsFunc(f, func(r Ring) bool {
		return len(r.clip(a)) > 0 || len(r.shifted(360).clip(a)) > 0 || len(r.shifted(-360).clip(a)) > 0
	})
}
