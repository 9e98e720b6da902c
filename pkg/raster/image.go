// Package raster turns image files and camera buffers into pixels.
package raster

// Image is 8-bit RGB. Pixel (x, y) starts at Pix[y*Stride+3*x].
type Image struct {
	Pix           []byte
	Width, Height int
	Stride        int
}

// New returns a black image.
func New(width, height int) *Image {
	return &Image{Pix: make([]byte, 3*width*height), Width: width, Height: height, Stride: 3 * width}
}
