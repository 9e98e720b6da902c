package dataset

import (
	"maps"
	"path/filepath"
	"strings"
	"testing"
)

func TestLayouts(t *testing.T) {
	const names = "names: [plane, ship]\n"
	for name, c := range map[string]struct {
		files        []string // Each label file holds one ship.
		more         map[string]string
		given, split string
		want         string // The images, or part of the error.
	}{
		"side by side": {[]string{"1.xml", "1.jpg", "1.jpg.aux.xml"}, nil, ".", "train", "1.jpg"},
		"one file":     {[]string{"labelTxt/1.dota", "labelTxt/2.dota", "images/1.png", "images/2.png"}, nil, "labelTxt/2.txt", "", "images/2.png"},
		"in an archive's folder": {
			[]string{"VOC2007/Annotations/1.xml", "VOC2007/JPEGImages/1.jpg"}, nil, ".", "", "VOC2007/JPEGImages/1.jpg",
		},
		"VOC lists": {
			[]string{"Annotations/1.xml", "Annotations/2.xml", "JPEGImages/1.jpg", "JPEGImages/2.jpg"},
			map[string]string{"ImageSets/Main/train.txt": "1\n", "ImageSets/Main/val.txt": "2\r\n"}, ".", "val", "JPEGImages/2.jpg",
		},
		"no such list": {
			[]string{"Annotations/1.xml", "JPEGImages/1.jpg"}, map[string]string{"ImageSets/Main/train.txt": "1\n"}, ".", "val", `no "val" split`,
		},
		"DIOR": {
			[]string{"Annotations/Oriented Bounding Boxes/1.xml", "Annotations/Oriented Bounding Boxes/2.xml", "JPEGImages-test/2.jpg", "JPEGImages-trainval/1.jpg"},
			nil, ".", "", "JPEGImages-trainval/1.jpg JPEGImages-test/2.jpg",
		},
		"two kinds": {[]string{"Annotations/Oriented/1.xml", "Annotations/Horizontal/1.xml"}, nil, ".", "", "2 sets of labels"},
		"KITTI":     {[]string{"training/label_2/1.kitti", "training/image_2/1.png", "testing/image_2/1.png"}, nil, ".", "", "training/image_2/1.png"},
		"splits outside": {
			[]string{"train/labelTxt/1.dota", "train/images/1.png", "valid/labelTxt/1.dota", "valid/images/1.png"}, nil, ".", "val", "valid/images/1.png",
		},
		"splits inside": {
			[]string{"labels/train/1.txt", "labels/val/1.txt", "images/train/1.png", "images/val/1.png", "images/1.png"},
			map[string]string{"obj.names": "plane\nship"}, ".", "val", "images/val/1.png",
		},
		"a split's image is missing": {[]string{"labels/val/1.dota", "images/train/1.png", "images/1.png"}, nil, ".", "val", "name the images' folder"},
		"no split chosen":            {[]string{"train/1.xml", "val/1.xml"}, nil, ".", "", "2 sets of labels"},
		"only another split":         {[]string{"train/1.xml", "train/1.png"}, nil, ".", "val", `no "val" split`},
		"COCO by split": {
			[]string{"val2017/sub/a.png", "val2017/b.png"},
			map[string]string{"annotations/instances_val2017.json": labels, "annotations/instances_train2017.json": ""},
			".", "val", "val2017/sub/a.png val2017/b.png",
		},
		"Roboflow": {
			[]string{"train/images/1.jpg", "train/labels/1.txt", "valid/images/2.jpg", "valid/labels/2.txt", "valid/images/3.jpg"},
			map[string]string{"data.yaml": names + "train: ../train/images\nval: ../valid/images\ntest: ../test/images"},
			".", "val", "valid/images/2.jpg valid/images/3.jpg",
		},
		"Ultralytics, moved": {
			[]string{"images/train/day/1.jpg", "labels/train/day/1.txt", "images/val/1.jpg", "labels/val/1.txt"},
			map[string]string{"ships.yml": "path: C:\\sets\\ships\ntrain: images\\train\nval: images/val\ntest:\nnames:\n  1: ship\n  0: no\n"},
			"ships.yml", "train", "images/train/day/1.jpg",
		},
		"a list of images": {
			[]string{"images/1.jpg", "labels/1.txt", "images/2.jpg", "labels/2.txt"},
			map[string]string{"data.yaml": names + "nc: '2'\ntrain: [train.txt]", "train.txt": "./images/2.jpg\r\n"}, ".", "", "images/2.jpg",
		},
		"a project's splits": {
			[]string{"a/1.jpg", "b/1.jpg"}, map[string]string{"data.yaml": names + "train: a\nval: b"}, ".", "", "name the one to read",
		},
		"a project without labels": {[]string{"a/1.jpg"}, map[string]string{"data.yaml": names + "train: a"}, ".", "", "none of the 1 images"},
		"a wrong count":            {nil, map[string]string{"data.yaml": names + "nc: 3"}, ".", "", `"nc" is "3"`},
		"key points":               {nil, map[string]string{"data.yaml": names + "kpt_shape: [4, 2]"}, ".", "", "key points"},
		"no names":                 {[]string{"1.txt", "1.jpg"}, nil, ".", "", "put a classes.txt"},
		"a gap in the names":       {[]string{"1.txt", "1.jpg"}, map[string]string{"classes.txt": "a\n\nb"}, ".", "", "line 2 is blank"},
		"rival names": {
			[]string{"1.txt", "1.jpg"}, map[string]string{"classes.txt": "ship\nplane", "data.yaml": names}, ".", "", "name the classes differently",
		},
		"rival images":     {[]string{"1.dota", "1.jpg", "1.png"}, nil, ".", "", "could be the labels of"},
		"a stated image":   {[]string{"old.xml", "old.jpg", "old.png"}, nil, ".", "", "old.jpg"},
		"a full name":      {[]string{"1.png.dota", "1.jpg", "1.png"}, nil, ".", "", "1.png"},
		"rival labels":     {[]string{"1.dota", "1.xml", "1.jpg"}, nil, ".", "", "both labels for one image"},
		"mixed formats":    {[]string{"1.dota", "2.kitti"}, nil, ".", "", "holds KITTI labels, but"},
		"a missing image":  {[]string{"labels/1.dota", "labels/2.dota", "images/1.jpg"}, nil, ".", "", "2.txt: "},
		"only images":      {[]string{"1.jpg"}, nil, ".", "", "holds no labels"},
		"only empty files": {[]string{"1.jpg"}, map[string]string{"1.txt": ""}, ".", "", "no object"},
	} {
		files := map[string]string{}
		for _, file := range c.files {
			content := map[string]string{".xml": vocShip, ".txt": yoloShip, ".dota": dotaShip, ".kitti": kittiShip}[filepath.Ext(file)]
			files[strings.NewReplacer(".dota", ".txt", ".kitti", ".txt").Replace(file)] = content
		}
		maps.Copy(files, c.more)
		t.Run(name, func(t *testing.T) {
			t.Chdir(tree(t, files))
			set, err := LoadSplit(c.given, "", c.split)
			if !strings.HasSuffix(c.want, ".jpg") && !strings.HasSuffix(c.want, ".png") {
				wantError(t, err, c.want)
				return
			}
			check(t, err)
			var got []string
			for _, sample := range set.Samples {
				got = append(got, filepath.ToSlash(sample.Path))
			}
			if strings.Join(got, " ") != c.want || len(set.Samples[0].Objects) == 0 {
				t.Errorf("got %+v", set)
			}
		})
	}
}

func TestFromInsideTheLabelsFolder(t *testing.T) {
	t.Chdir(filepath.Join(tree(t, map[string]string{"labels/val/007.txt": yoloShip, "images/val/007.png": "", "classes.txt": "a\nb"}), "labels", "val"))
	set, err := Load(".", "")
	if err != nil || set.Samples[0].ID != 7 || set.Samples[0].TextID != "" {
		t.Errorf("got %+v, %v", set, err)
	}
}
