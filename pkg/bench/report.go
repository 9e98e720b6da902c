package bench

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/sparsight/sparsight/pkg/report"
	"github.com/sparsight/sparsight/pkg/terminal"
)

const (
	reportVersion = 1
	busyLoad      = 1
)

// Report is what a run measured.
type Report struct {
	Version int    `json:"version"`
	Machine string `json:"machine"`
	// Load is the minute's load average before the run. Only Linux gives it.
	Load     float64  `json:"load"`
	Model    string   `json:"model"`
	Side     int      `json:"side"`
	Pictures int      `json:"pictures"`
	Drawn    bool     `json:"drawn"`
	Rounds   int      `json:"rounds"`
	Results  []Result `json:"results"`
}

// Result is one contender's cost for one picture, or for one training step.
type Result struct {
	Task    string `json:"task"`
	Name    string `json:"name"`
	Threads int    `json:"threads"`
	Timing
	// Bytes is the mean size of the coded pictures.
	Bytes int `json:"bytes,omitempty"`
	// PeakMB is the process's peak resident memory, in millions of bytes. Only Linux gives it.
	PeakMB float64 `json:"peak_mb,omitempty"`
	// GPU names the device, unless that is the CPU.
	GPU string `json:"gpu,omitempty"`
	// Speedups are against the peers that do the task on as many cores. A row on a GPU has none.
	Speedups []Speedup `json:"speedups,omitempty"`
	Note     string    `json:"note,omitempty"`
}

// Speedup is a peer's median over ours.
type Speedup struct {
	Against string  `json:"against"`
	Times   float64 `json:"times"`
}

func (s Speedup) String() string {
	if s.Times >= 1 {
		return fmt.Sprintf("%.2f× faster than %s", s.Times, s.Against)
	}
	return fmt.Sprintf("%.2f× slower than %s", 1/s.Times, s.Against)
}

// Timing is the median and the quartiles of the passes, in milliseconds.
type Timing struct {
	Passes int     `json:"passes"`
	Median float64 `json:"median_ms"`
	Lower  float64 `json:"lower_quartile_ms"`
	Upper  float64 `json:"upper_quartile_ms"`
}

func summarise(passes []pass, seconds func(pass) float64) Timing {
	times := make([]float64, len(passes))
	for i, p := range passes {
		times[i] = 1000 * seconds(p)
	}
	slices.Sort(times)
	quantile := func(share float64) float64 {
		rank, between := math.Modf(share * float64(len(times)-1))
		return (1-between)*times[int(rank)] + between*times[min(int(rank)+1, len(times)-1)]
	}
	return Timing{len(times), quantile(0.5), quantile(0.25), quantile(0.75)}
}

func results(workers []*worker) (all []Result) {
	whole, part := func(p pass) float64 { return p.Seconds }, func(p pass) float64 { return p.PartSeconds }
	for _, w := range workers {
		rows := []Result{{
			Name: w.name, Timing: summarise(w.passes, whole), Note: w.Note,
			Bytes: int(math.Round(w.passes[0].Bytes)), PeakMB: float64(w.peakBytes) / 1e6,
		}}
		if w.part != "" {
			rows = append(rows, Result{Name: w.part, Timing: summarise(w.passes, part)})
		}
		for _, row := range rows {
			row.Task, row.Threads, row.GPU = w.task, w.settings.Threads, w.GPU
			for _, peer := range workers {
				if w.script == "" && w.GPU == "" && peer.reference != "" && peer.task == row.Task && peer.settings.Threads == row.Threads {
					row.Speedups = append(row.Speedups, Speedup{peer.reference, summarise(peer.passes, whole).Median / row.Median})
				}
			}
			all = append(all, row)
		}
	}
	return all
}

// Write prints a table, or one JSON line.
func (r *Report) Write(w io.Writer, format report.Format) error {
	if format == report.JSON {
		return report.JSONLine(w, r)
	}
	source := "cut from your images"
	if r.Drawn {
		source = "drawn"
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%s; model %s\n%d pictures of %d×%d, %s; rounds: %d\n", r.Machine, r.Model, r.Pictures, r.Side, r.Side, source, r.Rounds)
	fmt.Fprintf(&text, "Times are for one picture, or one training step of %d crops from drawn scenes.\n\n", batchCrops)
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "task\tcontender\tthreads\tmedian ms\tquartiles\tbytes\tpeak MB\tratio")
	var notes []string
	for _, row := range r.Results {
		fmt.Fprintf(table, "%s\t%s\t%7d\t%9.2f\t%.2f–%.2f\t%6s\t%7s\t%s\n", row.Task, row.Name, row.Threads,
			row.Median, row.Lower, row.Upper, wholeOrDash(float64(row.Bytes)), wholeOrDash(row.PeakMB), row.ratios())
		if row.Note != "" && !slices.Contains(notes, row.Note) {
			notes = append(notes, row.Note)
		}
	}
	if err := table.Flush(); err != nil {
		return err
	}
	for _, note := range notes {
		fmt.Fprintf(&text, "\n%s\n", terminal.Text(note))
	}
	if r.Load > busyLoad {
		fmt.Fprintf(&text, "\nThe machine was busy (load %.1f). That slows contenders unevenly: do not rely on these ratios.\n", r.Load)
	}
	_, err := io.WriteString(w, text.String())
	return err
}

func (r Result) ratios() string {
	if r.GPU != "" {
		return "on " + terminal.Text(r.GPU)
	}
	ratios := make([]string, len(r.Speedups))
	for i, speedup := range r.Speedups {
		ratios[i] = speedup.String()
	}
	return cmp.Or(strings.Join(ratios, "; "), "-")
}

func wholeOrDash(value float64) string {
	if value == 0 {
		return "-"
	}
	return fmt.Sprintf("%.0f", value)
}
