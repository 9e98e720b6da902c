package raster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sparsight/sparsight/pkg/raster/band"
)

// ErrBadOptions is wrapped by a refusal of Options, alone or for the image at hand.
var ErrBadOptions = errors.New("bad image options")

// Options says how to make a picture of a file's samples. The zero value suits most files.
type Options struct {
	// Bands is the red, green and blue bands, or one grey band, counted from 1 as in GDAL. If it is empty, the bands
	// that the file names so are used, or else the first three, or else the first.
	Bands []int
	// Stretch, if set, is used in place of one chosen from the samples.
	Stretch *Stretch
	// Threads is the most that decompress TIFF at once; 0 means every core.
	Threads int
	// Context, if set, can cancel the pass that chooses the stretch.
	Context context.Context
}

// Validate refuses options that suit no image.
func (o Options) Validate() error {
	if n := len(o.Bands); n == 2 || n > 3 || n > 0 && slices.Min(o.Bands) < 1 {
		return fmt.Errorf("%w: the bands are %d; give three for red, green and blue, or one for grey, counting from 1", ErrBadOptions, o.Bands)
	}
	if s := o.Stretch; s != nil && !(s.Low < s.High && (s.High-s.Low)*0 == 0 && s.Gamma >= 0.01 && s.Gamma <= 100) {
		return fmt.Errorf("%w: the stretch %+v needs a low below its high, and a gamma from 0.01 to 100", ErrBadOptions, *s)
	}
	return nil
}

// choose makes the asked-for bands the layout's colours.
func (o Options) choose(l *band.Layout) error {
	if len(o.Bands) == 0 {
		return nil
	}
	if highest := slices.Max(o.Bands); highest > l.Bands {
		return fmt.Errorf("%w: band %d was asked for, and the image has %d", ErrBadOptions, highest, l.Bands)
	}
	l.Colour = nil
	for _, number := range o.Bands {
		l.Colour = append(l.Colour, number-1)
		if slices.Contains(l.Alpha, number-1) { // Writers often mark a fourth band as alpha when it is infrared.
			l.Alpha = nil
		}
	}
	return nil
}
