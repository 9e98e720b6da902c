package train

import (
	"cmp"
	"math"
	"slices"

	"github.com/sparsight/sparsight/pkg/box"
	"github.com/sparsight/sparsight/pkg/model"
	"github.com/sparsight/sparsight/pkg/nn"
)

// anchorsPerObject is how many predictions each object is taught to.
const anchorsPerObject = 10

// cell is one prediction's place within a crop.
type cell struct{ level, row, col int }

func (c cell) in(levels []nn.Tensor, crop int) model.Prediction {
	return levels[c.level].Pixel(crop, c.row, c.col)
}

func (c cell) anchor() box.Point { return model.Anchor(c.level, c.row, c.col) }

// match pairs a prediction with the target that it should find.
type match struct {
	cell
	target             int
	overlap, alignment float32
	weight             float32 // the score that it should give
}

// eachCellIn visits the cells whose anchors lie in b. A box too thin to hold one is widened until it does.
func eachCellIn(b box.Box, levels []nn.Tensor, visit func(cell)) {
	for level, t := range levels {
		span := func(low, high float32, cells int) (first, last int) {
			centre, half := (low+high)/2, max(high-low, float32(model.Stride(0)))/2
			stride := float64(model.Stride(level))
			return max(0, int(math.Ceil(float64(centre-half)/stride-0.5))), min(cells-1, int(math.Floor(float64(centre+half)/stride-0.5)))
		}
		top, bottom := span(b.Y0, b.Y1, t.Shape[1])
		left, right := span(b.X0, b.X1, t.Shape[2])
		for row := top; row <= bottom; row++ {
			for col := left; col <= right; col++ {
				visit(cell{level, row, col})
			}
		}
	}
}

// assign is task-aligned assignment: each target takes the predictions inside it that rank best by score^½ · IoU⁶.
// One wanted by several targets goes to the one that it overlaps most.
func assign(levels []nn.Tensor, crop, classes int, targets []target) []match {
	var matches, candidates []match
	for i, t := range targets {
		if t.ignored {
			continue
		}
		candidates = candidates[:0]
		eachCellIn(t.box, levels, func(c cell) {
			p := c.in(levels, crop)
			overlap := box.IoU(p.Box(c.level, c.anchor()), t.box)
			cubed, score := overlap*overlap*overlap, model.Score(p.Logits(classes)[t.class])
			candidates = append(candidates, match{cell: c, target: i, overlap: overlap, alignment: float32(math.Sqrt(float64(score))) * cubed * cubed})
		})
		slices.SortFunc(candidates, func(a, b match) int { return cmp.Compare(b.alignment, a.alignment) })
		matches = append(matches, candidates[:min(anchorsPerObject, len(candidates))]...)
	}
	slices.SortFunc(matches, func(a, b match) int {
		return cmp.Or(a.level-b.level, a.row-b.row, a.col-b.col, cmp.Compare(b.overlap, a.overlap))
	})
	matches = slices.CompactFunc(matches, func(a, b match) bool { return a.cell == b.cell })

	// A target's best prediction should score its best overlap, and the others in proportion.
	best := make([]match, len(targets))
	for _, m := range matches {
		b := &best[m.target]
		b.overlap, b.alignment = max(b.overlap, m.overlap), max(b.alignment, m.alignment, 1e-30)
	}
	for i, m := range matches {
		matches[i].weight = m.alignment / best[m.target].alignment * best[m.target].overlap
	}
	return matches
}
