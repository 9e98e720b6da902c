package dataset

import (
	"fmt"
	"math"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/unicode"

	"github.com/sparsight/sparsight/pkg/box"
	"github.com/sparsight/sparsight/pkg/raster"
)

// tree writes files, given as names and contents. A name that ends in an image's extension gets a 40×30 picture.
func tree(t *testing.T, files map[string]string) string {
	root := filepath.Join(t.TempDir(), "a", "set")
	picture, err := raster.New(40, 30).PNG()
	check(t, err)
	for name, content := range files {
		if raster.IsImagePath(name) {
			content = string(picture)
		}
		write(t, filepath.Join(root, name), content)
	}
	return root
}

const (
	vocStart   = "<?xml version=\"1.0\"?>\n<annotation>\n<filename>old.jpg</filename><size><width>40</width><height>30</height></size>\n"
	vocBox     = "<bndbox><xmin>10</xmin><ymin>6</ymin>\n<xmax>30.0</xmax><ymax>12</ymax></bndbox>"
	vocShip    = vocStart + "<object><name>ship</name>" + vocBox + "</object>\n</annotation>\n"
	yoloShip   = "1 0.5 0.3 0.5 0.2\n"
	dotaShip   = "imagesource:GoogleEarth\ngsd:null\n10 9 20 6 30 9 20 12 ship 0\n"
	kittiShip  = "ship 0.00 0 -1.57 10 6 30 12 2.85 2.63 12.34 0.47 1.49 69.44 -1.56\n"
	fair1mShip = `<annotation><source><filename>a.tif</filename></source><objects><object><coordinate>pixel</coordinate>
<possibleresult><name>ship</name></possibleresult><points><point>10,9</point><point>20.000000,6.000000</point>
<point>30,9</point><point>20,12</point><point>10,9</point></points></object></objects></annotation>`
)

type example struct {
	format    Format
	extension string
	text      string
	outline   []box.Point
}

// examples all label one ship, from (10, 6) to (30, 12).
func examples() []example {
	diamond := []box.Point{{X: 10, Y: 9}, {X: 20, Y: 6}, {X: 30, Y: 9}, {X: 20, Y: 12}}
	// A box 4 long and 2 wide whose length points along (0.8, 0.6).
	turned := []box.Point{{X: 19, Y: 7}, {X: 22.2, Y: 9.4}, {X: 21, Y: 11}, {X: 17.8, Y: 8.6}}
	angle := fmt.Sprint(math.Atan2(3, 4))
	object := func(shape string) string {
		return vocStart + "<object><name>ship</name>" + shape + "</object></annotation>"
	}
	return []example{
		{YOLO, ".txt", yoloShip, nil},
		{YOLO, ".txt", "class,x,y,w,h\n1.0,5e-1,.3,0.5,0.2 # checked\n", nil},
		{YOLO, ".txt", "1 0.25 0.3 0.5 0.2 0.75 0.3 0.5 0.4", diamond},
		{DOTA, ".txt", dotaShip, diamond},
		{DOTA, ".txt", "10.0, 9.0, 20, 6, 30, 9, 20, 12, ship", diamond},
		{KITTI, ".txt", kittiShip, nil},
		{NWPU, ".txt", "( 10,  6),(30, 12),2 \n", nil},
		{VOC, ".xml", vocShip, nil},
		{VOC, ".xml", strings.Replace(vocShip, ">40<", ">0<", 1), nil},
		{VOC, ".xml", object("<part><name>mast</name><bndbox/></part>" + vocBox), nil},
		{VOC, ".xml", object(`<robndbox><x_left_top>10</x_left_top><y_left_top>9</y_left_top><x_right_top>20</x_right_top><y_right_top>6</y_right_top>
<x_right_bottom>30</x_right_bottom><y_right_bottom>9</y_right_bottom><x_left_bottom>20</x_left_bottom><y_left_bottom>12</y_left_bottom></robndbox>`), diamond},
		{VOC, ".xml", object("<polygon><x1>10</x1><y1>9</y1><x2>20</x2><y2>6</y2><x3>30</x3><y3>9</y3><x4>20</x4><y4>12</y4></polygon>"), diamond},
		{VOC, ".xml", object(vocBox + "<robndbox><cx>20</cx><cy>9</cy><w>4</w><h>2</h><angle>" + angle + "</angle></robndbox>"), turned},
		{FAIR1M, ".xml", fair1mShip, diamond},
		{HRSC, ".xml", `<HRSC_Image><HRSC_Objects><HRSC_Object><Class_ID>100000013</Class_ID><box_xmin>10</box_xmin><box_ymin>6</box_ymin>
<box_xmax>30</box_xmax><box_ymax>12</box_ymax><mbox_cx>20</mbox_cx><mbox_cy>9</mbox_cy><mbox_w>4</mbox_w><mbox_h>2</mbox_h>
<mbox_ang>` + angle + `</mbox_ang></HRSC_Object></HRSC_Objects></HRSC_Image>`, turned},
	}
}

