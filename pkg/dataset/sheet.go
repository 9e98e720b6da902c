package dataset

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/sparsight/sparsight/pkg/box"
)

// sheet is one image's label file.
type sheet struct {
	path   string // Empty for an image that has none.
	format Format // Empty if nothing in the file tells.
	marks  []mark

	// These are set where they are known.
	image         string
	width, height int
}

// mark is an object whose class is not yet numbered. In YOLO and NWPU it has an index, and elsewhere a name.
type mark struct {
	line  int
	name  string
	index int
	// points are a box's two corners, or an outline. In YOLO they are fractions of the image.
	points []point
	// upright is the box's corners, where they are given besides an outline.
	upright              []point
	difficult, everyKind bool
}

type point struct{ x, y float64 }

// lineError is a fault on a line of a file.
type lineError struct {
	line int
	err  error
}

func (e lineError) Error() string { return fmt.Sprintf("line %d: %v", e.line, e.err) }
func (e lineError) Unwrap() error { return e.err }

func readSheet(path string) (*sheet, error) {
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	parse := parseText
	if extension(path) == ".xml" {
		parse = parseXML
	}
	s, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	s.path = path
	return s, nil
}

// object places a mark, whose points are multiplied by the scale.
func (m mark) object(class int, scale point) Object {
	scaled := func(points []point) []box.Point {
		out := make([]box.Point, len(points))
		for i, p := range points {
			out[i] = box.Point{X: float32(p.x * scale.x), Y: float32(p.y * scale.y)}
		}
		return out
	}
	points := scaled(m.points)
	o := Object{Class: class, Box: box.Around(points), Crowd: m.difficult || m.everyKind, Difficult: m.difficult}
	if len(points) > 2 {
		o.Outline = points
	}
	if m.upright != nil {
		o.Box = box.Around(scaled(m.upright))
	}
	return o
}

// corners checks a box that is given as left, top, right and bottom.
func corners(v []float64) ([]point, error) {
	if v[2] < v[0] || v[3] < v[1] {
		return nil, fmt.Errorf("the box from (%g, %g) to (%g, %g) has a negative size", v[0], v[1], v[2], v[3])
	}
	return pairs(v[:4]), nil
}

func pairs(values []float64) []point {
	var points []point
	for xy := range slices.Chunk(values, 2) {
		points = append(points, point{xy[0], xy[1]})
	}
	return points
}

func number(text string) (float64, error) {
	const limit = 1e9
	value, err := strconv.ParseFloat(text, 64)
	switch {
	case err == nil && math.Abs(value) <= limit:
		return value, nil
	case strings.Contains(text, ","):
		return 0, fmt.Errorf("%.40q is not a number; write decimals with a point, and no thousands separator", text)
	}
	return 0, fmt.Errorf("%.40q is not a number", text)
}

func numbers(fields []string) ([]float64, error) {
	values := make([]float64, len(fields))
	for i, field := range fields {
		var err error
		if values[i], err = number(field); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// className gives a name one spelling, and refuses one that could not be shown.
func className(name string) (string, error) {
	switch name = strings.TrimSpace(name); {
	case name == "":
		return "", errors.New("a class has no name")
	case strings.ContainsFunc(name, unicode.IsControl):
		return "", fmt.Errorf("the name %.40q has a control character", name)
	case strings.ContainsRune(name, unicode.ReplacementChar):
		return "", fmt.Errorf("the name %.40q is not valid text; save the labels as UTF-8", name)
	}
	return norm.NFC.String(strings.Join(strings.Fields(name), " ")), nil
}

// isDifficult reads a "difficult" flag. DOTA's tools write 2 for an object that they cut through.
func isDifficult(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "", "0", "0.0", "false", "no", "unspecified":
		return false, nil
	case "1", "1.0", "2", "2.0", "true", "yes":
		return true, nil
	}
	return false, fmt.Errorf("the difficulty is %.40q, not 0 or 1", text)
}

// lines splits text at any system's line ends.
func lines(text []byte) []string {
	return strings.Split(strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n", "\x1a", "").Replace(string(text)), "\n")
}
