package scene

import (
	"bytes"
	"fmt"
	"math"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sparsight/sparsight/pkg/box"
	"github.com/sparsight/sparsight/pkg/raster"
)

func TestLabelsAreInsideApartAndOfTheSeedsKind(t *testing.T) {
	kindOfClass := map[string]uint64{"airplane": 0, "storage_tank": 1, "tennis_court": 2, "basketball_court": 2, "ship": 3}
	// An object's extent is its length, or its diagonal if it is a rectangle.
	extents := map[string][2]float64{
		"airplane": {45, 113}, "ship": {40, 141}, "storage_tank": {27, 60.1}, "tennis_court": {60, 122}, "basketball_court": {62, 125},
	}
	seen := map[string]bool{}
	for seed := range uint64(120) {
		width, height := 256+int(seed%3)*101, 256+int(seed%5)*37
		s := Draw(seed, width, height)
		if s.Image.Width != width || s.Image.Height != height || len(s.Objects) == 0 {
			t.Fatalf("seed %d: %d×%d with %d objects", seed, s.Image.Width, s.Image.Height, len(s.Objects))
		}
		for i, o := range s.Objects {
			name := Classes[o.Class]
			seen[name] = true
			if kindOfClass[name] != seed%4 {
				t.Errorf("seed %d has a %s", seed, name)
			}
			if o.Box.Intersect(box.Box{X1: float32(width), Y1: float32(height)}) != o.Box || box.Around(o.Outline) != o.Box {
				t.Errorf("seed %d: box %v is outside the image or not around its outline", seed, o.Box)
			}
			if e := extent(o.Outline); e < extents[name][0] || e > extents[name][1] {
				t.Errorf("seed %d: a %s is %.1f pixels across", seed, name, e)
			}
			for _, other := range s.Objects[:i] {
				if box.IoU(o.Box, other.Box) > 0.4 {
					t.Errorf("seed %d: %v lies on %v", seed, o.Box, other.Box)
				}
			}
		}
	}
	if len(seen) != len(Classes) {
		t.Errorf("drew only %v", seen)
	}
}

func extent(outline []box.Point) (longest float64) {
	for _, a := range outline {
		for _, b := range outline {
			longest = max(longest, math.Hypot(float64(a.X-b.X), float64(a.Y-b.Y)))
		}
	}
	return longest
}

func TestSeedDecidesTheScene(t *testing.T) {
	for seed := range uint64(4) {
		a, again, other := Draw(seed, 300, 256), Draw(seed, 300, 256), Draw(seed+4, 300, 256)
		if !bytes.Equal(a.Image.Pix, again.Image.Pix) || !cmp.Equal(a.Objects, again.Objects) {
			t.Errorf("seed %d gave two scenes", seed)
		}
		if bytes.Equal(a.Image.Pix, other.Image.Pix) {
			t.Errorf("seeds %d and %d gave one scene", seed, seed+4)
		}
	}
}

func TestObjectsFillALargeScene(t *testing.T) {
	for seed := range uint64(4) {
		var quarters [4]int
		for _, o := range Draw(seed, 1600, 1600).Objects {
			quarters[int(o.Box.X0)/800+2*(int(o.Box.Y0)/800)]++
		}
		if min(quarters[0], quarters[1], quarters[2], quarters[3]) < 2 {
			t.Errorf("seed %d: the quarters hold %v objects", seed, quarters)
		}
	}
}

func TestTankLabelsLieOnPaleRoofs(t *testing.T) {
	s := Draw(1, 768, 768)
	for _, o := range s.Objects {
		sum, count := 0, 0
		for y := int(o.Box.Y0 + o.Box.Height()/4); y < int(o.Box.Y1-o.Box.Height()/4); y++ {
			for x := int(o.Box.X0 + o.Box.Width()/4); x < int(o.Box.X1-o.Box.Width()/4); x++ {
				sum, count = sum+int(s.Image.Row(y)[3*x+2]), count+1
			}
		}
		if sum/count < 140 {
			t.Errorf("the tank at %v has a blue level of %d", o.Box, sum/count)
		}
	}
}

func TestFillCoversPartsOfPixels(t *testing.T) {
	c := canvas{img: raster.New(4, 1)}
	c.fill(rgb(0xc80000), frame{unit: 1}.rect(-3, -2, 2.5, 5))
	if diff := cmp.Diff([]byte{200, 0, 0, 200, 0, 0, 100, 0, 0, 0, 0, 0}, c.img.Pix); diff != "" {
		t.Error(diff)
	}
}

func BenchmarkDraw(b *testing.B) {
	for _, side := range []int{256, 768, 8192} {
		for kind := range uint64(4) {
			b.Run(fmt.Sprintf("%d/kind%d", side, kind), func(b *testing.B) {
				for seed := kind; b.Loop(); seed += 4 {
					Draw(seed, side, side)
				}
			})
		}
	}
}
