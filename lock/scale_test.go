package lock_test

import (
	"context"
	"math"
	"regexp"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/event"
	"github.com/redislua/redislua/internal/redistest"
	"github.com/redislua/redislua/lock"
)

var calls = regexp.MustCompile(`:calls=(\d+)`)

// commands is how many the lock's server has run, those inside scripts included.
func commands(t *testing.T, env *redistest.Env, name string) (total int) {
	node, err := env.Deployment.PrimaryOf(t.Context(), keyOf(env, name))
	must(t, err)
	stats, err := node.Do(t.Context(), "INFO", "commandstats").Text()
	must(t, err)
	for _, match := range calls.FindAllStringSubmatch(stats, -1) {
		n, err := strconv.Atoi(match[1])
		must(t, err)
		total += n
	}
	return total
}

// handOffCost is the commands for one waiter to be served and another to arrive.
// Polls and heartbeats go by the clock, so it takes the quietest of several rounds.
func handOffCost(t *testing.T, env *redistest.Env, waiters int) float64 {
	const rounds, handOffs = 5, 40
	p, name := start(t, env), strconv.Itoa(waiters)
	defer p.runner.Close()
	lease := p.take(name)
	served := make(chan outcome, waiters+1)
	wait := func() {
		lease, err := p.Acquire(t.Context(), name)
		served <- outcome{lease, err}
	}
	for queued := 1; queued <= waiters; queued++ {
		go wait()
		if queued%1000 == 0 {
			p.awaitQueue(name, queued)
		}
	}
	least := math.MaxInt
	for range rounds {
		p.awaitQueue(name, waiters)
		before := commands(t, env, name)
		for range handOffs {
			go wait()
			_ = lease.Release(t.Context()) // a stall may cost a lease, and so spoil only this round
			next := receive(t, served)
			must(t, next.err)
			lease = next.lease
		}
		least = min(least, commands(t, env, name)-before)
	}
	return float64(least) / handOffs
}

// It is not parallel, and so has the server to itself.
func TestTenThousandWaitersCostNoMorePerHandOffThanTen(t *testing.T) {
	redistest.Each(t, func(t *testing.T, env *redistest.Env) {
		few, many := handOffCost(t, env, 10), handOffCost(t, env, 10000)
		t.Logf("commands per hand-off: %.1f with 10 waiters, %.1f with 10,000", few, many)
		if many > 1.5*few {
			t.Fatal("the cost grows with the queue")
		}
	})
}

func TestTenThousandHeldLocksRenewInBatches(t *testing.T) {
	redistest.Each(t, func(t *testing.T, env *redistest.Env) {
		const locks = 10000
		var batches, sent atomic.Int64
		p := on(t, env.Runner(redistest.With(func(o *redislua.Options) {
			o.OnEvent = func(_ context.Context, e event.Event) {
				if e.Kind == event.Batch {
					batches.Add(1)
					sent.Add(int64(e.Count))
				}
			}
		})), 30*time.Second)

		leases := make([]*lock.Lease, locks)
		var group errgroup.Group
		group.SetLimit(1000)
		for i := range leases {
			group.Go(func() (err error) {
				leases[i], err = p.TryAcquire(t.Context(), strconv.Itoa(i))
				return err
			})
		}
		must(t, group.Wait())
		batches.Store(0)
		sent.Store(0)
		awaitCount(t, "a round of renewals", &sent, locks)

		t.Logf("%d renewals in %d batches", sent.Load(), batches.Load())
		if batches.Load() > sent.Load()/4 {
			t.Fatal("the renewals are not batched")
		}
		for _, lease := range leases {
			must(t, context.Cause(lease.Context()))
		}
	})
}

func TestRenewalsDoNotQueueBehindOtherTraffic(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		p, gate := gated(t, env, shortTTL)
		lease := p.take("{node}held")
		gate.stop(math.MaxInt64, "{node}bulk")
		rival := start(t, env)
		rival.awaitRenewal("{node}held", func() { p.begin("{node}bulk") })
		must(t, context.Cause(lease.Context()))
		rival.refused("{node}held")
	})
}
