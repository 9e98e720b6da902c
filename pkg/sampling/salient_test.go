package sampling

import (
	"slices"
	"testing"
)

func TestTwoRatesMatchCasesWorkedByHand(t *testing.T) {
	for name, c := range map[string]struct {
		rates  TwoRates
		scores []float32
		want   []uint16
		rate   float64
	}{
		"the mean is not salient": {TwoRates{0.375, 0.02, 16, 256}, []float32{0, 2, 3, 7}, []uint16{5, 5, 5, 96}, 111.0 / 1024},
		"at least one":            {TwoRates{0.5, 0.01, 8, 64}, []float32{1, 9, 8, 2}, []uint16{1, 32, 32, 1}, 66.0 / 256},
		"at most the rows":        {TwoRates{1, 0.25, 8, 40}, []float32{-1, -3}, []uint16{40, 16}, 56.0 / 128},
		"flat":                    {TwoRates{0.5, 0.25, 8, 64}, []float32{0.1, 0.1, 0.1}, []uint16{16, 16, 16}, 0.25},
	} {
		got := make([]uint16, len(c.scores))
		if rate := c.rates.Allocate(got, c.scores); !slices.Equal(got, c.want) || rate != c.rate {
			t.Errorf("%s: got %v at rate %v", name, got, rate)
		}
	}
}
