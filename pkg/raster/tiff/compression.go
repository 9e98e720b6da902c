package tiff

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"slices"

	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/image/tiff/lzw"

	"github.com/sparsight/sparsight/pkg/raster/band"
	"github.com/sparsight/sparsight/pkg/raster/picture"
)

const (
	compressionNone       = 1
	compressionLZW        = 5
	compressionJPEG       = 7
	compressionDeflate    = 8
	compressionPackBits   = 32773
	compressionOldDeflate = 32946
	compressionZstd       = 50000
	compressionWebP       = 50001
)

// maxZstdWindow is that of zstd's highest level.
const maxZstdWindow = 128 << 20

func (m *Image) holdsPictures() bool {
	return m.compression == compressionJPEG || m.compression == compressionWebP
}

func (m *Image) readCompression(d *Directory) error {
	switch m.compression {
	case compressionOldDeflate:
		m.compression = compressionDeflate
	case compressionLZW, compressionDeflate, compressionZstd:
	case compressionNone, compressionPackBits, compressionJPEG, compressionWebP:
		m.predictor = predictorNone // libtiff ignores the tag with these.
	default:
		name, ok := map[int]string{
			2: "CCITT", 3: "CCITT", 4: "CCITT", 6: "old-style JPEG", 34712: "JPEG 2000", 34887: "LERC", 34925: "LZMA",
			50002: "JPEG XL", 52546: "JPEG XL",
		}[m.compression]
		if !ok {
			name = fmt.Sprint("number ", m.compression)
		}
		return unsupported("its compression is %s; rewrite it, as with gdal_translate -co COMPRESS=DEFLATE", name)
	}
	switch {
	case m.holdsPictures() && (m.Type != band.Uint8 || m.Bits != 0):
		return unsupported("JPEG or WebP compression of samples that are not unsigned bytes; rewrite it, as with gdal_translate -co COMPRESS=DEFLATE")
	case m.predictor < predictorNone || m.predictor > predictorFloat,
		m.predictor == predictorDifference && m.Bits != 0, m.predictor == predictorFloat && !m.Type.IsFloat():
		return unsupported("predictor %d with samples of %d bits", m.predictor, m.storedBits)
	}
	m.jpegTables = d.Bytes(tagJPEGTables)
	return nil
}

// decompressor holds what can be reused from one block to the next.
type decompressor struct {
	buffered *bufio.Reader
	zlib     io.ReadCloser
	zstd     *zstd.Decoder
}

// open returns a reader of what stored holds.
func (z *decompressor) open(compression int, stored io.Reader) (io.Reader, error) {
	if z.buffered == nil {
		z.buffered = bufio.NewReaderSize(nil, 32<<10)
	}
	z.buffered.Reset(stored)
	var err error
	switch compression {
	case compressionLZW:
		return lzw.NewReader(z.buffered, lzw.MSB, 8), nil
	case compressionPackBits:
		return &packBits{source: z.buffered}, nil
	case compressionDeflate:
		if z.zlib != nil {
			return z.zlib, z.zlib.(zlib.Resetter).Reset(z.buffered, nil)
		}
		reader, err := zlib.NewReader(z.buffered)
		if err == nil {
			z.zlib = reader
		}
		return reader, err
	case compressionZstd:
		if z.zstd != nil {
			return z.zstd, z.zstd.Reset(z.buffered)
		}
		// With a concurrency of one it starts no goroutine, and so needs no closing.
		z.zstd, err = zstd.NewReader(z.buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		return z.zstd, err
	}
	return z.buffered, nil
}

// packBits expands runs (section 9).
type packBits struct {
	source *bufio.Reader
	run    []byte
	space  [128]byte
}

func (p *packBits) Read(dst []byte) (int, error) {
	for len(p.run) == 0 {
		header, err := p.source.ReadByte()
		switch n := int(int8(header)); {
		case err != nil:
		case n >= 0:
			p.run = p.space[:n+1]
			_, err = io.ReadFull(p.source, p.run)
		case n > -128:
			var value byte
			value, err = p.source.ReadByte()
			p.run = p.space[:1-n]
			for i := range p.run {
				p.run[i] = value
			}
		}
		if err != nil {
			p.run = nil
			return 0, err
		}
	}
	n := copy(dst, p.run)
	p.run = p.run[n:]
	return n, nil
}

// decodePicture decodes a JPEG or WebP block.
func (m *Image) decodePicture(index int) (*band.Grid, error) {
	const slack = 1 << 16
	pixels := m.block.X * m.block.Y
	if m.lengths[index] > uint64(4*pixels*m.blockBands+slack) {
		return nil, malformed("it takes %d bytes for %d pixels", m.lengths[index], pixels)
	}
	data, err := m.file.read(m.offsets[index], m.lengths[index])
	if err != nil {
		return nil, err
	}
	format := picture.WebP()
	if m.compression == compressionJPEG {
		format, data = picture.JPEG(), m.wholeJPEG(data)
	}
	// Some writers round a strip up to whole JPEG blocks.
	decoded, _, err := format.Decode(data, (m.block.X+16)*(m.block.Y+16))
	if err != nil {
		return nil, err
	}
	g := decoded.Grid()
	if m.compression == compressionWebP && g.Bands == 3 && m.blockBands == 4 {
		g = withOpaqueAlpha(g)
	}
	if size := m.bounds(index).Size(); g.Width < size.X || g.Height < size.Y || g.Bands < m.blockBands {
		return nil, malformed("it holds %d×%d pixels in %d bands, not %d×%d in %d", g.Width, g.Height, g.Bands, size.X, size.Y, m.blockBands)
	}
	if m.compression == compressionJPEG && g.Bands == 4 { // image/jpeg takes four bands for Adobe's inverted CMYK.
		for i := range g.Pix {
			g.Pix[i] ^= 0xff
		}
	}
	return g, nil
}

// wholeJPEG joins a block to the tables that all blocks share (TIFF Technical Note 2).
func (m *Image) wholeJPEG(block []byte) []byte {
	start, end := []byte{0xff, 0xd8}, []byte{0xff, 0xd9}
	var untransformed []byte
	if m.photometric != photometricYCbCr { // Adobe's marker keeps the decoder from converting the colours.
		untransformed = []byte("\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00")
	}
	tables := bytes.TrimSuffix(bytes.TrimPrefix(m.jpegTables, start), end)
	return slices.Concat(start, untransformed, tables, bytes.TrimPrefix(block, start))
}

// withOpaqueAlpha restores the alpha that WebP leaves out of an opaque block.
func withOpaqueAlpha(g *band.Grid) *band.Grid {
	out := &band.Grid{Layout: g.Layout, Pix: bytes.Repeat([]byte{0xff}, 4*g.Width*g.Height), Stride: 4 * g.Width, Step: 4}
	out.Bands = 4
	for y := range g.Height {
		for x := range g.Width {
			copy(out.Pix[y*out.Stride+4*x:][:3], g.Pix[y*g.Stride+x*g.Step:])
		}
	}
	return out
}
