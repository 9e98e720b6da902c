package export

import (
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/sparsight/sparsight/pkg/wire"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

// DOTA gathers the results files of DOTA's Task 1: one for each class, with a line for each detection.
type DOTA struct {
	files   map[string][]byte
	byClass map[string]string // the name of its file
	images  map[string]bool
}

// NewDOTA returns empty files for all the classes, since the devkit opens every one.
func NewDOTA(classes []string) (*DOTA, error) {
	d, owners := &DOTA{map[string][]byte{}, map[string]string{}, map[string]bool{}}, map[string]string{}
	for _, class := range classes {
		name := "Task1_" + strings.Map(func(r rune) rune {
			if unicode.IsLetter(r) || unicode.IsDigit(r) || r == '_' || r == '.' {
				return r
			}
			return '-'
		}, class) + ".txt"
		// Many file systems ignore case.
		if other, taken := owners[strings.ToLower(name)]; taken {
			return nil, fmt.Errorf("the classes %q and %q would share the file %s", other, class, name)
		}
		d.files[name], d.byClass[class], owners[strings.ToLower(name)] = nil, name, class
	}
	return d, nil
}

// Add takes an image's detections. One that has no polygon gives its box's corners.
func (d *DOTA) Add(image string, result *sparsightv1.Result) error {
	switch {
	case image == "" || strings.ContainsFunc(image, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }):
		return errors.New("a name in DOTA's files cannot hold a space or a control character: rename the image")
	case d.images[image]:
		return fmt.Errorf("an earlier image is also called %q, and DOTA's files could not tell them apart", image)
	}
	d.images[image] = true
	for _, detection := range result.GetDetections() {
		name, known := d.byClass[detection.GetClassName()]
		if !known {
			return fmt.Errorf("the result has class %q, which the model lacks", detection.GetClassName())
		}
		text := fmt.Appendf(d.files[name], "%s %s", image, number(detection.GetScore()))
		for _, corner := range wire.Corners(detection) {
			text = fmt.Appendf(text, " %.2f %.2f", corner.X, corner.Y)
		}
		d.files[name] = append(text, '\n')
	}
	return nil
}

// Files gives each file's content by its name.
func (d *DOTA) Files() map[string][]byte { return d.files }
