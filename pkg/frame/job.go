package frame

import (
	"fmt"
	"image"
	"math/bits"
	"slices"

	"github.com/sparsight/sparsight/pkg/bitstream"
	"github.com/sparsight/sparsight/pkg/parallel"
	"github.com/sparsight/sparsight/pkg/raster"
	"github.com/sparsight/sparsight/pkg/sampling"
)

// tiling cuts an image's blocks into chunks.
type tiling struct {
	blocks, regions, chunks   image.Point
	chunkBlocks, regionBlocks int // along a side
}

func newTiling(width, height, blockSize int) tiling {
	region := max(bitstream.RegionSize, blockSize)
	return tiling{
		blocks: sampling.Grid(width, height, blockSize), regions: sampling.Grid(width, height, region), chunks: sampling.Grid(width, height, ChunkSize),
		chunkBlocks: ChunkSize / blockSize, regionBlocks: region / blockSize,
	}
}

func (t tiling) blockCount() int { return t.blocks.X * t.blocks.Y }

// regionsOf returns the regions that cover some blocks.
func (t tiling) regionsOf(blocks image.Rectangle) image.Rectangle {
	return Covering(blocks, t.regionBlocks)
}

// firstRegion returns the index, among the image's regions, of a chunk's first.
func (t tiling) firstRegion(chunk int) int {
	corner := t.regionsOf(t.chunk(chunk)).Min
	return corner.Y*t.regions.X + corner.X
}

func (t tiling) chunkCount() int { return t.chunks.X * t.chunks.Y }

// chunk returns the blocks of the i-th chunk.
func (t tiling) chunk(i int) image.Rectangle {
	corner := image.Pt(i%t.chunks.X, i/t.chunks.X).Mul(t.chunkBlocks)
	return image.Rect(corner.X, corner.Y, min(corner.X+t.chunkBlocks, t.blocks.X), min(corner.Y+t.chunkBlocks, t.blocks.Y))
}

// coarseness is a place on the ladder of steps, with a fraction: that share of the regions takes the next level.
type coarseness int

const (
	perLevel      = 256
	maxCoarseness = (bitstream.Levels - 1) * perLevel
)

// worker is one thread's memory.
type worker struct {
	measurements sampling.Measurements
	scratch      sampling.Scratch
	writer       *bitstream.Writer
	grades       []uint8
}

// job is the work on one image. An Encoder pools jobs, so that their memory is reused.
type job struct {
	*Encoder
	tiling
	reading
	threads int
	sampler sampling.Sampler
	rate    float64

	scores     []float32
	empty      []bool // whether each block is all nodata
	counts     []uint16
	coarseness []coarseness // of each chunk
	workers    []*worker
	coded      [][]byte

	// The measurements of every keepEvery-th chunk are kept, round a ring if it is short. Zero keeps none.
	keepEvery int
	kept      []sampling.Measurements
	censuses  []bitstream.Census // of the same chunks
	// gathered says that kept was filled before there were grades, and so holds all that the finest would need.
	gathered bool

	// A graded job has these in place of scores and counts.
	grades       []uint8 // of each region
	gradeCounts  [Grades][3]int
	recent       []float32 // the lowest measurements of the last rows of blocks
	windowValues []float32
	windowGrades []uint8

	dense     bitstream.Dense
	denseRows int // after which the grader's input wraps round
	bits      []float32

	// These are bound once, since a closure made for each image would be allocated.
	visit, score, measure, gather, survey, write func(worker, chunk int)
	allotted, wanted                             sampling.Counter
}

// newJob checks an image and readies the memory to work on it. The caller must end the job.
func (e *Encoder) newJob(in input, threads int) (*job, error) {
	if err := checkSource(in.source); err != nil {
		return nil, err
	}
	var j *job
	select {
	case j = <-e.jobs:
	default:
		j = &job{Encoder: e}
		j.visit, j.score, j.measure, j.gather, j.survey, j.write = j.visitChunk, j.scoreChunk, j.measureChunk, j.gatherChunk, j.surveyChunk, j.codeChunk
		j.allotted, j.wanted = j.countAllotted, j.countWanted
	}
	j.open(in)
	j.threads = min(parallel.Threads(threads), j.chunkCount())
	for len(j.workers) < j.threads {
		j.workers = append(j.workers, &worker{writer: e.profile.Coder.NewWriter()})
	}
	j.keepEvery, j.grades, j.gathered = 0, j.grades[:0], false
	return j, nil
}

// prepare returns a job with its sampler and first step. The caller must end it.
func (e *Encoder) prepare(in input, o Options) (*job, error) {
	if err := e.Validate(o); err != nil {
		return nil, err
	}
	j, err := e.newJob(in, o.Threads)
	if err != nil {
		return nil, err
	}
	j.sampler = e.samplerFor(o)
	j.setStep(o.firstStep(j.sampler == sampling.Learned))
	return j, nil
}

