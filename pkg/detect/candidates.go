package detect

import (
	"image"
	"math"

	"github.com/sparsight/sparsight/pkg/box"
	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/model"
	"github.com/sparsight/sparsight/pkg/nn"
)

// candidates gathers a frame's boxes before suppression.
type candidates struct {
	oriented           []bool // for each class
	minScore, minLogit float32
	nodata             *frame.Nodata
	limit              int
	found              []box.Detection // at most one over the limit
}

func (c *candidates) reset(oriented []bool, minScore float32, nodata *frame.Nodata, limit int) {
	// Logits spare most places an exponential; the slack leaves the last word to the score itself.
	minLogit := float32(math.Log(float64(max(minScore, 0))/(1-float64(min(minScore, 0.999))))) - 0.01
	*c = candidates{oriented: oriented, minScore: minScore, minLogit: minLogit, nodata: nodata, limit: limit, found: c.found[:0]}
}

// add takes the prediction at a cell of the frame.
func (c *candidates) add(p model.Prediction, level int, cell image.Point) {
	for class, logit := range p.Logits(len(c.oriented)) {
		if logit < c.minLogit {
			continue
		}
		if score := model.Score(logit); score >= c.minScore && len(c.found) <= c.limit {
			anchor := model.Anchor(level, cell.Y, cell.X)
			b := p.Box(level, anchor)
			if c.nodata != nil && c.onNodata(anchor, b) {
				return
			}
			d := box.Detection{Box: b, Class: class, Score: score}
			if c.oriented[class] {
				d.Oriented = p.Orientation().Rectangle(b)
			}
			c.found = append(c.found, d)
		}
	}
}

// maxNodataShare is the most of a box that may be nodata. The network takes the border's corners for objects' own.
const maxNodataShare = 1.0 / 3

// onNodata counts the anchor, so that a window which answers only for nodata has nothing to add.
func (c *candidates) onNodata(anchor box.Point, b box.Box) bool {
	at := func(p box.Point) bool {
		return c.nodata.Share(image.Rect(int(p.X), int(p.Y), int(p.X)+1, int(p.Y)+1)) > 0
	}
	return at(anchor) || at(b.Centre()) || c.nodata.Share(image.Rect(int(b.X0), int(b.Y0), int(b.X1)+1, int(b.Y1)+1)) > maxNodataShare
}

// cells returns the cells of a level that a window answers for, and the first that it sees.
func (w window) cells(level int) (owned image.Rectangle, origin image.Point) {
	stride := model.Stride(level)
	return image.Rectangle{Min: w.owned.Min.Div(stride), Max: w.owned.Max.Add(image.Pt(stride-1, stride-1)).Div(stride)}, w.seen.Min.Div(stride)
}

// addMap takes all of a window's predictions at one level.
func (c *candidates) addMap(predictions nn.Tensor, level int, w window) error {
	owned, origin := w.cells(level)
	var poison float32 // stays zero unless some value is infinite or not a number
	for row := owned.Min.Y; row < owned.Max.Y; row++ {
		for col := owned.Min.X; col < owned.Max.X; col++ {
			p := model.Prediction(predictions.Pixel(0, row-origin.Y, col-origin.X))
			var sum float32
			for _, v := range p.Geometry() {
				sum += v
			}
			promising := false
			for _, logit := range p.Logits(len(c.oriented)) {
				sum, promising = sum+logit, promising || logit >= c.minLogit
			}
			if poison += sum * 0; promising {
				c.add(p, level, image.Pt(col, row))
			}
		}
	}
	if poison != 0 {
		return ErrNotFinite
	}
	return nil
}
