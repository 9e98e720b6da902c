package bitstream

import (
	"math"
	"slices"

	"github.com/sparsight/sparsight/pkg/kernel/lanewise"
	"github.com/sparsight/sparsight/pkg/sampling"
)

// sizeOne is a step, in a size or a lean.
const sizeOne = 128

// stepRatios holds each grade's step over grade 0's, in sizeOnes.
var stepRatios = [Grades]int16{128, 197, 304, 470, 724, 1117, 1722, 2656}

// gradeLimits and gradeInverses are the most steps of each grade that a plane holds, and the inverse of its ratio.
var gradeLimits, gradeInverses = func() (limits, inverses [Grades]int16) {
	for grade, ratio := range stepRatios {
		limits[grade], inverses[grade] = math.MaxInt16/ratio, int16(math.MaxInt16*sizeOne/int(ratio))
	}
	return limits, inverses
}()

// sheet is what the writer and the reader both know of a chunk, with a lane for each block.
// They choose every context with its methods, so any change to those changes the format.
type sheet struct {
	coder *Coder
	sampling.Lattice
	graded bool

	levels, grades           []uint8
	ratios, limits, inverses []int16
	counts                   [3][]int16

	// planes holds each AC measurement, times its lane's ratio. A plane of zeros comes first, and margins of zeros lie between.
	planes        []int16
	margin, pitch int
	first, depth  [3]int

	// The current measurement is in these groups. Its blocks are in active, the even lanes first.
	groups, reaches []int32
	leastReach      int32 // no group has less
	active          [2][]uint16
	places          [lanewise.Taps]int32
	sizes, leans    []int16
	verdicts        *verdicts

	countRows [2][]countCell
	walk      dcWalk
	dcRows    [2][][3]dcCell
	// dcLanes has what each channel's AC measurements tell of its DCs, and then the DCs.
	dcLanes [3]struct{ sizes, leans, values []int16 }
}

// mostLanes is a power of two above the lanes of any chunk.
const mostLanes = 1 << 13

// verdicts holds what Classify finds. Arrays spare the coder's loops some checks and registers.
type verdicts struct{ symbols, signs [mostLanes]int16 }

func (v *verdicts) of(lane uint16) (symbol, sign uint16) {
	return uint16(v.symbols[lane%mostLanes]), uint16(v.signs[lane%mostLanes])
}

func newSheet(c *Coder) sheet { return sheet{coder: c, verdicts: new(verdicts)} }

