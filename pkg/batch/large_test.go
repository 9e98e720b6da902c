package batch

import (
	"image"
	"slices"
	"strings"
	"testing"

	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/raster"
)

func TestShrunkAveragesWholeAndPartSquares(t *testing.T) {
	source := raster.New(5, frame.ChunkSize+3)
	for y := range source.Height {
		for x := range source.Width {
			copy(source.Row(y)[3*x:], []byte{byte(10 * x), byte(y % 4 * 20), 7})
		}
	}
	picture, err := shrunk(t.Context(), source, 4)
	must(t, err)
	first, last := picture.Row(0), picture.Row(picture.Height-1)
	if picture.Height != frame.ChunkSize/4+1 || !slices.Equal(first, []byte{15, 30, 7, 40, 30, 7}) || !slices.Equal(last, []byte{15, 20, 7, 40, 20, 7}) {
		t.Errorf("%d rows, from %v to %v", picture.Height, first, last)
	}
}

func TestOnlyALargeSceneShowsProgress(t *testing.T) {
	var out strings.Builder
	progress := &Progress{To: &out}
	if follow, _ := progress.begin(Input{}, image.Pt(8000, 6000)); follow != nil {
		t.Error("a photograph is followed")
	}
	follow, done := progress.begin(Input{Path: "a.tif"}, image.Pt(20000, 20000))
	defer done()
	for _, done := range []int{0, 8, 8} {
		follow(frame.Progress{Stage: frame.Coding, Done: done, Total: 8})
	}
	if want := "sparsight: a.tif: coding, 0%\nsparsight: a.tif: coding, 100%\n"; out.String() != want {
		t.Errorf("got %q", &out)
	}
}
