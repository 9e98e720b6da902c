package exif

import (
	"bytes"
	"encoding/xml"
	"math"
	"strconv"
	"strings"
)

// properties holds a packet's values of the two namespaces that give a pose, keyed as "dji:Name" and "Camera:Name".
type properties map[string]string

// parseXMP reads properties, written as attributes or as elements, up to the first damage.
func parseXMP(packet []byte) properties {
	const maxBytes = 1 << 20
	found := properties{}
	decoder := xml.NewDecoder(bytes.NewReader(packet[:min(len(packet), maxBytes)]))
	decoder.Strict = false
	var open xml.Name
	for {
		token, err := decoder.Token()
		if err != nil {
			return found
		}
		switch token := token.(type) {
		case xml.StartElement:
			open = token.Name
			for _, attribute := range token.Attr {
				found.add(attribute.Name, attribute.Value)
			}
		case xml.CharData:
			found.add(open, string(token))
		case xml.EndElement:
			open = xml.Name{}
		}
	}
}

func (p properties) add(name xml.Name, value string) {
	// Cameras differ over the last slash, and some declare no namespace, which leaves the prefix here.
	switch strings.TrimSuffix(strings.ToLower(name.Space), "/") {
	case "http://www.dji.com/drone-dji/1.0", "drone-dji":
		p["dji:"+name.Local] = strings.TrimSpace(value)
	case "http://pix4d.com/camera/1.0", "http://pix4d.com/1.0", "camera":
		p["Camera:"+name.Local] = strings.TrimSpace(value)
	}
}

// number returns the first of the properties that is a decimal or a fraction, or else NaN.
func (p properties) number(keys ...string) float64 {
	for _, key := range keys {
		above, below, isFraction := strings.Cut(p[key], "/")
		if !isFraction {
			below = "1"
		}
		numerator, errAbove := strconv.ParseFloat(above, 64)
		denominator, errBelow := strconv.ParseFloat(below, 64)
		if errAbove == nil && errBelow == nil && denominator != 0 {
			return numerator / denominator
		}
	}
	return math.NaN()
}
