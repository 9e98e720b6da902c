package compare

import (
	"cmp"
	"fmt"
	"math"
	"slices"
)

// Savings are stated for the points between these rates.
const lowestRate, highestRate = 0.03, 0.15

// Saving compares bytes at the mAP50:95 of one measured point.
type Saving struct {
	Curve        string  `json:"curve"`
	BitsPerPixel float64 `json:"bits_per_pixel"`
	MAP5095      float64 `json:"map50_95"`
	// BestRival is the cheapest at that accuracy, or empty if none reaches it.
	BestRival   string `json:"best_rival,omitempty"`
	AgainstBest Ratio  `json:"against_best"`
	// AgainstBare spares the rivals their containers, while our frames keep their headers.
	AgainstBare Ratio `json:"against_best_without_container"`
	AgainstJPEG Ratio `json:"against_jpeg"`
}

// Ratio bounds a rival's bytes over ours. The bounds are equal inside both measured curves. Zero is no bound.
type Ratio struct {
	AtLeast float64 `json:"at_least,omitempty"`
	AtMost  float64 `json:"at_most,omitempty"`
	// These say who does not reach the accuracy at any rate measured.
	RivalFallsShort bool `json:"rival_falls_short,omitempty"`
	OursFallsShort  bool `json:"ours_falls_short,omitempty"`
}

func (r Ratio) String() string {
	switch {
	case r.RivalFallsShort && r.OursFallsShort:
		return "never reached by either"
	case r.RivalFallsShort:
		return "never reached"
	case r.OursFallsShort:
		return "never reached by Sparsight"
	case r.AtLeast == 0 && r.AtMost == 0:
		return "-"
	case r.AtLeast == r.AtMost:
		return fmt.Sprintf("%.2f×", r.AtLeast)
	case r.AtMost == 0:
		return fmt.Sprintf("≥ %.2f×", r.AtLeast)
	case r.AtLeast == 0:
		return fmt.Sprintf("≤ %.2f×", r.AtMost)
	}
	return fmt.Sprintf("%.2f–%.2f×", r.AtLeast, r.AtMost)
}

// cost bounds the bits per pixel that an accuracy takes.
type cost struct{ least, most float64 }

func (c cost) reached() bool { return !math.IsInf(c.most, 1) }

func (c cost) over(ours cost) Ratio {
	r := Ratio{AtLeast: c.least / ours.most, RivalFallsShort: !c.reached(), OursFallsShort: !ours.reached()}
	if c.reached() && ours.least > 0 {
		r.AtMost = c.most / ours.least
	}
	return r
}

// costOf interpolates log rate against mAP50:95, between the points that no cheaper one matches. It never extrapolates.
func (c Curve) costOf(accuracy float64, rate func(Point) float64) cost {
	points := slices.SortedFunc(slices.Values(c.Points), func(a, b Point) int { return cmp.Compare(rate(a), rate(b)) })
	below := points[0]
	if accuracy < below.MAP5095 && c.contender.startsAtFloor() {
		return cost{rate(below), rate(below)}
	} else if accuracy < below.MAP5095 {
		return cost{0, rate(below)}
	}
	for _, p := range points {
		switch {
		case p.MAP5095 == accuracy:
			return cost{rate(p), rate(p)}
		case p.MAP5095 > accuracy:
			between := rate(below) * math.Pow(rate(p)/rate(below), (accuracy-below.MAP5095)/(p.MAP5095-below.MAP5095))
			return cost{between, between}
		case p.MAP5095 > below.MAP5095:
			below = p
		}
	}
	return cost{rate(points[len(points)-1]), math.Inf(1)}
}

// cheapest returns the least cost among curves, and the name of the one that is known to need the fewest bytes.
func cheapest(accuracy float64, curves []Curve, rate func(Point) float64) (best cost, name string) {
	best = cost{math.Inf(1), math.Inf(1)}
	for _, curve := range curves {
		c := curve.costOf(accuracy, rate)
		if c.most < best.most {
			best.most, name = c.most, curve.Name
		}
		best.least = min(best.least, c.least)
	}
	return best, name
}

// savings takes each point in range, of our default sampler and of the rivals. Every curve must have a point.
func savings(curves []Curve) (all []Saving) {
	index := func(name string) int { return slices.IndexFunc(curves, func(c Curve) bool { return c.Name == name }) }
	rivals := slices.DeleteFunc(slices.Clone(curves), func(c Curve) bool { return !c.contender.isRival() })
	if index(ourCurve) < 0 || len(rivals) == 0 {
		return nil
	}
	learned, whole := curves[index(ourCurve)], func(p Point) float64 { return p.BitsPerPixel }
	for _, curve := range append([]Curve{learned}, rivals...) {
		for _, p := range curve.Points {
			if p.BitsPerPixel < lowestRate || p.BitsPerPixel > highestRate {
				continue
			}
			ours := learned.costOf(p.MAP5095, whole)
			best, name := cheapest(p.MAP5095, rivals, whole)
			bare, _ := cheapest(p.MAP5095, rivals, Point.bareBitsPerPixel)
			s := Saving{
				Curve: curve.Name, BitsPerPixel: p.BitsPerPixel, MAP5095: p.MAP5095,
				BestRival: name, AgainstBest: best.over(ours), AgainstBare: bare.over(ours),
			}
			if jpeg := index(plainJPEG); jpeg >= 0 {
				s.AgainstJPEG = curves[jpeg].costOf(p.MAP5095, whole).over(ours)
			}
			all = append(all, s)
		}
	}
	return all
}
