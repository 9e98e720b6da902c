// Package scene draws labelled aerial scenes, for demonstrations and as a small share of training crops.
package scene

import (
	"math"
	"math/rand/v2"

	"github.com/sparsight/sparsight/pkg/box"
	"github.com/sparsight/sparsight/pkg/dataset"
	"github.com/sparsight/sparsight/pkg/raster"
)

// Classes names the objects in scenes, as NWPU VHR-10 does. Object.Class indexes it. Do not change it.
var Classes = []string{"airplane", "ship", "storage_tank", "tennis_court", "basketball_court"}

const (
	classAirplane = iota
	classShip
	classTank
	classTennis
	classBasketball
)

// Scene is a picture and every object of Classes in it.
type Scene struct {
	Image   *raster.Image
	Objects []dataset.Object
}

// Draw returns an airfield, a tank farm, a sports ground or a port, as seed%4 is 0, 1, 2 or 3. Objects lie wholly
// inside the image. From 256 pixels a side there is at least one, and their number grows with the area.
// The result depends only on the arguments. Draw is safe for concurrent use.
func Draw(seed uint64, width, height int) Scene {
	const attempts = 16 // In a small picture, every object may cross an edge.
	p := newPainter(seed, width, height)
	layout := [...]func(){p.airfield, p.tankFarm, p.sportsGround, p.port}[seed%4]
	for i := 0; i < attempts && len(p.objects) == 0; i++ {
		p.sun = polar(p.between(0.35, 0.9), p.heading())
		p.shade = p.between(0.5, 0.8)
		layout()
	}
	p.photograph()
	return Scene{Image: p.img, Objects: p.objects}
}

// Ground returns grassland or, for an odd seed, sea, with nothing on it.
func Ground(seed uint64, width, height int) *raster.Image {
	p := newPainter(seed, width, height)
	[...]func(){p.grassland, p.sea}[seed%2]()
	p.photograph()
	return p.img
}

func newPainter(seed uint64, width, height int) *painter {
	return &painter{img: raster.New(width, height), random: rand.New(rand.NewPCG(seed, 0x5ce9e))}
}

// painter holds a scene while it is drawn.
type painter struct {
	canvas
	random  *rand.Rand
	sun     point   // Where the shadow of something one pixel high falls.
	shade   float64 // How opaque shadows are.
	objects []dataset.Object
}

func (p *painter) between(low, high float64) float64 { return low + (high-low)*p.random.Float64() }
func (p *painter) chance(probability float64) bool   { return p.random.Float64() < probability }
func (p *painter) heading() float64                  { return p.between(0, 2*math.Pi) }

// pick returns a slight variation of one of the colours, which are written 0xRRGGBB.
func (p *painter) pick(colours ...uint32) colour {
	c := rgb(colours[p.random.IntN(len(colours))]).times(p.between(0.92, 1.06))
	return colour{c[0] + p.between(-4, 4), c[1] + p.between(-4, 4), c[2] + p.between(-4, 4)}
}

// label records an object and reports whether to draw it: one that would cross the picture's edge is left out.
func (p *painter) label(class int, outline polygon) bool {
	points := make([]box.Point, len(outline))
	for i, v := range outline {
		points[i] = box.Point{X: float32(real(v)), Y: float32(imag(v))}
	}
	b := box.Around(points)
	if b.X0 < 1 || b.Y0 < 1 || b.X1 > float32(p.img.Width-1) || b.Y1 > float32(p.img.Height-1) {
		return false
	}
	p.objects = append(p.objects, dataset.Object{Class: class, Box: b, Outline: points})
	return true
}

// lot is one square of the turned grid on which a scene is laid out. Its frame has its centre at 0, in pixels.
type lot struct {
	frame
	half float64 // Half its side.
	row  int     // 0 at the picture's centre.
}

// lots covers the picture with a grid at a random heading.
func (p *painter) lots(side float64) []lot {
	centre := complex(float64(p.img.Width)/2, float64(p.img.Height)/2)
	grid := frame{centre, polar(1, p.heading())}.moved(p.between(-0.2, 0.2)*side, p.between(-0.2, 0.2)*side)
	reach := int(math.Hypot(real(centre), imag(centre))/side) + 2
	var lots []lot
	for row := -reach; row <= reach; row++ {
		for column := -reach; column <= reach; column++ {
			f := grid.moved(float64(column)*side, float64(row)*side)
			if offset := f.origin - centre; math.Abs(real(offset)) < real(centre)+0.72*side && math.Abs(imag(offset)) < imag(centre)+0.72*side {
				lots = append(lots, lot{f, side / 2, row})
			}
		}
	}
	return lots
}

// cells divides a rectangle around f's origin into as many cells of at least the given size as fit, and returns their centres.
func cells(f frame, width, height, cellWidth, cellHeight float64) []frame {
	columns, rows := math.Floor(width/cellWidth), math.Floor(height/cellHeight)
	var centres []frame
	for y := 0.5; y < rows; y++ {
		for x := 0.5; x < columns; x++ {
			centres = append(centres, f.moved((x/columns-0.5)*width, (y/rows-0.5)*height))
		}
	}
	return centres
}
