package quantised

import (
	"math"

	"github.com/sparsight/sparsight/pkg/engine"
)

// need says where a tensor is read: within halo pixels of the regions that skip no more than so many outputs.
// What lies elsewhere is stale, and reaches only what is stale too.
type need struct{ skips, halo int }

func everywhere() need { return need{skips: math.MaxInt} }

func (n *need) include(other need) { *n = need{max(n.skips, other.skips), max(n.halo, other.halo)} }

// run is the pixels [start, end) of a row.
type run struct{ start, end int }

// band is rows [first, end) of one image.
type band struct{ image, first, end int }

// appendRuns adds the needed parts of a band of t, and joins those that are less than gap apart.
func appendRuns(runs []run, mask *engine.Mask, t *tensor, n need, b band, gap int) []run {
	height, width := t.shape[1], t.shape[2]
	if len(mask.Skips) == 0 || n.skips >= math.MaxUint8 || height%mask.Rows != 0 || width%mask.Cols != 0 {
		return append(runs, run{0, width})
	}
	tall, wide := height/mask.Rows, width/mask.Cols
	top, bottom := max(b.first-n.halo, 0)/tall, (min(b.end+n.halo, height)-1)/tall
	skips := mask.Skips[(b.image*mask.Rows+top)*mask.Cols : (b.image*mask.Rows+bottom+1)*mask.Cols]
	for col := range mask.Cols {
		at := col
		for at < len(skips) && int(skips[at]) > n.skips {
			at += mask.Cols
		}
		if at >= len(skips) {
			continue
		}
		next := run{max(col*wide-n.halo, 0), min((col+1)*wide+n.halo, width)}
		if last := len(runs) - 1; last >= 0 && next.start < runs[last].end+gap {
			runs[last].end = next.end
		} else {
			runs = append(runs, next)
		}
	}
	return runs
}
