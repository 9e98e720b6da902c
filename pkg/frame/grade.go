package frame

import (
	"cmp"
	"fmt"
	"image"
	"math"
	"slices"

	"github.com/sparsight/sparsight/pkg/bitstream"
	"github.com/sparsight/sparsight/pkg/parallel"
	"github.com/sparsight/sparsight/pkg/sampling"
)

// Grades is how many grades there are. Grade 0 is the finest.
const Grades = bitstream.Grades

// Grader is the learned sampler. It must be safe for concurrent use.
type Grader interface {
	// Reads returns how many of each channel's lowest measurements Grade looks at.
	Reads() [3]int
	// Grade writes a grade below Grades for each region of a window, in raster order.
	// lowest holds the window's unquantised measurements, as [blocks.Y][blocks.X][sum of Reads].
	Grade(grades []uint8, lowest []float32, blocks image.Point, threads int) error
}

// A large frame is graded in windows of up to windowCore pixels a side, each seen with a margin.
const windowCore, windowMargin = 2048, 128

// gradeCounts returns how many measurements of each channel a block of each grade keeps.
func gradeCounts(rate float64, p *sampling.Projection) (counts [Grades][3]int) {
	// These are for 256 pixels, at the default rate.
	luma, chroma := [Grades]float64{96, 96, 96, 64, 64, 32, 32, 16}, [Grades]float64{16, 16, 16, 16, 16, 8, 6, 3}
	scale := rate / DefaultGradedRate * float64(p.BlockSize*p.BlockSize) / 256
	for grade := range counts {
		for channel, count := range [3]float64{luma[grade], chroma[grade], chroma[grade]} {
			counts[grade][channel] = min(max(int(math.Round(count*scale)), 1), p.Counts()[channel])
		}
	}
	return counts
}

// useGrades makes j a graded job, whose grades are still to be written.
func (j *job) useGrades(rate float64) {
	j.grades, j.gradeCounts = resized(j.grades, j.regions.X*j.regions.Y), gradeCounts(rate, j.profile.Projection)
}

// gradedRate returns the luma measurements per pixel.
func (j *job) gradedRate() float64 {
	side, total := j.profile.Projection.BlockSize, 0
	for y := range j.regions.Y {
		rows := min(j.regionBlocks, j.blocks.Y-y*j.regionBlocks)
		for x, grade := range j.grades[y*j.regions.X:][:j.regions.X] {
			total += rows * min(j.regionBlocks, j.blocks.X-x*j.regionBlocks) * j.gradeCounts[grade][0]
		}
	}
	return float64(total) / float64(j.blockCount()*side*side)
}

// dropGrades spares the frame its map of grades. Every block then keeps about what the coarsest grade did.
func (j *job) dropGrades() {
	side, count := j.profile.Projection.BlockSize, j.gradeCounts[Grades-1][0]
	j.grades, j.counts, j.rate = j.grades[:0], resized(j.counts, j.blockCount()), float64(count)/float64(side*side)
	fill(j.counts, uint16(count))
}

// gradingCore returns the blocks that one window grades. It depends on the image's size, not on where its pixels are.
func (j *job) gradingCore(margin int) image.Point {
	core := image.Pt(windowCore, windowCore).Div(j.profile.Projection.BlockSize)
	if j.isLarge() {
		core.Y = min(core.Y, j.bandRows()*j.chunkBlocks)
	}
	if j.blocks.X <= core.X+2*margin {
		core.X = j.blocks.X
	}
	if j.blocks.Y <= core.Y+2*margin {
		core.Y = j.blocks.Y
	}
	return core
}

