package frame

import (
	"fmt"
	"math"
	"slices"
	"sort"

	"google.golang.org/protobuf/proto"

	"github.com/sparsight/sparsight/pkg/bitstream"
)

const (
	// A frame that fills this much of its ceiling is good enough, and the search aims between that and full.
	enough, aim = 0.97, 0.987
	// keptBytes bounds the measurements kept between attempts. Other chunks are projected again.
	keptBytes = 24 << 20
	// guidedAttempts is how long the forecast is trusted before the search turns to bisection.
	guidedAttempts = 4
	// leeway is the most by which a touch-up changes a chunk's size. Quality stays even within about two levels.
	leeway = 0.12
)

// search looks for the coarseness at which a frame just fits its ceiling.
type search struct {
	*job
	frame           *Frame
	forecast        *bitstream.Forecast
	ceiling, header int
	finest          coarseness
	stage           Stage
	err             error // from reading; it ends the search
}

// codeWithin codes f at the least coarseness, from the job's own up, at which it fits the ceiling.
func (j *job) codeWithin(f *Frame, o Options) error {
	pixels := float64(j.size.X) * float64(j.size.Y)
	s := search{job: j, frame: f, finest: j.coarseness[0], stage: Coding, ceiling: o.ceiling(pixels)}
	size := s.run()
	if s.err == nil && size > s.ceiling && len(j.grades) > 0 {
		// No step makes the map of grades any smaller.
		j.dropGrades()
		size = min(size, s.run())
	}
	if s.err == nil && size > s.ceiling {
		return fmt.Errorf("%w: the ceiling allows %d bytes, and the smallest frame of this image takes %d (%.4g bits per pixel)",
			ErrBadOptions, s.ceiling, size, roundUp(8*float64(size)/pixels))
	}
	return s.err
}

// run returns the size that it leaves the frame at, which is over the ceiling only at the end of the ladder.
func (s *search) run() int {
	fill(s.coarseness, s.finest)
	if s.forecast, s.err = s.survey(); s.err != nil {
		return 0
	}
	s.frame.Chunks, s.frame.Nodata = nil, runsOf(s.nodata)
	s.header = proto.Size(s.frame)
	// All below low is too large. fits is the finest known to fit, or lies past the ladder.
	low, fits := s.finest, coarseness(maxCoarseness+1)
	goal := aim*float64(s.ceiling) - float64(s.header)
	correction := 1.0
	for attempt := 0; low < fits; attempt++ {
		c := (low + fits - 1) / 2
		if attempt < guidedAttempts {
			c = s.expectedAt(goal/correction, low, fits-1)
		}
		size := s.try(c, s.chunkCount())
		if size <= s.ceiling {
			fits = c
		} else {
			low = c + 1
		}
		if s.settled(size) || low == fits && (size <= s.ceiling || c == maxCoarseness) {
			return size
		}
		if attempt < guidedAttempts {
			if touched := s.touchUp(c, size); s.settled(touched) {
				return touched
			}
		}
		correction = float64(size-s.header) / s.expected(c)
	}
	return s.try(fits, s.chunkCount())
}

// touchUp mends a near miss at c by coding only the first few chunks again, and returns the new size.
func (s *search) touchUp(c coarseness, size int) int {
	change := aim*float64(s.ceiling) - float64(size)
	bytes := 0.0
	for i, chunk := range s.coded[:len(s.coded)-1] {
		if bytes += float64(len(chunk)); leeway*bytes >= math.Abs(change) {
			return s.try(s.expectedAt(s.expected(c)*(1+change/bytes), max(s.finest, c-4*perLevel), min(maxCoarseness, c+4*perLevel)), i+1)
		}
	}
	return size
}

// try codes the first n chunks at c, and returns the frame's size.
func (s *search) try(c coarseness, n int) int {
	fill(s.coarseness[:n], c)
	s.err = s.code(s.frame, pass{s.stage, n, 1}, 0, n)
	s.stage = Refining
	return proto.Size(s.frame)
}

func (s *search) settled(size int) bool {
	return s.err != nil || size <= s.ceiling && float64(size) >= enough*float64(s.ceiling)
}

func (s *search) expected(c coarseness) float64 { return s.forecast.Bytes(s.step(c)) }

// expectedAt returns the least coarseness from low to high that is expected to take at most the given bytes, or high.
func (s *search) expectedAt(bytes float64, low, high coarseness) coarseness {
	return low + coarseness(sort.Search(int(high-low), func(i int) bool { return s.expected(low+coarseness(i)) <= bytes }))
}

// roundUp keeps four digits, and never returns a ceiling that would itself be too low.
func roundUp(v float64) float64 {
	unit := math.Pow(10, math.Floor(math.Log10(v))-3)
	return (math.Floor(v/unit+1e-6) + 1) * unit
}

// survey projects and keeps chunks from all over the image, and forecasts its size from them.
func (j *job) survey() (*bitstream.Forecast, error) {
	most := j.gradeCounts[0]
	if len(j.grades) == 0 {
		fill(most[:], int(slices.Max(j.counts)))
	}
	j.keepEvery = 1 + j.projector.BlockBytes(most)*j.blockCount()/keptBytes
	// A period that shares a factor with the row of chunks would see only some columns.
	for j.keepEvery > 1 && !coprime(j.keepEvery, j.chunks.X) {
		j.keepEvery++
	}
	j.kept = resized(j.kept, (j.chunkCount()+j.keepEvery-1)/j.keepEvery)
	censuses := make([]bitstream.Census, j.threads)
	err := j.each(pass{Surveying, j.chunkCount(), j.keepEvery}, 0, j.chunkCount(), func(worker, chunk int) {
		m := &j.kept[chunk/j.keepEvery]
		j.project(m, chunk)
		censuses[worker].Add(j.profile.Coder, m, j.layout(j.workers[worker], chunk))
	})
	if err != nil {
		return nil, err
	}
	return bitstream.NewForecast(censuses, j.blockCount()), nil
}

func coprime(a, b int) bool {
	for b != 0 {
		a, b = b, a%b
	}
	return a == 1
}
