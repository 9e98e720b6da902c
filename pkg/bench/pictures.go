package bench

import (
	"image"

	"github.com/sparsight/sparsight/pkg/parallel"
	"github.com/sparsight/sparsight/pkg/raster"
	"github.com/sparsight/sparsight/pkg/scene"
)

// pictureCount gives one drawn scene of each kind.
const pictureCount = 4

func drawScenes(side int) []scene.Scene {
	const firstSeed = 1 << 30 // clear of the scenes that training draws
	scenes := make([]scene.Scene, pictureCount)
	parallel.For(0, len(scenes), func(_, i int) { scenes[i] = scene.Draw(uint64(firstSeed+i), side, side) })
	return scenes
}

// tiler makes square pictures from images of any size. It never scales them, since that would change their detail.
type tiler struct {
	paths []string
	side  int
	tiles []*raster.Image // the middles of the images read so far
	taken int
}

func newTiler(paths []string, side int) *tiler { return &tiler{paths: paths, side: side} }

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
	i := t.taken % len(t.paths)
	if t.taken++; i == len(t.tiles) {
		whole, err := raster.Open(t.paths[i])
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
