// Package report turns results into Markdown tables and an SVG chart.
package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/redislua/redislua/bench/internal/measure"
	"github.com/redislua/redislua/bench/internal/row"
)

// Section is the results of the rows that share a table.
type Section struct {
	Title   string
	Notes   string
	Results []row.Result
}

const legend = "A ratio is the median, over the rounds, of how many times better redislua did than the best peer in the same " +
	"round, with the lowest and highest in brackets; above 1x is better for every metric. It compares ops/s unless it names " +
	"another metric. In a batch, an op is one key or item, while p50 and p99 are for the whole call. In a row's name, " +
	"`c16` means 16 callers."

// Tables renders a summary and a table for each section. Unless verbose, the only peers shown are those
// that a ratio was taken against.
func Tables(sections []Section, verbose bool) string {
	var out strings.Builder
	fmt.Fprintf(&out, "%s\n\n%s\n", summary(sections), legend)
	metrics := []measure.Metric{measure.Rate, measure.P50, measure.P99, measure.Allocs, measure.ServerCPU}
	if verbose {
		metrics = append(metrics, measure.Commands)
	}
	for _, section := range sections {
		fmt.Fprintf(&out, "\n### %s\n\n%s\n\n", section.Title, section.Notes)
		table{Section: section, metrics: metrics, verbose: verbose}.write(&out)
	}
	return out.String()
}

// summary counts a row as met only if every driver met its target.
func summary(sections []Section) string {
	var met int
	var short []string
	for _, section := range sections {
		for _, result := range section.Results {
			switch worstVerdict(result) {
			case row.Met:
				met++
			case row.Missed, row.Failed:
				short = append(short, "`"+result.Name+"`")
			case row.Unjudged:
			}
		}
	}
	text := fmt.Sprintf("Targets met: %d of %d rows.", met, met+len(short))
	if len(short) > 0 {
		text += " Not met on at least one driver: " + strings.Join(short, ", ") + "."
	}
	return text
}

func worstVerdict(result row.Result) row.Verdict {
	worst := row.Unjudged
	for _, s := range result.Scores {
		if s.Ours {
			worst = max(worst, result.Judge(s))
		}
	}
	return worst
}

type table struct {
	Section
	metrics []measure.Metric
	verbose bool
}

func (t table) write(out *strings.Builder) {
	line := func(cells ...string) { fmt.Fprintf(out, "| %s |\n", strings.Join(cells, " | ")) }
	targeted := slices.ContainsFunc(t.Results, func(r row.Result) bool { return target(r.Row) != "" })
	head := []string{"Row", "Library"}
	for _, m := range t.metrics {
		head = append(head, label(m))
	}
	head = append(head, "Result")
	if targeted {
		head = append(head, "Target", "Met")
	}
	line(head...)
	out.WriteString("|---|---|" + strings.Repeat("--:|", len(t.metrics)) + strings.Repeat("---|", len(head)-2-len(t.metrics)) + "\n")

	for _, result := range t.Results {
		name := "`" + result.Name + "`"
		for _, s := range result.Scores {
			if t.shows(result, s) {
				line(t.cells(name, result, s)[:len(head)]...)
				name = ""
			}
		}
	}
	for _, result := range t.Results {
		for _, s := range result.Scores {
			if s.Err != nil {
				fmt.Fprintf(out, "\n%s failed in `%s`: %s\n", s.Name, result.Name, strings.Join(strings.Fields(s.Err.Error()), " "))
			}
		}
	}
}

func (t table) shows(result row.Result, s row.Score) bool {
	return t.verbose || s.Ours || slices.ContainsFunc(result.Goals, func(g row.Goal) bool {
		peer, ok := result.BestPeer(g.PeerBy)
		return ok && peer.Name == s.Name
	})
}

func (t table) cells(name string, result row.Result, s row.Score) []string {
	cells := []string{name, s.Name}
	for _, m := range t.metrics {
		cell := ""
		if s.Err == nil {
			cell = figure(m, m.Median(s.Rounds))
		}
		cells = append(cells, cell)
	}
	cells = append(cells, Outcome(t.Results, result, s))
	if !s.Ours {
		return append(cells, "", "")
	}
	verdict := [...]string{row.Unjudged: "", row.Met: "yes", row.Missed: "**no**", row.Failed: "**no**"}[result.Judge(s)]
	return append(cells, target(result.Row), verdict)
}

// Outcome says what an entrant achieved in a row. A growth row's baseline is looked for among the others.
func Outcome(others []row.Result, result row.Result, s row.Score) string {
	switch {
	case s.Err != nil:
		return "failed"
	case s.Screened:
		return "screening only"
	}
	var parts []string
	if s.Ours {
		parts = comparisons(others, result, s)
	}
	for _, limit := range result.Limits {
		parts = append(parts, label(limit.Metric)+" "+figure(limit.Metric, limit.Metric.Median(s.Rounds)))
	}
	if result.CountRoundTrips {
		parts = append(parts, fmt.Sprintf("%.1f round trips", s.RoundTrips))
	}
	return strings.Join(parts, "; ")
}

func comparisons(others []row.Result, result row.Result, s row.Score) []string {
	var parts []string
	for _, goal := range result.Goals {
		if advantage, ok := result.Ratio(s, goal); ok {
			parts = append(parts, qualifier(goal.Metric)+ratio(advantage))
		}
	}
	for _, other := range others {
		for _, usual := range other.Scores {
			if other.Name == result.Baseline && usual.Name == s.Name && usual.Finished() {
				parts = append(parts, ratio(measure.Rate.Compare(s.Rounds, usual.Rounds))+" of the usual size")
			}
		}
	}
	return parts
}

func target(r row.Row) string {
	var parts []string
	for _, goal := range r.Goals {
		parts = append(parts, fmt.Sprintf("%s%gx", qualifier(goal.Metric), goal.Factor))
	}
	for _, limit := range r.Limits {
		parts = append(parts, label(limit.Metric)+" ≤ "+figure(limit.Metric, limit.Max))
	}
	return strings.Join(parts, "; ")
}

// qualifier names the metric of a ratio, unless it is the usual one.
func qualifier(m measure.Metric) string {
	if m == measure.Rate {
		return ""
	}
	return label(m) + " "
}
