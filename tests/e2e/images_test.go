package e2e

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"math"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sparsight/sparsight/pkg/box"
	"github.com/sparsight/sparsight/pkg/scene"
)

func (d detection) box() box.Box {
	return box.Box{X0: d.Box[0], Y0: d.Box[1], X1: d.Box[2], Y1: d.Box[3]}
}

func TestOnePictureInFourFormatsGivesTheSameDetections(t *testing.T) {
	u := newUser(t)
	rotated, picture := u.rotatedJPEG(scene.Draw(100, 640, 480).Image)
	plain, err := picture.PNG()
	u.must(err)
	u.write("in/0.png", plain)
	u.write("in/1.tif", tiledTIFF(picture, false, nil))
	u.write("in/2.jpg", rotated)
	u.write("in/3.tif", tiledTIFF(picture, true, nil))
	lines, _ := u.cli(0, "detect", "in", "--format", "json")
	local := u.results(lines, 4)
	want, deep := local[0].Detections, local[3].Detections
	if len(want) == 0 || !slices.Equal(local[1].Detections, want) || !slices.Equal(local[2].Detections, want) {
		t.Errorf("the 8-bit files gave\n%s", lines)
	}
	// A box near the minimum score may come or go.
	for _, pair := range [][2][]detection{{want, deep}, {deep, want}} {
		for _, d := range pair[0] {
			if d.Score > 0.45 && !slices.ContainsFunc(pair[1], func(e detection) bool {
				return e.Class == d.Class && box.IoU(d.box(), e.box()) > 0.85 && math.Abs(float64(d.Score-e.Score)) < 0.15
			}) {
				t.Errorf("at 8 and 12 bits, %v has no match in %v", d, pair[1])
			}
		}
	}

	encoder, detector := u.serveBoth("--watch", "in", "--watch-settle", "50ms")
	watch := u.watch(detector, "--from", "start", "--count", "5")
	u.cli(0, "send", "--encoder", encoder.Address, "in/3.tif", "--bands", "1,2,3")
	lines, _ = watch.exits(0)
	for _, r := range u.results(lines, 5) {
		if !slices.Equal(r.Detections, local[r.Name[0]-'0'].Detections) {
			t.Errorf("through the services, %s gave %v", r.Name, r.Detections)
		}
	}

	u.cli(0, "encode", "in/3.tif", "-o", "deep", "--bands", "4,2,1")
	described, _ := u.cli(0, "inspect", "deep", "--format", "json")
	u.contains(described, `"stretch":{"low":0,"high":4095,"gamma":1}`, `"nodata_share":0,`)
	_, stderr := u.cli(1, "detect", "in/0.png", "--bands", "5")
	u.contains(stderr, "in/0.png", "band 5")
}

func TestGDALFindsTheGeoJSONsBoxesWhereItPutsTheirPixels(t *testing.T) {
	ogrinfo, err := exec.LookPath("ogrinfo")
	if err != nil {
		t.Skip("GDAL's ogrinfo and gdaltransform are not on the PATH")
	}
	u := newUser(t)
	picture := u.drawScenes(1)[0].Image
	for name, place := range map[string]tags{
		"4326": geoTags(4326, -122.4, 37.6, 5e-6), "3857": geoTags(3857, 1.5e6, 6.9e6, 0.6), "utm": geoTags(32756, 334000, 6243000, 0.5),
	} {
		u.write(name+".tif", tiledTIFF(picture, false, place))
		document, _ := u.cli(0, "detect", name+".tif", "--format", "geojson")
		u.write(name+".geojson", []byte(document))
		listing, _ := u.start(ogrinfo, "-json", "-features", name+".geojson").exits(0)
		var opened struct {
			Layers [1]struct {
				Features []struct {
					Properties struct{ X0, Y0, X1, Y1 float64 }
					Geometry   struct{ Coordinates [1][5][2]float64 }
				}
			}
		}
		u.must(json.Unmarshal([]byte(listing), &opened))
		features := opened.Layers[0].Features
		var pixels strings.Builder
		for _, f := range features {
			fmt.Fprintf(&pixels, "%[1]v %[2]v\n%[1]v %[4]v\n%[3]v %[4]v\n%[3]v %[2]v\n", f.Properties.X0, f.Properties.Y0, f.Properties.X1, f.Properties.Y1)
		}
		transform := exec.CommandContext(t.Context(), "gdaltransform", "-t_srs", "EPSG:4326", "-output_xy", filepath.Join(u.dir, name+".tif"))
		transform.Stdin = strings.NewReader(pixels.String())
		output, err := transform.Output()
		u.must(err)
		corners, worst := strings.NewReader(string(output)), 0.0
		for _, f := range features {
			for _, got := range f.Geometry.Coordinates[0][:4] {
				var lon, lat float64
				_, err := fmt.Fscan(corners, &lon, &lat)
				u.must(err)
				worst = max(worst, 111320*math.Hypot(got[0]-lon, got[1]-lat))
			}
		}
		if t.Logf("%s: %d boxes, within %.2g m", name, len(features), worst); len(features) == 0 || worst > 0.01 {
			t.Fail()
		}
	}
}

