package train

import (
	"image"
	"math"
	"slices"

	"github.com/sparsight/sparsight/pkg/box"
	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/model"
	"github.com/sparsight/sparsight/pkg/nn"
	"github.com/sparsight/sparsight/pkg/parallel"
	"github.com/sparsight/sparsight/pkg/sampler"
)

const (
	// labelSmoothing is the share of each label that is spread over all classes.
	labelSmoothing = 0.1
	// stockShare of a classifier's crops are coded as by an encoder that was not given its sampler file.
	stockShare = 0.25
	// leastSceneZoom and mostSceneZoom are narrower than an object's, since the grain of the ground tells its class.
	leastSceneZoom, mostSceneZoom = 0.75, 1.35
	// sceneGrain rounds a crop's side, unless the network's alignment is coarser.
	sceneGrain = 64
)

// sceneView is a part of a crop that shows one labelled image.
type sceneView struct {
	view
	class int
	whole box.Box // the image
}

// teachScenes readies the trainer for a classifier. Its own encoders will use the entropy sampler, but one that keeps
// the built-in profile also gets frames from those that use the built-in learned sampler.
func (t *Trainer) teachScenes() error {
	sides := make([]int, len(t.job.Data.Samples))
	for i, sample := range t.job.Data.Samples {
		sides[i] = min(sample.Width, sample.Height)
	}
	slices.Sort(sides)
	usual, grain := sides[len(sides)/2], max(sceneGrain, t.model.Alignment())
	side := func(pixels, most int) int { return min(max((pixels+grain/2)/grain, 1)*grain, most) }
	t.cutting = cutting{small: side(usual*3/4, smallCrop), large: side(usual, largeCrop), cut: t.cutScenes}

	stock, err := sampler.Default()
	if err == nil && stock.Profile.ID() == t.model.Profile.ID() && t.job.Sampler == "" && !t.job.LearnProjection {
		t.stock, err = stock.Encoder()
	}
	return err
}

// measureAsStock is for a trainer that has a stock encoder.
func (t *Trainer) measureAsStock(dst []float32, c *crop) error {
	options := frame.Options{Rate: t.job.Rate, Step: logUniform(c.rng, finestGradedStep, coarsestGradedStep), Threads: 1}
	return t.stock.Measure(dst, &c.image, options, t.model.Architecture.Reads)
}

func (t *Trainer) cutScenes(c *crop, side, step int) error {
	c.blank(side)
	c.scenes = c.scenes[:0]
	areas := []image.Rectangle{image.Rect(0, 0, side, side)}
	if t.job.Mosaic && !t.nearEnd(step) && c.rng.Float64() < mosaicShare {
		areas = mosaicAreas(c.rng, side)
	}
	for _, area := range areas {
		places := t.real.byClass[c.rng.IntN(len(t.real.byClass))]
		from := places[c.rng.IntN(len(places))]
		// A view's centre strays only so far that an upright view at the image's own size stays inside it.
		within := func(length float32, seen int) float32 {
			return length/2 + max(length-float32(seen), 0)*(c.rng.Float32()-0.5)
		}
		centre := box.Point{X: within(from.box.X1, area.Dx()), Y: within(from.box.Y1, area.Dy())}
		v := randomViewAt(c.rng, zooms{leastSceneZoom, mostSceneZoom}, centre, boxOf(area).Centre(), c.rng.IntN(2) == 0)
		v.area = area
		if err := t.add(c, v, from.picture); err != nil {
			return err
		}
		c.scenes = append(c.scenes, sceneView{v, from.picture.Objects[0].Class, from.box})
	}
	c.targets = c.targets[:0]
	return nil
}

// eachCell visits a cell once for each of the finest cells in it that shows the image, and not another view or the
// grey beyond the image's edge.
func (s sceneView) eachCell(levels []nn.Tensor, visit func(cell)) {
	for row := range levels[0].Shape[1] {
		for col := range levels[0].Shape[2] {
			at := model.Anchor(0, row, col)
			x, y := s.origin.X+at.X*s.across.X+at.Y*s.down.X, s.origin.Y+at.X*s.across.Y+at.Y*s.down.Y
			if !image.Pt(int(at.X), int(at.Y)).In(s.area) || x < 0 || y < 0 || x >= s.whole.X1 || y >= s.whole.Y1 {
				continue
			}
			for level := range levels {
				visit(cell{level, row >> level, col >> level})
			}
		}
	}
}

// seedScenes is the cross-entropy of each view's pooled logits. A view counts by its share of its crop.
func seedScenes(levels, seeds []nn.Tensor, classes int, crops []crop, threads int) (total Loss) {
	losses := make([]float64, len(crops))
	parallel.For(threads, len(crops), func(_, i int) {
		for _, seed := range seeds {
			clear(ofCrop(seed, i))
		}
		var pool model.Pool
		for _, scene := range crops[i].scenes {
			pool.Reset(len(levels), classes)
			scene.eachCell(levels, func(c cell) { pool.Add(c.level, c.in(levels, i), 1) })
			share := float64(scene.area.Dx()*scene.area.Dy()) / float64(len(crops)*crops[i].image.Width*crops[i].image.Height)
			logScores := pool.LogScores()
			slopes := make([]float64, len(logScores))
			for class, logScore := range logScores {
				want := labelSmoothing / float64(classes)
				if class == scene.class {
					want += 1 - labelSmoothing
				}
				losses[i] -= share * want * logScore
				slopes[class] = share * (math.Exp(logScore) - want)
			}
			scene.eachCell(levels, func(c cell) {
				for class, slope := range slopes {
					c.in(seeds, i).Logits(classes)[class] += float32(slope / pool.Weight(c.level))
				}
			})
		}
	})
	for _, loss := range losses {
		total.Class += loss
	}
	return total
}
