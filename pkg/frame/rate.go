package frame

import (
	"fmt"
	"math"
	"slices"
	"sort"

	"google.golang.org/protobuf/proto"

	"github.com/sparsight/sparsight/pkg/bitstream"
	"github.com/sparsight/sparsight/pkg/parallel"
)

const (
	// A frame that fills this much of its ceiling is good enough, and the search aims between that and full.
	enough, aim = 0.97, 0.988
	// keptBytes bounds the measurements kept between attempts. Other chunks are projected again.
	keptBytes = 24 << 20
	// guidedAttempts is how long the forecast is trusted before the search turns to bisection.
	guidedAttempts = 4
)

// codeWithin codes f at the least coarseness, from the job's own up, at which it fits the ceiling.
func (j *job) codeWithin(f *Frame, bitsPerPixel float64) error {
	pixels := float64(j.img.Width) * float64(j.img.Height)
	ceiling := int(min(bitsPerPixel*pixels/8, MaxBytes))
	header := proto.Size(f)
	forecast, correction := j.survey(), 1.0

	// All below low is too large. fits is the finest known to fit, or lies past the ladder.
	finest := j.coarseness
	low, fits := finest, coarseness(maxCoarseness+1)
	for attempt := 0; low < fits; attempt++ {
		j.coarseness = (low + fits - 1) / 2
		if attempt < guidedAttempts {
			j.coarseness = low + coarseness(sort.Search(int(fits-low-1), func(i int) bool {
				return correction*forecast.Bytes(j.step(low+coarseness(i))) <= aim*float64(ceiling-header)
			}))
		}
		j.code(f)
		switch size := proto.Size(f); {
		case size <= ceiling && float64(size) >= enough*float64(ceiling):
			return nil
		case size <= ceiling:
			fits = j.coarseness
		case j.coarseness == maxCoarseness:
			return fmt.Errorf("%w: %v bits per pixel allows %d bytes, and the smallest frame of this image takes %d (%.4g bits per pixel)",
				ErrBadOptions, bitsPerPixel, ceiling, size, roundUp(8*float64(size)/pixels))
		default:
			low = j.coarseness + 1
		}
		correction = float64(proto.Size(f)-header) / forecast.Bytes(j.step(j.coarseness))
	}
	if j.coarseness != fits {
		j.coarseness = fits
		j.code(f)
	}
	return nil
}

// roundUp keeps four digits, and never returns a ceiling that would itself be too low.
func roundUp(v float64) float64 {
	unit := math.Pow(10, math.Floor(math.Log10(v))-3)
	return (math.Floor(v/unit+1e-6) + 1) * unit
}

// survey projects and keeps chunks from all over the image, and forecasts its size from them.
func (j *job) survey() *bitstream.Forecast {
	most, depth := int(slices.Max(j.counts)), 0
	for _, limit := range j.limits {
		depth += min(limit, most) + 15
	}
	j.keepEvery = 1 + 4*depth*len(j.counts)/keptBytes
	// A period that shares a factor with the row of chunks would see only some columns.
	for j.keepEvery > 1 && !coprime(j.keepEvery, j.chunks.X) {
		j.keepEvery++
	}
	j.kept = resized(j.kept, (j.chunkCount()+j.keepEvery-1)/j.keepEvery)
	censuses := make([]bitstream.Census, j.threads)
	parallel.For(j.threads, len(j.kept), func(worker, i int) {
		j.project(&j.kept[i], i*j.keepEvery)
		censuses[worker].Add(&j.profile.Coder.Quantiser, &j.kept[i])
	})
	return bitstream.NewForecast(censuses, len(j.counts))
}

func coprime(a, b int) bool {
	for b != 0 {
		a, b = b, a%b
	}
	return a == 1
}