// grade has the grader fill j.grades, from the top down. Unless code is nil, it is given each range of chunks as soon
// as they are graded, while their pixels are still held.
func (j *job) grade(o Options, code func(from, to int) error) error {
	reads := j.grader.Reads()
	if slices.Min(reads[:]) < 0 {
		return fmt.Errorf("the learned sampler asks for %v measurements", reads)
	}
	j.useGrades(cmp.Or(o.Rate, DefaultGradedRate))
	margin, all := windowMargin/j.profile.Projection.BlockSize, image.Rectangle{Max: j.blocks}
	core := j.gradingCore(margin)
	// Chunks come whole, so a row of windows needs the rows from its upper margin to the end of the chunks below it.
	stride := (core.Y + j.chunkBlocks - 1) / j.chunkBlocks * j.chunks.X
	reach, rows := min(stride+j.chunks.X, j.chunkCount()), min(j.blocks.Y, margin+core.Y+j.chunkBlocks)
	j.recent = resized(j.recent, rows*j.blocks.X*depthOf(reads))
	j.gatherInto(j.recent, rows, reads)

	gathering, kept := pass{Sampling, j.chunkCount(), 1}, j.chunkCount()
	if code != nil {
		gathering.stage, kept = "", reach
		if j.rolling = j.bandChunks < j.chunkCount(); j.rolling {
			j.bandChunks = min(j.bandChunks, stride)
		}
	}
	// Reading a block's pixels takes longer than finding its higher measurements, so where they fit they are found at once.
	if j.gathered = j.projector.BlockBytes(j.mostWanted())*min(kept*j.chunkBlocks*j.chunkBlocks, j.blockCount()) <= keptBytes; j.gathered {
		j.keepEvery, j.kept = 1, resized(j.kept, kept)
	}
	for y, first, gathered := 0, 0, 0; y < j.blocks.Y; y, first = y+core.Y, first+stride {
		needed := min(first+reach, j.chunkCount())
		if err := j.each(gathering, gathered, needed, j.gather); err != nil {
			return err
		}
		gathered = needed
		for x := 0; x < j.blocks.X; x += core.X {
			inner := image.Rect(x, y, x+core.X, y+core.Y).Intersect(all)
			if err := j.gradeWindow(inner.Inset(-margin).Intersect(all), inner, parallel.Threads(o.Threads)); err != nil {
				return fmt.Errorf("the learned sampler: %w", err)
			}
		}
		if code != nil {
			if err := code(first, min(first+stride, j.chunkCount())); err != nil {
				return err
			}
		}
	}
	j.rate = j.gradedRate()
	return nil
}

// gradeWindow grades a window of blocks, and keeps the grades of its inner part.
func (j *job) gradeWindow(window, inner image.Rectangle, threads int) error {
	seen, kept := j.regionsOf(window), j.regionsOf(inner)
	j.windowGrades = resized(j.windowGrades, seen.Dx()*seen.Dy())
	if err := j.grader.Grade(j.windowGrades, j.valuesOf(window), window.Size(), threads); err != nil {
		return err
	}
	for y := kept.Min.Y; y < kept.Max.Y; y++ {
		copy(j.grades[y*j.regions.X:][kept.Min.X:kept.Max.X], j.windowGrades[(y-seen.Min.Y)*seen.Dx()+kept.Min.X-seen.Min.X:])
	}
	return checkGrades(j.windowGrades)
}

func checkGrades(grades []uint8) error {
	if worst := slices.Max(grades); worst >= Grades {
		return fmt.Errorf("grade %d is not from 0 to %d", worst, Grades-1)
	}
	return nil
}

// valuesOf returns the gathered measurements of a window of blocks.
func (j *job) valuesOf(window image.Rectangle) []float32 {
	if window.Size() == j.blocks {
		return j.recent
	}
	line := window.Dx() * depthOf(j.dense.Reads)
	j.windowValues = resized(j.windowValues, window.Dy()*line)
	for row := range window.Dy() {
		copy(j.windowValues[row*line:], j.dense.Block(window.Min.X, (window.Min.Y+row)%j.denseRows)[:line])
	}
	return j.windowValues
}

// gatherInto has gatherChunk write to dst, which holds the last so many rows of blocks.
func (j *job) gatherInto(dst []float32, rows int, reads [3]int) {
	j.dense, j.denseRows = bitstream.Dense{Values: dst, Stride: j.blocks.X * depthOf(reads), Reads: reads}, rows
}

// mostWanted returns how many measurements of each channel the grader or any grade may want.
func (j *job) mostWanted() [3]int {
	most := j.dense.Reads
	for _, counts := range &j.gradeCounts {
		most = [3]int{max(most[0], counts[0]), max(most[1], counts[1]), max(most[2], counts[2])}
	}
	return most
}

// countWanted is the Counter for blocks that have no grade yet.
func (j *job) countWanted(dst []int16, channel int, _ image.Point) {
	counts := j.dense.Reads
	if j.gathered {
		counts = j.mostWanted()
	}
	fill(dst, int16(min(counts[channel], math.MaxInt16)))
}

// gatherChunk writes a chunk's lowest measurements, unquantised.
func (j *job) gatherChunk(worker, chunk int) {
	w, blocks := j.workers[worker], j.chunk(chunk)
	m := &w.measurements
	if j.gathered {
		m = j.keptOf(chunk)
	}
	j.project(w, m, chunk, j.wanted)
	for y := range blocks.Dy() {
		m.Interleave(j.dense.Values[(blocks.Min.Y+y)%j.denseRows*j.dense.Stride+blocks.Min.X*depthOf(j.dense.Reads):], &w.scratch, y, j.dense.Reads)
	}
}
