package raster

import (
	"image"
	"slices"
)

// Crop returns the Source of a rectangle inside s. Closing it leaves s open.
func Crop(s Source, r image.Rectangle) (Source, error) {
	if err := checkWindow(r, s.Size()); err != nil {
		return nil, err
	}
	return cropped{s, r}, nil
}

type cropped struct {
	whole Source
	part  image.Rectangle
}

func (c cropped) Size() image.Point { return c.part.Size() }

func (c cropped) Metadata() Metadata { return c.whole.Metadata().Crop(c.whole.Size(), c.part) }

func (c cropped) Read(dst *Window, r image.Rectangle) error {
	if err := checkWindow(r, c.Size()); err != nil {
		return err
	}
	err := c.whole.Read(dst, r.Add(c.part.Min))
	dst.Bounds = r
	return err
}

func (cropped) Close() error { return nil }

// Own copies the pixels if they are the source's, so that they may be written to.
func (w *Window) Own() {
	if len(w.owned) > 0 && &w.owned[0] == &w.Image.Pix[0] {
		return
	}
	shared := w.Image
	w.owned = resized(w.owned, 3*shared.Width*shared.Height)
	w.Image.Pix, w.Image.Stride = w.owned, 3*shared.Width
	for y := range shared.Height {
		copy(w.Image.Row(y), shared.Row(y))
	}
}

// Infill gives the missing pixels within r the mean colour of the others there, or else MissingGrey, and returns
// their share. r is in the source's coordinates and overlaps the window, which has a mask and owns its pixels.
func (w *Window) Infill(r image.Rectangle) float64 {
	r = r.Intersect(w.Bounds).Sub(w.Bounds.Min)
	row := func(y int) ([]bool, []byte) {
		return w.Missing[y*w.Image.Width:][r.Min.X:r.Max.X], w.Image.Row(y)[3*r.Min.X:]
	}
	top := r.Min.Y
	for ; top < r.Max.Y; top++ {
		if missing, _ := row(top); slices.Contains(missing, true) {
			break
		}
	}
	if top == r.Max.Y {
		return 0
	}
	var red, green, blue, present int
	for y := r.Min.Y; y < r.Max.Y; y++ {
		missing, pixels := row(y)
		for x, absent := range missing {
			if !absent {
				red, green, blue, present = red+int(pixels[3*x]), green+int(pixels[3*x+1]), blue+int(pixels[3*x+2]), present+1
			}
		}
	}
	mean := [3]byte{MissingGrey, MissingGrey, MissingGrey}
	if present > 0 {
		mean = [3]byte{byte((red + present/2) / present), byte((green + present/2) / present), byte((blue + present/2) / present)}
	}
	for y := top; y < r.Max.Y; y++ {
		missing, pixels := row(y)
		for x, absent := range missing {
			if absent {
				*(*[3]byte)(pixels[3*x:]) = mean
			}
		}
	}
	return 1 - float64(present)/float64(r.Dx()*r.Dy())
}
