package e2e

import (
	"bytes"
	"encoding/binary"
	"image/jpeg"
	"maps"
	"math"
	"slices"

	"github.com/sparsight/sparsight/pkg/raster"
)

// tags are a TIFF directory's: 16-bit or 32-bit integers, or doubles.
type tags map[uint16]tagValue

type tagValue struct {
	kind, count int
	data        []byte
}

func tag[T uint16 | uint32 | float64](values ...T) tagValue {
	data, _ := binary.Append(nil, binary.LittleEndian, values)
	return tagValue{map[int]int{2: 3, 4: 4, 8: 12}[len(data)/len(values)], len(values), data}
}

// tiffFile puts body at offset 8, and the directory after it.
func tiffFile(body []byte, directory tags) []byte {
	order := binary.LittleEndian
	file := append(order.AppendUint32([]byte("II*\x00"), uint32(8+len(body))), body...)
	file = order.AppendUint16(file, uint16(len(directory)))
	end := len(file) + 12*len(directory) + 4
	var long []byte
	for _, id := range slices.Sorted(maps.Keys(directory)) {
		value := directory[id]
		file = order.AppendUint32(order.AppendUint16(order.AppendUint16(file, id), uint16(value.kind)), uint32(value.count))
		if len(value.data) <= 4 {
			file = append(file, slices.Concat(value.data, make([]byte, 4))[:4]...)
			continue
		}
		file, long = order.AppendUint32(file, uint32(end+len(long))), append(long, value.data...)
	}
	return slices.Concat(file, make([]byte, 4), long)
}

// tiledTIFF stores a picture in tiles that do not divide it. A deep one has 12 bits in 16, and a fourth band.
func tiledTIFF(picture *raster.Image, deep bool, more tags) []byte {
	const side = 208
	var body []byte
	var offsets, sizes []uint32
	for top := 0; top < picture.Height; top += side {
		for left := 0; left < picture.Width; left += side {
			start := len(body)
			for i := range side * side {
				pixel := picture.Row(min(top+i/side, picture.Height-1))[3*min(left+i%side, picture.Width-1):][:3]
				if !deep {
					body = append(body, pixel...)
					continue
				}
				// The low bits are a sensor's noise.
				for band, level := range []byte{pixel[0], pixel[1], pixel[2], ^pixel[1]} {
					body = binary.LittleEndian.AppendUint16(body, uint16(level)<<4|uint16(i*i+7*band)%31%16)
				}
			}
			offsets, sizes = append(offsets, uint32(8+start)), append(sizes, uint32(len(body)-start))
		}
	}
	directory := tags{
		256: tag(uint32(picture.Width)), 257: tag(uint32(picture.Height)), 258: tag[uint16](8, 8, 8), 259: tag[uint16](1), 262: tag[uint16](2),
		277: tag[uint16](3), 322: tag[uint16](side), 323: tag[uint16](side), 324: tag(offsets...), 325: tag(sizes...),
	}
	if deep {
		directory[258], directory[277], directory[338] = tag[uint16](16, 16, 16, 16), tag[uint16](4), tag[uint16](0)
	}
	maps.Copy(directory, more)
	return tiffFile(body, directory)
}

// geoTags put a picture's top left corner at x and y, turned by half a radian.
func geoTags(epsg uint16, x, y, pixel float64) tags {
	keys := []uint16{1, 1, 0, 3, 1024, 0, 1, 1, 1025, 0, 1, 1, 3072, 0, 1, epsg}
	if epsg == 4326 {
		keys[7], keys[12] = 2, 2048
	}
	sin, cos := math.Sincos(0.5)
	return tags{34735: tag(keys...), 34264: tag(pixel*cos, pixel*sin, 0, x, pixel*sin, -pixel*cos, 0, y, 0, 0, 0, 0, 0, 0, 0, 1)}
}

func turnedClockwise(picture *raster.Image) *raster.Image {
	turned := raster.New(picture.Height, picture.Width)
	for y := range turned.Height {
		for x := range turned.Width {
			copy(turned.Row(y)[3*x:], picture.Row(picture.Height - 1 - x)[3*y:][:3])
		}
	}
	return turned
}

// rotatedJPEG stores a picture on its side, as a camera does. It also returns the picture with JPEG's losses.
func (u *user) rotatedJPEG(picture *raster.Image) ([]byte, *raster.Image) {
	var plain bytes.Buffer
	u.must(jpeg.Encode(&plain, turnedClockwise(turnedClockwise(turnedClockwise(picture))).RGBA(), &jpeg.Options{Quality: 95}))
	stored, err := raster.Decode(plain.Bytes())
	u.must(err)
	exif := append([]byte("Exif\x00\x00"), tiffFile(nil, tags{274: tag[uint16](6)})...)
	segment := append(binary.BigEndian.AppendUint16([]byte{0xff, 0xe1}, uint16(2+len(exif))), exif...)
	return slices.Insert(plain.Bytes(), 2, segment...), turnedClockwise(stored)
}
