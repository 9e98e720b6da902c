package raster

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/klauspost/compress/zlib"
)

// PNG returns the image as a PNG file, compressed for speed. The standard encoder tries five filters on each row,
// which takes several times as long as compressing it.
func (m *Image) PNG() ([]byte, error) {
	const bitDepth, trueColour, filterUp = 8, 2, 2
	if m.Width < 1 || m.Height < 1 {
		return nil, fmt.Errorf("a PNG file cannot hold %d×%d pixels", m.Width, m.Height)
	}
	var packed bytes.Buffer
	// A known level and a buffer in memory leave no way to fail.
	packer, _ := zlib.NewWriterLevel(&packed, zlib.BestSpeed)
	line, above := make([]byte, 1+3*m.Width), make([]byte, 3*m.Width)
	line[0] = filterUp
	for y := range m.Height {
		subtract(line[1:], m.Row(y), above)
		_, _ = packer.Write(line)
		above = m.Row(y)
	}
	_ = packer.Close()
	size := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, uint32(m.Width)), uint32(m.Height))
	file := AppendPNGChunk([]byte("\x89PNG\r\n\x1a\n"), "IHDR", append(size, bitDepth, trueColour, 0, 0, 0))
	for packed.Len() > 0 {
		file = AppendPNGChunk(file, "IDAT", packed.Next(1<<24))
	}
	return AppendPNGChunk(file, "IEND", nil), nil
}

// AppendPNGChunk adds a chunk, with its length and checksum (PNG, section 5.3).
func AppendPNGChunk(dst []byte, kind string, body []byte) []byte {
	dst = append(append(binary.BigEndian.AppendUint32(dst, uint32(len(body))), kind...), body...)
	return binary.BigEndian.AppendUint32(dst, crc32.ChecksumIEEE(dst[len(dst)-len(kind)-len(body):]))
}

// subtract writes a−b, eight bytes at a time. Setting their top bits keeps each from borrowing of the next.
func subtract(dst, a, b []byte) {
	const tops = 0x8080808080808080
	for ; len(dst) >= 8 && len(a) >= 8 && len(b) >= 8; dst, a, b = dst[8:], a[8:], b[8:] {
		x, y := binary.LittleEndian.Uint64(a), binary.LittleEndian.Uint64(b)
		binary.LittleEndian.PutUint64(dst, ((x|tops)-(y&^tops))^((x^^y)&tops))
	}
	for i := range dst {
		dst[i] = a[i] - b[i]
	}
}
