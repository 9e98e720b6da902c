package geo

import (
	"fmt"
	"image"
	"math"
)

// Camera is the pose of a pinhole camera over flat ground. Angles are in degrees, and apply as a gimbal's do:
// yaw, then pitch, then roll.
type Camera struct {
	Position
	// Height is in metres above the ground.
	Height float64
	// Yaw is clockwise from true north. Looking straight down, it is where the image's top points.
	Yaw float64
	// Pitch is 0 at the horizon and -90 straight down.
	Pitch float64
	// Roll is about the line of sight, clockwise as seen from behind the camera.
	Roll float64
	// FieldOfView is the angle between the image's left and right edges.
	FieldOfView float64
	// ShiftX and ShiftY lead from the line of sight to the centre of a cropped image, in pixels.
	// FieldOfView is then what the image would span if it were centred.
	ShiftX, ShiftY float64
}

// Crop returns the camera that sees only part of a picture of this size.
func (c Camera) Crop(size image.Point, part image.Rectangle) Camera {
	c.FieldOfView = 2 * math.Atan(math.Tan(c.FieldOfView*degree/2)*float64(part.Dx())/float64(size.X)) / degree
	c.ShiftX += float64(part.Min.X+part.Max.X-size.X) / 2
	c.ShiftY += float64(part.Min.Y+part.Max.Y-size.Y) / 2
	return c
}

// Validate says what, if anything, makes the pose impossible.
func (c Camera) Validate() error {
	const maxHeight = 4e7 // Past a geostationary orbit.
	var fault string
	switch {
	case !finite(c.Lon, c.Lat, c.Height, c.Yaw, c.Pitch, c.Roll, c.FieldOfView, c.ShiftX, c.ShiftY):
		fault = "pose holds a value that is not a number"
	case math.Abs(c.Lat) > 90:
		fault = fmt.Sprintf("latitude is %g, outside -90 to 90; it may be swapped with the longitude", c.Lat)
	case math.Abs(c.Lon) > 180:
		fault = fmt.Sprintf("longitude is %g, outside -180 to 180", c.Lon)
	case c.Height <= 0 || c.Height > maxHeight:
		fault = fmt.Sprintf("height above the ground is %g m; it must be over 0 and at most %.0f km", c.Height, maxHeight/1000)
	case c.FieldOfView <= 0 || c.FieldOfView >= 180:
		fault = fmt.Sprintf("field of view is %g°; it must be between 0 and 180", c.FieldOfView)
	default:
		return nil
	}
	return fmt.Errorf("%w: the camera's %s", ErrUnplaced, fault)
}

// Locator returns the Locator for a picture of this size, or the reason why it has none.
func (c Camera) Locator(width, height int) (*Locator, error) {
	if err := c.Validate(); err != nil {
		return nil, err
	}
	if width <= 0 || height <= 0 {
		return nil, fmt.Errorf("%w: its size is %d×%d", ErrUnplaced, width, height)
	}
	w, h := float64(width), float64(height)
	focal := w / 2 / math.Tan(c.FieldOfView*degree/2)
	sight, right, down := axes(c.Yaw, c.Pitch, c.Roll)
	// The tangent of the angle by which the Earth's edge lies below the horizontal.
	dip := math.Sqrt(c.Height*(2*equatorialRadius+c.Height)) / equatorialRadius
	l := &Locator{Estimated: true, place: func(x, y float64) (Position, bool) {
		ray := sight.plus(right, (x-w/2+c.ShiftX)/focal).plus(down, (y-h/2+c.ShiftY)/focal)
		if ray.down <= dip*math.Hypot(ray.north, ray.east) {
			return Position{}, false
		}
		return c.moved(ray.north*c.Height/ray.down, ray.east*c.Height/ray.down), true
	}}
	for _, x := range []float64{0, w / 2, w} {
		for _, y := range []float64{0, h / 2, h} {
			if _, ok := l.Locate(x, y); ok {
				return l, nil
			}
		}
	}
	return nil, fmt.Errorf("%w: at a pitch of %g° the camera sees no ground; straight down is -90", ErrUnplaced, c.Pitch)
}

// FromAirframe returns a Camera's angles for a camera that looks down through an airframe's floor, with the image's
// top towards the nose, given the airframe's angles.
func FromAirframe(yaw, pitch, roll float64) (cameraYaw, cameraPitch, cameraRoll float64) {
	nose, right, sight := axes(yaw, pitch, roll)
	level := math.Hypot(sight.north, sight.east)
	cameraPitch = math.Atan2(-sight.down, level) / degree
	if level < 1e-9 { // Yaw and roll turn about one axis.
		return math.Atan2(-right.north, right.east) / degree, cameraPitch, 0
	}
	return math.Atan2(sight.east, sight.north) / degree, cameraPitch, math.Atan2(right.down, -nose.down) / degree
}

type direction struct{ north, east, down float64 }

func (d direction) plus(other direction, times float64) direction {
	return direction{d.north + other.north*times, d.east + other.east*times, d.down + other.down*times}
}

// axes returns those of a body that faced north, level, and was then turned.
func axes(yaw, pitch, roll float64) (forward, right, down direction) {
	sy, cy := math.Sincos(yaw * degree)
	sp, cp := math.Sincos(pitch * degree)
	sr, cr := math.Sincos(roll * degree)
	return direction{cy * cp, sy * cp, -sp},
		direction{cy*sp*sr - sy*cr, sy*sp*sr + cy*cr, cp * sr},
		direction{cy*sp*cr + sy*sr, sy*sp*cr - cy*sr, cp * cr}
}

// moved returns the position under a point of the plane that touches the ellipsoid at p, given in metres.
func (p Position) moved(north, east float64) Position {
	sin, cos := math.Sincos(p.Lat * degree)
	normal := equatorialRadius / math.Sqrt(1-eccentricity2*sin*sin)
	// Earth-centred coordinates, turned so that p's meridian is the first.
	x, z := normal*cos-north*sin, normal*(1-eccentricity2)*sin+north*cos
	fromAxis := math.Hypot(x, east)
	// Bowring's formula.
	const polarRadius = equatorialRadius * (1 - flattening)
	sin, cos = math.Sincos(math.Atan2(z, fromAxis*(1-flattening)))
	lat := math.Atan2(z+eccentricity2/(1-eccentricity2)*polarRadius*sin*sin*sin, fromAxis-eccentricity2*equatorialRadius*cos*cos*cos)
	return Position{p.Lon + math.Atan2(east, x)/degree, lat / degree}
}
