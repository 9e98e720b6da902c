package ablation

import (
	"cmp"
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/sparsight/sparsight/pkg/detect"
	"github.com/sparsight/sparsight/pkg/eval"
)

// Row is one way of searching one set.
type Row struct {
	Scales       string  `json:"scales"`
	Flow         bool    `json:"flow"`
	MAP50        float64 `json:"map50"`
	MAP5095      float64 `json:"map50_95"`
	BitsPerPixel float64 `json:"bits_per_pixel"`
	// Milliseconds is the processor's time for a frame, decoding included.
	Milliseconds float64 `json:"milliseconds"`

	scales detect.Scales
}

func newRow(way detect.Scales, r eval.Report) Row {
	return Row{cmp.Or(way.Levels.String(), "auto"), way.Flow, r.MAP50, r.MAP5095, r.BitsPerPixel, 0, way}
}

// Results are a study's.
type Results struct {
	// Each of these has the native level, then the selector's choice.
	Original []Row `json:"original"`
	Half     []Row `json:"half"`
	Mixed    []Row `json:"mixed"`
	// Ablation is on the canvases: the whole pyramid, the selector, and where the model has RS²FP, both again with it.
	Ablation []Row `json:"ablation"`
	// Fixed is the cheapest fixed set of levels that equals the selector on the canvases, or failing that the most accurate.
	Fixed        Row  `json:"fixed"`
	FixedIsEqual bool `json:"fixed_is_equal"`

	Canvases int `json:"canvases"`
	Side     int `json:"side"`
	// Filled is the share of the canvases that images cover.
	Filled float64 `json:"filled"`
}

func (r *Results) describe(canvases []canvas) {
	r.Canvases, r.Side = len(canvases), canvases[0].size.X
	for _, c := range canvases {
		for _, p := range c.pieces {
			r.Filled += float64(p.area.Dx()*p.area.Dy()) / float64(len(canvases)*r.Side*r.Side)
		}
	}
}

// Write prints the results for people.
func (r Results) Write(to io.Writer) error {
	w := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "IMAGES\tSCALES\tBPP\tMAP50\tMAP50:95\tMAP50 LOST\tMS A FRAME\tSPEED")
	for i, rows := range [][]Row{r.Original, r.Half, r.Mixed} {
		for _, row := range rows {
			fmt.Fprintf(w, "%s\t%s\t%.3f\t%.1f\t%.1f\t%.1f\t%.2f\t%.2f×\n", [...]string{"original", "half size", "canvases"}[i], row.Scales,
				row.BitsPerPixel, 100*row.MAP50, 100*row.MAP5095, 100*(r.Original[0].MAP50-row.MAP50), row.Milliseconds, rows[0].Milliseconds/row.Milliseconds)
		}
	}
	fmt.Fprintf(w, "\nOn %d canvases of %d², %.0f%% filled:\n", r.Canvases, r.Side, 100*r.Filled)
	fmt.Fprintln(w, "LGSAN\tRS²FP\tMAP50\tMAP50:95\tMS A FRAME\tOVER THE PYRAMID\tOVER THE FIXED SET")
	answer := map[bool]string{true: "yes", false: "no"}
	for _, row := range r.Ablation {
		fmt.Fprintf(w, "%s\t%s\t%.1f\t%.1f\t%.1f\t%.2f×\t%.2f×\n", answer[row.scales.Levels == 0], answer[row.Flow], 100*row.MAP50, 100*row.MAP5095,
			row.Milliseconds, r.Ablation[0].Milliseconds/row.Milliseconds, r.Fixed.Milliseconds/row.Milliseconds)
	}
	if !r.Ablation[len(r.Ablation)-1].Flow {
		fmt.Fprintln(w, "The model has no RS²FP: add it with sparsight train --only flow.")
	}
	verdict := "The cheapest fixed set within a point of auto's mAP50 is"
	if !r.FixedIsEqual {
		verdict = "No fixed set comes within a point of auto's mAP50. The most accurate is"
	}
	fmt.Fprintf(w, "\n%s %s: %.1f mAP50, %.1f mAP50:95, %.1f ms a frame.\n", verdict, r.Fixed.Scales, 100*r.Fixed.MAP50, 100*r.Fixed.MAP5095, r.Fixed.Milliseconds)
	return w.Flush()
}
