package measure

// Sample is one run of a load. Costs are per item, so that a batch compares with a loop of single calls.
type Sample struct {
	Calls      int
	Rate       float64 // items a second
	P50, P99   float64 // seconds for one call
	Allocs     float64 // heap allocations, on any goroutine
	ServerCPU  float64 // seconds
	Commands   float64 // that the server ran, including those inside scripts
	TurnSpread float64 // see Spread
}

// Metric selects one figure of a Sample.
type Metric int

// The metrics. More is better for Rate, and less for all the others.
const (
	Rate Metric = iota
	P50
	P99
	Allocs
	ServerCPU
	Commands
	TurnSpread
)

// Of returns the metric's figure in a sample.
func (m Metric) Of(s Sample) float64 {
	return [...]float64{
		Rate: s.Rate, P50: s.P50, P99: s.P99, Allocs: s.Allocs,
		ServerCPU: s.ServerCPU, Commands: s.Commands, TurnSpread: s.TurnSpread,
	}[m]
}

// Median returns the metric's median over some rounds.
func (m Metric) Median(rounds []Sample) float64 {
	figures := make([]float64, len(rounds))
	for i, s := range rounds {
		figures[i] = m.Of(s)
	}
	return Summarize(figures).Median
}

// Advantage says how many times better the figure a is than b.
func (m Metric) Advantage(a, b float64) float64 {
	switch {
	case a == b:
		return 1
	case m == Rate:
		return a / b
	default:
		return b / a
	}
}

// Compare summarizes the advantage of a over b, round by round, so that noise common to a round cancels.
func (m Metric) Compare(a, b []Sample) Summary {
	ratios := make([]float64, min(len(a), len(b)))
	for i := range ratios {
		ratios[i] = m.Advantage(m.Of(a[i]), m.Of(b[i]))
	}
	return Summarize(ratios)
}
