package dataset

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strings"
)

// parseXML reads a VOC, DIOR, HRSC2016 or FAIR1M file.
func parseXML(text []byte) (*sheet, error) {
	if len(bytes.TrimSpace(text)) == 0 {
		return &sheet{}, nil
	}
	root, err := parseElements(text)
	if err != nil {
		return nil, err
	}
	s := &sheet{format: VOC, image: root.child("filename").text()}
	objects, parse := root.all("object"), parseVOCObject
	width, height := root.child("size").child("width"), root.child("size").child("height")
	switch {
	case root.name == "hrsc_image":
		s.format, s.image = HRSC, root.child("img_filename").text()+"."+root.child("img_filefmt").text()
		objects, parse = root.child("hrsc_objects").all("hrsc_object"), parseHRSCObject
		width, height = root.child("img_sizewidth"), root.child("img_sizeheight")
	case root.name != "annotation":
		return nil, fmt.Errorf("its outermost element is <%.40s>, so it is not VOC, DIOR, HRSC2016 or FAIR1M", root.name)
	case root.child("objects") != nil:
		s.format, s.image = FAIR1M, root.child("source").child("filename").text()
		objects, parse = root.child("objects").all("object"), parseFAIR1MObject
	case objects == nil:
		s.format = "" // It could be FAIR1M's too.
	}
	if s.width, err = side(width); err != nil {
		return nil, err
	}
	if s.height, err = side(height); err != nil {
		return nil, err
	}
	for _, object := range objects {
		m, err := parse(object)
		if err == nil {
			m.difficult, err = isDifficult(object.child("difficult").text())
		}
		if err != nil && !errors.As(err, new(lineError)) {
			err = lineError{object.line, err}
		}
		if err != nil {
			return nil, err
		}
		m.line = object.line
		s.marks = append(s.marks, m)
	}
	return s, nil
}

// side is 0 if the file does not say. Labelling tools do write 0 for an image that they could not measure.
func side(e *element) (int, error) {
	if e.text() == "" {
		return 0, nil
	}
	value, err := number(e.text())
	if err != nil || value < 0 || value != math.Trunc(value) {
		return 0, lineError{e.line, fmt.Errorf("<%s> is %.40q, not a whole number of pixels", e.name, e.text())}
	}
	return int(value), nil
}

func parseVOCObject(object *element) (m mark, err error) {
	if m.name, err = className(object.child("name").text()); err != nil {
		return m, err
	}
	if b := object.child("bndbox"); b.child("x1") != nil {
		// Some oriented sets put four corners here, counted from 0 or from 1.
		if m.points, err = numberedCorners(b); err != nil {
			return m, err
		}
	} else if b != nil {
		if m.upright, err = uprightBox(b, "xmin", "ymin", "xmax", "ymax"); err != nil {
			return m, err
		}
		m.points = m.upright
	}
	switch turned, polygon := object.child("robndbox"), object.child("polygon"); {
	case turned.child("cx") != nil: // roLabelImg's.
		m.points, err = turnedBox(turned, "cx", "cy", "w", "h", "angle")
	case turned != nil:
		var values []float64
		values, err = turned.numbers("x_left_top", "y_left_top", "x_right_top", "y_right_top",
			"x_right_bottom", "y_right_bottom", "x_left_bottom", "y_left_bottom")
		m.points = pairs(values)
	case polygon.child("x3") != nil:
		m.points, err = numberedCorners(polygon)
	case m.points == nil:
		err = errors.New("the object has no <bndbox> or <robndbox>")
	}
	return m, err
}

// numberedCorners reads <x1>, <y1>, <x2> and so on.
func numberedCorners(e *element) ([]point, error) {
	const maxCorners = 1000 // Finding each is a search of them all.
	var names []string
	for i := 0; i <= maxCorners; i++ {
		if x := fmt.Sprint("x", i); e.child(x) != nil {
			names = append(names, x, fmt.Sprint("y", i))
		} else if i > 0 {
			break
		}
	}
	if len(names) < 4 || len(names) > 2*maxCorners {
		return nil, fmt.Errorf("<%s> needs from 2 to %d corners", e.name, maxCorners)
	}
	values, err := e.numbers(names...)
	return pairs(values), err
}

func uprightBox(e *element, names ...string) ([]point, error) {
	values, err := e.numbers(names...)
	if err != nil {
		return nil, err
	}
	return corners(values)
}

// turnedBox reads a centre, a size and an angle in radians from the x axis towards the y axis.
func turnedBox(e *element, names ...string) ([]point, error) {
	v, err := e.numbers(names...)
	switch {
	case err != nil:
		return nil, err
	case v[2] < 0 || v[3] < 0:
		return nil, fmt.Errorf("the box's size, %g×%g, is negative", v[2], v[3])
	case math.Abs(v[4]) > 2*math.Pi+0.01:
		return nil, fmt.Errorf("the angle is %g; it must be in radians", v[4])
	}
	sin, cos := math.Sincos(v[4])
	points := []point{{-1, -1}, {1, -1}, {1, 1}, {-1, 1}}
	for i, sign := range points {
		x, y := sign.x*v[2]/2, sign.y*v[3]/2
		points[i] = point{v[0] + x*cos - y*sin, v[1] + x*sin + y*cos}
	}
	return points, nil
}

// parseHRSCObject gives the top level of HRSC2016's tree of classes, under which all the others lie.
func parseHRSCObject(object *element) (m mark, err error) {
	m.name = "ship"
	if m.upright, err = uprightBox(object, "box_xmin", "box_ymin", "box_xmax", "box_ymax"); err != nil {
		return m, err
	}
	m.points, err = turnedBox(object, "mbox_cx", "mbox_cy", "mbox_w", "mbox_h", "mbox_ang")
	return m, err
}

func parseFAIR1MObject(object *element) (m mark, err error) {
	if m.name, err = className(object.child("possibleresult").child("name").text()); err != nil {
		return m, err
	}
	if units := object.child("coordinate").text(); units != "" && !strings.EqualFold(units, "pixel") {
		return m, fmt.Errorf("the coordinates are %.40q, not pixels", units)
	}
	for _, p := range object.child("points").all("point") {
		x, y, _ := strings.Cut(p.text(), ",")
		values, err := numbers([]string{strings.TrimSpace(x), strings.TrimSpace(y)})
		if err != nil {
			return m, lineError{p.line, fmt.Errorf("<point>: %w", err)}
		}
		m.points = append(m.points, pairs(values)...)
	}
	if n := len(m.points); n > 3 && m.points[0] == m.points[n-1] { // The ring is closed.
		m.points = m.points[:n-1]
	}
	if len(m.points) < 3 {
		return m, fmt.Errorf("the object has %d points, too few for an outline", len(m.points))
	}
	return m, nil
}
