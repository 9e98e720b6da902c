package raster

import (
	"bytes"
	"image/png"
	"math/rand/v2"
	"testing"
)

func TestTheStandardDecoderReadsOurPNG(t *testing.T) {
	rng := rand.NewChaCha8([32]byte{})
	for width := 1; width < 200; width += 11 {
		img := &Image{Width: width, Height: 1 + width%7*40, Stride: 3*width + 5}
		img.Pix = make([]byte, img.Stride*img.Height)
		_, _ = rng.Read(img.Pix)
		file, err := img.PNG()
		if err != nil {
			t.Fatal(err)
		}
		back, err := png.Decode(bytes.NewReader(file))
		if err != nil || back.Bounds().Size() != img.Size() || !bytes.Equal(FromImage(back).RGBA().Pix, img.RGBA().Pix) {
			t.Errorf("%v pixels came back changed: %v", img.Size(), err)
		}
	}
	if _, err := New(0, 3).PNG(); err == nil {
		t.Error("an empty image was written")
	}
}
