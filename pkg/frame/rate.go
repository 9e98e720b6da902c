package frame

import (
	"fmt"
	"math"
	"slices"
	"sort"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/sparsight/sparsight/pkg/bitstream"
)

const (
	// A frame that fills this much of its ceiling is good enough, and the search aims between that and full.
	enough, aim = 0.97, 0.985
	// keptBytes bounds the measurements kept between attempts. Other chunks are projected again.
	keptBytes = 24 << 20
	// guidedAttempts is how long the forecast is trusted before the search turns to bisection.
	guidedAttempts = 4
	// touchUps is how many are tried before every chunk is coded again.
	touchUps = 2
	// sharedError is how much of the forecast's error in one part of a frame to expect in the rest.
	sharedError = 0.7
	// leeway is the most by which a touch-up changes a chunk's size, which is about two levels.
	leeway = 0.12
)

// search looks for the coarseness at which a frame just fits its ceiling.
type search struct {
	*job
	frame           *Frame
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
	if s.err = s.takeCensuses(); s.err != nil {
		return 0
	}
	s.frame.Chunks, s.frame.Nodata = nil, runsOf(s.nodata)
	s.header = proto.Size(s.frame)
	goal, all := aim*float64(s.ceiling)-float64(s.header), s.forecast(0, s.chunkCount())
	size := s.steer(goal, &all)
	for touches := 0; touches < touchUps && !s.settled(size); touches++ {
		size = s.touchUp(size, &all)
	}
	if s.settled(size) {
		return size
	}
	// All below low is too large. fits is the finest known to fit, or lies past the ladder.
	low, fits := s.finest, coarseness(maxCoarseness+1)
	for attempt := 0; low < fits; attempt++ {
		c := (low + fits - 1) / 2
		if attempt < guidedAttempts {
			c = all.at(goal/float64(size-s.header)*all.bytes(s.meanCoarseness()), low, fits-1)
		}
		size = s.try(c)
		if size <= s.ceiling {
			fits = c
		} else {
			low = c + 1
		}
		if s.settled(size) || low == fits && (size <= s.ceiling || c == maxCoarseness) {
			return size
		}
	}
	return s.try(fits)
}

// steer codes half of the chunks as forecast, then a quarter and the last quarter, each making up for the error so far.
func (s *search) steer(goal float64, all *forecast) int {
	c, n := all.at(goal, s.finest, maxCoarseness), s.chunkCount()
	fill(s.coarseness, c)
	low, high := s.near(c)
	done, expected := 0, 0.0
	for _, end := range [...]int{n / 2, 3 * n / 4} {
		if end == done {
			continue
		}
		if s.err = s.code(s.frame, pass{s.stage, n, 1}, done, end); s.err != nil {
			return 0
		}
		part, rest, spent := s.forecast(done, end), s.forecast(end, n), s.spent(end)
		done, expected = end, expected+part.bytes(s.coarseness[done])
		fill(s.coarseness[end:], rest.at((goal-spent)/math.Pow(spent/expected, sharedError), low, high))
	}
	return s.finish(done, n)
}

// near returns how far from c a part of the frame may go.
func (s *search) near(c coarseness) (low, high coarseness) {
	return max(s.finest, c-4*perLevel), min(maxCoarseness, c+4*perLevel)
}

func (s *search) spent(chunks int) (bytes float64) {
	for _, chunk := range s.coded[:chunks] {
		bytes += float64(1 + protowire.SizeBytes(len(chunk)))
	}
	return bytes
}

// touchUp mends a near miss by coding only the first few chunks again, and returns the new size.
func (s *search) touchUp(size int, all *forecast) int {
	change, bytes, mean := aim*float64(s.ceiling)-float64(size), 0.0, s.meanCoarseness()
	for i, chunk := range s.coded[:len(s.coded)-1] {
		if bytes += float64(len(chunk)); leeway*bytes < math.Abs(change) {
			continue
		}
		low, high := s.near(mean)
		for k, c := range s.coarseness[:i+1] {
			s.coarseness[k] = all.at(all.bytes(c)*(1+change/bytes), low, high)
		}
		return s.finish(0, i+1)
	}
	return size
}

// try codes all chunks at c, and returns the frame's size.
func (s *search) try(c coarseness) int {
	fill(s.coarseness, c)
	return s.finish(0, s.chunkCount())
}

// finish ends a pass over the first n chunks, and returns the frame's size.
func (s *search) finish(from, n int) int {
	s.err = s.code(s.frame, pass{s.stage, n, 1}, from, n)
	s.stage = Refining
	return proto.Size(s.frame)
}

func (s *search) settled(size int) bool {
	return s.err != nil || size <= s.ceiling && (float64(size) >= enough*float64(s.ceiling) || slices.Max(s.coarseness) == s.finest)
}

// forecast estimates the size of some chunks.
type forecast struct {
	encoder *Encoder
	census  bitstream.Census
	finest  coarseness
	blocks  int
}

// forecast is for the chunks between from and to. If none of them was surveyed, the last before them stands in.
func (s *search) forecast(from, to int) forecast {
	f := forecast{encoder: s.Encoder, finest: s.finest}
	last := (to - 1) / s.keepEvery
	for i := min((from+s.keepEvery-1)/s.keepEvery, last); i <= last; i++ {
		f.census.Add(&s.censuses[i])
	}
	for chunk := from; chunk < to; chunk++ {
		f.blocks += s.chunk(chunk).Dx() * s.chunk(chunk).Dy()
	}
	return f
}

func (f *forecast) bytes(c coarseness) float64 {
	return float64(f.blocks) * f.census.BytesPerBlock(math.Log2(f.encoder.step(c)/f.encoder.step(f.finest)))
}

// at returns the least coarseness from low to high that is expected to take at most the given bytes, or high.
func (f *forecast) at(bytes float64, low, high coarseness) coarseness {
	return low + coarseness(sort.Search(int(high-low), func(i int) bool { return f.bytes(low+coarseness(i)) <= bytes }))
}

// roundUp keeps four digits, and never returns a ceiling that would itself be too low.
func roundUp(v float64) float64 {
	unit := math.Pow(10, math.Floor(math.Log10(v))-3)
	return (math.Floor(v/unit+1e-6) + 1) * unit
}

// takeCensuses surveys chunks from all over the image, and keeps their measurements.
func (j *job) takeCensuses() error {
	if !j.gathered {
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
	}
	j.censuses = resized(j.censuses, len(j.kept))
	return j.each(pass{Surveying, j.chunkCount(), j.keepEvery}, 0, j.chunkCount(), j.survey)
}

func (j *job) surveyChunk(worker, chunk int) {
	w := j.workers[worker]
	if !j.gathered {
		j.project(w, j.keptOf(chunk), chunk, j.allotted)
	}
	j.censuses[chunk/j.keepEvery] = w.writer.Survey(j.measurements(w, chunk), j.layout(w, chunk))
}

func coprime(a, b int) bool {
	for b != 0 {
		a, b = b, a%b
	}
	return a == 1
}
