package dataset

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sparsight/sparsight/pkg/box"
)

type cocoImage struct {
	ID       identifier `json:"id"`
	FileName string     `json:"file_name"`
	Width    coordinate `json:"width"`
	Height   coordinate `json:"height"`
}

type cocoCategory struct {
	ID   identifier `json:"id"`
	Name string     `json:"name"`
}

type cocoAnnotation struct {
	ImageID      identifier   `json:"image_id"`
	CategoryID   identifier   `json:"category_id"`
	Box          []coordinate `json:"bbox"`
	Segmentation polygons     `json:"segmentation"`
	Crowd        crowdFlag    `json:"iscrowd"`
}

// cocoReader gathers a set from the entries of a COCO file.
type cocoReader struct {
	samples    []Sample
	sampleAt   map[string]int // By id.
	categories map[int64]*category
}

type category struct {
	id    int64
	name  string
	used  bool
	class int
}

func (l loader) loadCOCO(path string) (*Set, error) {
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	set, err := parseCOCO(text)
	if err == nil && l.needImages {
		folders := []string{filepath.Clean(l.imagesDir)}
		if l.imagesDir == "" {
			folders = likelyFolders(path)
		}
		err = locate(set.Samples, folders)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	set.Origin = path
	return set, nil
}

func parseCOCO(text []byte) (*Set, error) {
	// Entries are decoded one by one, so that an error can say which is at fault.
	var file struct{ Images, Categories, Annotations []json.RawMessage }
	if err := json.Unmarshal(text, &file); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return nil, fmt.Errorf("not COCO JSON: line %d: %w", 1+bytes.Count(text[:syntax.Offset], []byte("\n")), err)
		}
		return nil, errors.New(`not COCO labels, which are an object with the lists "images", "categories" and "annotations"`)
	}
	switch {
	case len(file.Images) == 0:
		return nil, errors.New(`the labels list no "images"`)
	case len(file.Categories) == 0:
		return nil, errors.New(`the labels list no "categories"`)
	case file.Annotations == nil:
		return nil, errors.New(`the labels list no "annotations"`)
	}
	r := cocoReader{sampleAt: map[string]int{}, categories: map[int64]*category{}}
	if err := eachEntry("image", file.Images, r.addImage); err != nil {
		return nil, err
	}
	if err := eachEntry("category", file.Categories, r.addCategory); err != nil {
		return nil, err
	}
	// Classes are numbered only once it is known which categories are used.
	var owners []*category
	runLengths := 0
	err := eachEntry("annotation", file.Annotations, func(a cocoAnnotation) error {
		owner, err := r.addAnnotation(a, len(owners))
		owners = append(owners, owner)
		if a.Segmentation.runLength && !bool(a.Crowd) {
			runLengths++
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	set := &Set{Samples: r.samples, Format: COCO}
	if runLengths > 0 {
		set.Notes = append(set.Notes, fmt.Sprintf("left out run-length masks: %d; their objects keep only a box, so export polygons to learn masks or headings", runLengths))
	}
	if err := r.numberClasses(set); err != nil {
		return nil, err
	}
	var reach float32
	for _, sample := range set.Samples {
		for i := range sample.Objects {
			object := &sample.Objects[i]
			object.Class = owners[object.Class].class
			reach = max(reach, object.Box.X1, object.Box.Y1)
		}
	}
	if len(owners) > 0 && reach < 2 {
		return nil, errors.New("every box lies in its image's first pixels; COCO boxes are in pixels, not fractions of the image")
	}
	return set, nil
}

func eachEntry[T cocoImage | cocoCategory | cocoAnnotation](kind string, entries []json.RawMessage, add func(T) error) error {
	for i, text := range entries {
		var entry T
		err := json.Unmarshal(text, &entry)
		if err == nil {
			err = add(entry)
		}
		if err == nil {
			continue
		}
		if wrong := new(json.UnmarshalTypeError); errors.As(err, &wrong) {
			err = fmt.Errorf("%q cannot hold a JSON %s", cmp.Or(wrong.Field, kind), wrong.Value)
		}
		var named struct{ ID identifier }
		if json.Unmarshal(text, &named) == nil && named.ID.key != "" {
			return fmt.Errorf("%s %d of %d (id %.40q): %w", kind, i+1, len(entries), named.ID.key, err)
		}
		return fmt.Errorf("%s %d of %d: %w", kind, i+1, len(entries), err)
	}
	return nil
}

func (r *cocoReader) addImage(image cocoImage) error {
	isSide := func(c coordinate) bool { return c >= 1 && float64(c) == math.Trunc(float64(c)) }
	_, taken := r.sampleAt[image.ID.key]
	switch {
	case image.ID.key == "":
		return errors.New(`it has no "id"`)
	case taken:
		return errors.New("an earlier image has the same id")
	case image.FileName == "":
		return errors.New(`it has no "file_name"`)
	case !isSide(image.Width) || !isSide(image.Height):
		return fmt.Errorf(`"width" and "height" must be positive whole numbers, not %g and %g`, image.Width, image.Height)
	}
	sample := Sample{
		Path:  fromAnySystem(image.FileName),
		Width: int(image.Width), Height: int(image.Height),
	}
	sample.ID = int64(len(r.samples) + 1)
	if number, ok := image.ID.number(); ok {
		sample.ID = number
	}
	if image.ID.quoted {
		sample.TextID = image.ID.key
	}
	r.sampleAt[image.ID.key] = len(r.samples)
	r.samples = append(r.samples, sample)
	return nil
}

func (r *cocoReader) addCategory(c cocoCategory) error {
	id, ok := c.ID.number()
	name := strings.TrimSpace(c.Name)
	switch {
	case !ok:
		return errors.New(`its "id" must be a whole number`)
	case r.categories[id] != nil:
		return errors.New("an earlier category has the same id")
	case name == "":
		return errors.New(`it has no "name"`)
	}
	name, err := className(name)
	if err != nil {
		return err
	}
	r.categories[id] = &category{id: id, name: name}
	return nil
}

// addAnnotation appends an object whose Class is, for now, the annotation's position, and returns its category.
func (r *cocoReader) addAnnotation(a cocoAnnotation, position int) (*category, error) {
	at, ok := r.sampleAt[a.ImageID.key]
	if !ok {
		return nil, fmt.Errorf(`no image has its "image_id", %.40q`, a.ImageID.key)
	}
	id, ok := a.CategoryID.number()
	owner := r.categories[id]
	if !ok || owner == nil {
		return nil, fmt.Errorf(`no category has its "category_id", %.40q`, a.CategoryID.key)
	}
	object := Object{Class: position, Crowd: bool(a.Crowd)}
	for _, polygon := range a.Segmentation.lists {
		if len(polygon)%2 != 0 {
			return nil, fmt.Errorf(`a polygon of its "segmentation" has %d numbers, which are not x, y pairs`, len(polygon))
		}
		for xy := range slices.Chunk(polygon, 2) {
			object.Outline = append(object.Outline, box.Point{X: float32(xy[0]), Y: float32(xy[1])})
		}
		if corners := len(polygon) / 2; corners >= 3 && len(a.Segmentation.lists) > 1 {
			object.Pieces = append(object.Pieces, slices.Clone(object.Outline[len(object.Outline)-corners:]))
		}
	}
	// Two points are corners of a box, and would give a wrong one once turned.
	if len(object.Outline) < 3 {
		object.Outline = nil
	}
	switch b := a.Box; {
	case len(b) == 0 && object.Outline != nil:
		object.Box = box.Around(object.Outline)
	case len(b) != 4:
		return nil, fmt.Errorf(`"bbox" has %d numbers, not the four of [x, y, width, height]`, len(b))
	case b[2] < 0 || b[3] < 0:
		return nil, fmt.Errorf(`"bbox" %g has a negative size; it is [x, y, width, height]`, b)
	default:
		object.Box = box.Box{X0: float32(b[0]), Y0: float32(b[1]), X1: float32(b[0] + b[2]), Y1: float32(b[1] + b[3])}
	}
	owner.used = true
	r.samples[at].Objects = append(r.samples[at].Objects, object)
	return owner, nil
}

// numberClasses lists the categories in the order of their ids. Classes are matched by name, so a name must be
// unique; but some tools add an unused parent category of the same name, and that one is dropped.
func (r *cocoReader) numberClasses(set *Set) error {
	sorted := slices.SortedFunc(maps.Values(r.categories), func(a, b *category) int { return cmp.Compare(a.id, b.id) })
	byName := map[string]*category{}
	for _, c := range sorted {
		switch rival := byName[c.name]; {
		case rival == nil || c.used && !rival.used:
			byName[c.name] = c
		case c.used:
			return fmt.Errorf("categories %d and %d are both named %q; merge or rename them", rival.id, c.id, c.name)
		}
	}
	for _, c := range sorted {
		if byName[c.name] == c {
			c.class = len(set.Classes)
			set.Classes, set.CategoryIDs = append(set.Classes, c.name), append(set.CategoryIDs, c.id)
		}
	}
	return nil
}
