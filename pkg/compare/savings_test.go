package compare

import (
	"strings"
	"testing"
)

// curveOf takes pairs of bits per pixel and mAP50:95. A fifth of a rival's bytes are container.
func curveOf(t *testing.T, name string, pairs ...float64) Curve {
	t.Helper()
	chosen, err := choose([]string{name})
	check(t, err)
	curve := Curve{Name: name, contender: chosen[0]}
	for i := 0; i < len(pairs); i += 2 {
		p := Point{BitsPerPixel: pairs[i], MAP5095: pairs[i+1] / 100, Bytes: 100}
		if curve.contender.isRival() {
			p.ContainerBytes = 20
		}
		curve.Points = append(curve.Points, p)
	}
	return curve
}

func TestRatioAtEqualAccuracy(t *testing.T) {
	// The dip at 0.2 and the drop at 0.8 lie under the envelope.
	rival := curveOf(t, jpeg2000, 0.4, 60, 0.025, 30, 0.1, 50, 0.2, 45, 0.8, 58)
	whole := func(p Point) float64 { return p.BitsPerPixel }
	for _, c := range []struct {
		ours     []float64
		accuracy float64
		want     string
	}{
		{[]float64{0.05, 50}, 50, "2.00×"},
		{[]float64{0.01, 40}, 40, "5.00×"},           // √(0.025 × 0.1) = 0.05
		{[]float64{0.02, 50, 0.08, 60}, 55, "5.00×"}, // √(0.1 × 0.4) over √(0.02 × 0.08)
		{[]float64{0.1, 52.5}, 52.5, "1.41×"},        // a quarter of the way up a factor of 4
		{[]float64{0.05, 50, 0.07, 50}, 50, "2.00×"},
		{[]float64{0.1, 60}, 60, "4.00×"},
		{[]float64{0.1, 61}, 61, "never reached"},
		{[]float64{0.04, 55}, 50, "≥ 2.50×"},
		{[]float64{0.01, 20}, 20, "≤ 2.50×"},
		{[]float64{0.01, 25}, 20, "-"},
		{[]float64{0.04, 45}, 50, "never reached by Sparsight"},
	} {
		ours := curveOf(t, ourCurve, c.ours...).costOf(c.accuracy/100, whole)
		if got := rival.costOf(c.accuracy/100, whole).over(ours).String(); got != c.want {
			t.Errorf("%v at %v: got %q, want %q", c.ours, c.accuracy, got, c.want)
		}
	}
}

func TestSavingsTable(t *testing.T) {
	r := Results{Curves: []Curve{
		curveOf(t, ourCurve, 0.02, 40, 0.04, 50, 0.08, 60, 0.15, 70, 0.16, 71),
		curveOf(t, "sparsight-uniform", 0.03, 75), // not a rival
		curveOf(t, plainJPEG, 0.16, 40, 0.64, 60),
		curveOf(t, "webp", 0.12, 30, 0.48, 55),
		curveOf(t, "avif-half", 0.02, 20, 0.1, 50, 0.32, 56),
	}}
	r.Savings = savings(r.Curves)
	var table strings.Builder
	check(t, r.WriteTable(&table))
	want := "full-size JPEG " +
		"sparsight-learned 0.0400 50.0 avif-half 2.50× 2.00× 8.00× " +
		// avif-half was not measured past 0.32, where it might yet beat JPEG's 0.64.
		"sparsight-learned 0.0800 60.0 jpeg 4.00–8.00× 3.20–6.40× 8.00× " +
		"sparsight-learned 0.1500 70.0 - never reached never reached never reached " +
		// avif-half needs 0.02 × ∛5 = 0.0342, JPEG cannot go under its 0.16, and we need at most 0.02.
		"webp 0.1200 30.0 avif-half ≥ 1.71× ≥ 1.37× ≥ 8.00× " +
		"avif-half 0.1000 50.0 avif-half 2.50× 2.00× 8.00× Partly measured: sparsight-learned Not measured: sparsight-saliency"
	if !strings.Contains(strings.Join(strings.Fields(table.String()), " "), want) {
		t.Error(table.String())
	}
}
