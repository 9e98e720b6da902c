package compare

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"

	"github.com/sparsight/sparsight/pkg/terminal"
)

// WriteTable writes the points and the savings for people, with precisions in percent.
func (r *Results) WriteTable(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "contender\tstep or quality\tbpp\twithout container\tmAP50\tmAP50:95")
	for _, curve := range r.Curves {
		for _, p := range curve.Points {
			bare := "-"
			if curve.contender.isRival() {
				bare = fmt.Sprintf("%.4f", p.bareBitsPerPixel())
			}
			fmt.Fprintf(table, "%s\t%g\t%.4f\t%s\t%5.1f\t%5.1f\n", curve.Name, p.Setting, p.BitsPerPixel, bare, 100*p.MAP50, 100*p.MAP5095)
		}
	}
	if len(r.Savings) > 0 {
		fmt.Fprintf(table, "\nRivals' bytes over those of %s, at the mAP50:95 of each point from %g to %g bpp:\n\n", ourCurve, lowestRate, highestRate)
		fmt.Fprintln(table, "point of\tbpp\tmAP50:95\tbest rival\tits ratio\twithout containers\tfull-size JPEG")
	}
	for _, s := range r.Savings {
		fmt.Fprintf(table, "%s\t%.4f\t%5.1f\t%s\t%v\t%v\t%v\n",
			s.Curve, s.BitsPerPixel, 100*s.MAP5095, cmp.Or(s.BestRival, "-"), s.AgainstBest, s.AgainstBare, s.AgainstJPEG)
	}
	r.writeNotes(table)
	return table.Flush()
}

// writeNotes says what would make the comparison less than whole or fair.
func (r *Results) writeNotes(w io.Writer) {
	fmt.Fprintln(w)
	for _, c := range contenders() {
		if i := slices.IndexFunc(r.Curves, func(curve Curve) bool { return curve.Name == c.name }); i < 0 {
			fmt.Fprintf(w, "Not measured: %s\n", c.name)
		} else if len(r.Curves[i].Points) < len(c.ladder) {
			fmt.Fprintf(w, "Partly measured: %s\n", c.name)
		}
	}
	if slices.ContainsFunc(r.Curves, func(c Curve) bool { return c.Training != r.Curves[0].Training }) {
		fmt.Fprintln(w, "The detectors were not trained alike:")
		for _, curve := range r.Curves {
			fmt.Fprintf(w, "  %s\t%s\n", curve.Name, terminal.Text(curve.Training))
		}
	} else if len(r.Curves) > 0 {
		fmt.Fprintf(w, "Each detector: %s\n", terminal.Text(r.Curves[0].Training))
	}
}
