package browser

import (
	"encoding/base64"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"image"
	"image/png"
	"math"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"golang.org/x/image/draw"
	"golang.org/x/image/math/f64"

	"github.com/sparsight/sparsight/pkg/scene"
	"github.com/sparsight/sparsight/pkg/wire"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
	"github.com/sparsight/sparsight/services/encoder"
)

func grid() *sparsightv1.Georeference {
	return &sparsightv1.Georeference{Epsg: 4326, Transform: []float64{4, 1e-5, 0, 52, 0, -1e-5}}
}

// download returns the file that a button saves.
func (b tab) download(button string) string {
	b.evaluate[bool](`window.saved = null; URL.createObjectURL = (blob) => { saved = blob; return "#" }; HTMLAnchorElement.prototype.click = () => {}; true`)
	b.click(button)
	b.await("saved")
	return b.evaluate[string]("saved.text()")
}

func TestFramesArriveAndCanBeFilteredAndDownloaded(t *testing.T) {
	const markup, formula = `<img src=x onerror="faults.push(1)">`, "=1+1"
	s := newSite(t, nil)
	b := s.open()
	one, two := s.newDrone("drone-1", s.address), s.newDrone("<b>two</b>", s.address)
	tanks, port, airfield := scene.Draw(1, 384, 384), scene.Draw(3, 512, 384), scene.Draw(4, 1100, 800)
	two.send(markup, tanks, nil)
	b.await(`$("#name").textContent === %q && $("#one-geojson").disabled`, markup)
	b.click("#all-geojson")
	b.await(`$("#alert").innerText.includes("cannot be placed")`)
	one.send(formula, port, grid())
	info := one.send("airfield.tif", airfield, grid())
	b.await(`$("#name").textContent === "airfield.tif" && all("#frames li").length === 3 && all("#objects li").length === %d`, len(airfield.Objects))
	b.await(`$("#frames li").innerText.includes("%.1f kB")`, math.Round(float64(info.GetSizeBytes())/100)/10)
	if b.evaluate[bool](`all("img").length !== 1 || all("b").some((e) => e.textContent === "two")`) {
		t.Error("a name became markup")
	}
	b.evaluate[bool](`$("#alert").hidden = true`)
	b.screenshot("live")

	rows, err := csv.NewReader(strings.NewReader(b.download("#all-csv"))).ReadAll()
	s.must(err)
	if len(rows) != 1+len(tanks.Objects)+len(port.Objects)+len(airfield.Objects) || rows[1][0] != markup || rows[1+len(tanks.Objects)][0] != "'"+formula {
		t.Errorf("the CSV file is %q", rows)
	}
	var collection struct {
		Features []struct {
			Geometry struct{ Coordinates [][][2]float64 }
		}
	}
	s.must(json.Unmarshal([]byte(b.download("#one-geojson")), &collection))
	first := airfield.Objects[0].Rectangle()
	start := first.Corners()[0]
	if len(collection.Features) != len(airfield.Objects) {
		t.Fatalf("the GeoJSON file is %v", collection)
	}
	if corner := collection.Features[0].Geometry.Coordinates[0][0]; math.Hypot(corner[0]-4-1e-5*float64(start.X), corner[1]-52+1e-5*float64(start.Y)) > 1e-8 {
		t.Errorf("the box %v has a corner at %v", first, corner)
	}

	// The frame is fitted to the view. A click on an object picks it, wherever the keys have moved it.
	b.click("#fit")
	view := b.evaluate[[]float64](`{ $("#view").focus(); const r = $("#view").getBoundingClientRect(); [r.x, r.y, r.width, r.height] }`)
	scale := 0.96 * min(view[2]/1100, view[3]/800)
	b.do(chromedp.KeyEvent("-"))
	scale /= 1.5
	b.await(`$("#zoom").textContent === "%.0f%%"`, 100*scale)
	x, y := view[0]+view[2]/2+scale*(float64(first.Centre.X)-550), view[1]+view[3]/2+scale*(float64(first.Centre.Y)-400)
	b.do(chromedp.MouseEvent("mousePressed", x, y, chromedp.ButtonLeft), chromedp.MouseEvent("mouseMoved", x+90, y+40, chromedp.ButtonLeft),
		chromedp.MouseEvent("mouseReleased", x+90, y+40, chromedp.ButtonLeft), chromedp.MouseClickXY(x+90, y+40))
	b.await(`$("#objects button").ariaCurrent === "true" && $("#chosen-facts").innerText.includes("°N")`)
	b.await(`$("#chosen-facts").innerText.includes("%.0f × %.0f")`, max(first.Length, first.Width), min(first.Length, first.Width))

	b.choose("#score", "0.7")
	b.await(`all("#objects li").length === %d`, (len(airfield.Objects)+1)/2)
	b.click("#hits")
	b.click("#classes button:nth-child(2)")
	b.await(`all("#objects li").length === 0 && all("#frames b").map((e) => e.textContent).join() === %q`, formula)
	b.click("#classes button:nth-child(2)")
	b.choose("#source", "<b>two</b>")
	b.await(`all("#frames b").map((e) => e.textContent).join() === %q`, markup)

	// History outlasts a restart, and comes a part at a time.
	s.stop()
	b.await(`$("#link").textContent.includes("No answer")`)
	s.start()
	b.click("#hits")
	blank := scene.Draw(0, 32, 32)
	for i := range 55 {
		two.send(fmt.Sprint("small-", i), blank, nil)
	}
	b.await(`$("#frames b").textContent === "small-54"`)
	b.choose("#source", "")
	b.await(`all("#frames li").length === 50 && !$("#older").hidden`)
	b.evaluate[bool](`$("#older").scrollIntoView(); true`)
	b.click("#older")
	b.await(`all("#frames li").length === 58 && $("#older").hidden`)
	b.evaluate[bool](`$("#frames li:last-child").scrollIntoView(); true`)
	b.click("#frames li:last-child button")
	b.await(`$("#name").textContent === %q && $("#notice").hidden`, markup)
}

