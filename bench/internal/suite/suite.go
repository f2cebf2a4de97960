// Package suite defines the benchmark rows and their targets, and the soak.
package suite

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/redislua/redislua/bench/internal/contender"
	"github.com/redislua/redislua/bench/internal/measure"
	"github.com/redislua/redislua/bench/internal/row"
	"github.com/redislua/redislua/bench/internal/server"
	"github.com/redislua/redislua/lock"
)

const (
	// floor is the least that any row may reach against the fastest peer.
	floor           = 0.9
	headlineStretch = 2
	growthFactor    = 10
	// noAllocation leaves room for the process's background work, which is counted too.
	noAllocation = 0.01
)

// Sections returns every row, in the order in which they run.
func Sections() []row.Section {
	usual := texts("256B", 256, usualKeys)
	return []row.Section{
		headlines(usual), loneCaller(usual), manyCallers(usual), valuesAndKeys(usual),
		batchLengths(usual), cluster(usual), crossZone(usual), peerless(usual), growth(usual),
	}
}

func faster(factor float64) row.Goal { return row.Goal{Metric: measure.Rate, Factor: factor} }

func headline(title string, r row.Row, goals ...row.Goal) row.Row {
	r.Title, r.Goals, r.Stretch = title, goals, cmp.Or(r.Stretch, headlineStretch)
	return r
}

func limited(r row.Row, metric measure.Metric, most float64) row.Row {
	r.Limits = append(r.Limits, row.Limit{Metric: metric, Max: most})
	return r
}

func headlines(usual dataset[string]) row.Section {
	return row.Section{
		Title: "Headline rows",
		Notes: "In `cold-key`, 400 callers on 8 clients want one key; latency runs from the end of the load until the last " +
			"caller is served, and a second load fails the row. In `contended`, each hold is 100 µs of work, latency is the wait, " +
			"and the turn spread is the gap between the most and the fewest turns of a caller, over the mean. " +
			fmt.Sprintf("In `filter-build`, go-zero is timed on the first %d items of its loop.", loopSample),
		Rows: []row.Row{
			headline("Redis hit, 256 callers", on(usual, by(256)).hit(), faster(2.5), row.Goal{Metric: measure.ServerCPU, Factor: 2}),
			headline("Miss and fill, 256 callers", on(usual, by(256)).miss(), faster(2)),
			headline("Batch get of 100 keys", on(usual, batchOf(100)).hit(), faster(10)),
			headline("Local hit, 64 callers", limited(on(usual, by(64)).localHit(), measure.Allocs, noAllocation), faster(10)),
			headline("Cold key: waking 400 callers", stampede(usual), row.Goal{Metric: measure.P50, Factor: 1, PeerBy: measure.P50}),
			headline("Lock and unlock, 256 callers", freeLock(256), faster(2)),
			headline("One lock, 32 callers", limited(contendedLock(4), measure.TurnSpread, 0.1),
				faster(1), row.Goal{Metric: measure.P99, Factor: 4, PeerBy: measure.P99}),
			headline("Filter check, 64 callers", filter(by(64)).check(), faster(5)),
			headline("Filter check, batch of 1,000", filter(batchOf(1000)).check(), faster(30)),
			headline("Filter build, 1M items", filter(by(1)).build(), faster(500)),
		},
	}
}

// each returns the rows after a change to each.
func each(change func(*row.Row), rows ...row.Row) []row.Row {
	for i := range rows {
		change(&rows[i])
	}
	return rows
}

func atFloor(r *row.Row) { r.Goals = []row.Goal{faster(floor)} }

func everyOperation(usual dataset[string], callers int) []row.Row {
	cache, bloom := on(usual, by(callers)), filter(by(callers))
	return []row.Row{cache.hit(), cache.miss(), cache.set(), cache.invalidate(), freeLock(callers), bloom.check(), bloom.add()}
}

func loneCaller(usual dataset[string]) row.Section {
	return row.Section{
		Title: "A lone caller",
		Notes: "rueidisaside has no call for `set`, so there it stands for a bare SET on its client.",
		Rows:  each(atFloor, append(everyOperation(usual, 1), on(usual, by(1)).localHit())...),
	}
}

func manyCallers(usual dataset[string]) row.Section {
	cache, bloom := on(usual, by(256)), filter(by(256))
	return row.Section{
		Title: "16 and 256 callers",
		Notes: "Hit, miss and lock at 256 callers are headline rows.",
		Rows:  each(atFloor, append(everyOperation(usual, 16), cache.set(), cache.invalidate(), bloom.check(), bloom.add())...),
	}
}

