package compare

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
)

const (
	plotWidth, plotHeight   = 900, 480
	panelWidth, panelHeight = 384, 300
	panelTop, legendTop     = 36, 404
	// deepestView is how many points of mAP below the best a panel shows, so that one collapse does not flatten the rest.
	deepestView = 40
	ink, rule   = "#24292f", "#e1e4e8"
)

// panel plots one score, in percent, against the logarithm of the rate.
type panel struct {
	title string
	left  float64
	score func(Point) float64

	fewestBits, mostBits, bottom, top float64
}

// writePlot draws on a white card of its own: an SVG in a page cannot know the page's theme.
func (r *Results) writePlot(w io.Writer) error {
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" role="img" `+
		`font-family="Helvetica, Arial, sans-serif" font-size="13" fill="%[3]s">`+"\n"+
		"<title>Detection accuracy against bits per pixel</title>\n"+
		`<rect width="%[1]d" height="%[2]d" rx="8" fill="#fff"/>`+"\n", plotWidth, plotHeight, ink)
	if len(r.Curves) > 0 {
		panel{title: "mAP50:95", left: 48, score: func(p Point) float64 { return 100 * p.MAP5095 }}.draw(&svg, r.Curves)
		panel{title: "mAP50", left: 492, score: func(p Point) float64 { return 100 * p.MAP50 }}.draw(&svg, r.Curves)
	}
	drawLegend(&svg, r.Curves)
	_, err := io.WriteString(w, svg.String()+"</svg>\n")
	return err
}

func (p *panel) fit(curves []Curve) {
	const margin, grid = 1.12, 5
	p.fewestBits, p.bottom = math.Inf(1), math.Inf(1)
	for _, curve := range curves {
		for _, point := range curve.Points {
			p.fewestBits, p.mostBits = min(p.fewestBits, point.BitsPerPixel/margin), max(p.mostBits, point.BitsPerPixel*margin)
			p.bottom, p.top = min(p.bottom, p.score(point)), max(p.top, p.score(point))
		}
	}
	p.top = min(grid*math.Floor(p.top/grid+1.1), 100)
	p.bottom = min(max(grid*math.Floor(p.bottom/grid), p.top-deepestView), p.top-grid)
}

func (p panel) x(bits float64) float64 {
	return p.left + panelWidth*math.Log(bits/p.fewestBits)/math.Log(p.mostBits/p.fewestBits)
}

func (p panel) y(score float64) float64 { return panelTop + panelHeight*(p.top-score)/(p.top-p.bottom) }

func (p panel) draw(svg io.Writer, curves []Curve) {
	p.fit(curves)
	const floor = panelTop + panelHeight
	fmt.Fprintf(svg, `<text x="%g" y="%d" font-size="15" font-weight="bold">%s</text>`+"\n", p.left, panelTop-12, p.title)
	fmt.Fprintf(svg, `<text x="%g" y="%d" text-anchor="middle">bits per pixel</text>`+"\n", p.left+panelWidth/2, floor+38)
	for score := p.bottom; score <= p.top; score += 5 {
		fmt.Fprintf(svg, `<path d="M%g %.1fh%d" stroke="%s"/><text x="%g" y="%.1f" text-anchor="end">%g</text>`+"\n",
			p.left, p.y(score), panelWidth, rule, p.left-7, p.y(score)+4, score)
	}
	for _, bits := range []float64{0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5} {
		if bits >= p.fewestBits && bits <= p.mostBits {
			fmt.Fprintf(svg, `<path d="M%.1[1]f %[2]dv%[3]d" stroke="%[4]s"/><text x="%.1[1]f" y="%[5]d" text-anchor="middle">%[6]g</text>`+"\n",
				p.x(bits), panelTop, panelHeight, rule, floor+18, bits)
		}
	}
	fmt.Fprintf(svg, `<clipPath id="panel%[1]g"><rect x="%[1]g" y="%[2]d" width="%[3]d" height="%[4]d"/></clipPath><g clip-path="url(#panel%[1]g)">`+"\n",
		p.left, panelTop-5, panelWidth, panelHeight+10)
	for _, curve := range slices.Backward(curves) { // ours on top
		places := make([][2]float64, len(curve.Points))
		for i, point := range curve.Points {
			places[i] = [2]float64{p.x(point.BitsPerPixel), p.y(p.score(point))}
		}
		drawSeries(svg, curve.contender, places, places)
	}
	fmt.Fprintln(svg, "</g>")
}

// drawSeries gives ours round marks and the rivals square ones. Half size is dashed and hollow.
func drawSeries(svg io.Writer, c contender, line, marks [][2]float64) {
	width, radius, dashes, fill := 1.5, 2.5, "none", c.colour
	if c.name == ourCurve {
		width, radius = 3.5, 3
	}
	if c.half {
		dashes, fill = "5 3", "#fff"
	}
	fmt.Fprintf(svg, `<g stroke="%s" stroke-width="%g" fill="%s"><polyline fill="none" stroke-dasharray="%s" points="`, c.colour, width, fill, dashes)
	for _, at := range line {
		fmt.Fprintf(svg, "%.1f,%.1f ", at[0], at[1])
	}
	fmt.Fprint(svg, `"/>`)
	for _, at := range marks {
		if c.isRival() {
			fmt.Fprintf(svg, `<rect x="%.1f" y="%.1f" width="%[3]g" height="%[3]g"/>`, at[0]-radius, at[1]-radius, 2*radius)
		} else {
			fmt.Fprintf(svg, `<circle cx="%.1f" cy="%.1f" r="%g"/>`, at[0], at[1], radius)
		}
	}
	fmt.Fprintln(svg, "</g>")
}

// drawLegend has a row for ours, one for full size and one for half size.
func drawLegend(svg io.Writer, curves []Curve) {
	const left, columnWidth, rowHeight = 48, 212, 24
	var filled [3]int
	for _, curve := range curves {
		row := 0
		if curve.contender.half {
			row = 2
		} else if curve.contender.isRival() {
			row = 1
		}
		x, y := float64(left+filled[row]*columnWidth), float64(legendTop+row*rowHeight)
		filled[row]++
		drawSeries(svg, curve.contender, [][2]float64{{x, y}, {x + 37, y}}, [][2]float64{{x + 18.5, y}})
		fmt.Fprintf(svg, `<text x="%g" y="%g">%s</text>`+"\n", x+45, y+4, curve.contender.label)
	}
}
