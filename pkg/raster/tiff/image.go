package tiff

import (
	"cmp"
	"fmt"
	"image"
	"slices"

	"github.com/sparsight/sparsight/pkg/raster/band"
)

// Limits, all checked before any pixel is read.
const (
	maxBands         = 512
	maxRowBytes      = 8 << 20  // Of a strip or tile.
	maxDecodedBytes  = 64 << 30 // Of all strips or tiles.
	maxPicturePixels = 1 << 26  // Of a JPEG or WebP strip or tile, which is decoded whole.
	maxDirectories   = 64       // Searched for a mask.
)

const (
	tagSubfileType, tagWidth, tagHeight, tagBits, tagCompression            Tag = 254, 256, 257, 258, 259
	tagPhotometric, tagFillOrder, tagStripOffsets, tagSamples               Tag = 262, 266, 273, 277
	tagRowsPerStrip, tagStripBytes, tagPlanar, tagPredictor, tagColorMap    Tag = 278, 279, 284, 317, 320
	tagTileWidth, tagTileHeight, tagTileOffsets, tagTileBytes               Tag = 322, 323, 324, 325
	tagExtraSamples, tagSampleFormat, tagJPEGTables, tagGDALInfo, tagNoData Tag = 338, 339, 347, 42112, 42113
	tagDNGVersion                                                           Tag = 50706
)

const subfileReduced, subfileMask = 1, 4

const predictorNone, predictorDifference, predictorFloat = 1, 2, 3

// Image is one picture in a file. It implements band.Scanner, and is not safe for concurrent use.
type Image struct {
	band.Layout
	file *file

	// A block is a strip or a tile. It holds one band if the image is planar, else all.
	block, blocks    image.Point
	blockBands       int
	storedBits       int
	rowBytes         int
	offsets, lengths []uint64

	compression, predictor, photometric int
	jpegTables                          []byte

	cursors cursorPool
}

// Size returns that of the directory's image.
func (d *Directory) Size() image.Point { return image.Pt(d.Int(tagWidth, 0), d.Int(tagHeight, 0)) }

// Image checks the directory's image, and that the file is long enough to hold it.
func (d *Directory) Image(maxPixels int) (*Image, error) {
	size := d.Size()
	m := &Image{
		Width: size.X, Height: size.Y, Bands: d.Int(tagSamples, 1), file: d.file,
		compression: d.Int(tagCompression, compressionNone), predictor: d.Int(tagPredictor, predictorNone),
	}
	if d.Has(tagDNGVersion) || d.Int(tagSubfileType, 0)&subfileReduced != 0 {
		return nil, unsupported("the file's first image is only a preview, as in a camera's raw file; export it as TIFF or JPEG")
	}
	if err := cmp.Or(d.err, band.CheckSize(size.X, size.Y, maxPixels)); err != nil {
		return nil, err
	}
	if err := m.describe(d); err != nil {
		return nil, err
	}
	return m, nil
}

func (m *Image) describe(d *Directory) error {
	for _, step := range []func(*Directory) error{m.readType, m.readCompression, m.readColour, m.readBlocks} {
		// A tag that could not be read explains whatever followed from it.
		if err := step(d); err != nil || d.err != nil {
			return cmp.Or(d.err, err)
		}
	}
	return nil
}

// Mask returns the image, if any, that is 0 where the directory's image is missing (section 7).
func (d *Directory) Mask() (*Image, error) {
	size := d.Size()
	for range maxDirectories {
		if d.next == 0 {
			break
		}
		var err error
		if d, err = d.file.directory(d.next); err != nil {
			return nil, err
		}
		if d.Int(tagSubfileType, 0) == subfileMask && d.Size() == size {
			m, err := d.Image(size.X * size.Y)
			if err != nil {
				return nil, fmt.Errorf("its mask: %w", err)
			}
			return m, nil
		}
	}
	return nil, nil
}

