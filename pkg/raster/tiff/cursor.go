package tiff

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/sparsight/sparsight/pkg/raster/band"
)

// cursor goes down one block a row at a time, so a block of any height takes the memory of a row.
type cursor struct {
	*Image
	decompressor
	index   int // Of the block.
	nextRow int // In the block.

	// A block is a stream, a picture or, with neither, sparse.
	stream  io.Reader
	picture *band.Grid
	fill    []byte

	stored, unpacked []byte
	row              band.Samples // The first band of the current row.
}

// start puts the cursor at or above a row of a block.
func (c *cursor) start(index, row int) (err error) {
	c.index, c.nextRow, c.stream, c.picture = index, 0, nil, nil
	offset, length := int64(c.offsets[index]), int64(c.lengths[index])
	switch {
	case length == 0: // As in GDAL, an absent block is nodata, or else zero.
		c.fill = c.Type.Bytes(0)
		if v := c.NoData; v != nil && (c.Type.IsFloat() || c.Type.Value(c.Type.Bytes(*v)) == *v) {
			c.fill = c.Type.Bytes(*v)
		}
		return nil
	case c.holdsPictures():
		c.picture, err = c.decodePicture(index)
		return c.explain(err)
	case c.compression == compressionNone:
		skipped := int64(row) * int64(c.rowBytes)
		offset, length, c.nextRow = offset+skipped, length-skipped, row
	}
	c.stored = slices.Grow(c.stored[:0], c.rowBytes)[:c.rowBytes]
	c.stream, err = c.open(c.compression, io.NewSectionReader(c.file, offset, length))
	return c.explain(err)
}

// advance makes a row, at or below nextRow, the current one.
func (c *cursor) advance(row int) error {
	switch {
	case c.picture != nil:
		c.row = band.Samples{Data: c.picture.Pix[row*c.picture.Stride:], Step: c.picture.Step}
	case c.stream != nil:
		for ; c.nextRow <= row; c.nextRow++ {
			if _, err := io.ReadFull(c.stream, c.stored); err != nil {
				return c.explain(err)
			}
		}
		c.row = band.Samples{Data: c.restore(), Step: c.blockBands * c.Type.Size()}
	}
	return nil
}

// samples returns one of the block's bands in the current row, from a column on.
func (c *cursor) samples(blockBand, column int) band.Samples {
	if c.stream == nil && c.picture == nil {
		return band.Samples{Data: c.fill}
	}
	return band.Samples{Data: c.row.From(column)[blockBand*c.Type.Size():], Step: c.row.Step}
}

// finish reads on to the block's checksum, if it has one.
func (c *cursor) finish() error {
	if c.stream == nil || c.compression != compressionDeflate && c.compression != compressionZstd {
		return nil
	}
	_, err := io.CopyN(io.Discard, c.stream, int64(c.block.Y-c.nextRow)*int64(c.rowBytes)+1)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil
	}
	return c.explain(err)
}

func (c *cursor) explain(err error) error {
	switch {
	case err == nil, errors.As(err, new(*fs.PathError)):
		return err
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		err = malformed("its data ends early")
	case !errors.Is(err, band.ErrMalformed) && !errors.Is(err, band.ErrUnsupported) && !errors.Is(err, band.ErrTooLarge):
		err = malformed("%v", err)
	}
	corner := c.bounds(c.index).Min
	return fmt.Errorf("the strip or tile at (%d, %d): %w", corner.X, corner.Y, err)
}

// restore turns the stored row into whole, little-endian samples.
func (c *cursor) restore() []byte {
	size, count := c.Type.Size(), c.block.X*c.blockBands
	if c.Bits == 0 && c.predictor != predictorFloat {
		if c.file.order == binary.BigEndian {
			band.Reverse(c.stored, size)
		}
		if c.predictor == predictorDifference {
			accumulate(c.stored, size, c.blockBands)
		}
		return c.stored
	}
	c.unpacked = slices.Grow(c.unpacked[:0], count*size)[:count*size]
	if c.Bits != 0 {
		unpackBits(c.unpacked, c.stored, size, c.Bits)
		return c.unpacked
	}
	// The row holds every sample's highest byte, then every sample's next (TIFF Technical Note 3).
	accumulate(c.stored, 1, c.blockBands)
	for place := range size {
		for i, b := range c.stored[place*count:][:count] {
			c.unpacked[i*size+size-1-place] = b
		}
	}
	return c.unpacked
}

// accumulate undoes horizontal differencing (section 14).
func accumulate(row []byte, size, bands int) {
	le, step := binary.LittleEndian, size*bands
	switch size {
	case 1:
		for i, ahead := 0, row[step:]; i < len(ahead); i++ {
			ahead[i] += row[i]
		}
	case 2:
		for i := step; i < len(row); i += 2 {
			le.PutUint16(row[i:], le.Uint16(row[i:])+le.Uint16(row[i-step:]))
		}
	case 4:
		for i := step; i < len(row); i += 4 {
			le.PutUint32(row[i:], le.Uint32(row[i:])+le.Uint32(row[i-step:]))
		}
	case 8:
		for i := step; i < len(row); i += 8 {
			le.PutUint64(row[i:], le.Uint64(row[i:])+le.Uint64(row[i-step:]))
		}
	}
}

// unpackBits widens samples that are packed highest bit first to 1 or 2 bytes.
func unpackBits(dst, src []byte, size, bits int) {
	held, count := uint32(0), 0
	for ; len(dst) > 0; dst = dst[size:] {
		for ; count < bits; count += 8 {
			held, src = held<<8|uint32(src[0]), src[1:]
		}
		count -= bits
		value := held >> count & (1<<bits - 1)
		dst[size-1] = byte(value >> 8)
		dst[0] = byte(value)
	}
}
