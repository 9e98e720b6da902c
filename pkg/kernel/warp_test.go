package kernel

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestWarpInterpolatesMixesAndClamps(t *testing.T) {
	w := Warp{
		RGB: []byte{180, 100, 20, 220, 100, 28, 180, 100, 32, 220, 100, 40}, Width: 2, Height: 2, Stride: 6, X: 0.5, Y: 0.5,
		Palette: Palette{Tone: [3]float32{1: 1}, Mix: [3][3]float32{{2, -1, 0}, {-1, 0.5, 0}, {0, 0, 1}}, Offset: 5},
	}
	onEverySet(t, func(t *testing.T, s Set, _ *rand.Rand) {
		row := make([]byte, 3*9)
		if s.Warp(row, &w); !slices.Equal(row, slices.Repeat([]byte{255, 0, 35}, 9)) {
			t.Fatalf("got %v", row)
		}
	})
}

func TestWarpMatchesItsTwinAcrossTheEdges(t *testing.T) {
	onEverySet(t, func(t *testing.T, s Set, rng *rand.Rand) {
		for trial := range 400 {
			n := noise(rng, 16)
			w := Warp{Width: 1 + rng.IntN(30), Height: 1 + rng.IntN(30), X: 5 + 8*n[0], Y: 5 + 8*n[1], StepX: n[2], StepY: n[3]}
			w.Palette = Palette{[3]float32{n[4], 1, n[5] / 50}, [3][3]float32{[3]float32(n[6:]), [3]float32(n[9:]), [3]float32(n[12:])}, 100 * n[15]}
			if trial%40 == 0 {
				w.StepX = float32(math.Inf(1))
			}
			w.Stride = 3*w.Width + rng.IntN(3)
			for range (w.Height-1)*w.Stride + 3*w.Width {
				w.RGB = append(w.RGB, byte(rng.IntN(256)))
			}
			length := 3 * (trial % 35)
			got, want := make([]byte, length+32), make([]byte, length+32)
			s.Warp(got[:length], &w)
			Portable.Warp(want[:length], &w)
			for i := range got {
				if difference := int(got[i]) - int(want[i]); difference*difference > 1 {
					t.Fatalf("trial %d: got %v, want %v", trial, got, want)
				}
			}
		}
	})
}
