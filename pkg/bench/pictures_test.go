package bench

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/sparsight/sparsight/pkg/raster"
)

func tilerOf(side int, images ...*raster.Image) *tiler {
	return &tiler{sources: len(images), side: side, open: func(i int) (*raster.Image, error) { return images[i], nil }}
}

func TestMosaicsHaveNoGaps(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 30 {
		var images []*raster.Image
		var sizes []string
		for range 1 + rng.IntN(4) {
			white := raster.New(1+rng.IntN(60), 1+rng.IntN(60))
			white.Pix = bytes.Repeat([]byte{255}, len(white.Pix))
			images, sizes = append(images, white), append(sizes, fmt.Sprint(white.Width, "×", white.Height))
		}
		tiles := tilerOf(40, images...)
		for range pictureCount {
			picture, err := tiles.mosaic()
			check(t, err)
			if slices.Contains(picture.Pix, 0) {
				t.Fatalf("images of %v leave a gap", sizes)
			}
		}
	}
}

func TestALargeImageGivesItsMiddle(t *testing.T) {
	large := raster.New(6, 4)
	for i := range large.Pix {
		large.Pix[i] = byte(i / 3)
	}
	picture, err := tilerOf(2, large).mosaic()
	check(t, err)
	if want := []byte{8, 8, 8, 9, 9, 9, 14, 14, 14, 15, 15, 15}; !bytes.Equal(picture.Pix, want) {
		t.Errorf("got %v, want %v", picture.Pix, want)
	}
}

func TestSmallPicturesAreThePartsOfALargerOne(t *testing.T) {
	whole, count := sparse.draw(0).Image, 0
	for part, err := range (pictureSet{sparse, smallSide}).all(nil) {
		check(t, err)
		x, y := count%4*smallSide, count/4*smallSide
		if count++; !bytes.Equal(part.Row(7), whole.Row(y + 7)[3*x:][:3*smallSide]) {
			t.Errorf("part %d is not from %d, %d", count, x, y)
		}
	}
	if count != 16 {
		t.Errorf("%d parts", count)
	}
}
