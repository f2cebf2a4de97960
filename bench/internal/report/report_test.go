package report_test

import (
	"encoding/xml"
	"errors"
	"strings"
	"testing"

	"github.com/redislua/redislua/bench/internal/contender"
	"github.com/redislua/redislua/bench/internal/measure"
	"github.com/redislua/redislua/bench/internal/report"
	"github.com/redislua/redislua/bench/internal/row"
)

func score(name string, p99 float64, rates ...float64) row.Score {
	s := row.Score{Identity: contender.Identity{Name: name, Ours: strings.HasPrefix(name, "ours")}}
	for _, rate := range rates {
		s.Rounds = append(s.Rounds, measure.Sample{Rate: rate, P50: 50e-6, P99: p99, Allocs: 3, ServerCPU: 1.5e-6})
	}
	return s
}

func race() row.Result {
	return row.Result{
		Row: row.Row{Name: "race", Title: "Fast & fair", Goals: []row.Goal{{Metric: measure.Rate, Factor: 2}}},
		Scores: []row.Score{
			score("ours/a", 0.002, 2000, 3000, 2500), score("ours/b", 0.002, 1500, 1500, 4000),
			score("steady", 0.004, 500, 500, 9000), score("fast", 0.1, 1000, 1000, 1000),
		},
	}
}

func sections(results ...row.Result) []report.Section { return []report.Section{{Results: results}} }

func expect(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("missing %q in:\n%s", part, text)
		}
	}
}

func TestEachDriverIsJudgedAgainstTheFastestPeer(t *testing.T) {
	text := report.Tables(sections(race()), false)
	expect(t, text,
		"Targets met: 0 of 1 rows. Not met on at least one driver: `race`.",
		"| `race` | ours/a | 2.50k | 50.0 µs | 2.00 ms | 3.00 | 1.50 µs | **2.50x** (2.00–3.00) | 2x | yes |",
		"| **1.50x** (1.50–4.00) | 2x | **no** |",
		"| fast | 1.00k |")
	if strings.Contains(text, "steady") {
		t.Errorf("a slower peer is shown:\n%s", text)
	}
	expect(t, report.Tables(sections(race()), true), "| steady | 500 |")
}

func TestEveryGoalAndLimitMustBeMet(t *testing.T) {
	tail := race()
	tail.Goals = append(tail.Goals, row.Goal{Metric: measure.P99, Factor: 4, PeerBy: measure.P99})
	expect(t, report.Tables(sections(tail), false), "p99 **2.00x** (2.00–2.00) | 2x; p99 4x | **no** |", "| steady |")

	limited := race()
	limited.Limits = []row.Limit{{Metric: measure.Allocs, Max: 1}}
	expect(t, report.Tables(sections(limited), false), "(2.00–3.00); allocs/op 3.00 | 2x; allocs/op ≤ 1.00 | **no** |")
}

func TestAFailedPeerIsReportedAndNotComparedWith(t *testing.T) {
	result := race()
	result.Scores[3].Err = errors.New("wrong\nvalue")
	expect(t, report.Tables(sections(result), false), "fast failed in `race`: wrong value", "**4.00x**")
}

func TestGrowthIsComparedWithTheUsualSize(t *testing.T) {
	usual := row.Result{Row: row.Row{Name: "usual"}, Scores: []row.Score{score("ours/a", 1, 1000)}}
	large := row.Result{Row: row.Row{Name: "large", Baseline: "usual"}, Scores: []row.Score{score("ours/a", 1, 800)}}
	expect(t, report.Tables(sections(usual, large), false), "| **0.80x** (0.80–0.80) of the usual size |\n")
}

func TestChartIsWellFormedAndShowsTheRatios(t *testing.T) {
	svg := report.Chart(sections(race()))
	if err := xml.Unmarshal([]byte(svg), new(struct{})); err != nil {
		t.Fatal(err)
	}
	expect(t, svg, "Fast &amp; fair", ">2.50x<", ">1.50x<", "against fast")
}

func TestSpliceReplacesOnlyTheResults(t *testing.T) {
	const begin, end = "<!-- results:begin -->", "<!-- results:end -->"
	const fresh = begin + "\nnew\n" + end
	for page, want := range map[string]string{
		"intro\n" + begin + "\nold\n" + end + "\noutro\n": "intro\n" + fresh + "\noutro\n",
		"intro\n": "intro\n\n" + fresh + "\n",
		"":        "# Performance\n\n## Results\n\n" + fresh + "\n",
	} {
		if got, err := report.Splice(page, "new\n"); err != nil || got != want {
			t.Errorf("Splice(%q) = %q, %v; want %q", page, got, err, want)
		}
	}
	for _, page := range []string{begin, end, end + begin} {
		if _, err := report.Splice(page, "new\n"); err == nil {
			t.Errorf("Splice(%q) accepted unpaired markers", page)
		}
	}
}