// resized returns n elements of any content, in s's memory if they fit.
func resized[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

// open begins a chunk whose regions have the given levels.
func (s *sheet) open(l *Layout, levels []uint8) {
	s.Lattice, s.graded = sampling.NewLattice(l.Blocks), len(l.Grades) > 0
	s.levels, s.grades = resized(s.levels, s.Lanes), resized(s.grades, s.Lanes)
	for _, lanes := range [...]*[]int16{&s.ratios, &s.limits, &s.inverses, &s.counts[0], &s.counts[1], &s.counts[2], &s.sizes, &s.leans} {
		*lanes = resized(*lanes, s.Lanes)
		clear(*lanes)
	}
	for c := range s.dcLanes {
		d := &s.dcLanes[c]
		d.sizes, d.leans, d.values = resized(d.sizes, s.Lanes), resized(d.leans, s.Lanes), resized(d.values, s.Lanes)
		clear(d.values)
	}
	shift := s.coder.regionShift
	for row := range l.Blocks.Y {
		first, lane := s.coder.Region(l.Blocks, 0, row), row*s.Stride
		if row&(1<<shift-1) != 0 { // in the same regions as the row above
			for _, lanes := range [...][]uint8{s.levels, s.grades} {
				copy(lanes[lane:], lanes[lane-s.Stride:lane])
			}
			for _, lanes := range [...][]int16{s.ratios, s.limits, s.inverses} {
				copy(lanes[lane:], lanes[lane-s.Stride:lane])
			}
			continue
		}
		for col := range l.Blocks.X {
			region, i := first+col>>shift, lane+col
			grade := l.grade(region) % Grades
			s.levels[i], s.grades[i] = levels[region], grade
			s.ratios[i], s.limits[i], s.inverses[i] = stepRatios[grade], gradeLimits[grade], gradeInverses[grade]
		}
	}
	s.margin = (s.Stride + lanewise.GroupLanes) &^ (lanewise.GroupLanes - 1)
	s.pitch, s.depth = s.Lanes+s.margin, [3]int{}
	s.planes = resized(s.planes, s.margin+s.pitch)
	clear(s.planes)
}

// deepen gives a channel, the latest, blank planes for its AC measurements below depth.
func (s *sheet) deepen(channel, depth int) {
	if s.depth[channel] == 0 {
		s.first[channel] = len(s.planes) - s.pitch
	}
	s.depth[channel] = depth
	start := s.first[channel] + s.pitch
	s.planes = slices.Grow(s.planes[:start], (depth-1)*s.pitch)[:start+(depth-1)*s.pitch]
	clear(s.planes[start:])
}

func (s *sheet) plane(channel, k int) []int16 { return s.planes[s.first[channel]+k*s.pitch:][:s.Lanes] }

func (s *sheet) blank() []int16 { return s.planes[s.margin:][:s.Lanes] }

// locate finds taps in the planes.
func (s *sheet) locate(places []int32, taps []tap) {
	for i, t := range taps {
		place := s.margin
		if c := t.channel % 3; t.k > 0 && int(t.k) < s.depth[c] {
			place = s.first[c] + int(t.k)*s.pitch + int(t.dy)*s.Stride + int(t.dx)
		}
		places[i] = int32(place)
	}
}

// reach lists every group, notes the greatest count in each, and returns the greatest of all.
func (s *sheet) reach(counts []int16) int {
	s.groups, s.reaches = s.groups[:0], s.reaches[:0]
	for first := 0; first < len(counts); first += lanewise.GroupLanes {
		s.groups, s.reaches = append(s.groups, int32(first)), append(s.reaches, greatest((*[lanewise.GroupLanes]int16)(counts[first:])))
	}
	s.leastReach = slices.Min(s.reaches)
	return int(slices.Max(s.reaches))
}

func greatest(counts *[lanewise.GroupLanes]int16) int32 {
	var most int32
	for i := 0; i < len(counts); i += 8 {
		c := (*[8]int16)(counts[i:])
		most = max(most, max(max(max(int32(c[0]), int32(c[1])), max(int32(c[2]), int32(c[3]))), max(max(int32(c[4]), int32(c[5])), max(int32(c[6]), int32(c[7])))))
	}
	return most
}

// narrow drops the groups that do not have the k-th measurement.
func (s *sheet) narrow(k int) {
	if int32(k) < s.leastReach {
		return
	}
	n, groups, reaches := 0, s.groups[:len(s.reaches)], s.reaches
	for i, reach := range reaches {
		groups[n], reaches[n] = groups[i], reach
		n += int(uint32(int32(k)-reach) >> 31)
	}
	s.groups, s.reaches = groups[:n], s.reaches[:n]
}

// beginAC readies a channel whose counts are known for its AC measurements, and returns the greatest count.
func (s *sheet) beginAC(channel int) int {
	counts := s.counts[channel]
	for parity := range s.active {
		active, n := resized(s.active[parity], s.Lanes/2), 0
		for lane := parity; lane < len(counts); lane += 2 {
			active[n] = uint16(lane)
			n += int(uint16(1-counts[lane]) >> 15)
		}
		s.active[parity] = active[:n]
	}
	depth := s.reach(counts)
	s.deepen(channel, depth)
	return depth
}

// moveTo goes to a channel's k-th measurement, after the one before.
func (s *sheet) moveTo(channel, k int) *position {
	p := &s.coder.positions[channel][k]
	s.narrow(k)
	s.locate(s.places[:], p.taps[:])
	return p
}

func (s *sheet) weigh(sizes, leans []int16, p *position) {
	lanewise.Best().Weigh(s.groups, sizes, leans, s.planes, &s.places, &p.sizeWeights, &p.leanWeights, s.inverses)
}

// classify finds the symbols and signs of the current measurement, were it to have the given values.
func (s *sheet) classify(channel, k int, p *position, values []int16) {
	first := band(channel, k)
	if s.graded {
		first += bands
	}
	firsts := [2]lanewise.Pair{lanewise.Both(first * bandContexts * lanewise.Magnitudes), lanewise.Both(firstSign + min(channel, 1)*2*channelSigns)}
	s.weigh(s.sizes, s.leans, p)
	lanewise.Best().Classify(s.groups, s.verdicts.symbols[:], s.verdicts.signs[:], values, s.sizes, s.leans, s.counts[channel], &p.bounds, &firsts)
}

// endAC weighs what a channel's AC measurements tell of its DCs.
func (s *sheet) endAC(channel int) {
	s.groups = s.groups[:0]
	for first := 0; first < s.Lanes; first += lanewise.GroupLanes {
		s.groups = append(s.groups, int32(first))
	}
	p := &s.coder.positions[channel][0]
	s.locate(s.places[:], p.taps[:])
	s.weigh(s.dcLanes[channel].sizes, s.dcLanes[channel].leans, p)
}

// tiers returns the first context of each grade's tier.
func (s *sheet) tiers() (firsts [Grades]int) {
	for grade := 0; grade < Grades && s.graded; grade++ {
		firsts[grade] = int(gradeTier[grade]) * tierContexts
	}
	return firsts
}
