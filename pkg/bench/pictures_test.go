package bench

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/sparsight/sparsight/pkg/raster"
)

func saved(t *testing.T, img *raster.Image) string {
	t.Helper()
	data, err := img.PNG()
	check(t, err)
	path := filepath.Join(t.TempDir(), "image.png")
	check(t, os.WriteFile(path, data, 0o600))
	return path
}

func TestMosaicsHaveNoGaps(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 30 {
		var paths, sizes []string
		for range 1 + rng.IntN(4) {
			white := raster.New(1+rng.IntN(60), 1+rng.IntN(60))
			white.Pix = bytes.Repeat([]byte{255}, len(white.Pix))
			paths, sizes = append(paths, saved(t, white)), append(sizes, fmt.Sprint(white.Width, "×", white.Height))
		}
		tiles := newTiler(paths, 40)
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
	picture, err := newTiler([]string{saved(t, large)}, 2).mosaic()
	check(t, err)
	if want := []byte{8, 8, 8, 9, 9, 9, 14, 14, 14, 15, 15, 15}; !bytes.Equal(picture.Pix, want) {
		t.Errorf("got %v, want %v", picture.Pix, want)
	}
}
