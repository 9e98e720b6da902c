package bitstream

import (
	"cmp"
	"image"
	"math"
)

const (
	// Grades is how many grades a region can have. Grade 0 is the finest.
	Grades = 8
	// LevelsPerGrade is how far up the ladder each grade moves a region.
	LevelsPerGrade = 10
)

// Layout is a chunk's size and the coarseness of its regions.
type Layout struct {
	// Blocks is the columns and rows of blocks.
	Blocks image.Point
	// Base is the level of grade 0.
	Base uint8
	// Raised is how many regions, the last in raster order, take one level more. It is less than all of them.
	Raised int
	// Grades has an entry below Grades for each region in raster order, or none at all.
	Grades []uint8
}

func (l *Layout) grade(region int) uint8 {
	if len(l.Grades) == 0 {
		return 0
	}
	return l.Grades[region]
}

// appendLevels adds the level of each of n regions.
func (l *Layout) appendLevels(dst []uint8, n int) []uint8 {
	for region := range n {
		level := int(l.Base) + LevelsPerGrade*int(l.grade(region))
		if region >= n-l.Raised {
			level++
		}
		dst = append(dst, uint8(min(level, Levels-1)))
	}
	return dst
}

// A chunk's first number is a sum of these.
const (
	hasGrades = 1 << iota
	hasRaised
	chunkKinds
)

// usualBase is the level that Base is coded against.
const usualBase = 88

// appendTokens writes the layout. Each grade goes with the lane of its region's first block.
func (l *Layout) appendTokens(dst []token, cols, stride, regionShift int) []token {
	kind := hasGrades*min(len(l.Grades), 1) + hasRaised*min(l.Raised, 1)
	// The rest goes with a lane that no block has.
	dst = appendNumber(dst, kindContext, uint32(kind), l.Blocks.X)
	dst = appendNumber(dst, baseContext, zigzag(int(l.Base)-usualBase), l.Blocks.X)
	if l.Raised > 0 {
		dst = appendNumber(dst, raisedContext, uint32(l.Raised-1), l.Blocks.X)
	}
	for i, grade := range l.Grades {
		dst = appendNumber(dst, gradeContext(l.Grades, i, cols), uint32(grade), (i/cols*stride+i%cols)<<regionShift)
	}
	return dst
}

// read mirrors appendTokens, and reports whether all that it read was in range.
func (l *Layout) read(s *source, regions image.Point) bool {
	kind := s.number(kindContext)
	base := usualBase + unzigzag(s.number(baseContext))
	if kind&hasRaised != 0 {
		l.Raised = 1 + s.number(raisedContext)
	}
	if kind&hasGrades != 0 {
		l.Grades = resized(l.Grades, regions.X*regions.Y)
	}
	for i := range l.Grades {
		grade := s.number(gradeContext(l.Grades, i, regions.X))
		if grade >= Grades {
			return false
		}
		l.Grades[i] = uint8(grade)
	}
	l.Base = uint8(base)
	return kind < chunkKinds && base >= 0 && base < Levels && l.Raised < regions.X*regions.Y
}

// gradeContext is the grades to the left of and above the i-th, and which way they go on either side of the one above.
func gradeContext(grades []uint8, i, cols int) int {
	if i == 0 {
		return openingContext
	}
	left, above, trend := grades[i-1], grades[i-1], 0
	side := func(other uint8) int { return cmp.Compare(other, above) }
	if i >= cols {
		if above = grades[i-cols]; i%cols == 0 {
			left = above
		} else {
			trend = 3 * side(grades[i-cols-1])
		}
		if (i+1)%cols != 0 {
			trend += side(grades[i-cols+1])
		}
	}
	return firstGrade + (int(left)*Grades+int(above))*trends + trend + trends/2
}

// gradePrior expects a grade to lie near those of its neighbours.
func gradePrior(context int) (p [symbols]float64) {
	neighbours, total := (context-firstGrade)/trends, 0.0
	for grade := range Grades {
		p[grade] = math.Exp(-math.Abs(float64(grade-neighbours/Grades))) + math.Exp(-math.Abs(float64(grade-neighbours%Grades)))
		total += p[grade]
	}
	for grade := range Grades {
		p[grade] /= total
	}
	return p
}
