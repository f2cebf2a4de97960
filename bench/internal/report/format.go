package report

import (
	"fmt"
	"math"
	"strconv"

	"github.com/redislua/redislua/bench/internal/measure"
)

// number gives three significant digits, or all the whole digits if there are more.
func number(x float64) string {
	decimals := 2
	switch size := math.Abs(x); {
	case size >= 99.95:
		decimals = 0
	case size >= 9.995:
		decimals = 1
	}
	return strconv.FormatFloat(x, 'f', decimals, 64)
}

// scaled writes x in the smallest of the units, each 1,000 times the last, that keeps it under 1,000.
func scaled(x float64, units ...string) string {
	for len(units) > 1 && x >= 999.5 {
		x, units = x/1000, units[1:]
	}
	return number(x) + units[0]
}

func figure(m measure.Metric, x float64) string {
	switch m {
	case measure.Rate:
		return scaled(x, "", "k", "M")
	case measure.P50, measure.P99, measure.ServerCPU:
		return scaled(x*1e9, " ns", " µs", " ms", " s")
	case measure.TurnSpread:
		return fmt.Sprintf("%.0f%%", x*100)
	case measure.Allocs, measure.Commands:
	}
	return number(x)
}

func label(m measure.Metric) string {
	return [...]string{
		measure.Rate: "ops/s", measure.P50: "p50", measure.P99: "p99", measure.Allocs: "allocs/op",
		measure.ServerCPU: "server CPU/op", measure.Commands: "commands/op", measure.TurnSpread: "turn spread",
	}[m]
}

func ratio(s measure.Summary) string {
	return fmt.Sprintf("**%sx** (%s–%s)", number(s.Median), number(s.Min), number(s.Max))
}
