package raster

import (
	"image"
	"slices"
	"testing"
)

func TestInfillOfACropLeavesItsSourceAlone(t *testing.T) {
	img := New(6, 2)
	for i := range img.Pix {
		img.Pix[i] = byte(i)
	}
	before := slices.Clone(img.Pix)
	if _, err := Crop(img, image.Rect(1, 1, 7, 2)); err == nil {
		t.Error("cropped past the edge")
	}
	part, err := Crop(img, image.Rect(1, 1, 6, 2))
	if err != nil {
		t.Fatal(err)
	}
	var w Window
	if err := part.Read(&w, image.Rect(1, 0, 5, 1)); err != nil {
		t.Fatal(err)
	}
	w.Missing = []bool{false, false, true, true}
	w.Own()
	some, all := w.Infill(image.Rect(0, 0, 4, 4)), w.Infill(image.Rect(4, 0, 8, 4))
	want := []byte{24, 25, 26, 27, 28, 29, 26, 27, 28, MissingGrey, MissingGrey, MissingGrey}
	if some < 0.33 || some > 0.34 || all != 1 || !slices.Equal(w.Image.Row(0), want) || !slices.Equal(img.Pix, before) {
		t.Errorf("got %v, with %v and %v missing, from %v", w.Image.Row(0), some, all, img.Pix)
	}
}
