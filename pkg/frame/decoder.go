package frame

import (
	"fmt"
	"image"
	"iter"
	"slices"
	"sync/atomic"

	"github.com/sparsight/sparsight/pkg/bitstream"
	"github.com/sparsight/sparsight/pkg/parallel"
	"github.com/sparsight/sparsight/pkg/profile"
	"github.com/sparsight/sparsight/pkg/sampling"
)

// Decoder decodes parts of one frame, which must not change. It is safe for concurrent use.
type Decoder struct {
	Width, Height int
	Profile       *profile.Profile

	frame  *Frame
	tiling tiling
	opened int // counts calls of Open
}

// NewDecoder checks a frame, and decodes none of it.
func NewDecoder(f *Frame, p *profile.Profile) (*Decoder, error) {
	r := new(Decoder)
	if err := r.Open(f, p); err != nil {
		return nil, err
	}
	return r, nil
}

// Open is NewDecoder in place. Nothing else may use r meanwhile.
func (r *Decoder) Open(f *Frame, p *profile.Profile) error {
	if err := Check(f); err != nil {
		return err
	}
	if f.ProfileId != p.ID() {
		return fmt.Errorf("%w: the frame was encoded with profile %07x, not %07x", ErrUnknownProfile, f.ProfileId, p.ID())
	}
	width, height := int(f.Width), int(f.Height)
	*r = Decoder{width, height, p, f, newTiling(width, height, p.Projection.BlockSize), r.opened + 1}
	return nil
}

// Bounds returns the frame's pixels.
func (r *Decoder) Bounds() image.Rectangle { return image.Rect(0, 0, r.Width, r.Height) }

// Decoded holds the quantised measurements of a frame, or of some of its chunks. It is safe for concurrent use.
type Decoded struct {
	Width, Height int

	tiling  tiling
	coder   *bitstream.Coder
	decoded []*bitstream.Chunk // nil where not decoded
	decoding
}

// Decode checks a frame and decodes all its chunks. Zero threads means every core.
func Decode(f *Frame, p *profile.Profile, threads int) (*Decoded, error) {
	r, err := NewDecoder(f, p)
	if err != nil {
		return nil, err
	}
	return r.Decode(r.Bounds(), nil, threads)
}

// decoding is the memory that one call of Decode leaves to the next.
type decoding struct {
	source  *Decoder
	opened  int
	spare   []*bitstream.Chunk
	missing []int
	threads int
	team    *parallel.Team
	readers []*bitstream.Reader
	work    func(worker, item int) // readMissing, bound once
	failure atomic.Pointer[error]
	values  atomic.Int64
}

// Decode decodes the chunks under an area of pixels; the rest read as zero.
// Unless d is nil, it is an earlier result, of any frame, which becomes this one. The chunks that it has are not decoded again.
func (r *Decoder) Decode(area image.Rectangle, d *Decoded, threads int) (*Decoded, error) {
	if d == nil {
		d = new(Decoded)
	}
	if threads = parallel.Threads(threads); d.coder != r.Profile.Coder || d.threads != threads {
		d.threads, d.team, d.readers, d.work = threads, parallel.NewTeam(threads), make([]*bitstream.Reader, threads), d.readMissing
	}
	chunks := Covering(area.Intersect(r.Bounds()), ChunkSize)
	stale := d.source != r || d.opened != r.opened || d.failure.Load() != nil
	for i, chunk := range d.decoded {
		if chunk != nil && (stale || !image.Pt(i%r.tiling.chunks.X, i/r.tiling.chunks.X).In(chunks)) {
			d.spare, d.decoded[i] = append(d.spare, chunk), nil
		}
	}
	d.Width, d.Height, d.tiling, d.coder, d.source, d.opened = r.Width, r.Height, r.tiling, r.Profile.Coder, r, r.opened
	d.decoded, d.missing = resized(d.decoded, len(r.frame.Chunks)), d.missing[:0]
	for n := range chunks.Dx() * chunks.Dy() {
		if i := (chunks.Min.Y+n/chunks.Dx())*r.tiling.chunks.X + chunks.Min.X + n%chunks.Dx(); d.decoded[i] == nil {
			d.missing = append(d.missing, i)
			if last := len(d.spare) - 1; last >= 0 {
				d.decoded[i], d.spare = d.spare[last], d.spare[:last]
			}
		}
	}
	d.failure.Store(nil)
	d.values.Store(0)
	d.team.For(len(d.missing), d.work)
	if err := d.failure.Load(); err != nil {
		return nil, *err
	}
	return d, nil
}

func (d *Decoded) readMissing(worker, n int) {
	if d.failure.Load() != nil {
		return
	}
	if d.readers[worker] == nil {
		d.readers[worker] = d.coder.NewReader()
	}
	i := d.missing[n]
	var err error
	if d.decoded[i], err = d.readers[worker].Read(d.source.frame.Chunks[i], d.tiling.chunk(i).Size(), d.decoded[i]); err != nil {
		d.failure.CompareAndSwap(nil, new(fmt.Errorf("%w: chunk %d: %w", ErrMalformed, i, err)))
	} else if d.values.Add(int64(d.decoded[i].NonZero())) > MaxDecodedValues {
		d.failure.CompareAndSwap(nil, new(fmt.Errorf("%w to decode at once: it has over %d measurements that are not zero", ErrTooLarge, MaxDecodedValues)))
	}
}

