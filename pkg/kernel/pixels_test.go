package kernel

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestColourAndGreyMatchTheirDefinitions(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	matrix := [3][3]float32{{0.5, 0.25, -1}, {2, 0, 0.125}, {-0.75, 1, 0.5}} // exact in float32
	for _, side := range []int{8, 16, 24, 64} {
		src := Pixels{Stride: 3*side + 5, Side: side}
		for range (side-1)*src.Stride + 3*side {
			src.RGB = append(src.RGB, byte(min(rng.IntN(400), 255)))
		}
		plane := side*side + 3
		wantColour, wantGrey := make([]float32, 3*plane), make([]byte, plane)
		for i := range side * side {
			p := src.RGB[i/side*src.Stride+i%side*3:]
			wantGrey[i] = byte(math.Round((77*float64(p[0]) + 150*float64(p[1]) + 29*float64(p[2])) / 256))
			for c, axis := range matrix {
				for j, weight := range axis {
					wantColour[c*plane+i] += weight * (float32(p[j]) - 128)
				}
			}
		}
		for _, set := range Available() {
			colour, grey := make([]float32, 3*plane), make([]byte, plane)
			set.Colour(colour, plane, src, &matrix)
			set.Grey(grey, src)
			if !slices.Equal(colour, wantColour) {
				t.Errorf("%v, side %d: wrong colours", set, side)
			}
			if !slices.Equal(grey, wantGrey) {
				t.Errorf("%v, side %d: grey is %v, want %v", set, side, grey[:8], wantGrey[:8])
			}
		}
	}
}

func TestQuantiseRoundsClampsMasksAndTrims(t *testing.T) {
	src := []float32{3, -2.9, 1e9, -1e9, 7, 0.9, 0, 50}
	want := []int16{2, -1, MaxQuantised, -MaxQuantised, 4, 0, 0, 0, 99}
	for _, set := range Available() {
		got := slices.Repeat([]int16{99}, 9)
		count := set.Quantise(got, src, slices.Repeat([]float32{2}, 8), slices.Repeat([]float32{0.5}, 8), 0.25, 7)
		if count != 5 || !slices.Equal(got, want) {
			t.Errorf("%v: got %v with count %d, want %v with count 5", set, got, count, want)
		}
	}
}

func TestQuantiseIsTheSameOnEverySet(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	var src, scales, offsets [48]float32
	for trial := range 2000 {
		for k := range src {
			src[k], scales[k], offsets[k] = float32(rng.NormFloat64()*30), rng.Float32(), rng.Float32()
		}
		n, scale := 1+trial%40, rng.Float32()/8
		var want [48]int16
		wantCount := Portable.Quantise(want[:], src[:], scales[:], offsets[:], scale, n)
		for _, set := range Available()[1:] {
			var got [48]int16
			if count := set.Quantise(got[:], src[:], scales[:], offsets[:], scale, n); count != wantCount || got != want {
				t.Fatalf("%v, n %d: got %v (%d), want %v (%d)", set, n, got, count, want, wantCount)
			}
		}
	}
}
