package frame

import (
	"fmt"
	"image"
	"slices"
	"sync/atomic"

	"github.com/sparsight/sparsight/pkg/bitstream"
	"github.com/sparsight/sparsight/pkg/parallel"
	"github.com/sparsight/sparsight/pkg/profile"
)

// Decoded holds a frame's quantised measurements. It is safe for concurrent use.
type Decoded struct {
	Width, Height int

	tiling  tiling
	coder   *bitstream.Coder
	decoded []*bitstream.Chunk
}

// Decode checks a frame and decodes all its chunks. Zero threads means every core.
func Decode(f *Frame, p *profile.Profile, threads int) (*Decoded, error) {
	if err := Check(f); err != nil {
		return nil, err
	}
	if f.ProfileId != p.ID() {
		return nil, fmt.Errorf("%w: the frame was encoded with profile %016x, not %016x", ErrUnknownProfile, f.ProfileId, p.ID())
	}
	d := &Decoded{Width: int(f.Width), Height: int(f.Height), coder: p.Coder, decoded: make([]*bitstream.Chunk, len(f.Chunks))}
	d.tiling = newTiling(d.Width, d.Height, p.Projection.BlockSize)
	readers := make([]*bitstream.Reader, min(parallel.Threads(threads), len(f.Chunks)))
	var failure atomic.Pointer[error]
	parallel.For(len(readers), len(f.Chunks), func(worker, i int) {
		if failure.Load() != nil {
			return
		}
		if readers[worker] == nil {
			readers[worker] = p.Coder.NewReader()
		}
		chunk, err := readers[worker].Read(f.Chunks[i], d.tiling.chunk(i).Size())
		if err != nil {
			wrapped := fmt.Errorf("%w: chunk %d: %w", ErrMalformed, i, err)
			failure.CompareAndSwap(nil, &wrapped)
		}
		d.decoded[i] = chunk
	})
	if err := failure.Load(); err != nil {
		return nil, *err
	}
	return d, nil
}

// Window writes cols×rows blocks from (blockX, blockY), in raster order: for each, the first reads[c]
// dequantised measurements of each channel c. What was not sent, or lies outside the image, is zero.
func (d *Decoded) Window(dst []float32, blockX, blockY, cols, rows int, reads [3]int) {
	depth, offsets := reads[0]+reads[1]+reads[2], [3]int{0, reads[0], reads[0] + reads[1]}
	side := d.tiling.chunkBlocks
	inside := image.Rect(blockX, blockY, blockX+cols, blockY+rows).Intersect(image.Rectangle{Max: d.tiling.blocks})
	for row := range rows {
		line, y := dst[row*cols*depth:][:cols*depth], blockY+row
		clear(line)
		if y < inside.Min.Y || y >= inside.Max.Y {
			continue
		}
		chunks := d.decoded[y/side*d.tiling.chunks.X:]
		for x := inside.Min.X; x < inside.Max.X; x++ {
			block := line[(x-blockX)*depth:]
			values, level := chunks[x/side].Block(x%side, y%side)
			for _, v := range values {
				if channel, k := v.Channel(), v.Index(); k < reads[channel] {
					block[offsets[channel]+k] = d.coder.Dequantise(v.Quantised, channel, k, level)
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
		writer.Replay(chunk)
		writer.Bits(bits[d.tiling.firstRegion(i):], d.tiling.regions.X)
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

// Stats counts what the frame holds.
func (d *Decoded) Stats() Stats {
	s := Stats{Blocks: d.tiling.blocks.X * d.tiling.blocks.Y}
	finest, coarsest := uint8(bitstream.Levels-1), uint8(0)
	for _, chunk := range d.decoded {
		s.Measurements += chunk.Sent
		s.NonZero += chunk.NonZero()
		finest, coarsest = min(finest, slices.Min(chunk.Levels)), max(coarsest, slices.Max(chunk.Levels))
	}
	s.MinStep, s.MaxStep = d.coder.Step(finest), d.coder.Step(coarsest)
	return s
}
