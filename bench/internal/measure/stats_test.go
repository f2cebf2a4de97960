package measure_test

import (
	"testing"
	"time"

	"github.com/redislua/redislua/bench/internal/measure"
)

func TestSummaryHasTheMedianAndRange(t *testing.T) {
	for _, c := range []struct {
		figures []float64
		want    measure.Summary
	}{
		{nil, measure.Summary{}},
		{[]float64{9, 1, 2}, measure.Summary{Median: 2, Min: 1, Max: 9}},
		{[]float64{9, 1, 2, 4}, measure.Summary{Median: 3, Min: 1, Max: 9}},
	} {
		if got := measure.Summarize(c.figures); got != c.want {
			t.Errorf("Summarize(%v) = %v, want %v", c.figures, got, c.want)
		}
	}
}

func TestPercentileTakesTheNearestRank(t *testing.T) {
	sorted := make([]time.Duration, 200)
	for i := range sorted {
		sorted[i] = time.Duration(i + 1)
	}
	for _, c := range []struct {
		count, percent int
		want           time.Duration
	}{{0, 50, 0}, {1, 99, 1}, {5, 50, 3}, {5, 99, 5}, {200, 50, 100}, {200, 99, 198}} {
		if got := measure.Percentile(sorted[:c.count], c.percent); got != c.want {
			t.Errorf("p%d of 1..%d = %d, want %d", c.percent, c.count, got, c.want)
		}
	}
}

func TestSpreadIsTheWidestGapOverTheMean(t *testing.T) {
	if got := measure.Spread([]int{95, 100, 105}); got != 0.1 {
		t.Errorf("got %v, want 0.1", got)
	}
}

func TestRatiosPairRoundsAndAreAboveOneWhenBetter(t *testing.T) {
	ours := []measure.Sample{{Rate: 20, P99: 1}, {Rate: 300, P99: 1}, {Rate: 40, P99: 1}}
	peer := []measure.Sample{{Rate: 10, P99: 4}, {Rate: 100, P99: 5}, {Rate: 5, P99: 0.5}}
	for metric, want := range map[measure.Metric]measure.Summary{
		measure.Rate:   {Median: 3, Min: 2, Max: 8},
		measure.P99:    {Median: 4, Min: 0.5, Max: 5},
		measure.Allocs: {Median: 1, Min: 1, Max: 1},
	} {
		if got := metric.Compare(ours, peer); got != want {
			t.Errorf("metric %d: got %v, want %v", metric, got, want)
		}
	}
}
