// Package row runs the contenders of one benchmark in interleaved rounds and judges the outcome.
package row

import (
	"context"

	"github.com/redislua/redislua/bench/internal/contender"
	"github.com/redislua/redislua/bench/internal/measure"
	"github.com/redislua/redislua/bench/internal/server"
)

// Row is one piece of work, done in the same way by each entrant.
type Row struct {
	Name     string
	Topology server.Topology
	Entrants []Entrant

	// Title says in words what a headline row measures. Rows that have one are charted.
	Title string
	// Goals are judged against the peers; the first is the row's ratio. Limits need no peer.
	Goals  []Goal
	Limits []Limit
	// Baseline names the row that does the same work at the usual size.
	Baseline string
	// CountRoundTrips asks for the number of round trips in one call. The row must have a lone caller.
	CountRoundTrips bool
	// Stretch multiplies the length of a round. The default is 1.
	Stretch int
}

// Entrant is a contender with its part in a row.
type Entrant struct {
	contender.Identity
	Open func(ctx context.Context, env *contender.Env) (Workload, error)
}

// Workload is a load with the untimed steps around each run of it. Either step may be nil.
type Workload struct {
	measure.Load
	Prepare func(ctx context.Context) error
	Verify  func(ctx context.Context, s measure.Sample) error
}

// Goal asks for at least Factor times the peer's result in Metric.
// The peer is the one with the best median in PeerBy, which by default is the fastest.
type Goal struct {
	Metric measure.Metric
	Factor float64
	PeerBy measure.Metric
}

// Limit asks for a median of at most Max in Metric.
type Limit struct {
	Metric measure.Metric
	Max    float64
}

// Section is a group of rows that share a table.
type Section struct {
	Title string
	Notes string
	Rows  []Row
}
