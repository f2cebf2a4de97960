package main

import (
	"fmt"
	"math/rand/v2"
	"time"
)

// A scenario is a sequence of reads, the same for both caches.
type scenario struct {
	name, story string
	ttl         time.Duration
	warm        bool // every product is cached beforehand
	outage      bool // Redis is lost before the first read
	ids         []int64
	over        time.Duration // the reads are spread evenly over this
	// promise is what the toolkit guarantees here, besides right answers, and kept tells whether it held.
	promise string
	kept    func(burden) bool
}

func scenarios(s scale) []scenario {
	random := rand.New(rand.NewPCG(1, 2))
	popular := rand.NewZipf(random, 1.1, 1, uint64(s.products-1))
	ttl, pastExpiry := 3*s.period, 7*s.period/2
	return []scenario{{
		name:  "stampede",
		story: fmt.Sprintf("%d callers ask at once for one product that is not cached", s.crowd),
		ttl:   time.Hour, ids: sequence(s.crowd, func(int) int { return 1 }),
		promise: "one query",
		kept:    func(b burden) bool { return b.queries == 1 },
	}, {
		name:  "unknown ids",
		story: fmt.Sprintf("%d different ids that do not exist, in %v", s.reads, s.period),
		ttl:   time.Hour, ids: sequence(s.reads, func(i int) int { return s.products + 1 + i }), over: s.period,
		promise: "queries near the filter's rate of false positives",
		kept:    func(b burden) bool { return float64(b.queries) <= 5*falsePositives*float64(s.reads) },
	}, {
		name:  "mass expiry",
		story: fmt.Sprintf("all products cached together for %v, then %d reads in %v", ttl, 7*s.reads/2, pastExpiry),
		ttl:   ttl, warm: true, over: pastExpiry,
		ids:     sequence(7*s.reads/2, func(int) int { return 1 + random.IntN(s.products) }),
		promise: "queries within the cap", kept: withinCap,
	}, {
		name:  "Redis outage",
		story: fmt.Sprintf("connections cut and refused, then %d reads in %v, mostly of popular products", s.reads, s.period),
		ttl:   time.Hour, warm: true, outage: true, over: s.period,
		ids:     sequence(s.reads, func(int) int { return 1 + int(popular.Uint64()) }),
		promise: "queries within the cap", kept: withinCap,
	}}
}

func withinCap(b burden) bool { return b.atOnce <= instances*maxLoads }

func sequence(n int, id func(i int) int) []int64 {
	ids := make([]int64, n)
	for i := range ids {
		ids[i] = int64(id(i))
	}
	return ids
}