func (m *Image) readType(d *Directory) error {
	const unsigned, signed, float, untyped = 1, 2, 3, 4
	switch {
	case m.Bands == 0:
		return malformed("it has no bands")
	case m.Bands > maxBands:
		return tooLarge("%d bands, and the limit is %d", m.Bands, maxBands)
	case len(slices.Compact(d.uints(tagBits))) > 1 || len(slices.Compact(d.uints(tagSampleFormat))) > 1:
		return unsupported("its bands have different types")
	case d.Int(tagFillOrder, 1) != 1:
		return unsupported("its bits are stored in reverse order")
	}
	format, bits := d.Int(tagSampleFormat, unsigned), d.Int(tagBits, 1)
	if format == untyped {
		format = unsigned
	}
	m.storedBits = bits
	if format == unsigned && 0 < bits && bits < 16 && bits != 8 {
		m.Bits, bits = bits, (bits+7)/8*8
	}
	var ok bool
	m.Type, ok = map[[2]int]band.Type{
		{unsigned, 8}: band.Uint8, {unsigned, 16}: band.Uint16, {unsigned, 32}: band.Uint32,
		{signed, 8}: band.Int8, {signed, 16}: band.Int16, {signed, 32}: band.Int32,
		{float, 16}: band.Float16, {float, 32}: band.Float32, {float, 64}: band.Float64,
	}[[2]int{format, bits}]
	switch {
	case format > untyped:
		return unsupported("its samples are complex numbers; convert them to amplitudes")
	case !ok:
		return unsupported("its samples have %d bits in format %d", bits, format)
	}
	return nil
}

func (m *Image) readBlocks(d *Directory) error {
	offsets, lengths := tagStripOffsets, tagStripBytes
	m.block = image.Pt(m.Width, min(cmp.Or(d.Int(tagRowsPerStrip, 0), m.Height), m.Height))
	if d.Has(tagTileWidth) {
		m.block = image.Pt(d.Int(tagTileWidth, 0), d.Int(tagTileHeight, 0))
	}
	if d.Has(tagTileOffsets) {
		offsets, lengths = tagTileOffsets, tagTileBytes
	}
	if min(m.block.X, m.block.Y) < 1 || max(m.block.X, m.block.Y) > band.MaxSide+1 {
		return malformed("its tiles are %d×%d", m.block.X, m.block.Y)
	}
	m.blocks = image.Pt((m.Width+m.block.X-1)/m.block.X, (m.Height+m.block.Y-1)/m.block.Y)
	if m.blockBands = m.Bands; d.Int(tagPlanar, 1) == 2 {
		m.blockBands = 1
	}
	m.rowBytes = (m.block.X*m.blockBands*m.storedBits + 7) / 8
	count := int64(m.blocks.X) * int64(m.blocks.Y) * int64(m.Bands/m.blockBands)
	switch {
	case count > maxValues:
		return tooLarge("%d strips or tiles, and the limit is %d", count, maxValues)
	case m.rowBytes > maxRowBytes:
		return tooLarge("a row takes %d bytes, and the limit is %d; write it in tiles", m.rowBytes, maxRowBytes)
	case count*int64(m.rowBytes)*int64(m.block.Y) > maxDecodedBytes:
		return tooLarge("its samples take over %d GiB", maxDecodedBytes>>30)
	case m.holdsPictures() && int64(m.block.X)*int64(m.block.Y) > maxPicturePixels:
		return tooLarge("a JPEG or WebP strip or tile of %d×%d, and the limit is %d megapixels; write it in smaller tiles",
			m.block.X, m.block.Y, maxPicturePixels/1_000_000)
	case m.photometric == photometricYCbCr && m.blockBands != 3:
		return unsupported("its YCbCr bands are stored apart")
	}
	m.offsets, m.lengths = d.uints(offsets), d.uints(lengths)
	if listed := min(len(m.offsets), len(m.lengths)); int64(listed) < count {
		return malformed("it lists %d of its %d strips or tiles", listed, count)
	}
	for i := range int(count) {
		switch length := m.lengths[i]; {
		case length == 0: // Sparse.
		case !m.file.holds(m.offsets[i], length):
			return band.ErrTruncated
		case m.offsets[i] == 0, m.compression == compressionNone && length < uint64(m.rowBytes)*uint64(m.bounds(i).Dy()):
			return malformed("strip or tile %d has %d bytes at offset %d, which cannot hold it", i, length, m.offsets[i])
		}
	}
	return nil
}

// bounds returns the pixels of the image that a block holds.
func (m *Image) bounds(index int) image.Rectangle {
	corner := image.Pt(index%m.blocks.X*m.block.X, index/m.blocks.X%m.blocks.Y*m.block.Y)
	return image.Rectangle{corner, corner.Add(m.block)}.Intersect(image.Rect(0, 0, m.Width, m.Height))
}
