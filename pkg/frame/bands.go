package frame

import (
	"context"
	"image"

	"github.com/sparsight/sparsight/pkg/parallel"
	"github.com/sparsight/sparsight/pkg/raster"
)

// Stage is a pass over an image or a frame. Its value suits a progress bar.
type Stage string

// The stages, in order. Surveying and Refining come only under a ceiling, and may repeat. Without a ceiling, the
// learned sampler works within Coding.
const (
	Sampling  Stage = "sampling"
	Surveying Stage = "surveying"
	Coding    Stage = "coding"
	Refining  Stage = "refining"
	Detecting Stage = "detecting"
)

// Progress says how far a stage has come. It is reported on the caller's goroutine, and ends with Done at Total.
type Progress struct {
	Stage       Stage
	Done, Total int
}

// A source whose pixels fit wholeBytes is read once. Others are read for each pass, in bands of about half that,
// though of at least one row of chunks.
const wholeBytes = 64 << 20

// input is an image, with the means to stop and to follow the work on it.
type input struct {
	ctx      context.Context
	source   raster.Source
	progress func(Progress)
}

func plain(img *raster.Image) input { return input{ctx: context.Background(), source: img} }

// pass goes over every every-th of the first total chunks. One with no stage reports no progress.
type pass struct {
	stage        Stage
	total, every int
}

// reading is a job's place in its image.
type reading struct {
	input
	size       image.Point
	bandChunks int
	band       *raster.Window // the one of bands that is in use
	bands      [2]raster.Window
	rolling    bool   // whether the last two bands are held, each whole
	nodata     []bool // of each cell, or of none

	pass  pass
	first int // the chunk that visitChunk counts from
	body  func(worker, chunk int)
}

func (j *job) open(in input) {
	j.input, j.size, j.band, j.rolling, j.nodata = in, in.source.Size(), &j.bands[0], false, j.nodata[:0]
	j.tiling = newTiling(j.size.X, j.size.Y, j.profile.Projection.BlockSize)
	j.bandChunks = j.chunkCount()
	if _, inMemory := in.source.(*raster.Image); !inMemory && j.isLarge() {
		j.bandChunks = j.bandRows() * j.chunks.X
	}
}

// release lets go of the source, and keeps the bands' own memory.
func (j *job) release() {
	j.input = input{}
	for i := range j.bands {
		band := &j.bands[i]
		band.Bounds, band.Image, band.Missing = image.Rectangle{}, raster.Image{}, band.Missing[:0]
	}
}

func (j *job) isLarge() bool { return 3*j.size.X*j.size.Y > j.wholeBytes }

// bandRows returns how many rows of chunks make a band of a large image.
func (j *job) bandRows() int { return max(1, j.wholeBytes/2/(3*j.size.X*ChunkSize)) }

func (j *job) all(stage Stage, body func(worker, chunk int)) error {
	return j.each(pass{stage, j.chunkCount(), 1}, 0, j.chunkCount(), body)
}

// each calls body, in parallel, for a pass's chunks between from and to. The band then holds the chunk's pixels.
func (j *job) each(p pass, from, to int, body func(worker, chunk int)) error {
	j.pass, j.body = p, body
	for end := 0; from < to; from = end {
		end = min((from/j.bandChunks+1)*j.bandChunks, to)
		j.first = (from + p.every - 1) / p.every * p.every
		var area image.Rectangle
		count := 0
		for chunk := j.first; chunk < end; chunk += p.every {
			area, count = area.Union(j.pixelsOf(j.chunk(chunk))), count+1
		}
		if err := j.read(area); err != nil {
			return err
		}
		parallel.For(j.threads, count, j.visit)
		if err := j.ctx.Err(); err != nil {
			return err
		}
		j.report(end)
	}
	return nil
}

func (j *job) visitChunk(worker, i int) {
	if j.ctx.Err() != nil {
		return
	}
	chunk := j.first + i*j.pass.every
	if worker == 0 {
		j.report(chunk)
	}
	j.body(worker, chunk)
}

func (j *job) report(done int) {
	if j.progress != nil && j.pass.stage != "" {
		j.progress(Progress{j.pass.stage, done, j.pass.total})
	}
}

// read makes the band hold an area of whole chunks, which lies within one band.
func (j *job) read(area image.Rectangle) error {
	height := j.bandChunks / j.chunks.X * ChunkSize
	index := area.Min.Y / height
	if next := &j.bands[index%2]; j.rolling && next != j.band {
		// A rolling band's mask is spent once it is mended, so the two share one.
		next.Missing, j.band.Missing, j.band = j.band.Missing[:0], nil, next
	}
	if err := j.ctx.Err(); err != nil || area.In(j.band.Bounds) {
		return err
	}
	if j.rolling || j.bandChunks == j.chunkCount() {
		area = image.Rect(0, index*height, j.size.X, min((index+1)*height, j.size.Y))
	}
	if err := j.source.Read(j.band, area); err != nil {
		return err
	}
	if len(j.band.Missing) > 0 {
		j.mend()
	}
	return nil
}

func (j *job) pixelsOf(blocks image.Rectangle) image.Rectangle {
	side := j.profile.Projection.BlockSize
	return image.Rectangle{Min: blocks.Min.Mul(side), Max: blocks.Max.Mul(side)}.Intersect(image.Rectangle{Max: j.size})
}

// bandOrigin returns the block at the band's top left.
func (j *job) bandOrigin() image.Point { return j.band.Bounds.Min.Div(j.profile.Projection.BlockSize) }
