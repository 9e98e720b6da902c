package bitstream

import "github.com/sparsight/sparsight/pkg/kernel/lanewise"

const (
	// dcOne is a step, in a prediction of DC or its spread. DC's lean is in these units too, which doubles the range of its weights.
	dcOne, dcShift = 64, 6

	// DC's prediction weighs four differences between its neighbours. Its spread weighs their errors, their
	// differences and the errors of earlier channels, and adds a constant.
	predictionTaps, spreadTaps = 4, 6
	dcTaps                     = predictionTaps + spreadTaps
	tapBits                    = 12
	maxTap                     = 8 << tapBits

	// inverseBits is the precision of a step's inverse.
	inverseBits = 40
	// followShift sets how fast a channel learns to follow the errors of another.
	followShift = 7
)

var priorDCTaps = [dcTaps]int32{2560, -1024, 512, 0, 800, 400, 100, 200, 200, 400}

// dcCell is what later blocks know of a DC, in 256ths: its value, and how far off its prediction was.
type dcCell struct{ value, missed int64 }

// dcLesson is what a Fitter is shown of a DC, in dcOnes.
type dcLesson struct {
	differences [predictionTaps]int64
	spreads     [spreadTaps]int64
	// fromLeft is how far the DC lay from the left block's, less what earlier channels foretold.
	fromLeft, missed, spread int64
}

// dcWalk is the state of a pass over a chunk's DCs. They come from in, or from exact values, or else from the sheet.
type dcWalk struct {
	in    *source
	exact [3][]float32
	out   []token
	tutor *Fitter

	// These are the current block's.
	lane, tier            int
	step, inverse, spread int64
	inverseStep           float32
	// errors holds how far each of its channels' DC lay from the prediction, in dcOnes, and clipped the same up to a limit.
	errors, clipped [3]int64
	// follows is how each channel's errors follow those of the earlier ones, which is learned as the chunk goes.
	follows [3][2]int64
}

// spreadClass is about three an octave, from a sixteenth of a step.
var spreadClass = func() (table [2048]uint8) {
	for spread := range table {
		table[spread] = uint8(min(max((3*octaves(spread+1)-46)/8, 0), spreadClasses-1))
	}
	return table
}()

// walkDCs goes through the DCs block by block. Unless it reads them, it makes their tokens. It reports whether they were in range.
func (s *sheet) walkDCs() bool {
	c, w, cols, tiers := s.coder, &s.walk, s.Blocks.X, s.tiers()
	s.dcRows[0], s.dcRows[1] = resized(s.dcRows[0], cols+2), resized(s.dcRows[1], cols+2)
	unknown := dcCell{0, 32 * c.fixedSteps[s.levels[0]]}
	s.dcRows[1][1] = [3]dcCell{unknown, unknown, unknown}
	for row := range s.Blocks.Y {
		// At the chunk's edges, the neighbours that exist stand in for the rest.
		here, before := s.dcRows[row%2], s.dcRows[(row+1)%2]
		here[0] = before[1]
		for col, level := range s.Row(s.levels, row) {
			above, pair := (*[3][3]dcCell)(before[col:]), (*[2][3]dcCell)(here[col:])
			if row == 0 {
				*above = [3][3]dcCell{pair[0], pair[0], pair[0]}
			}
			w.lane, w.step, w.inverse, w.inverseStep = row*s.Stride+col, c.fixedSteps[level], c.fixedInverses[level], c.inverseSteps[level]
			w.tier = tiers[s.grades[w.lane]%Grades] + firstDC
			w.errors[0], w.errors[1], w.clipped[1] = 0, 0, 0
			for channel := range uint(3) {
				if !s.visitDC(channel, above, pair) {
					return false
				}
			}
		}
		here[0], here[cols+1] = here[1], here[cols]
	}
	return true
}

func (w *dcWalk) inSteps(v int64) int64 { return v * w.inverse >> (inverseBits - dcShift) }

