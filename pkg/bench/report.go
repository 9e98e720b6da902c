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
	Load  float64 `json:"load"`
	Model string  `json:"model"`
	// Numbers is what the model detects in by default, on the CPU.
	Numbers     string       `json:"numbers"`
	Comparisons []Comparison `json:"comparisons"`
}

// Comparison is contenders that took turns on the same pictures and cores.
type Comparison struct {
	Name     string   `json:"name"`
	Pictures int      `json:"pictures"`
	Drawn    bool     `json:"drawn"`
	Results  []Result `json:"results"`
	// Ratios hold each of our results against each peer's on the same kind of device.
	Ratios []Ratio `json:"ratios,omitempty"`
	Goals  []Goal  `json:"goals,omitempty"`
}

// Result is one contender's cost for one picture, or for one training step.
type Result struct {
	Name string `json:"name"`
	Timing
	// Bytes is the mean size of the coded pictures, and Objects the mean number found in one.
	Bytes   float64 `json:"bytes,omitempty"`
	Objects float64 `json:"objects,omitempty"`
	// PeakMB is the process's peak resident memory, in millions of bytes. Only Linux gives it.
	PeakMB float64 `json:"peak_mb,omitempty"`
	// GPU names the device, unless that is the CPU.
	GPU  string `json:"gpu,omitempty"`
	Note string `json:"note,omitempty"`
}

// Ratio is a peer's median over ours.
type Ratio struct {
	Ours  string  `json:"ours"`
	Peer  string  `json:"peer"`
	Times float64 `json:"times"`
}

// Goal is a figure that the project aims for, and what was measured of it.
type Goal struct {
	Text string `json:"text"`
	Met  bool   `json:"met"`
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

func whole(p pass) float64 { return p.Seconds }

func summariseComparison(c comparison, in inputs, workers []*worker) Comparison {
	out := Comparison{Name: c.String(), Pictures: len(in.Pictures) + len(in.Scenes), Drawn: in.Drawn}
	for _, w := range workers {
		row := Result{
			Name: w.name, Timing: summarise(w.passes, whole), Bytes: w.passes[0].Bytes, Objects: w.passes[0].Objects,
			PeakMB: float64(w.peakBytes) / 1e6, GPU: w.GPU, Note: w.Note,
		}
		out.add(row, w, workers)
		if w.part != "" {
			out.add(Result{Name: w.part, Timing: summarise(w.passes, func(p pass) float64 { return p.PartSeconds }), GPU: w.GPU}, w, workers)
		}
		if limit := float64(w.limit.Milliseconds()); limit > 0 {
			out.Goals = append(out.Goals, Goal{fmt.Sprintf("%s takes %.2f ms; the goal is under %v", w.name, row.Median, limit), row.Median < limit})
		}
		if rate := 1000 / row.Median; w.rate > 0 {
			out.Goals = append(out.Goals, Goal{fmt.Sprintf("%s does %.0f frames a second; the goal is %v", w.name, rate, w.rate), rate >= w.rate})
		}
		if d := w.Difference; d != nil {
			out.Goals = append(out.Goals, Goal{fmt.Sprintf("the outputs differ by at most %.2g; the goal is %v", *d, maxDifference), *d <= maxDifference})
		}
	}
	return out
}

func (c *Comparison) add(row Result, w *worker, workers []*worker) {
	c.Results = append(c.Results, row)
	for _, peer := range workers {
		if w.script != "" || peer.script == "" || (w.GPU == "") != (peer.GPU == "") {
			continue
		}
		times := summarise(peer.passes, whole).Median / row.Median
		c.Ratios = append(c.Ratios, Ratio{row.Name, peer.name, times})
		if goal, ok := w.goals[peer.name]; ok {
			c.Goals = append(c.Goals, Goal{fmt.Sprintf("%s is %s than %s; the goal is %s", row.Name, speed(times), peer.name, speed(goal)), times >= goal})
		}
	}
}

func speed(times float64) string {
	if times >= 1 {
		return fmt.Sprintf("%.2f× faster", times)
	}
	return fmt.Sprintf("%.2f× slower", 1/times)
}

// Write prints tables, or one JSON line.
func (r *Report) Write(w io.Writer, format report.Format) error {
	if format == report.JSON {
		return report.JSONLine(w, r)
	}
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "%s; model %s, by default in %s on the CPU\nTimes are for one picture, or one training step of %d crops.\n", r.Machine, r.Model, r.Numbers, batchCrops)
	r.writeTimes(table)
	r.writeRatios(table)
	r.writeGoals(table)
	if r.Load > busyLoad {
		fmt.Fprintf(table, "\nThe machine was busy (load %.1f). That slows contenders unevenly: do not rely on these ratios.\n", r.Load)
	}
	if err := table.Flush(); err != nil {
		return err
	}
	_, err := io.WriteString(w, text.String())
	return err
}

func (r *Report) writeTimes(table io.Writer) {
	var notes []string
	for _, c := range r.Comparisons {
		noun := "picture"
		if c.Drawn {
			noun = "drawn picture"
		}
		fmt.Fprintf(table, "\n%s: %s\tmedian ms\tquartiles\tbytes\tobjects\tpeak MB\n", c.Name, report.Count(c.Pictures, noun))
		for _, row := range c.Results {
			if row.GPU != "" {
				row.Name += ", on " + terminal.Text(row.GPU)
			}
			fmt.Fprintf(table, "  %s\t%9.2f\t%.2f–%.2f\t%s\t%s\t%s\n", row.Name, row.Median, row.Lower, row.Upper,
				wholeOrDash(row.Bytes), wholeOrDash(row.Objects), wholeOrDash(row.PeakMB))
			if row.Note != "" && !slices.Contains(notes, row.Note) {
				notes = append(notes, row.Note)
			}
		}
	}
	for _, note := range notes {
		fmt.Fprintf(table, "\n%s\n", terminal.Text(note))
	}
}

func (r *Report) writeRatios(table io.Writer) {
	type line struct {
		Ratio
		comparison string
	}
	var lines []line
	for _, c := range r.Comparisons {
		for _, ratio := range c.Ratios {
			lines = append(lines, line{ratio, c.Name})
		}
	}
	if len(lines) > 0 {
		fmt.Fprintln(table, "\nworst first\tSparsight\tpeer\tcomparison")
	}
	slices.SortStableFunc(lines, func(a, b line) int { return cmp.Compare(a.Times, b.Times) })
	for _, l := range lines {
		fmt.Fprintf(table, "%14s\t%s\t%s\t%s\n", speed(l.Times), l.Ours, l.Peer, l.comparison)
	}
}

func (r *Report) writeGoals(table io.Writer) {
	heading := "\ngoal\tcomparison\tresult\n"
	for _, c := range r.Comparisons {
		for _, goal := range c.Goals {
			verdict := "MISSED"
			if goal.Met {
				verdict = "met"
			}
			fmt.Fprintf(table, "%s%s\t%s\t%s\n", heading, verdict, c.Name, goal.Text)
			heading = ""
		}
	}
}

func wholeOrDash(value float64) string {
	if value == 0 {
		return "-"
	}
	return fmt.Sprintf("%.0f", value)
}
