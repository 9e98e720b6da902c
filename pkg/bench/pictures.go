package bench

import (
	"fmt"
	"image"
	"iter"

	"github.com/sparsight/sparsight/pkg/raster"
	"github.com/sparsight/sparsight/pkg/scene"
)

const (
	// pictureCount gives one drawn scene of each kind.
	pictureCount = 4
	// maxWhole bounds the time that a large folder takes.
	maxWhole = 100
)

// kind is what pictures show.
type kind string

const (
	usual   kind = "usual"
	sparse  kind = "sparse"
	crowded kind = "crowded"
	drawn   kind = "drawn" // even if images are given, since training needs labels
)

// pictureSet is squares of one side or, where that is zero, whole images.
type pictureSet struct {
	kind kind
	side int
}

func (p pictureSet) String() string {
	if p.side == 0 {
		return "whole images"
	}
	return fmt.Sprintf("%s %d²", p.kind, p.side)
}

// draw makes the ith scene of a kind.
func (k kind) draw(i int) scene.Scene {
	const firstSeed, tankFarm = 1 << 30, 1 // the seeds are clear of those that training draws
	switch k {
	case sparse:
		ground := scene.Ground(uint64(firstSeed+i), usualSide, usualSide)
		paste(ground, image.Rect(smallSide, smallSide, 2*smallSide, 2*smallSide), scene.Draw(uint64(firstSeed+i), smallSide, smallSide).Image)
		return scene.Scene{Image: ground}
	case crowded:
		i = 4*(i+1) + tankFarm
	}
	return scene.Draw(uint64(firstSeed+i), usualSide, usualSide)
}

// all yields the set's pictures one at a time, made from images or, without any, from drawn scenes.
func (p pictureSet) all(images []string) iter.Seq2[*raster.Image, error] {
	tiles := tiler{sources: len(images), side: max(p.side, usualSide), open: func(i int) (*raster.Image, error) { return raster.Open(images[i]) }}
	if len(images) == 0 {
		tiles.sources, tiles.open = pictureCount, func(i int) (*raster.Image, error) { return p.kind.draw(i).Image, nil }
	}
	return func(yield func(*raster.Image, error) bool) {
		switch p.side {
		case 0:
			for i := 0; i < min(len(images), maxWhole) && yield(tiles.open(i)); i++ {
			}
		case usualSide:
			for i := 0; i < pictureCount && yield(tiles.mosaic()); i++ {
			}
		case hugeSide:
			yield(tiles.mosaic())
		case smallSide:
			const across = usualSide / smallSide
			whole, err := tiles.mosaic()
			if err != nil {
				yield(nil, err)
				return
			}
			for i := 0; i < across*across && yield(cut(whole, image.Pt(i%across, i/across).Mul(smallSide), smallSide), nil); i++ {
			}
		}
	}
}

func cut(src *raster.Image, corner image.Point, side int) *raster.Image {
	part := raster.New(side, side)
	for y := range side {
		copy(part.Row(y), src.Row(corner.Y + y)[3*corner.X:])
	}
	return part
}

// tiler makes square pictures from images of any size. It never scales them, since that would change their detail.
type tiler struct {
	sources int
	open    func(source int) (*raster.Image, error)
	side    int
	tiles   []*raster.Image // the middles of the images read so far
	taken   int
}

// mosaic fills a picture with the next images, starting over when they run out.
func (t *tiler) mosaic() (*raster.Image, error) {
	picture := raster.New(t.side, t.side)
	for gaps := []image.Rectangle{image.Rect(0, 0, t.side, t.side)}; len(gaps) > 0; gaps = gaps[1:] {
		gap := gaps[0]
		if gap.Empty() {
			continue
		}
		tile, err := t.next()
		if err != nil {
			return nil, err
		}
		placed := image.Rect(0, 0, tile.Width, tile.Height).Add(gap.Min).Intersect(gap)
		paste(picture, placed, tile)
		right, below := gap, gap
		right.Min.X, right.Max.Y, below.Min.Y = placed.Max.X, placed.Max.Y, placed.Max.Y
		gaps = append(gaps, right, below)
	}
	return picture, nil
}

func (t *tiler) next() (*raster.Image, error) {
	i := t.taken % t.sources
	if t.taken++; i == len(t.tiles) {
		whole, err := t.open(i)
		if err != nil {
			return nil, err
		}
		tile := raster.New(min(whole.Width, t.side), min(whole.Height, t.side))
		paste(tile, image.Rect(0, 0, tile.Width, tile.Height), whole)
		t.tiles = append(t.tiles, tile)
	}
	return t.tiles[i], nil
}

// paste fills a place in dst with the middle of src, which is no smaller.
func paste(dst *raster.Image, place image.Rectangle, src *raster.Image) {
	from := image.Pt(src.Width, src.Height).Sub(place.Size()).Div(2)
	for y := range place.Dy() {
		copy(dst.Row(place.Min.Y + y)[3*place.Min.X:3*place.Max.X], src.Row(from.Y + y)[3*from.X:])
	}
}