func TestAPosePlacesAPhotographAndWatchKeepsToAnArea(t *testing.T) {
	u := newUser(t)
	u.write("map.tif", tiledTIFF(u.drawScenes(1)[0].Image, false, geoTags(4326, 10, 50, 5e-6)))
	u.write("other.tif", tiledTIFF(scene.Draw(0, 64, 64).Image, false, geoTags(27700, 4e5, 3e5, 1)))
	document, stderr := u.cli(1, "detect", "scenes", "other.tif", "map.tif", "--format", "geojson")
	u.namesEach(stderr, map[string]string{"scenes/0.png": "neither a georeference nor", "other.tif": "27700"})
	if u.contains(document, `"estimated":false`); !json.Valid([]byte(document)) {
		t.Errorf("got %s", document)
	}

	pose := strings.Fields("--camera-position -70.5,-33.4 --camera-height 100 --camera-yaw -10 --camera-fov 60 --camera-pitch -90")
	_, stderr = u.cli(2, append([]string{"detect", "scenes"}, pose[:8]...)...)
	u.contains(stderr, "--camera-pitch")
	lines, _ := u.cli(0, append([]string{"detect", "map.tif", "--format", "json"}, pose...)...)
	want := u.results(lines, 1)[0].Detections
	for _, d := range want {
		// The picture spans 115 m.
		if !d.Estimated || math.Hypot(d.Longitude+70.5, d.Latitude+33.4) > 0.001 {
			t.Errorf("got %+v", d)
		}
	}

	encoder, detector := u.serveBoth()
	watch := u.watch(detector, "--count", "2", "--format", "csv", "--area", "-71,-34,-70,-33")
	u.cli(0, "send", "--encoder", encoder.Address, "map.tif")
	u.cli(0, append([]string{"send", "--encoder", encoder.Address, "scenes"}, pose...)...)
	table, _ := watch.exits(0)
	rows, err := csv.NewReader(strings.NewReader(table)).ReadAll()
	if u.must(err); len(want) == 0 || len(rows) != 1+len(want) || rows[1][0] != "0" || rows[1][7] != fmt.Sprint(want[0].Longitude) {
		t.Errorf("watch printed\n%swant %v", table, want)
	}
}

func TestEvalAndCOCOResultsUseTheLabelsOwnNames(t *testing.T) {
	u := newUser(t)
	var labels strings.Builder
	for _, o := range u.drawScenes(2)[0].Objects {
		b := o.Box
		fmt.Fprintln(&labels, o.Class, (b.X0+b.X1)/2/sceneSide, (b.Y0+b.Y1)/2/sceneSide, (b.X1-b.X0)/sceneSide, (b.Y1-b.Y0)/sceneSide)
	}
	u.write("yolo/classes.txt", []byte(strings.Join(scene.Classes, "\n")+"\nodd\u202ename\n"))
	for _, name := range []string{"train/a", "val/b", "val/unlabelled"} {
		u.write("yolo/images/"+name+".png", u.read("scenes/0.png"))
	}
	u.write("yolo/labels/train/a.txt", []byte("0 0.5 0.5 0.1 0.1"))
	u.write("yolo/labels/val/b.txt", []byte(labels.String()))
	table, stderr := u.cli(0, "eval", "--data", "yolo")
	u.contains(stderr, "read YOLO labels from", "val: 1 image", "left out")
	u.contains(table, `odd\u202ename`)
	_, stderr = u.cli(0, "eval", "--data", "yolo", "--split", "train")
	u.contains(stderr, "train: 1 image, 1 object\n")

	u.write("coco.json", []byte(`{"images": [{"id": 417, "file_name": "0.jpg", "width": 512, "height": 512}],
		"annotations": [], "categories": [{"id": 90, "name": "Airplane"}]}`))
	results, stderr := u.cli(1, "detect", "scenes", "--format", "coco", "--data", "coco.json")
	u.contains(results, `[{"image_id":417,"category_id":90,"bbox":[`)
	u.contains(stderr, "scenes/1.png: it has no id", "left out: ")
}
