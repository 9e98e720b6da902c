package raster

import "github.com/sparsight/sparsight/pkg/raster/band"

func isTurned(orientation int) bool { return 2 <= orientation && orientation <= 8 }

// upright returns the picture as a viewer shows it, given an EXIF orientation that is turned.
func upright(src *band.Grid, orientation int) *band.Grid {
	// The result's pixel (x, y) starts at src.Pix[origin + x*right + y*down].
	out, size := *src, src.Step
	origin, right, down := 0, size, src.Stride
	if orientation >= 5 {
		out.Width, out.Height, right, down = out.Height, out.Width, down, right
	}
	switch orientation {
	case 2, 3, 6, 7:
		origin, right = origin+(out.Width-1)*right, -right
	}
	switch orientation {
	case 3, 4, 7, 8:
		origin, down = origin+(out.Height-1)*down, -down
	}
	out.Pix, out.Stride = make([]byte, size*out.Width*out.Height), size*out.Width
	const strip = 64 // Columns at a time, so that a quarter turn reads from cache.
	for x0 := 0; x0 < out.Width; x0 += strip {
		for y := range out.Height {
			dst := out.Pix[y*out.Stride:][size*x0 : size*min(x0+strip, out.Width)]
			for i := origin + x0*right + y*down; len(dst) > 0; i, dst = i+right, dst[size:] {
				if size == 3 {
					*(*[3]byte)(dst) = [3]byte(src.Pix[i:])
				} else {
					copy(dst[:size], src.Pix[i:])
				}
			}
		}
	}
	return &out
}
