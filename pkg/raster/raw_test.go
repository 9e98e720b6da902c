package raster

import (
	"bytes"
	"errors"
	"math"
	"testing"
)

func TestFromRaw(t *testing.T) {
	colour := []byte{1, 2, 3, 4, 5, 6}
	for _, c := range []struct {
		format    PixelFormat
		stride    int
		pix, want []byte
	}{
		{FormatRGB, 0, colour, colour},
		{FormatRGB, 5, []byte{1, 2, 3, 9, 9, 4, 5, 6}, colour},
		{FormatBGR, 4, []byte{3, 2, 1, 9, 6, 5, 4, 9}, colour},
		{FormatRGBA, 0, []byte{1, 2, 3, 0, 4, 5, 6, 255}, colour},
		{FormatBGRA, 5, []byte{3, 2, 1, 0, 9, 6, 5, 4, 0}, colour},
		{FormatGray, 2, []byte{7, 9, 8}, []byte{7, 7, 7, 8, 8, 8}},
	} {
		img, err := FromRaw(c.pix, 1, 2, c.stride, c.format)
		check(t, err)
		if shared := &img.Pix[0] == &c.pix[0]; shared != (c.format == FormatRGB) {
			t.Errorf("format %d: shared is %v", c.format, shared)
		}
		file, err := img.PNG()
		check(t, err)
		back, err := Decode(file)
		check(t, err)
		if !bytes.Equal(back.Pix, c.want) {
			t.Errorf("format %d: got %v", c.format, back.Pix)
		}
	}
}

func TestFromRawRefuses(t *testing.T) {
	for name, c := range map[string]struct {
		bytes, width, height, stride int
		format                       PixelFormat
		want                         error
	}{
		"a byte short":      {47, 4, 4, 0, FormatRGB, ErrMalformed},
		"a byte long":       {49, 4, 4, 0, FormatRGB, ErrMalformed},
		"RGBA called RGB":   {64, 4, 4, 0, FormatRGB, ErrMalformed},
		"no pixels":         {0, 4, 1, 0, FormatGray, ErrMalformed},
		"short stride":      {48, 4, 4, 11, FormatRGB, ErrMalformed},
		"negative stride":   {48, 4, 4, -12, FormatRGB, ErrMalformed},
		"stride overflows":  {48, 4, 5, math.MaxInt/2 + 1, FormatRGB, ErrMalformed},
		"no width":          {48, 0, 4, 0, FormatRGB, ErrMalformed},
		"huge":              {48, 60000, 60000, 0, FormatBGR, ErrTooLarge},
		"an unknown format": {48, 4, 4, 0, 99, ErrUnsupported},
	} {
		if _, err := FromRaw(make([]byte, c.bytes), c.width, c.height, c.stride, c.format); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
