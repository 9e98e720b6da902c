package tiff

import (
	"encoding/xml"
	"slices"
	"strconv"
	"strings"

	"github.com/sparsight/sparsight/pkg/raster/band"
)

const (
	photometricWhiteIsZero = iota
	photometricBlackIsZero
	photometricRGB
	photometricPalette
	photometricMask
	photometricCMYK
	photometricYCbCr
)

// readColour works out what the bands mean.
func (m *Image) readColour(d *Directory) error {
	m.photometric = d.Int(tagPhotometric, photometricBlackIsZero)
	const associatedAlpha, plainAlpha = 1, 2
	extras := d.uints(tagExtraSamples)
	for i, kind := range extras {
		if at := m.Bands - len(extras) + i; at > 0 && m.Alpha == nil && (kind == associatedAlpha || kind == plainAlpha) {
			m.Alpha = []int{at}
		}
	}
	roles := m.gdalRoles(d)
	if at, ok := roles["alpha"]; ok && at > 0 {
		m.Alpha = []int{at}
	}
	for at := range m.Bands {
		if !slices.Contains(m.Alpha, at) {
			m.Colour = append(m.Colour, at)
		}
	}
	switch {
	case m.photometric == photometricCMYK && len(m.Colour) >= 4 && m.storedBits == 8 && m.Type == band.Uint8:
		m.Colour = m.Colour[:4]
	case m.photometric == photometricCMYK:
		return unsupported("its inks are not 8-bit CMYK")
	case m.photometric == photometricYCbCr && m.compression != compressionJPEG:
		return unsupported("it is YCbCr without JPEG compression")
	case m.photometric > photometricYCbCr:
		return unsupported("its colour space, %d, is not grey, RGB, CMYK or a palette", m.photometric)
	case m.photometric == photometricPalette:
		m.Colour = m.Colour[:1]
		if err := m.readPalette(d); err != nil {
			return err
		}
	case len(m.Colour) < 3:
		m.Colour, m.WhiteIsZero = m.Colour[:1], m.photometric == photometricWhiteIsZero
	default:
		m.Colour = m.namedColours(roles)
	}
	if text := d.Text(tagNoData); text != "" {
		value, err := strconv.ParseFloat(strings.Replace(text, ",", ".", 1), 64)
		if err != nil {
			return malformed("its nodata value, %.40q, is not a number", text)
		}
		if m.Type.IsFloat() {
			value = m.Type.Value(m.Type.Bytes(value))
		}
		m.NoData = &value
	}
	return nil
}

// namedColours returns the bands that the file calls red, green and blue, or else the first three.
func (m *Image) namedColours(roles map[string]int) []int {
	var named []int
	for _, name := range []string{"red", "green", "blue"} {
		at, ok := roles[name]
		if !ok {
			return m.Colour[:3]
		}
		named = append(named, at)
	}
	return named
}

// gdalRoles gives the band of each colour that GDAL's metadata names, in lower case. Damaged metadata names none.
func (m *Image) gdalRoles(d *Directory) map[string]int {
	var metadata struct {
		Items []struct {
			Band  int    `xml:"sample,attr"`
			Role  string `xml:"role,attr"`
			Value string `xml:",chardata"`
		} `xml:"Item"`
	}
	roles := map[string]int{}
	if xml.Unmarshal(d.Bytes(tagGDALInfo), &metadata) != nil {
		return roles
	}
	// An interpretation outranks a description.
	for _, role := range []string{"description", "colorinterp"} {
		for _, item := range metadata.Items {
			if item.Role == role && 0 <= item.Band && item.Band < m.Bands {
				roles[strings.ToLower(item.Value)] = item.Band
			}
		}
	}
	return roles
}

func (m *Image) readPalette(d *Directory) error {
	entries := d.uints(tagColorMap)
	if m.Type != band.Uint8 && m.Type != band.Uint16 || len(entries) != 3<<m.storedBits {
		return malformed("its palette has %d values for samples of %d bits", len(entries), m.storedBits)
	}
	shift := 8
	if slices.Max(entries) < 256 { // Old writers store 8-bit colours, which libtiff also accepts.
		shift = 0
	}
	m.Palette = new([3][]byte)
	for c := range m.Palette {
		m.Palette[c] = make([]byte, 1<<(8*m.Type.Size()))
		for i, value := range entries[c<<m.storedBits:][:1<<m.storedBits] {
			m.Palette[c][i] = byte(value >> shift)
		}
	}
	return nil
}