// likeness is the PSNR between the middle of what the page shows, zoomed to a closer look at area, and the original.
func (b tab) likeness(original image.Image, area image.Rectangle) float64 {
	b.settle()
	shown, err := png.Decode(base64.NewDecoder(base64.StdEncoding, strings.NewReader(b.evaluate[string](`$("#view").toDataURL().split(",")[1]`))))
	b.must(err)
	size := shown.Bounds().Size()
	scale := min(8, 0.7*min(float64(size.X)/float64(area.Dx()), float64(size.Y)/float64(area.Dy())))
	left, top := (float64(size.X)-scale*float64(area.Min.X+area.Max.X))/2, (float64(size.Y)-scale*float64(area.Min.Y+area.Max.Y))/2
	want := image.NewRGBA(shown.Bounds())
	draw.BiLinear.Transform(want, f64.Aff3{scale, 0, left, 0, scale, top}, original, area, draw.Src, nil)
	inner := area.Inset(4)
	var squares, count float64
	for y := int(top + scale*float64(inner.Min.Y)); y < int(top+scale*float64(inner.Max.Y)); y++ {
		for x := int(left + scale*float64(inner.Min.X)); x < int(left+scale*float64(inner.Max.X)); x++ {
			_, green, _, _ := shown.At(x, y).RGBA()
			difference := float64(green>>8) - float64(want.RGBAAt(x, y).G)
			squares, count = squares+difference*difference, count+1
		}
	}
	return 10 * math.Log10(255*255*count/squares)
}

func TestACloserLookArrivesSharperAfterAnOutage(t *testing.T) {
	s := newSite(t, nil)
	b, radio := s.open(), s.newLink()
	const backlog = 12
	d := s.newDrone("drone-1", radio.address, func(c *encoder.Config) { c.OriginalsBytes, c.Spool.Frames = 1<<25, backlog })
	port := scene.Draw(7, 900, 700)
	d.send("port.tif", port, grid())
	b.await(`$("#name").textContent === "port.tif"`)

	radio.set(true)
	b.click("#objects button")
	b.click("#closer")
	b.await(`$("#looks").innerText.includes("Waiting")`)
	b.screenshot("waiting")
	region, err := wire.LookRegion(port.Objects[0].Box)
	s.must(err)
	area := wire.Rectangle(region).Intersect(image.Rect(0, 0, 900, 700))
	b.click("#boxes")
	before := b.likeness(port.Image.RGBA(), area)

	// Both ends restart, and the spool fills.
	s.stop()
	s.start()
	d.stop()
	d.start()
	small := scene.Draw(2, 256, 256)
	for i := range backlog {
		d.send(fmt.Sprint("backlog-", i), small, nil)
	}
	radio.set(false)
	b.await(`$("#looks").innerText.includes("Arrived")`)
	after := b.likeness(port.Image.RGBA(), area)
	b.click("#boxes")
	b.screenshot("closer")
	if t.Logf("PSNR on the screen: %.1f dB before, and %.1f dB after; %s", before, after, b.evaluate[string](`$("#looks").innerText`)); after < before+5 {
		t.Error("the closer look is not clearly sharper")
	}
	b.await(`$("#frames b").textContent === "backlog-%d" && all("#frames li").length === %d`, backlog-1, 1+backlog)

	for originals, reason := range map[int64]string{1: "does not have the original", 0: "keeps no originals"} {
		d.stop()
		d.config.OriginalsBytes = originals
		d.start()
		b.click("#objects li:nth-child(2) button")
		b.click("#closer")
		b.await(`$("#looks").innerText.includes(%q)`, reason)
	}
}

func TestALabelIsShownWithoutACount(t *testing.T) {
	s := newSite(t, nil)
	b := s.open()
	s.newDrone("drone", s.address).send("ground", scene.Scene{Image: scene.Draw(1, 256, 256).Image}, nil)
	b.await(`$("#found").textContent === "Label" && $("#frames .tag").textContent === %q && $("#objects li").innerText.includes("0.80")`, scene.Classes[0])
	b.screenshot("label")
}
