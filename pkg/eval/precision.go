package eval

import (
	"cmp"
	"slices"

	"github.com/sparsight/sparsight/pkg/box"
)

const (
	thresholds   = 10 // IoU 0.50, 0.55 ... 0.95.
	recallPoints = 101
)

// threshold has the exact values of numpy's linspace, which decide overlaps that land on one: its 0.9 is just under 0.9.
func threshold(t int) float64 {
	return [thresholds]float64{0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.8999999999999999, 0.95}[t]
}

type verdict uint8

const (
	falseAlarm verdict = iota
	hit
	inCrowd // Counts neither way.
)

// outcome is a detection's verdict at each threshold.
type outcome struct {
	score    float32
	verdicts [thresholds]verdict
}

// target is a labelled object, and the thresholds at which a better detection has claimed it.
type target struct {
	box     box.Box
	crowd   bool
	single  bool // A crowd of one, a difficult object, which excuses only detections of itself.
	claimed [thresholds]bool
}

// match gives d the free object that it overlaps most (the last of equals), or failing that a crowd, as
// COCOeval.evaluateImg does. Detections must come best first.
func match(d box.Detection, targets []target) outcome {
	result := outcome{score: d.Score}
	var best [thresholds]struct {
		target *target
		iou    float64
	}
	for i := range targets {
		candidate := &targets[i]
		iou := overlap(d.Box, candidate)
		for t := 0; t < thresholds && iou >= threshold(t); t++ {
			if candidate.crowd {
				result.verdicts[t] = inCrowd
			} else if !candidate.claimed[t] && iou >= best[t].iou {
				best[t].target, best[t].iou = candidate, iou
			}
		}
	}
	for t, b := range best {
		if b.target != nil {
			b.target.claimed[t], result.verdicts[t] = true, hit
		}
	}
	return result
}

// overlap is IoU in float64 or, for a crowd, the share of the detection that lies in it.
func overlap(found box.Box, t *target) float64 {
	shared := area(found.Intersect(t.box))
	if shared == 0 {
		return 0
	}
	if t.crowd && !t.single {
		return shared / area(found)
	}
	return shared / (area(found) + area(t.box) - shared)
}

func size(b box.Box) (width, height float64) {
	return float64(b.X1) - float64(b.X0), float64(b.Y1) - float64(b.Y0)
}

func area(b box.Box) float64 {
	width, height := size(b)
	return float64(width * height) // The conversion forbids a fused multiply-add, so arm64 rounds alike.
}

// averagePrecisions returns one class's AP at IoU 0.5 and its mean over all thresholds. It sorts outcomes.
func averagePrecisions(outcomes []outcome, objects int) (ap50, mean float64) {
	slices.SortStableFunc(outcomes, func(a, b outcome) int { return cmp.Compare(b.score, a.score) })
	var sum float64
	for t := range thresholds {
		ap := averagePrecision(outcomes, t, objects)
		if sum += ap; t == 0 {
			ap50 = ap
		}
	}
	return ap50, sum / thresholds
}

// averagePrecision is the mean, over the recall points, of the best precision at that recall or more (COCOeval.accumulate).
func averagePrecision(ranked []outcome, t, objects int) float64 {
	var precision []float64 // At each hit; it only falls in between.
	counted := 0
	for _, o := range ranked {
		if o.verdicts[t] != inCrowd {
			counted++
		}
		if o.verdicts[t] == hit {
			precision = append(precision, float64(len(precision)+1)/float64(counted))
		}
	}
	for i := len(precision) - 1; i > 0; i-- {
		precision[i-1] = max(precision[i-1], precision[i])
	}
	sum, i := 0.0, 0
	for point := range recallPoints {
		// A product, as in numpy's linspace: 35 × 0.01 is just over 0.35.
		for i < len(precision) && float64(i+1)/float64(objects) < float64(point)*0.01 {
			i++
		}
		if i < len(precision) {
			sum += precision[i]
		}
	}
	return sum / recallPoints
}