// AtFloor reports whether the learned sampler gave the coarsest grade to every region under some pixels of the frame.
func (d *Decoded) AtFloor(pixels image.Rectangle) bool {
	side, regions := d.tiling.chunkBlocks, d.tiling.regionsOf(Covering(pixels, ChunkSize/d.tiling.chunkBlocks))
	for y := regions.Min.Y * d.tiling.regionBlocks; y < regions.Max.Y*d.tiling.regionBlocks; y += d.tiling.regionBlocks {
		for x := regions.Min.X * d.tiling.regionBlocks; x < regions.Max.X*d.tiling.regionBlocks; x += d.tiling.regionBlocks {
			if chunk := d.decoded[y/side*d.tiling.chunks.X+x/side]; chunk == nil || chunk.Grade(x%side, y%side) < Grades-1 {
				return false
			}
		}
	}
	return true
}

// Covering returns the squares of a grid that cover some pixels, none of them negative.
func Covering(pixels image.Rectangle, side int) image.Rectangle {
	return image.Rectangle{Min: pixels.Min.Div(side), Max: sampling.Grid(pixels.Max.X, pixels.Max.Y, side)}
}

// Window writes cols×rows blocks from (blockX, blockY), in raster order: for each, the first reads[c]
// dequantised measurements of each channel c. What was not sent, or lies outside the image, is zero.
func (d *Decoded) Window(dst []float32, blockX, blockY, cols, rows int, reads [3]int) {
	length := cols * depthOf(reads)
	for row := range rows {
		line := dst[row*length:][:length]
		clear(line)
		for i, value := range d.NonZero(blockX, blockY+row, cols, 1, reads) {
			line[i] = value
		}
	}
}

// NonZero yields, in order, the index and value of all that Window would write but zeros.
func (d *Decoded) NonZero(blockX, blockY, cols, rows int, reads [3]int) iter.Seq2[int, float32] {
	return func(yield func(int, float32) bool) {
		depth, offsets, side := depthOf(reads), [3]int{0, reads[0], reads[0] + reads[1]}, d.tiling.chunkBlocks
		for y := max(blockY, 0); y < min(blockY+rows, d.tiling.blocks.Y); y++ {
			chunks := d.decoded[y/side*d.tiling.chunks.X:]
			for x := max(blockX, 0); x < min(blockX+cols, d.tiling.blocks.X); x++ {
				if chunks[x/side] == nil {
					continue
				}
				first := ((y-blockY)*cols + x - blockX) * depth
				values, level := chunks[x/side].Block(x%side, y%side)
				for _, v := range values {
					if c, k := v.Channel(), v.Index(); k < reads[c] && !yield(first+offsets[c]+k, d.coder.Dequantise(v.Quantised, c, k, level)) {
						return
					}
				}
			}
		}
	}
}

// Regions returns the columns and rows of regions, and their side in pixels.
func (d *Decoded) Regions() (grid image.Point, side int) {
	return d.tiling.regions, ChunkSize / d.tiling.chunkBlocks * d.tiling.regionBlocks
}

// Bits returns each region's ideal code length, with that of its grade, in raster order.
// They add up to the frame's size, less its header and a few bytes for each chunk.
func (d *Decoded) Bits() []float32 {
	bits, writer := make([]float32, d.tiling.regions.X*d.tiling.regions.Y), d.coder.NewWriter()
	for i, chunk := range d.decoded {
		if chunk == nil {
			continue
		}
		writer.Price(bitstream.Prices{Bits: bits[d.tiling.firstRegion(i):], Stride: d.tiling.regions.X}, chunk)
	}
	return bits
}

// Stats summarises a decoded frame.
type Stats struct {
	Blocks int
	// Measurements counts those that were sent, in all channels: up to each block's last that is not zero.
	Measurements, NonZero int
	// MinStep and MaxStep bound the regions' DC steps.
	MinStep, MaxStep float64
}

// Stats counts what was decoded.
func (d *Decoded) Stats() Stats {
	var s Stats
	finest, coarsest := uint8(bitstream.Levels-1), uint8(0)
	for i, chunk := range d.decoded {
		if chunk == nil {
			continue
		}
		s.Blocks += d.tiling.chunk(i).Dx() * d.tiling.chunk(i).Dy()
		s.Measurements += chunk.Sent
		s.NonZero += chunk.NonZero()
		finest, coarsest = min(finest, slices.Min(chunk.Levels)), max(coarsest, slices.Max(chunk.Levels))
	}
	s.MinStep, s.MaxStep = d.coder.Step(finest), d.coder.Step(coarsest)
	return s
}
