package raster

import (
	"bytes"
	"encoding/binary"
	"fmt"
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

// inspectJPEG walks a file's segments (T.81 B.1.1) to its end marker and returns its EXIF orientation, 0 if it has none.
func inspectJPEG(data []byte) (orientation int, err error) {
	scans, subsampled, restarts := 0, false, false
	for rest := data[2:]; ; {
		at := bytes.IndexByte(rest, 0xff)
		if at < 0 || at+1 == len(rest) {
			return 0, truncated()
		}
		rest = rest[at+1:]
		marker := rest[0]
		if marker == markerEOI {
			return orientation, nil
		}
		if marker == 0 || marker == 0xff || markerRST0 <= marker && marker <= markerRST7 {
			continue // Stuffing, fill and restarts have no length.
		}
		if len(rest) < 3 {
			return 0, truncated()
		}
		end := 1 + max(2, int(binary.BigEndian.Uint16(rest[1:])))
		if end > len(rest) {
			return 0, truncated()
		}
		switch body := rest[3:end]; marker {
		case markerAPP1:
			if tiff, ok := bytes.CutPrefix(body, []byte("Exif\x00\x00")); ok && orientation == 0 {
				orientation = exifOrientation(tiff)
			}
		case markerSOF0, markerSOF1, markerSOF2:
			subsampled = len(body) > 7 && body[5] > 1 && body[7] != 0x11
		case markerDRI:
			restarts = string(body) != "\x00\x00"
		case markerSOS:
			if scans++; scans > maxScans {
				return 0, fmt.Errorf("%w: the JPEG file has over %d scans", ErrTooLarge, maxScans)
			}
			// In a scan of one component, restart intervals count blocks (T.81 A.2.2), but image/jpeg counts groups of them.
			if subsampled && restarts && len(body) > 0 && body[0] == 1 {
				return 0, fmt.Errorf("%w: a progressive JPEG with both restart markers and subsampled colour; save it as baseline",
					ErrUnsupported)
			}
		}
		rest = rest[end:]
	}
}

// exifOrientation finds the orientation in the first directory of a TIFF structure (TIFF 6.0 section 2). Like image
// viewers, it takes damaged metadata as none and returns 0.
func exifOrientation(tiff []byte) int {
	const tagOrientation, typeShort, typeLong, entrySize = 0x0112, 3, 4, 12
	if len(tiff) < 8 {
		return 0
	}
	var order binary.ByteOrder
	switch string(tiff[:4]) {
	case "II*\x00":
		order = binary.LittleEndian
	case "MM\x00*":
		order = binary.BigEndian
	default:
		return 0
	}
	start := order.Uint32(tiff[4:])
	if start > uint32(len(tiff)-2) {
		return 0
	}
	entries := tiff[start+2:]
	for n := order.Uint16(tiff[start:]); n > 0 && len(entries) >= entrySize; n, entries = n-1, entries[entrySize:] {
		if order.Uint16(entries) != tagOrientation {
			continue
		}
		switch order.Uint16(entries[2:]) {
		case typeShort:
			return int(order.Uint16(entries[8:]))
		case typeLong:
			return int(order.Uint32(entries[8:]))
		}
	}
	return 0
}

// upright returns the picture as a viewer shows it, given its EXIF orientation.
func upright(src *Image, orientation int) *Image {
	if orientation < 2 || orientation > 8 {
		return src
	}
	// The result's pixel (x, y) starts at src.Pix[origin + x*right + y*down].
	width, height, origin, right, down := src.Width, src.Height, 0, 3, src.Stride
	if orientation >= 5 {
		width, height, right, down = height, width, down, right
	}
	switch orientation {
	case 2, 3, 6, 7:
		origin, right = origin+(width-1)*right, -right
	}
	switch orientation {
	case 3, 4, 7, 8:
		origin, down = origin+(height-1)*down, -down
	}
	out := New(width, height)
	const strip = 64 // Columns at a time, so that a quarter turn reads from cache.
	for x0 := 0; x0 < width; x0 += strip {
		for y := range height {
			dst := out.Row(y)[3*x0 : 3*min(x0+strip, width)]
			for i := origin + x0*right + y*down; len(dst) >= 3; i, dst = i+right, dst[3:] {
				dst[0], dst[1], dst[2] = src.Pix[i], src.Pix[i+1], src.Pix[i+2]
			}
		}
	}
	return out
}
