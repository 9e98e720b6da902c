package dataset

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// parseText reads YOLO, DOTA, KITTI or NWPU lines. No line can be taken for two of them.
func parseText(text []byte) (*sheet, error) {
	s := &sheet{}
	plain := strings.NewReplacer("\ufeff", "", "\t", " ") // Joining files leaves byte order marks inside.
	var heading error                                     // A line that is a heading if objects follow it.
	for i, line := range lines(text) {
		line, _, _ = strings.Cut(" "+plain.Replace(line), " #")
		fields := splitFields(line)
		if len(fields) == 0 {
			continue
		}
		if len(s.marks) == 0 && isDOTAHeader(line) {
			s.format = DOTA
			continue
		}
		format, m, err := parseLine(line, fields)
		switch {
		case err != nil && len(s.marks) == 0 && isHeading(fields):
			if heading == nil {
				heading = lineError{i + 1, err}
			}
			continue
		case err == nil && s.format != "" && format != s.format:
			err = fmt.Errorf("this is a %s line among %s lines", format, s.format)
		}
		if err != nil {
			return nil, lineError{i + 1, err}
		}
		m.line = i + 1
		s.format, s.marks = format, append(s.marks, m)
	}
	if s.format == "" && heading != nil {
		return nil, heading
	}
	return s, nil
}

// splitFields cuts at spaces and semicolons, and at commas unless they may be decimal marks.
func splitFields(line string) []string {
	isGap := func(r rune) bool { return unicode.IsSpace(r) || r == ';' }
	fields := strings.FieldsFunc(line, isGap)
	const fewestFields = 5
	if len(fields) < fewestFields {
		fields = strings.FieldsFunc(line, func(r rune) bool { return isGap(r) || r == ',' })
	}
	for i, field := range fields {
		fields[i] = strings.Trim(field, `,"`)
	}
	return slices.DeleteFunc(fields, func(field string) bool { return field == "" })
}

func isDOTAHeader(line string) bool {
	key, _, ok := strings.Cut(strings.ToLower(line), ":")
	return ok && slices.Contains([]string{"imagesource", "gsd", "acquisition dates"}, strings.Trim(key, " \t'"))
}

func isNumber(field string) bool {
	_, err := strconv.ParseFloat(strings.ReplaceAll(field, ",", "."), 64)
	return err == nil
}

// isHeading reports whether a line is a title or column names: it starts with a letter, and is mostly words.
func isHeading(fields []string) bool {
	words := len(slices.DeleteFunc(slices.Clone(fields), isNumber))
	return unicode.IsLetter([]rune(fields[0])[0]) && 2*words > len(fields)
}

func parseLine(line string, fields []string) (Format, mark, error) {
	const kittiNumbers = 14
	leading := slices.IndexFunc(fields, func(field string) bool { return !isNumber(field) })
	var format Format
	var parse func([]string) (mark, error)
	switch {
	case strings.HasPrefix(fields[0], "("):
		format, parse, fields = NWPU, parseNWPU, []string{strings.Join(strings.Fields(line), "")}
	case leading < 0:
		format, parse = YOLO, parseYOLO
	case leading == 8:
		format, parse = DOTA, parseDOTA
	case leading == 0 && len(fields) > kittiNumbers:
		format, parse = KITTI, parseKITTI
	default:
		return "", mark{}, fmt.Errorf("%.60q is not a YOLO, DOTA, KITTI or NWPU label", strings.TrimSpace(line))
	}
	m, err := parse(fields)
	return format, m, err
}

func classIndex(value float64) (int, error) {
	if value < 0 || value != math.Trunc(value) {
		return 0, fmt.Errorf("the class is %g, not a whole number", value)
	}
	return int(value), nil
}

// parseYOLO reads "class x y width height" or "class x1 y1 x2 y2 x3 y3 ...".
func parseYOLO(fields []string) (m mark, err error) {
	values, err := numbers(fields)
	if err != nil {
		return m, err
	}
	if len(values) < 5 || len(values)%2 == 0 {
		return m, fmt.Errorf("the line has %d numbers; YOLO has a class and then 4, or a polygon's x, y pairs, and no score", len(values))
	}
	if m.index, err = classIndex(values[0]); err != nil {
		return m, err
	}
	v := values[1:]
	const overhang = 0.5 // Oriented boxes reach outside the image.
	if slices.Min(v) < -overhang || slices.Max(v) > 1+overhang {
		return m, fmt.Errorf("the numbers reach from %g to %g; YOLO's are fractions of the image, from 0 to 1", slices.Min(v), slices.Max(v))
	}
	if len(v) > 4 {
		m.points = pairs(v)
		return m, nil
	}
	m.points, err = corners([]float64{v[0] - v[2]/2, v[1] - v[3]/2, v[0] + v[2]/2, v[1] + v[3]/2})
	return m, err
}

// parseDOTA reads four corners, a name and, perhaps, a difficulty.
func parseDOTA(fields []string) (m mark, err error) {
	values, err := numbers(fields[:8])
	if err != nil {
		return m, err
	}
	m.points, fields = pairs(values), fields[8:]
	if last := fields[len(fields)-1]; isNumber(last) {
		if m.difficult, err = isDifficult(last); err != nil {
			return m, err
		}
		fields = fields[:len(fields)-1]
	}
	if slices.ContainsFunc(fields, isNumber) {
		return m, errors.New("there is more after the class than a difficulty; DOTA has one object on a line")
	}
	m.name, err = className(strings.Join(fields, " "))
	return m, err
}

// parseKITTI reads a name, three numbers, the box, seven numbers of the 3D box and, perhaps, a score.
func parseKITTI(fields []string) (m mark, err error) {
	values, err := numbers(fields[1:])
	if err != nil {
		return m, err
	}
	if len(values) > 15 {
		return m, fmt.Errorf("the line has %d numbers after the class; KITTI has 14 or 15", len(values))
	}
	if m.points, err = corners(values[3:7]); err != nil {
		return m, err
	}
	m.everyKind = strings.EqualFold(fields[0], "DontCare")
	m.name, err = className(fields[0])
	return m, err
}

// parseNWPU reads "(x1,y1),(x2,y2),class", without spaces.
func parseNWPU(line []string) (m mark, err error) {
	first, rest, closed := strings.Cut(strings.TrimPrefix(line[0], "("), "),(")
	second, class, closedAgain := strings.Cut(rest, "),")
	fields := slices.Concat(strings.Split(first, ","), strings.Split(second, ","), []string{class})
	if !closed || !closedAgain || len(fields) != 5 || strings.Count(first, ",") != 1 {
		return m, fmt.Errorf("%.60q is not NWPU's (x1,y1),(x2,y2),class", line[0])
	}
	values, err := numbers(fields)
	if err != nil {
		return m, err
	}
	if m.index, err = classIndex(values[4]); err != nil {
		return m, err
	}
	m.points, err = corners(values)
	return m, err
}

// nwpuClasses are NWPU VHR-10's, which it numbers from 1.
func nwpuClasses() []string {
	return []string{
		"airplane", "ship", "storage_tank", "baseball_diamond", "tennis_court", "basketball_court", "ground_track_field",
		"harbor", "bridge", "vehicle",
	}
}
