package geo

import (
	"encoding/json"
	"errors"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/sparsight/sparsight/pkg/box"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestRefusalsSayWhy(t *testing.T) {
	north := [6]float64{412000, 1, 0, 5300000, 0, -1}
	grid := func(epsg int, transform [6]float64) error {
		_, err := Grid{epsg, transform}.Locator()
		return err
	}
	camera := func(change func(*Camera)) error {
		c := Camera{Height: 100, Pitch: -90, FieldOfView: 60}
		change(&c)
		_, err := c.Locator(400, 300)
		return err
	}
	for want, err := range map[string]error{
		"is EPSG:27700":     grid(27700, north),
		"no EPSG code":      grid(0, north),
		"outside EPSG:4326": grid(4326, north),
		"no area":           grid(3857, [6]float64{}),
		"swapped":           camera(func(c *Camera) { c.Lat = 120 }),
		"height":            camera(func(c *Camera) { c.Height = -2 }),
		"field of view":     camera(func(c *Camera) { c.FieldOfView = 0 }),
		"not a number":      camera(func(c *Camera) { c.Yaw = math.NaN() }),
		"sees no ground":    camera(func(c *Camera) { c.Pitch = 90 }),
	} {
		if !errors.Is(err, ErrUnplaced) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestCameraAngles(t *testing.T) {
	// The camera is 100 m up, and its picture's edges are 45° from the middle.
	for name, c := range map[string]struct{ yaw, pitch, roll, x, y, north, east float64 }{
		"the top is north":             {0, -90, 0, 100, 0, 100, 0},
		"the right is east":            {0, -90, 0, 200, 100, 0, 100},
		"yaw turns the top east":       {90, -90, 0, 100, 0, 0, 100},
		"so does roll, looking down":   {0, -90, 90, 100, 0, 0, 100},
		"a flipped gimbal":             {180, -90, 180, 100, 0, 100, 0},
		"looking ahead":                {270, -30, 0, 100, 100, 0, -100 * math.Sqrt(3)},
		"the bottom of a level view":   {0, 0, 0, 100, 200, 100, 0},
		"roll lowers the right":        {0, 0, 90, 200, 100, 100, 0},
		"the side of an oblique view":  {0, -45, 0, 200, 100, 100, 100 * math.Sqrt2},
		"the bottom is under the nose": {33, -45, 0, 100, 200, 0, 0},
	} {
		l, err := Camera{Height: 100, Yaw: c.yaw, Pitch: c.pitch, Roll: c.roll, FieldOfView: 90}.Locator(200, 200)
		check(t, err)
		got, ok := l.Locate(c.x, c.y)
		// The lengths of a degree at the equator.
		if want := (Position{c.east / 111319.49, c.north / 110574.28}); !ok || !l.Estimated || metresApart(got, want) > 0.001 {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
}

func TestTheSkyIsNotPlaced(t *testing.T) {
	l, err := Camera{Height: 100, FieldOfView: 90}.Locator(2000, 2000)
	check(t, err)
	// From 100 m, the horizon lies 0.32° down: 5.6 pixels.
	for y, want := range map[float64]bool{0: false, 1000: false, 1005: false, 1006: true} {
		if _, ok := l.Locate(1000, y); ok != want {
			t.Errorf("row %g: placed is %v", y, ok)
		}
	}
	if f, ok := l.Footprint(box.Box{X0: 900, Y0: 990, X1: 950, Y1: 1100}.Corners()); ok {
		t.Errorf("a box across the horizon is at %v", f)
	}
}

func TestFromAirframe(t *testing.T) {
	if yaw, pitch, _ := FromAirframe(0, 0, 20); math.Abs(yaw+90) > 1e-9 || math.Abs(pitch+70) > 1e-9 {
		t.Errorf("with the right wing down, the camera should look left; got %g, %g", yaw, pitch)
	}
	random := rand.New(rand.NewPCG(3, 4))
	for i := range 200 {
		tilt := float64(min(i%3, 1)) * 120
		yaw, pitch, roll := 360*random.Float64(), tilt*(random.Float64()-0.5), tilt*(random.Float64()-0.5)
		nose, wing, floor := axes(yaw, pitch, roll)
		sight, right, down := axes(FromAirframe(yaw, pitch, roll))
		for _, gap := range []direction{sight.plus(floor, -1), right.plus(wing, -1), down.plus(nose, 1)} {
			if math.Abs(gap.north)+math.Abs(gap.east)+math.Abs(gap.down) > 1e-9 {
				t.Fatalf("%g, %g, %g: off by %v", yaw, pitch, roll, gap)
			}
		}
	}
}

func TestFootprints(t *testing.T) {
	const plain = `{"type":"Polygon","coordinates":[[[10,50],[10,48],[14,48],[14,50],[10,50]]]}`
	const cut = `{"type":"MultiPolygon","coordinates":[[[[179,50],[179,48],[180,48],[180,50],[179,50]]],` +
		`[[[-180,48],[-177,48],[-177,50],[-180,50],[-180,48]]]]}`
	for transform, want := range map[[6]float64]string{
		{10, 1, 0, 50, 0, -1}:   plain,
		{370, 1, 0, 50, 0, -1}:  plain,
		{10, 1, 0, 48, 0, 1}:    `{"type":"Polygon","coordinates":[[[14,48],[14,50],[10,50],[10,48],[14,48]]]}`,
		{176, 1, 0, 50, 0, -1}:  `{"type":"Polygon","coordinates":[[[176,50],[176,48],[180,48],[180,50],[176,50]]]}`,
		{179, 1, 0, 50, 0, -1}:  cut,
		{-181, 1, 0, 50, 0, -1}: cut,
		{10, 1, 0, -89, 0, -1}:  "null",
	} {
		l, err := Grid{4326, transform}.Locator()
		check(t, err)
		f, ok := l.Footprint(box.Box{X1: 4, Y1: 2}.Corners())
		got, err := json.Marshal(f)
		if string(got) != want || ok != (want != "null") {
			t.Errorf("%v: got %s, %v, %v", transform, got, ok, err)
		}
	}
}

func TestAUTMBoxOnTheAntimeridianIsCut(t *testing.T) {
	l, err := Grid{32760, [6]float64{819000, 10, 0, 8120000, 0, -10}}.Locator()
	check(t, err)
	f, _ := l.Footprint(box.Box{X1: 100, Y1: 100}.Corners())
	if len(f) != 2 || f[0].area() <= 0 || f[1].area() <= 0 || f[0].area()+f[1].area() > 1e-4 {
		t.Errorf("got %v", f)
	}
}

func TestAreas(t *testing.T) {
	diamond := Footprint{{{0, 5}, {5, 0}, {10, 5}, {5, 10}}}
	for text, want := range map[string][3]bool{
		"4,4,6,6":            {true, true, false},
		"[ -1, -1, 11, 11 ]": {true, true, false},
		"0,0,2,2":            {false, false, false},
		"0,0,3,3":            {true, false, false},
		"170,-10,-170,10":    {false, false, true},
		"6,-10,4,10":         {true, false, true},
		"-180,0,-179,1":      {false, false, true},
	} {
		a, err := ParseArea(text)
		check(t, err)
		if got := [3]bool{a.Overlaps(diamond), a.Contains(Position{5, 5}), a.Contains(Position{180, 0})}; got != want {
			t.Errorf("%s: got %v", text, got)
		}
	}
	for _, text := range []string{"", "1,2,3", "1,2,3,x", "0,5,1,4", "0,100,1,120", "0,0,181,1", "NaN,0,1,1", "1,5,2,5,3,5,4,5"} {
		if a, err := ParseArea(text); err == nil {
			t.Errorf("%q gave %v", text, a)
		}
	}
}