// begin is prepare, and also allocates the blocks their measurements.
func (e *Encoder) begin(in input, o Options) (*job, error) {
	j, err := e.prepare(in, o)
	if err != nil {
		return nil, err
	}
	if err := j.allocate(o); err != nil {
		j.end()
		return nil, err
	}
	return j, nil
}

func (j *job) setStep(step float64) {
	j.coarseness = resized(j.coarseness, j.chunkCount())
	fill(j.coarseness, coarseness(j.profile.Coder.Level(step))*perLevel)
}

func (j *job) end() {
	j.release()
	j.body, j.dense.Values, j.bits = nil, nil, nil
	// A large scene's memory is not worth holding on to.
	const mostBlocksKept = 1 << 16
	if j.blocks.X*j.blocks.Y <= mostBlocksKept {
		select {
		case j.jobs <- j:
		default:
		}
	}
}

func checkSource(source raster.Source) error {
	size := source.Size()
	if err := checkSize(int64(size.X), int64(size.Y), ErrBadOptions); err != nil {
		return err
	}
	img, ok := source.(*raster.Image)
	if !ok {
		return nil
	}
	if row := 3 * img.Width; img.Stride < row || len(img.Pix) < row || (len(img.Pix)-row)/img.Stride < img.Height-1 {
		return fmt.Errorf("%w: %d bytes with a stride of %d do not hold %d×%d pixels", ErrBadOptions, len(img.Pix), img.Stride, img.Width, img.Height)
	}
	return nil
}

// resized returns n elements in s's memory if they fit, keeping what it held.
func resized[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

func fill[T any](s []T, v T) {
	for i := range s {
		s[i] = v
	}
}

// project measures a chunk that lies in the band.
func (j *job) project(w *worker, m *sampling.Measurements, chunk int, counter sampling.Counter) {
	j.projector.Project(m, &w.scratch, &j.band.Image, j.bandOrigin(), j.chunk(chunk), counter)
}

// countAllotted is the Counter for what the sampler gave each block.
func (j *job) countAllotted(dst []int16, channel int, first image.Point) {
	if len(j.grades) == 0 {
		for i, count := range j.counts[first.Y*j.blocks.X+first.X:][:len(dst)] {
			dst[i] = int16(count)
		}
		return
	}
	grades, shift := j.grades[j.profile.Coder.Region(j.blocks, first.X, first.Y):], bits.TrailingZeros(uint(j.regionBlocks))
	for i := range dst {
		dst[i] = int16(j.gradeCounts[grades[i>>shift]][channel])
	}
}

// layout returns a chunk's, in w's memory.
func (j *job) layout(w *worker, chunk int) bitstream.Layout {
	regions, c := j.regionsOf(j.chunk(chunk)), j.coarseness[chunk]
	w.grades = w.grades[:0]
	for y := regions.Min.Y; y < regions.Max.Y && len(j.grades) > 0; y++ {
		w.grades = append(w.grades, j.grades[y*j.regions.X:][regions.Min.X:regions.Max.X]...)
	}
	return bitstream.Layout{
		Blocks: j.chunk(chunk).Size(), Grades: w.grades,
		Base: uint8(c / perLevel), Raised: regions.Dx() * regions.Dy() * int(c%perLevel) / perLevel,
	}
}

func (j *job) keptOf(chunk int) *sampling.Measurements { return &j.kept[chunk/j.keepEvery%len(j.kept)] }

func (j *job) measurements(w *worker, chunk int) *sampling.Measurements {
	if j.keepEvery == 0 || chunk%j.keepEvery != 0 {
		j.project(w, &w.measurements, chunk, j.allotted)
		return &w.measurements
	}
	m := j.keptOf(chunk)
	if j.gathered {
		m.Recount(j.chunk(chunk).Min, j.allotted)
	}
	return m
}

// codeAll fills f's chunks, with memory that the job still owns.
func (j *job) codeAll(f *Frame, o Options) error {
	code := func(from, to int) error { return j.code(f, pass{Coding, j.chunkCount(), 1}, from, to) }
	if j.sampler == sampling.Learned && !o.hasCeiling() {
		// A region's bytes then depend on its surroundings alone, so no pixel need be read twice.
		return j.grade(o, code)
	}
	if err := j.allocate(o); err != nil {
		return err
	}
	if o.hasCeiling() {
		return j.codeWithin(f, o)
	}
	return code(0, j.chunkCount())
}

// code codes some of a pass's chunks. Those that end the pass bring f up to date.
func (j *job) code(f *Frame, p pass, from, to int) error {
	j.coded = resized(j.coded, j.chunkCount())
	err := j.each(p, from, to, j.write)
	if to == p.total {
		f.Chunks, f.Nodata = j.coded, runsOf(j.nodata)
	}
	return err
}

func (j *job) codeChunk(worker, chunk int) {
	w := j.workers[worker]
	j.coded[chunk] = w.writer.Append(j.coded[chunk][:0], j.measurements(w, chunk), j.layout(w, chunk))
}
