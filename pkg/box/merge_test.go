package box

import (
	"slices"
	"testing"
)

func TestMergeByHand(t *testing.T) {
	got := new(Merger).Merge([]Detection{
		{Box: Box{0, 0, 30, 30}, Score: 0.5},
		{Box: Box{100, 0, 130, 30}, Score: 0.4},
		{Box: Box{3, 0, 33, 36}, Score: 0.25},   // half the weight, so it pulls a third of the way
		{Box: Box{-4, 0, 26, 30}, Score: 0.125}, // too weak for a say
		{Box: Box{1, 1, 31, 31}, Score: 0.3, Class: 1},
	}, 0.5)
	want := []Detection{
		{Box: Box{1, 0, 31, 32}, Score: 0.5}, {Box: Box{100, 0, 130, 30}, Score: 0.4}, {Box: Box{1, 1, 31, 31}, Score: 0.3, Class: 1},
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}
