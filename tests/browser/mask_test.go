package browser

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sparsight/sparsight/pkg/box"
	"github.com/sparsight/sparsight/pkg/scene"
)

func TestMasksArePaintedAndDownloaded(t *testing.T) {
	s := newSite(t, nil)
	b, drone, tanks := s.open(), s.newDrone("drone", s.address), scene.Draw(1, 384, 384)
	// paint is how much drawing the boxes changes the pixel at the first object's centre.
	paint := func(name string) float64 {
		drone.send(name, tanks, grid())
		b.await(`$("#name").textContent === %q && all("#objects li").length === %d`, name, len(tanks.Objects))
		centre := tanks.Objects[0].Box.Centre()
		var pixels [2][]float64
		for i := range pixels {
			b.click("#boxes")
			b.settle()
			pixels[i] = b.pixelAt(centre, 384)
		}
		return max(pixels[0][0]-pixels[1][0], pixels[1][0]-pixels[0][0]) + max(pixels[0][2]-pixels[1][2], pixels[1][2]-pixels[0][2])
	}
	if plain, masked := paint("plain"), paint("masked"); plain != 0 || masked < 10 {
		t.Errorf("a box changes its middle by %v, and a mask by %v", plain, masked)
	}
	if got := strings.Count(b.download("#one-geojson"), `"mask":"POLYGON`); got != len(tanks.Objects) {
		t.Errorf("%d masks for %d objects", got, len(tanks.Objects))
	}
}

// pixelAt is the colour shown at a place of a square frame that is fitted to the view.
func (b tab) pixelAt(at box.Point, side float32) []float64 {
	return b.evaluate[[]float64](fmt.Sprintf(`{
		const view = $("#view"), span = 0.96 * Math.min(view.width, view.height);
		[...view.getContext("2d").getImageData(view.width / 2 + %v * span, view.height / 2 + %v * span, 1, 1).data]
	}`, at.X/side-0.5, at.Y/side-0.5))
}
