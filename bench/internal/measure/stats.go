package measure

import (
	"slices"
	"time"
)

// Summary is the median of some figures, with their range.
type Summary struct {
	Median, Min, Max float64
}

// Summarize returns the zero Summary for no figures.
func Summarize(figures []float64) Summary {
	n := len(figures)
	if n == 0 {
		return Summary{}
	}
	sorted := slices.Sorted(slices.Values(figures))
	return Summary{Median: (sorted[(n-1)/2] + sorted[n/2]) / 2, Min: sorted[0], Max: sorted[n-1]}
}

// Percentile returns the nearest-rank percentile (1 to 100) of sorted durations, or 0 if there are none.
func Percentile(sorted []time.Duration, percent int) time.Duration {
	if len(sorted) == 0 {
		return 0
	}
	rank := (len(sorted)*percent + 99) / 100
	return sorted[rank-1]
}

// Spread is the gap between the most and the fewest turns that a caller had, as a share of the mean.
func Spread(turns []int) float64 {
	total := 0
	for _, n := range turns {
		total += n
	}
	if total == 0 {
		return 0
	}
	return float64((slices.Max(turns)-slices.Min(turns))*len(turns)) / float64(total)
}
