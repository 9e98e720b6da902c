// Package exif reads a photograph's orientation and its camera's pose from EXIF and XMP metadata.
package exif

import (
	"bytes"

	"github.com/sparsight/sparsight/pkg/raster/tiff"
)

const (
	tagOrientation, tagXMP, tagEXIF, tagGPS                      tiff.Tag = 0x112, 700, 0x8769, 0x8825
	tagFocalLength, tagStoredWidth, tagZoom, tagFocalLength35    tiff.Tag = 0x920a, 0xa002, 0xa404, 0xa405
	tagSensorResolution, tagSensorUnit                           tiff.Tag = 0xa20e, 0xa210
	tagLatitudeSide, tagLatitude, tagLongitudeSide, tagLongitude tiff.Tag = 1, 2, 3, 4
	tagGPSStatus                                                 tiff.Tag = 9
)

// Tags is one image's metadata. Like image viewers, it takes what is damaged as absent.
type Tags struct {
	// Orientation, from 2 to 8, is how the stored image must be turned or mirrored. Other values leave it alone.
	Orientation int
	root        *tiff.Directory
	xmp         []byte
}

// Parse reads a JPEG file's EXIF block and XMP packet. Either may be empty.
func Parse(block, xmp []byte) Tags {
	root, err := tiff.First(bytes.NewReader(block), int64(len(block)))
	if err != nil {
		root = &tiff.Directory{}
	}
	return Tags{root.Int(tagOrientation, 0), root, xmp}
}

// FromTIFF reads a TIFF file's metadata. As in GDAL, its pixels are never turned.
func FromTIFF(root *tiff.Directory) Tags { return Tags{root: root, xmp: root.Bytes(tagXMP)} }

// SwapsSides reports whether the upright image's width is the stored one's height.
func (t Tags) SwapsSides() bool { return 5 <= t.Orientation && t.Orientation <= 8 }

// positive returns a tag's value if it is a positive number, and otherwise 0.
func positive(d *tiff.Directory, tag tiff.Tag) float64 {
	if values := d.Floats(tag); len(values) > 0 && values[0] > 0 && values[0] < 1e12 {
		return values[0]
	}
	return 0
}