func TestEveryFormatHoweverItIsSaved(t *testing.T) {
	for _, c := range examples() {
		utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.Replace(c.text, "?>", ` encoding="UTF-16"?>`, 1))
		check(t, err)
		for _, text := range []string{
			c.text, "\ufeff" + c.text, utf16, strings.ReplaceAll(c.text, "\n", "\r\n"), strings.ReplaceAll(c.text, "\n", "\r"),
			"\n \n" + strings.ReplaceAll(c.text, "\n", " \n\n"), strings.ReplaceAll(c.text, " ", "\t"),
		} {
			set, err := Load(tree(t, map[string]string{
				"labels/a" + strings.ToUpper(c.extension): text, "labels/b" + c.extension: "", "labels/._a" + c.extension: "\x00\x05",
				"images/a.JPG": "", "images/b.tif": "", "images/c.png": "", "classes.txt": "plane\r\nship\r\n\r\n", "README.txt": "Ships.",
			}), "")
			if err != nil {
				t.Fatalf("%q: %v", text, err)
			}
			ship := len(set.Classes) - 1
			if c.format == NWPU {
				ship = 1
			}
			want := []Sample{
				{ID: 1, TextID: "a", Width: 40, Height: 30, Objects: []Object{{Class: ship, Box: box.Box{X0: 10, Y0: 6, X1: 30, Y1: 12}, Outline: c.outline}}},
				{ID: 2, TextID: "b", Width: 40, Height: 30},
			}
			diff := cmp.Diff(want, set.Samples, cmpopts.IgnoreFields(Sample{}, "Path"), cmpopts.EquateApprox(1e-6, 0))
			if diff != "" || set.Format != c.format || set.Classes[ship] != "ship" || len(set.Notes) != 1 {
				t.Errorf("%q: %s, %q, %q\n%s", text, set.Format, set.Classes, set.Notes, diff)
			}
		}
	}
}

func TestADeclaredEncoding(t *testing.T) {
	text, err := simplifiedchinese.GBK.NewEncoder().String(strings.NewReplacer("?>", ` encoding="gb2312"?>`, "ship", "船").Replace(vocShip))
	check(t, err)
	set, err := LoadLabels(tree(t, map[string]string{"a.xml": text}))
	if err != nil || set.Classes[0] != "船" {
		t.Errorf("got %v, %v", set, err)
	}
}

func TestANameHasOneSpelling(t *testing.T) {
	set, err := LoadLabels(tree(t, map[string]string{
		"a.xml": strings.Replace(vocShip, "ship", "petit b\u00e2teau", 1), "b.xml": strings.Replace(vocShip, "ship", " petit\u00a0ba\u0302teau", 1),
	}))
	if err != nil || len(set.Classes) != 1 {
		t.Errorf("got %v, %v", set, err)
	}
}

