package train

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"

	"github.com/sparsight/sparsight/pkg/box"
	"github.com/sparsight/sparsight/pkg/dataset"
	"github.com/sparsight/sparsight/pkg/parallel"
	"github.com/sparsight/sparsight/pkg/raster"
	"github.com/sparsight/sparsight/pkg/scene"
)

// nearObjectShare of crops are aimed at an object; the rest fall anywhere, to learn the background.
const nearObjectShare = 0.75

// picture is a labelled image. Its pixels are nil if they did not fit in memory.
type picture struct {
	dataset.Sample
	pixels   *raster.Image
	outlined bool // every object has an outline
}

func (p *picture) open() (*raster.Image, error) {
	if p.pixels != nil {
		return p.pixels, nil
	}
	return p.Open()
}

// source draws places to crop, with every class equally likely.
type source struct {
	pictures []picture
	byClass  [][]place // classes that have objects
	classes  []int     // which those are
}

type place struct {
	picture *picture
	box     box.Box
}

func newSource(pictures []picture, classes int) *source {
	s := &source{pictures: pictures, byClass: make([][]place, classes)}
	for i := range pictures {
		p := &pictures[i]
		p.outlined = !slices.ContainsFunc(p.Objects, func(o dataset.Object) bool { return o.Outline == nil && !o.Crowd })
		for _, o := range p.Objects {
			if !o.Crowd {
				s.byClass[o.Class] = append(s.byClass[o.Class], place{p, o.Box})
			}
		}
	}
	for class, places := range s.byClass {
		if len(places) > 0 {
			s.classes = append(s.classes, class)
		}
	}
	s.byClass = slices.DeleteFunc(s.byClass, func(places []place) bool { return len(places) == 0 })
	return s
}

func (s *source) draw(rng *rand.Rand) place {
	if len(s.byClass) > 0 && rng.Float64() < nearObjectShare {
		places := s.byClass[rng.IntN(len(s.byClass))]
		return places[rng.IntN(len(places))]
	}
	p := &s.pictures[rng.IntN(len(s.pictures))]
	within := func(length int) float32 { return float32(length) * (0.1 + 0.8*rng.Float32()) }
	const reach = 24 // about an object's
	x, y := within(p.Width), within(p.Height)
	return place{p, box.Box{X0: x - reach, Y0: y - reach, X1: x + reach, Y1: y + reach}}
}

// loadSource reads every image once, so that a bad one stops the run now and not hours in, and keeps those that fit.
func loadSource(ctx context.Context, set *dataset.Set, cacheBytes int64, threads int) (*source, error) {
	pictures, keep := make([]picture, len(set.Samples)), make([]bool, len(set.Samples))
	for i, sample := range set.Samples {
		cacheBytes -= 3 * int64(sample.Width) * int64(sample.Height)
		pictures[i].Sample, keep[i] = sample, cacheBytes >= 0
	}
	errs := make([]error, len(pictures))
	parallel.For(threads, len(pictures), func(_, i int) {
		if ctx.Err() != nil {
			return
		}
		var img *raster.Image
		if img, errs[i] = pictures[i].Open(); keep[i] {
			pictures[i].pixels = img
		}
	})
	if err := errors.Join(append(errs, ctx.Err())...); err != nil {
		return nil, err
	}
	return newSource(pictures, len(set.Classes)), nil
}

func backgroundSource(paths []string, cacheBytes int64) (*source, error) {
	pictures := make([]picture, len(paths))
	for i, path := range paths {
		img, err := raster.Open(path)
		if err != nil {
			return nil, err
		}
		pictures[i].Sample = dataset.Sample{Path: path, Width: img.Width, Height: img.Height}
		if cacheBytes -= int64(len(img.Pix)); cacheBytes >= 0 {
			pictures[i].pixels = img
		}
	}
	return newSource(pictures, 0), nil
}

// drawnSource holds scenes that the program draws itself. Objects of classes that are not being learned are background.
func drawnSource(classes []string, threads int) *source {
	const count, side = 96, 768
	const firstSeed = 1 << 20 // clear of the seeds that the demo and the tests show
	matches := matchClasses(scene.Classes, classes)
	pictures := make([]picture, count)
	parallel.For(threads, count, func(_, i int) {
		drawn := scene.Draw(uint64(firstSeed+i), side, side)
		pictures[i] = picture{Width: side, Height: side, pixels: drawn.Image}
		for _, object := range drawn.Objects {
			if object.Class = matches[object.Class]; object.Class >= 0 {
				pictures[i].Objects = append(pictures[i].Objects, object)
			}
		}
	})
	return newSource(pictures, len(classes))
}
