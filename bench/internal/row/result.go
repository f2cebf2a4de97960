package row

import (
	"github.com/redislua/redislua/bench/internal/contender"
	"github.com/redislua/redislua/bench/internal/measure"
)

// Result is what a row's entrants achieved.
type Result struct {
	Row
	Scores []Score
}

// Score is what one entrant achieved.
type Score struct {
	contender.Identity
	// Rounds has one sample for each round, or only the screening rounds' if the entrant was Screened.
	Rounds []measure.Sample
	// Screened marks a peer so far behind another that it ran no further.
	Screened bool
	// RoundTrips is set if the row counts them.
	RoundTrips float64
	// Err is the failure or wrong answer that took the entrant out of the row.
	Err error
}

// Finished reports whether the entrant is still in the row: after the last round, whether it ran them all.
func (s Score) Finished() bool { return s.Err == nil && !s.Screened }

// BestPeer returns the finished peer with the best median in a metric.
func (r Result) BestPeer(m measure.Metric) (Score, bool) {
	var best Score
	found := false
	for _, s := range r.Scores {
		if s.Ours || !s.Finished() {
			continue
		}
		if !found || m.Advantage(m.Median(s.Rounds), m.Median(best.Rounds)) > 1 {
			best, found = s, true
		}
	}
	return best, found
}

// Ratio returns an entrant's advantage over the goal's peer, if both finished.
func (r Result) Ratio(s Score, g Goal) (measure.Summary, bool) {
	peer, ok := r.BestPeer(g.PeerBy)
	if !ok || !s.Finished() {
		return measure.Summary{}, false
	}
	return g.Metric.Compare(s.Rounds, peer.Rounds), true
}

// Verdict is how an entrant stands against a row's goals and limits.
type Verdict int

// The verdicts. Unjudged is for a row without a target, or a goal without a peer to compare with.
const (
	Unjudged Verdict = iota
	Met
	Missed
	Failed
)

// Judge gives Met only if every goal and every limit of the row is met.
func (r Result) Judge(s Score) Verdict {
	if s.Err != nil {
		return Failed
	}
	for _, limit := range r.Limits {
		if limit.Metric.Median(s.Rounds) > limit.Max {
			return Missed
		}
	}
	for _, goal := range r.Goals {
		ratio, ok := r.Ratio(s, goal)
		if !ok {
			return Unjudged
		}
		if ratio.Median < goal.Factor {
			return Missed
		}
	}
	if len(r.Goals)+len(r.Limits) == 0 {
		return Unjudged
	}
	return Met
}
