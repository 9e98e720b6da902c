// Package scale finds which levels of a pyramid hold a frame's objects, and makes those levels from its measurements.
// Equation numbers are those of "SSN: Scale Selection Network for Multi-Scale Object Detection in Remote Sensing Images".
package scale

import (
	"fmt"
	"image"
	"iter"
	"math"
	"math/bits"
	"slices"
	"strings"
)

// Level is one size at which a frame is searched. Each is half the size of the one before.
type Level int

// The levels. Double is the paper's I₁, so Native is its I½.
const (
	Double Level = iota
	Native
	Half
	Quarter
	Eighth

	Levels = 5
)

// Zoom is the level's pixels for each of the frame's, along a side.
func (l Level) Zoom() float32 { return 2 / float32(int(1)<<l) }

func (l Level) String() string { return [Levels]string{"2", "1", "1/2", "1/4", "1/8"}[l] }

// FromFrame returns the level's pixels that cover some of the frame's.
func (l Level) FromFrame(r image.Rectangle) image.Rectangle { return scaled(r, 2, 1<<l) }

// ToFrame returns the frame's pixels that cover some of the level's.
func (l Level) ToFrame(r image.Rectangle) image.Rectangle { return scaled(r, 1<<l, 2) }

func scaled(r image.Rectangle, times, over int) image.Rectangle {
	return image.Rectangle{Min: r.Min.Mul(times).Div(over), Max: r.Max.Mul(times).Add(image.Pt(over-1, over-1)).Div(over)}
}

// Set holds levels.
type Set uint8

// All is the whole pyramid.
const All Set = 1<<Levels - 1

// Only returns the set of one level.
func Only(l Level) Set { return 1 << l }

// Has reports whether the set holds a level.
func (s Set) Has(l Level) bool { return s&Only(l) != 0 }

// Finest is the largest level of a set that is not empty.
func (s Set) Finest() Level { return Level(bits.TrailingZeros8(uint8(s))) }

// Coarsest is its smallest.
func (s Set) Coarsest() Level { return Level(bits.Len8(uint8(s)) - 1) }

// Each yields the levels, finest first.
func (s Set) Each() iter.Seq[Level] {
	return func(yield func(Level) bool) {
		for l := range Level(Levels) {
			if s.Has(l) && !yield(l) {
				return
			}
		}
	}
}

func (s Set) names() (names []string) {
	for l := range s.Each() {
		names = append(names, l.String())
	}
	return names
}

func (s Set) String() string { return strings.Join(s.names(), ",") }

// UnmarshalText is ParseSet.
func (s *Set) UnmarshalText(text []byte) (err error) {
	*s, err = ParseSet(string(text))
	return err
}

// ParseSet reads "all", "native", zooms such as "1,1/2", or "auto", which fixes no level.
func ParseSet(text string) (s Set, err error) {
	switch text {
	case "auto":
		return 0, nil
	case "all":
		return All, nil
	case "native":
		return Only(Native), nil
	}
	for name := range strings.SplitSeq(text, ",") {
		l := slices.Index(All.names(), strings.TrimSpace(name))
		if l < 0 {
			return 0, fmt.Errorf("%q is not auto, all, native, or a list from %v", text, All)
		}
		s |= Only(Level(l))
	}
	return s, nil
}

// Span returns the levels from finest to coarsest.
func Span(finest, coarsest Level) Set { return Only(coarsest+1) - Only(finest) }

// Nearest returns the level whose zoom is nearest, by ratio.
func Nearest(zoom float64) Level {
	return Level(min(max(math.Round(1-math.Log2(zoom)), 0), Levels-1))
}
