package frame

import (
	"cmp"
	"fmt"
	"image"
	"slices"

	"github.com/sparsight/sparsight/pkg/bitstream"
	"github.com/sparsight/sparsight/pkg/parallel"
	"github.com/sparsight/sparsight/pkg/raster"
	"github.com/sparsight/sparsight/pkg/sampling"
)

// tiling cuts an image's blocks into chunks.
type tiling struct {
	blocks, chunks image.Point
	chunkBlocks    int
}

func newTiling(width, height, blockSize int) tiling {
	return tiling{sampling.Grid(width, height, blockSize), sampling.Grid(width, height, ChunkSize), ChunkSize / blockSize}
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
	writer       *bitstream.Writer
	levels       []uint8
	values       []int16
}

// job is the work on one image. An Encoder pools jobs, so that their memory is reused.
type job struct {
	*Encoder
	tiling
	img     *raster.Image
	threads int
	sampler sampling.Sampler
	rate    float64

	scores     []float32
	counts     []uint16
	limits     [3]int
	coarseness []coarseness // of each chunk
	workers    []*worker
	coded      [][]byte

	// Rate control keeps the measurements of every keepEvery-th chunk. Zero keeps none.
	keepEvery int
	kept      []sampling.Measurements

	dense []float32
	reads [3]int

	// These are bound once, since a closure made for each image would be allocated.
	score, measure func(worker, chunk int)
}

// begin checks its input and allocates measurements to the blocks. The caller must end the job.
func (e *Encoder) begin(img *raster.Image, o Options) (*job, error) {
	if err := cmp.Or(o.Validate(), checkImage(img)); err != nil {
		return nil, err
	}
	j, ok := e.jobs.Get().(*job)
	if !ok {
		j = &job{Encoder: e}
		j.score, j.measure = j.scoreChunk, j.measureChunk
	}
	projection := e.profile.Projection
	j.img, j.tiling = img, newTiling(img.Width, img.Height, projection.BlockSize)
	j.threads = min(parallel.Threads(o.Threads), j.chunkCount())
	for len(j.workers) < j.threads {
		j.workers = append(j.workers, &worker{
			writer: e.profile.Coder.NewWriter(),
			values: make([]int16, projection.BlockSize*projection.BlockSize),
		})
	}
	j.sampler, _ = sampling.ParseSampler(o.Sampler)
	j.limits, j.keepEvery = projection.Counts(), 0
	step := cmp.Or(o.Step, DefaultStep)
	if o.BitsPerPixel > 0 {
		step = o.Step
	}
	j.coarseness = resized(j.coarseness, j.chunkCount())
	fill(j.coarseness, coarseness(e.profile.Coder.Level(step))*perLevel)

	j.scores, j.counts = resized(j.scores, j.blocks.X*j.blocks.Y), resized(j.counts, j.blocks.X*j.blocks.Y)
	parallel.For(j.threads, j.chunkCount(), j.score)
	budget := sampling.Budget{Rate: cmp.Or(o.Rate, DefaultRate), BlockSize: projection.BlockSize, Capacity: slices.Max(j.limits[:])}
	j.rate = budget.Allocate(j.counts, j.scores)
	return j, nil
}

func (j *job) end() {
	j.img, j.dense = nil, nil
	j.jobs.Put(j)
}

func checkImage(img *raster.Image) error {
	if err := checkSize(int64(img.Width), int64(img.Height), ErrBadOptions); err != nil {
		return err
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

func (j *job) scoreChunk(_, chunk int) {
	j.sampler.Score(j.scores, j.img, j.profile.Projection.BlockSize, j.chunk(chunk))
}

func (j *job) project(m *sampling.Measurements, chunk int) {
	j.projector.Project(m, j.img, j.chunk(chunk), j.counts, j.limits)
}

// levels returns those of a chunk's regions.
func (j *job) levels(w *worker, chunk int) []uint8 {
	regions, c := j.profile.Coder.Regions(j.chunk(chunk).Size()), j.coarseness[chunk]
	w.levels = resized(w.levels, regions.X*regions.Y)
	// The finer regions come first, in one run, which costs almost nothing to code.
	finer := len(w.levels) - len(w.levels)*int(c%perLevel)/perLevel
	fill(w.levels[:finer], uint8(c/perLevel))
	fill(w.levels[finer:], uint8(c/perLevel)+1)
	return w.levels
}

func (j *job) measurements(w *worker, chunk int) *sampling.Measurements {
	if j.keepEvery > 0 && chunk%j.keepEvery == 0 {
		return &j.kept[chunk/j.keepEvery]
	}
	j.project(&w.measurements, chunk)
	return &w.measurements
}

// code fills f's first n chunks, with memory that the job still owns.
func (j *job) code(f *Frame, n int) {
	j.coded = resized(j.coded, j.chunkCount())
	parallel.For(j.threads, n, func(worker, chunk int) {
		w := j.workers[worker]
		m, levels := j.measurements(w, chunk), j.levels(w, chunk)
		j.coded[chunk] = w.writer.Append(j.coded[chunk][:0], m, j.chunk(chunk).Size(), levels)
	})
	f.Chunks = j.coded
}

// measureChunk quantises a chunk as code does, and writes the values that a decoder would find.
func (j *job) measureChunk(worker, chunk int) {
	w, coder, blocks := j.workers[worker], j.profile.Coder, j.chunk(chunk)
	m, levels := j.measurements(w, chunk), j.levels(w, chunk)
	size, depth := blocks.Size(), j.reads[0]+j.reads[1]+j.reads[2]
	for row := range size.Y {
		dst := j.dense[((blocks.Min.Y+row)*j.blocks.X+blocks.Min.X)*depth:][:size.X*depth]
		clear(dst)
		for col := range size.X {
			level := levels[coder.Region(size, col, row)]
			for channel, reads := range j.reads {
				if src := m.Block(row*size.X+col, channel); reads > 0 {
					for k, v := range coder.Quantise(w.values, src[:min(len(src), reads)], channel, level) {
						dst[k] = coder.Dequantise(v, channel, k, level)
					}
				}
				dst = dst[reads:]
			}
		}
	}
}
