package lock_test

import (
	"context"
	"testing"
	"time"

	"github.com/redislua/redislua/internal/redistest"
	"github.com/redislua/redislua/lock"
)

func TestOnlyReadersOrSegmentsRunTogether(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		a, b := start(t, env), start(t, env)
		modes := map[string][]lock.Option{"exclusive": nil, "shared": {lock.Shared()}, "segmented": {lock.Segments(2)}}
		for first, held := range modes {
			for second, wanted := range modes {
				name := first + " then " + second
				lease := a.take(name, held...)
				if first == second && first != "exclusive" {
					release(t, b.take(name, wanted...), lease)
					continue
				}
				b.refused(name, wanted...)
				next := b.queue(name, wanted...)
				release(t, lease)
				release(t, next.granted())
			}
		}
		equal(t, "keys", len(env.Keys()), 0)
	})
}

func TestAWaitingWriterHoldsBackLaterReaders(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		a, b := start(t, env, steady), start(t, env, steady)
		first, second := a.take(name, lock.Shared()), b.take(name, lock.Shared())
		writer := b.queue(name)
		a.refused(name, lock.Shared())
		later := []*pending{a.queue(name, lock.Shared()), b.queue(name, lock.Shared())}
		release(t, first)
		equal(t, "waiters while one reader is left", a.state(name).Waiting, 3)
		release(t, second)
		lease := writer.granted()
		equal(t, "waiters while the writer holds", a.state(name).Waiting, 2)
		release(t, lease)
		release(t, later[0].granted(), later[1].granted())
	})
}

func TestReadersEnterWhenTheWriterAheadGivesUp(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		p := start(t, env)
		p.take(name, lock.Shared())
		writer, reader := p.queue(name), p.queue(name, lock.Shared())
		writer.giveUp()
		reader.granted()
	})
}

func TestACrowdOfReadersEntersTogetherWithoutMessages(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		a, b := start(t, env), linked(t, env, longTTL)
		b.link.DropMessages(true)
		writer := a.take(name)
		readers := make([]*pending, 300)
		for i := range readers {
			readers[i] = b.begin(name, lock.Shared())
		}
		a.awaitQueue(name, len(readers))
		release(t, writer)
		redistest.Eventually(t, patience, "all readers", func() bool {
			entered := 0
			for _, r := range readers {
				entered += len(r.done)
			}
			return entered == len(readers)
		})
		for _, r := range readers {
			r.granted()
		}
	})
}

func TestALiveReaderDoesNotKeepADeadOnesHold(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		live, dead := on(t, env.Runner(), shortTTL), on(t, env.Runner(), shortTTL/2)
		dead.take(name, lock.Shared())
		lease := live.take(name, lock.Shared())
		must(t, dead.runner.Close())
		redistest.Eventually(t, patience, "one reader", func() bool { return len(live.state(name).Holders) == 1 })
		live.refused(name)
		release(t, lease)
		live.take(name)
	})
}

func TestDowngradeAdmitsReadersAndNoWriter(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		a, b := linked(t, env, longTTL), start(t, env, steady)
		lease := a.take(name)
		reader, writer := b.queue(name, lock.Shared()), b.queue(name)
		drop := a.link.DropReply(keyOf(env, name))
		shared, err := lease.Downgrade(t.Context())
		must(t, err)
		equal(t, "the reply was lost", drop.Fired(), true)
		wantOnly(t, context.Cause(lease.Context()), context.Canceled, lock.ErrLost)
		release(t, reader.granted())
		equal(t, "waiters", b.state(name).Waiting, 1)
		release(t, shared)
		writer.granted()
	})
}

func TestDowngradeNeedsALiveExclusiveLease(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		p := start(t, env)
		released, segment, lost := p.take("released"), p.take("segment", lock.Segments(2)), p.take("lost")
		release(t, released)
		wipe(t, env, "lost")
		for _, lease := range []*lock.Lease{released, segment} {
			if _, err := lease.Downgrade(t.Context()); err == nil {
				t.Fatal("the downgrade succeeded")
			}
		}
		_, err := lost.Downgrade(t.Context())
		wantError(t, err, lock.ErrLost)
		release(t, segment)
		equal(t, "keys", len(env.Keys()), 0)
	})
}

func TestAnUpgradeFailsAtOnce(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		p := start(t, env)
		reader := p.take(name, lock.Shared())
		_, err := p.Acquire(reader.Context(), name, lock.Reentrant(), lock.WaitAtMost(patience))
		wantError(t, err, lock.ErrDeadlock, lock.ErrNotAcquired)
		release(t, reader)
	})
}

func TestSegmentsAreASemaphore(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		p := start(t, env)
		for _, n := range []int{1, 5, 70} {
			leases := make([]*lock.Lease, n)
			for range n {
				lease := p.take(name, lock.Segments(n))
				equal(t, "the segment's other holder", leases[lease.Segment()], nil)
				leases[lease.Segment()] = lease
			}
			p.refused(name, lock.Segments(n))
			next := p.queue(name, lock.Segments(n))
			release(t, leases[n/2])
			leases[n/2] = next.granted()
			equal(t, "the segment handed over", leases[n/2].Segment(), n/2)
			release(t, leases...)
		}
		equal(t, "keys", len(env.Keys()), 0)
	})
}

func TestAWaiterThatSkipsSegmentsIsPassedButNotStarved(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		p := linked(t, env, longTTL, steady)
		p.link.DropMessages(true)
		one := p.take(name, lock.Segments(3, 0, 2, 2))
		equal(t, "the only segment not skipped", one.Segment(), 1)
		picky := p.queue(name, lock.Segments(3, 0, 2))
		other := p.take(name, lock.Segments(3))
		p.take(name, lock.Segments(3))

		passing := p.queue(name, lock.Segments(3))
		release(t, other)
		equal(t, "the segment of the one who passed", passing.granted().Segment(), other.Segment())
		p.queue(name, lock.Segments(3))
		release(t, one)
		equal(t, "the segment of the one who skips", picky.granted().Segment(), 1)

		p.refused("free", lock.Segments(2, 0, 1))
	})
}

func TestALateReleaseDoesNotFreeASegmentsNextHolder(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		p := start(t, env)
		late := p.take(name, lock.Segments(2), lock.FixedLease(time.Second))
		p.take(name, lock.Segments(2, late.Segment()))
		equal(t, "the segment", p.await(name, lock.Segments(2)).Segment(), late.Segment())
		wantError(t, late.Release(t.Context()), lock.ErrLost)
		p.refused(name, lock.Segments(2))
	})
}
