package frame

import (
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sparsight/sparsight/pkg/parallel"
	"github.com/sparsight/sparsight/pkg/profile"
	"github.com/sparsight/sparsight/pkg/raster"
	"github.com/sparsight/sparsight/pkg/sampling"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

// Header is what a frame says about its image. Every field is optional.
type Header struct {
	Source, Name    string
	Epoch, Sequence uint64
	CaptureTime     time.Time
	Georeference    *sparsightv1.Georeference
}

// Encoded is a frame, with the settings that it came out at.
type Encoded struct {
	Frame *Frame
	// Rate is the sampling rate really used.
	Rate float64
	// Step is DC's quantiser step. Where regions differ, as they do a little under a ceiling, it is their geometric mean.
	Step float64
}

// Encoder makes frames with one profile. It is safe for concurrent use.
type Encoder struct {
	profile   *profile.Profile
	projector *sampling.Projector
	jobs      sync.Pool
}

// NewEncoder returns an Encoder for p.
func NewEncoder(p *profile.Profile) *Encoder {
	return &Encoder{profile: p, projector: sampling.NewProjector(p.Projection)}
}

// Profile returns the profile that e encodes with.
func (e *Encoder) Profile() *profile.Profile { return e.profile }

// Encode samples, quantises and codes an image.
func (e *Encoder) Encode(img *raster.Image, h Header, o Options) (*Encoded, error) {
	f := e.newFrame(img, h)
	if err := checkHeader(f); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrBadOptions, err)
	}
	j, err := e.begin(img, o)
	if err != nil {
		return nil, err
	}
	defer j.end()
	if o.BitsPerPixel == 0 {
		j.code(f, j.chunkCount())
	} else if err := j.codeWithin(f, o.BitsPerPixel); err != nil {
		return nil, err
	}
	if proto.Size(f) > MaxBytes {
		return nil, errTooManyBytes()
	}
	f.Chunks = slices.Clone(f.Chunks)
	for i, chunk := range f.Chunks {
		f.Chunks[i] = slices.Clone(chunk)
	}
	if err := Seal(f); err != nil {
		return nil, err
	}
	return &Encoded{Frame: f, Rate: j.rate, Step: j.step(j.meanCoarseness())}, nil
}

// newFrame returns a frame with no chunks. Its checksum is a stand-in that takes the room of the real one.
func (e *Encoder) newFrame(img *raster.Image, h Header) *Frame {
	f := &Frame{
		Version: Version, Source: h.Source, Epoch: h.Epoch, Sequence: h.Sequence, Name: h.Name,
		Width: uint32(img.Width), Height: uint32(img.Height), ProfileId: e.profile.ID(),
		Georeference: proto.CloneOf(h.Georeference), Checksum: 1,
	}
	if !h.CaptureTime.IsZero() {
		f.CaptureTime = timestamppb.New(h.CaptureTime)
	}
	return f
}

func (j *job) meanCoarseness() coarseness {
	var sum int64
	for chunk, c := range j.coarseness {
		size := j.chunk(chunk).Size()
		sum += int64(c) * int64(size.X*size.Y)
	}
	return coarseness(sum / int64(len(j.counts)))
}

func (e *Encoder) step(c coarseness) float64 {
	finer, coarser := e.profile.Coder.Step(uint8(c/perLevel)), e.profile.Coder.Step(uint8((c+perLevel-1)/perLevel))
	return finer * math.Pow(coarser/finer, float64(c%perLevel)/perLevel)
}

// Measure writes what Decoded.Window would give for the whole of img, encoded with an empty Header:
// for each block in raster order, the first reads[c] dequantised measurements of each channel c.
// Without BitsPerPixel it does no entropy coding, and on one thread it allocates nothing once warm.
func (e *Encoder) Measure(dst []float32, img *raster.Image, o Options, reads [3]int) error {
	j, err := e.begin(img, o)
	if err != nil {
		return err
	}
	defer j.end()
	if need := len(j.counts) * (reads[0] + reads[1] + reads[2]); slices.Min(reads[:]) < 0 || len(dst) < need {
		return fmt.Errorf("%w: reading %v of %d blocks does not fit %d values", ErrBadOptions, reads, len(j.counts), len(dst))
	}
	if o.BitsPerPixel > 0 {
		if err := j.codeWithin(e.newFrame(img, Header{}), o.BitsPerPixel); err != nil {
			return err
		}
	}
	j.dense, j.reads, j.limits = dst, reads, reads
	parallel.For(j.threads, j.chunkCount(), j.measure)
	return nil
}
