package bitstream

// countCell is what later blocks know of a count: the octaves that it would have had at each grade, a byte for each.
type countCell uint64

// countCells holds those of each grade and octaves. A count is expected to shrink at a coarser grade, but not to grow at a finer.
var countCells = func() (table [Grades][128]countCell) {
	for own := range table {
		for octaves := range table[own] {
			for grade := range Grades {
				table[own][octaves] |= countCell(max(octaves+5*min(own-grade, 0), 0)) << (8 * grade)
			}
		}
	}
	return table
}()

// These give parts of a count's context: for the weighted sum of its neighbours' octaves, in luma and in chroma;
// for how the two nearest differ; for the count of the channel before; and for how busy luma is.
var (
	sumClasses = [2][256]uint8{
		classes(1, 6, 11, 16, 21, 26, 31, 36, 41, 46, 51, 56, 61, 66, 71, 76, 81, 86, 91, 96, 101, 106, 111),
		classes(1, 1, 1, 7, 7, 7, 13, 13, 13, 19, 19, 19, 25, 25, 25, 31, 31, 31, 37, 37, 37),
	}
	differenceClass = classes(6, 12, 18, 24, 30)
	earlierClass    = [3][256]uint8{1: classes(2, 8), 2: classes(2, 3)}
	busyClass       = classes(1, 3, 6, 12, 24)
)

// byteOf is v, which is not negative, or 255 if that is less. A branch would be mispredicted.
func byteOf(v int) uint8 { return uint8(v | (255-v)>>31) }

// walkCounts goes through a channel's counts in raster order. It reads them from in or, if that is nil, adds their tokens to out.
// It reports whether they were in range.
func (s *sheet) walkCounts(channel int, in *source, out []token) ([]token, bool) {
	cols, limit, tiers := s.Blocks.X, s.coder.counts[channel], s.tiers()
	s.countRows[0], s.countRows[1] = resized(s.countRows[0], cols+2), resized(s.countRows[1], cols+2)
	s.countRows[1][1] = 0
	first, sums, earlier := channel*countKinds*countClasses, &sumClasses[min(channel, 1)], &earlierClass[channel]
	for row := range s.Blocks.Y {
		// At the chunk's edges, the neighbours that exist stand in for the rest.
		here, before, lane := s.countRows[row%2], s.countRows[(row+1)%2], row*s.Stride
		last, counts := before[1], s.Row(s.counts[channel], row)
		for col, grade := range s.Row(s.grades, row) {
			three, shift := (*[3]countCell)(before[col:]), 8*(grade%Grades)
			if row == 0 {
				*three = [3]countCell{last, last, last}
			}
			left, above := int(uint8(last>>shift)), int(uint8(three[1]>>shift))
			context := tiers[grade%Grades] + first + int(sums[uint8((3*(left+above)+int(uint8((three[0]+three[2])>>shift))+3)>>2)])
			if channel == 0 {
				context += int(differenceClass[uint8(abs(left-above))]) * countClasses
			} else {
				context += int(earlier[byteOf(int(s.counts[channel-1][lane+col]))]) + int(busyClass[byteOf(int(s.dcLanes[0].sizes[lane+col])>>5)])*countClasses
			}
			count := int(counts[col])
			switch {
			case in != nil:
				if count = 1 + in.number(context); count > limit {
					return nil, false
				}
			case count <= directSymbols:
				out = append(out, smallNumber(context, uint32(count-1), lane+col))
			default:
				out = appendNumber(out, context, uint32(count-1), lane+col)
			}
			counts[col], last = int16(count), countCells[grade%Grades][octaves(count)&127]
			here[col+1] = last
		}
		here[0], here[cols+1] = here[1], here[cols]
	}
	return out, true
}
