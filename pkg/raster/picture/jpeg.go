package picture

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/sparsight/sparsight/pkg/raster/band"
)

// Marker codes, from T.81 table B.1.
const (
	markerSOF0 = 0xc0
	markerSOF1 = 0xc1
	markerSOF2 = 0xc2
	markerRST0 = 0xd0
	markerRST7 = 0xd7
	markerEOI  = 0xd9
	markerSOS  = 0xda
	markerDRI  = 0xdd
	markerAPP1 = 0xe1
)

// maxScans bounds the decoder's work: a progressive scan of a few bytes makes it visit every block.
// Encoders write about ten.
const maxScans = 100

// inspectJPEG walks a file's segments (T.81 B.1.1) to its end marker and returns its tags, even with an error.
func inspectJPEG(data []byte) (tags Tags, err error) {
	scans, subsampled, restarts := 0, false, false
	for rest := data[2:]; ; {
		at := bytes.IndexByte(rest, 0xff)
		if at < 0 || at+1 == len(rest) {
			return tags, band.ErrTruncated
		}
		rest = rest[at+1:]
		marker := rest[0]
		if marker == markerEOI {
			return tags, nil
		}
		if marker == 0 || marker == 0xff || markerRST0 <= marker && marker <= markerRST7 {
			continue // Stuffing, fill and restarts have no length.
		}
		if len(rest) < 3 {
			return tags, band.ErrTruncated
		}
		end := 1 + max(2, int(binary.BigEndian.Uint16(rest[1:])))
		if end > len(rest) {
			return tags, band.ErrTruncated
		}
		switch body := rest[3:end]; marker {
		case markerAPP1:
			if tiff, ok := bytes.CutPrefix(body, []byte("Exif\x00\x00")); ok && tags.EXIF == nil {
				tags.EXIF = tiff
			}
			if xmp, ok := bytes.CutPrefix(body, []byte("http://ns.adobe.com/xap/1.0/\x00")); ok && tags.XMP == nil {
				tags.XMP = xmp
			}
		case markerSOF0, markerSOF1, markerSOF2:
			subsampled = len(body) > 7 && body[5] > 1 && body[7] != 0x11
		case markerDRI:
			restarts = string(body) != "\x00\x00"
		case markerSOS:
			if scans++; scans > maxScans {
				return tags, fmt.Errorf("%w: the JPEG file has over %d scans", band.ErrTooLarge, maxScans)
			}
			// In a scan of one component, restart intervals count blocks (T.81 A.2.2), but image/jpeg counts groups of them.
			if subsampled && restarts && len(body) > 0 && body[0] == 1 {
				return tags, fmt.Errorf("%w: a progressive JPEG with both restart markers and subsampled colour; save it as baseline",
					band.ErrUnsupported)
			}
		}
		rest = rest[end:]
	}
}