func valuesAndKeys(usual dataset[string]) row.Section {
	small, structs, large := texts("16B", 16, usualKeys), products(), texts("64KB", 64<<10, usualKeys/10)
	return row.Section{
		Title: "Value sizes and key distributions",
		Notes: fmt.Sprintf("Keys are drawn uniformly unless the row says `zipf` (exponent %g). ", zipfExponent) +
			"Each library encodes the struct in its default way; rueidisaside, which has none, uses JSON.",
		Rows: each(atFloor,
			on(small, by(256)).hit(), on(small, by(16)).miss(), on(small, by(1)).set(),
			on(structs, by(1)).hit(), on(structs, by(256)).hit(), on(structs, by(256)).miss(), on(structs, by(16)).set(),
			on(structs, by(16)).localHit(),
			on(large, by(1)).hit(), on(large, by(256)).hit(), on(large, by(1)).miss(), on(large, by(16)).miss(), on(large, by(16)).set(),
			on(usual, by(16)).skewed().hit(), on(usual, by(256)).skewed().hit(), on(usual, by(256)).skewed().set(),
			on(usual, by(256)).skewed().localHit(),
			filter(by(16)).erring(0.0001).check(),
		),
	}
}

func batchLengths(usual dataset[string]) row.Section {
	return row.Section{
		Title: "Batches",
		Notes: "The peers loop over their single call, except that go-zero invalidates a batch with one DEL.",
		Rows: each(atFloor,
			on(usual, batchOf(10)).hit(), on(usual, shape{callers: 16, batch: 100}).hit(), on(usual, batchOf(10_000)).hit(),
			on(usual, batchOf(1000)).miss(), on(usual, batchOf(100)).invalidate(),
			filter(batchOf(10)).check(), filter(batchOf(10_000)).check(), filter(batchOf(10)).add(), filter(batchOf(1000)).add(),
		),
	}
}

func cluster(usual dataset[string]) row.Section {
	onCluster := func(r *row.Row) {
		atFloor(r)
		r.Name, r.Topology = "cluster/"+r.Name, server.Cluster
	}
	return row.Section{
		Title: "Cluster",
		Notes: "Three primaries on the same machine. Server CPU is their sum.",
		Rows: each(onCluster,
			on(usual, by(1)).hit(), on(usual, by(256)).hit(), on(usual, batchOf(100)).hit(), on(usual, by(256)).miss(),
			on(usual, by(16)).set(), on(usual, by(16)).invalidate(), freeLock(1), freeLock(256),
			filter(by(16)).check(), filter(by(16)).add(),
		),
	}
}

func crossZone(usual dataset[string]) row.Section {
	delayed := func(r *row.Row) {
		r.Name, r.Topology = "rtt/"+r.Name, server.CrossZone
		r.Goals = []row.Goal{{Metric: measure.P50, Factor: floor, PeerBy: measure.P50}}
	}
	return row.Section{
		Title: fmt.Sprintf("With %v of added round-trip time", server.CrossZoneDelay),
		Notes: "A proxy in its own process delays each reply and leaves pipelining intact. The ratio compares p50 latency.",
		Rows: each(delayed,
			on(usual, by(1)).hit(), on(usual, by(16)).hit(), on(usual, by(256)).hit(), freeLock(1), freeLock(16), freeLock(256),
		),
	}
}

func peerless(usual dataset[string]) row.Section {
	return row.Section{
		Title: "Calls without a peer",
		Notes: fmt.Sprintf("Round trips are those that the caller waits for: the extra time of a call over a link with %v of delay, ",
			server.DistantDelay) + "divided by that delay. The lock rows count the acquire and the release together.",
		Rows: each(func(r *row.Row) { r.CountRoundTrips = true },
			update(usual), warm(usual, 1000), lookup(usual),
			freeLockOf("shared-lock", contender.OurLocks(lock.Shared()), 1),
			freeLockOf("segmented-lock", contender.OurLocks(lock.Segments(8)), 1),
			acquireAll(8), once(), userScript(1), userScript(100),
		),
	}
}

func growth(usual dataset[string]) row.Section {
	return row.Section{
		Title: "Growth",
		Notes: "Each pair does the same work at the usual size and at ten times it. The ratio compares their rates for each item, " +
			"so 1x is linear growth. The two sizes run one after the other, which makes this ratio noisier than the rest.",
		Rows: slices.Concat(
			grown("keys", usualKeys, func(n int) row.Row { return on(texts(usual.label, 256, n), by(256)).hit() }),
			grown("waiters", 32, func(n int) row.Row { return contendedLock(n / contendedClients) }),
			grown("held-locks", 1000, func(n int) row.Row { return besideHeldLocks(n, 256) }),
			grown("batch-length", 1000, func(n int) row.Row { return on(usual, batchOf(n)).hit() }),
			grown("filter-check", usualCapacity, func(n int) row.Row { return filter(by(64)).holding(n).check() }),
			grown("filter-build", usualCapacity, func(n int) row.Row { return filter(by(1)).holding(n).build() }),
		),
	}
}

// grown returns a row at its usual size and at growthFactor times that, without the peers.
func grown(what string, size int, at func(size int) row.Row) []row.Row {
	sized := func(size int) row.Row {
		r := at(size)
		r.Name = fmt.Sprintf("growth/%s/%d", what, size)
		r.Entrants = slices.DeleteFunc(r.Entrants, func(e row.Entrant) bool { return !e.Ours })
		return r
	}
	small, large := sized(size), sized(size*growthFactor)
	large.Baseline = small.Name
	return []row.Row{small, large}
}
