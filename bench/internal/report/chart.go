package report

import (
	"fmt"
	"html"
	"math"
	"slices"
	"strings"

	"github.com/redislua/redislua/bench/internal/measure"
	"github.com/redislua/redislua/bench/internal/row"
)

// The chart's layout, in pixels.
const (
	chartWidth  = 860
	margin      = 20
	plotLeft    = 300
	plotRight   = chartWidth - 70
	plotTop     = 84
	groupHeight = 44
	barHeight   = 14
	barPitch    = 16
	axisHeight  = 36
)

const (
	ink   = "#1f2328"
	muted = "#59636e"
	faint = "#d8dee4"
)

// group is one goal of a headline row, with a bar for each driver.
type group struct {
	title, peer string
	target      float64
	bars        []bar
}

type bar struct {
	driver string
	measure.Summary
}

// Chart draws the ratios of the rows that have a title, on a logarithmic axis with bars that start at 1x.
func Chart(sections []Section) string {
	c := newChart(groups(sections))
	bottom := float64(plotTop + len(c.groups)*groupHeight)
	fmt.Fprintf(&c.svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%.0[2]f" viewBox="0 0 %[1]d %.0[2]f" `+
		`font-family="Helvetica, Arial, sans-serif" role="img">`+"\n<title>redislua against the fastest peer</title>\n",
		chartWidth, bottom+axisHeight)
	c.rect(0, 0, chartWidth, bottom+axisHeight, "#ffffff")
	c.text(margin, 30, 17, "start", ink, "How many times better than the fastest peer")
	c.legend()
	c.axis(bottom)
	for i, g := range c.groups {
		c.group(g, float64(plotTop+i*groupHeight))
	}
	c.svg.WriteString("</svg>\n")
	return c.svg.String()
}

func groups(sections []Section) []group {
	var all []group
	for _, section := range sections {
		for _, result := range section.Results {
			for _, goal := range result.Goals {
				if peer, ok := result.BestPeer(goal.PeerBy); ok && result.Title != "" {
					all = append(all, newGroup(result, goal, peer.Name))
				}
			}
		}
	}
	return all
}

func newGroup(result row.Result, goal row.Goal, peer string) group {
	g := group{title: result.Title, peer: label(goal.Metric) + " against " + peer, target: goal.Factor}
	for _, s := range result.Scores {
		if advantage, ok := result.Ratio(s, goal); ok && s.Ours {
			g.bars = append(g.bars, bar{driver: s.Name, Summary: advantage})
		}
	}
	return g
}

type chart struct {
	svg       strings.Builder
	groups    []group
	drivers   []string
	low, high float64 // the ends of the axis
}

func newChart(groups []group) *chart {
	const leastRatio, greatestRatio = 0.01, 1e5 // an empty round must not stretch the axis for ever
	c := &chart{groups: groups, low: 0.8, high: 2}
	for _, g := range groups {
		c.high = max(c.high, g.target)
		for _, b := range g.bars {
			c.low, c.high = max(min(c.low, b.Min), leastRatio), min(max(c.high, b.Max), greatestRatio)
			if !slices.Contains(c.drivers, b.driver) {
				c.drivers = append(c.drivers, b.driver)
			}
		}
	}
	return c
}

func (c *chart) x(ratio float64) float64 {
	return plotLeft + (plotRight-plotLeft)*math.Log(min(max(ratio, c.low), c.high)/c.low)/math.Log(c.high/c.low)
}

func (c *chart) colour(driver string) string {
	palette := [...]string{"#2f7ed8", "#f0932b"}
	return palette[slices.Index(c.drivers, driver)%len(palette)]
}

func (c *chart) legend() {
	const y, entryWidth = 58, 150
	x := float64(margin)
	for _, driver := range c.drivers {
		c.rect(x, y-11, barHeight, barHeight, c.colour(driver))
		c.text(x+20, y, 12, "start", ink, driver)
		x += entryWidth
	}
	c.line(x, y-4, x+barHeight, y-4, ink)
	c.text(x+20, y, 12, "start", ink, "range of the rounds")
	c.marker(x+entryWidth+7, y-8)
	c.text(x+entryWidth+20, y, 12, "start", ink, "target")
}

func (c *chart) axis(bottom float64) {
	for exponent := math.Floor(math.Log10(c.low)); exponent <= math.Log10(c.high); exponent++ {
		for _, step := range []float64{1, 2, 5} {
			tick := step * math.Pow(10, exponent)
			if tick < c.low || tick > c.high {
				continue
			}
			colour := faint
			if tick == 1 {
				colour = muted
			}
			c.line(c.x(tick), plotTop-6, c.x(tick), bottom, colour)
			c.text(c.x(tick), bottom+18, 11, "middle", muted, fmt.Sprintf("%.6gx", tick))
		}
	}
}

func (c *chart) group(g group, top float64) {
	c.text(plotLeft-16, top+13, 13, "end", ink, g.title)
	c.text(plotLeft-16, top+28, 11, "end", muted, g.peer)
	for i, b := range g.bars {
		y := top + float64(i*barPitch)
		from, to := c.x(min(1, b.Median)), c.x(max(1, b.Median))
		c.rect(from, y, to-from, barHeight, c.colour(b.driver))
		c.line(c.x(b.Min), y+barHeight/2, c.x(b.Max), y+barHeight/2, ink)
		c.text(c.x(max(1, b.Max))+6, y+11, 12, "start", ink, number(b.Median)+"x")
	}
	c.marker(c.x(g.target), top+2*barPitch-1)
}

// marker draws a small triangle with its tip at x, y.
func (c *chart) marker(x, y float64) {
	fmt.Fprintf(&c.svg, `<polygon points="%.1f,%.1f %.1f,%.1f %.1f,%.1f" fill="%s"/>`+"\n", x, y, x-5, y+7, x+5, y+7, ink)
}

func (c *chart) rect(x, y, width, height float64, colour string) {
	fmt.Fprintf(&c.svg, `<rect x="%.1f" y="%.1f" width="%.1f" height="%.1f" fill="%s"/>`+"\n", x, y, width, height, colour)
}

func (c *chart) line(x1, y1, x2, y2 float64, colour string) {
	fmt.Fprintf(&c.svg, `<line x1="%.1f" y1="%.1f" x2="%.1f" y2="%.1f" stroke="%s"/>`+"\n", x1, y1, x2, y2, colour)
}

func (c *chart) text(x, y float64, size int, anchor, colour, text string) {
	fmt.Fprintf(&c.svg, `<text x="%.1f" y="%.1f" font-size="%d" text-anchor="%s" fill="%s">%s</text>`+"\n",
		x, y, size, anchor, colour, html.EscapeString(text))
}