// visitDC handles a channel of the second block of a pair, given the three blocks above it.
func (s *sheet) visitDC(channel uint, above *[3][3]dcCell, pair *[2][3]dcCell) bool {
	const limit = lanewise.MaxQuantised
	w, t, lanes := &s.walk, &s.coder.dcTaps[channel], &s.dcLanes[channel]
	around := dcNeighbours{above, pair, channel}
	up, corner, far := around.differences()
	exact := w.inSteps(pair[0][channel].value+(t[0]*up+t[1]*corner+t[2]*far+t[3]*median(up, corner))>>tapBits) + int64(lanes.leans[w.lane])
	spread := w.inSteps(t[4]*around.sides()+t[5]*around.corners()+t[6]*(abs(up)+abs(far-up))) + t[9]*dcOne
	if channel > 0 {
		exact, spread = exact+w.foretold(channel), spread+t[7]*abs(w.errors[0])+t[8]*abs(w.errors[1])
	}
	if uint64(exact+limit*dcOne) > 2*limit*dcOne {
		exact = min(max(exact, -limit*dcOne), limit*dcOne)
	}
	spread = spread>>tapBits + int64(lanes.sizes[w.lane]>>1)
	w.spread = spread

	// The residual's sign is turned towards the next likeliest value, and doubt is how near that came.
	prediction, turn := (exact+dcOne/2)>>dcShift, -(exact >> (dcShift - 1) & 1)
	doubt := int(exact>>(dcShift-3)^turn) & (doubts - 1)
	context := w.tier + (int(channel)*spreadClasses+int(spreadClass[min(uint64(spread), uint64(len(spreadClass)-1))]))*doubts + doubt
	var residual int64
	switch {
	case w.exact[channel] != nil:
		value := w.exact[channel][w.lane] * float32(s.coder.dcScales[channel]*w.inverseStep)
		if !(value > -limit*dcOne && value < limit*dcOne) {
			value = min(max(value, -limit*dcOne), limit*dcOne)
		}
		residual = s.coder.pulls[context].residual((int64(value) - prediction*dcOne) ^ turn - turn)
	case w.in != nil:
		residual = int64(unzigzag(w.in.number(context)))
	default:
		residual = (int64(lanes.values[w.lane]) - prediction) ^ turn - turn
	}
	dc := prediction + (residual ^ turn - turn)
	missed := dc*dcOne - exact
	lanes.values[w.lane], pair[1][channel] = int16(dc), dcCell{dc * w.step, abs(missed) * w.step >> dcShift}
	if w.tutor != nil {
		w.teach(around, dc, missed)
	}
	if channel > 0 {
		nudge := min(max(missed, -dcOne), dcOne)
		w.follows[channel][0] += nudge * w.clipped[0] >> followShift
		w.follows[channel][1] += nudge * w.clipped[1] >> followShift
	}
	w.errors[channel], w.clipped[channel] = missed, min(max(missed, -4*dcOne), 4*dcOne)
	if n := zigzag(int(residual)); w.in == nil && n < directSymbols {
		w.out = append(w.out, smallNumber(context, n, w.lane))
	} else if w.in == nil {
		w.out = appendNumber(w.out, context, n, w.lane)
	}
	return uint64(dc+limit) <= 2*limit
}

func (w *dcWalk) foretold(channel uint) int64 {
	return (w.follows[channel][0]*w.errors[0] + w.follows[channel][1]*w.errors[1]) >> tapBits
}

// dcNeighbours is one channel of the three blocks above a block, and of the first of a pair, which is to its left.
type dcNeighbours struct {
	above   *[3][3]dcCell
	pair    *[2][3]dcCell
	channel uint
}

// differences returns how far from the left block's DC lie those above, above left and above right.
func (n dcNeighbours) differences() (up, corner, far int64) {
	left := n.pair[0][n.channel].value
	return n.above[1][n.channel].value - left, n.above[0][n.channel].value - left, n.above[2][n.channel].value - left
}

// median is that of the left block's DC, the one above and their plane, less the left's.
// It is up − corner, kept between 0 and up, with no branch to mispredict.
func median(up, corner int64) int64 {
	return (up + (abs(up-corner)-abs(corner))*(up>>63|1)) >> 1
}

func (n dcNeighbours) sides() int64 {
	return n.pair[0][n.channel].missed + n.above[1][n.channel].missed
}
func (n dcNeighbours) corners() int64 {
	return n.above[0][n.channel].missed + n.above[2][n.channel].missed
}

func (w *dcWalk) teach(n dcNeighbours, dc, missed int64) {
	up, corner, far := n.differences()
	w.tutor.learnDC(int(n.channel), w.lane, dcLesson{
		[...]int64{w.inSteps(up), w.inSteps(corner), w.inSteps(far), w.inSteps(median(up, corner))},
		[...]int64{w.inSteps(n.sides()), w.inSteps(n.corners()), w.inSteps(abs(up) + abs(far-up)), abs(w.errors[0]), abs(w.errors[1]), dcOne},
		dc*dcOne - w.inSteps(n.pair[0][n.channel].value) - w.foretold(n.channel), abs(missed), w.spread,
	})
}