func TestWhatCountsNeitherWay(t *testing.T) {
	type flags struct {
		Class            int
		Crowd, Difficult bool
	}
	for name, c := range map[string]struct {
		text string
		want []flags
	}{
		"dota.txt": {dotaShip + "1 1 5 1 5 5 1 5 Small Car 1", []flags{{1, false, false}, {0, true, true}}},
		"voc.xml":  {strings.Replace(vocShip, "<name>", "<Difficult>1</Difficult><name>", 1), []flags{{0, true, true}}},
		"kitti.txt": {
			kittiShip + strings.Replace(kittiShip, "ship", "DontCare", 1) + strings.Replace(kittiShip, "ship", "Car", 1),
			[]flags{{1, false, false}, {0, true, false}, {1, true, false}, {0, false, false}},
		},
	} {
		set, err := LoadLabels(filepath.Join(tree(t, map[string]string{name: c.text}), name))
		check(t, err)
		var got []flags
		for _, o := range set.Samples[0].Objects {
			got = append(got, flags{o.Class, o.Crowd, o.Difficult})
		}
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestBadLinesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		yoloShip + "\n1 0.5 0.3 0.5\n":                    "line 3: the line has 4 numbers",
		"1 0.5 0.3 0.5 0.2 0.93":                          "line 1: the line has 6 numbers",
		"1 20 9 20 6":                                     "line 1: the numbers reach from 6 to 20",
		"10 9 20 6 30 9 20 12 1":                          "line 1: the numbers reach",
		"1 0,5 0,3 0,5 0,2":                               `line 1: "0,5" is not a number; write decimals with a point`,
		yoloShip + "2 0.5 0.3 0.5 0.2":                    "line 2: the class is 2, but the names run from 0 to 1",
		"0.5 0.3 0.5 0.2 1":                               "line 1: the class is 0.5",
		"1 0.5 0.3 -0.1 0.2":                              "negative size",
		"1 0.5 NaN 0.5 0.2":                               `line 1: "NaN" is not a number`,
		"ship 0.5 0.3 0.5 0.2\n" + yoloShip:               "line 1: \"ship 0.5 0.3 0.5 0.2\" is not a YOLO",
		yoloShip + "the end":                              "line 2:",
		"Nothing was found here":                          "line 1:",
		yoloShip + kittiShip:                              "line 2: this is a KITTI line among YOLO lines",
		dotaShip + "1 1 5 1 5 5 1 ship 0":                 "line 4:",
		dotaShip + "1 1 5 1 5 5 1 5 ship 7":               `line 4: the difficulty is "7"`,
		dotaShip + "1 1 5 1 5 5 1 5 b\xe2teau":            "line 4: the name",
		".1 .1 .5 .1 .5 .5 .1 .5 ship":                    "not fractions",
		"(10,6),(30,12),11":                               "line 1: the class is 11, but the names run from 1 to 10",
		"(10,6),(30,12),1 (1,1),(2,2),1":                  "line 1:",
		vocShip[:len(vocShip)-20]:                         "line 5: not XML",
		strings.Replace(vocShip, "30.0", "", 1):           `line 5: <xmax>: "" is not a number`,
		strings.Replace(vocShip, "30.0", "3", 1):          "line 4: the box from (10, 6) to (3, 12) has a negative size",
		strings.Replace(vocShip, vocBox, "", 1):           "line 4: the object has no <bndbox>",
		strings.Replace(vocShip, "ship", "", 1):           "line 4: a class has no name",
		strings.Replace(fair1mShip, "pixel", "geodeg", 1): "line 1: the coordinates",
		strings.Replace(fair1mShip, "30,9", "30", 1):      "line 3: <point>",
		"<annotations><image/></annotations>":             "not VOC",
		strings.Repeat("<a>", 99):                         "nested",
	} {
		name := "a.txt"
		if text[0] == '<' {
			name = "a.xml"
		}
		root := tree(t, map[string]string{name: text, "a.png": "", "classes.txt": "plane\nship"})
		_, err := Load(root, "")
		wantError(t, err, filepath.Join(root, name), want)
	}
}

func FuzzSheets(f *testing.F) {
	for _, c := range examples() {
		f.Add([]byte(c.text))
	}
	f.Add([]byte("names: {0: a, 1: b}\ntrain: [x]\nnc: 2"))
	f.Fuzz(func(t *testing.T, text []byte) {
		if p, err := parseProject(text); err == nil && len(p.classes) == 0 {
			t.Error("accepted a project with no class")
		}
		for _, parse := range []func([]byte) (*sheet, error){parseText, parseXML} {
			s, err := parse(text)
			if err != nil {
				continue
			}
			for _, m := range s.marks {
				if b := m.object(0, point{1, 1}).Box; len(m.points) < 2 || m.line < 1 || s.format == "" || !(b.Width() >= 0 && b.Height() >= 0) {
					t.Errorf("accepted %+v", m)
				}
			}
		}
	})
}
