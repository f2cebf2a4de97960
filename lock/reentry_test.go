package lock_test

import (
	"context"
	"testing"
	"time"

	"github.com/redislua/redislua/internal/redistest"
	"github.com/redislua/redislua/lock"
)

func (p *process) reenter(outer *lock.Lease, name string, opts ...lock.Option) *lock.Lease {
	p.t.Helper()
	lease, err := p.TryAcquire(outer.Context(), name, append(opts, lock.Reentrant())...)
	must(p.t, err)
	return lease
}

func TestEachReentryNeedsItsOwnRelease(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		p := start(t, env)
		outer := p.take(name)
		waiter := p.queue(name)
		middle := p.reenter(outer, name)
		inner := p.reenter(p.reenter(middle, "unrelated"), name)
		equal(t, "the fence", inner.Fence(), outer.Fence())

		release(t, middle, middle, middle, outer)
		equal(t, "the holder", p.state(name).Holders[0].Owner, inner.Owner())
		must(t, inner.Context().Err())
		release(t, inner)
		waiter.granted()
	})
}

func TestReentryNeedsTheLeasesContextAndTheOption(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		p := start(t, env)
		lease := p.take(name)
		p.refused(name, lock.Reentrant())
		_, err := p.Acquire(lease.Context(), name, lock.WaitAtMost(patience))
		wantError(t, err, lock.ErrDeadlock)

		release(t, lease)
		p.take(name)
		_, err = p.TryAcquire(context.WithoutCancel(lease.Context()), name, lock.Reentrant())
		wantOnly(t, err, lock.ErrNotAcquired, lock.ErrDeadlock)
	})
}

func TestReentryKeepsItsSegment(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		p := start(t, env)
		lease := p.take(name, lock.Segments(3, 0, 1))
		equal(t, "the segment", p.reenter(lease, name, lock.Segments(3)).Segment(), 2)
		for _, other := range []lock.Option{lock.Segments(2), lock.Segments(3, 2), lock.Shared(), lock.Reentrant()} {
			_, err := p.TryAcquire(lease.Context(), name, lock.Reentrant(), other)
			wantError(t, err, lock.ErrDeadlock)
		}
	})
}

func TestAWriterThatAlsoReadsIsDowngradedWhenItStopsWriting(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		p := start(t, env)
		writer := p.take(name)
		reader := p.reenter(writer, name, lock.Shared())
		p.refused(name, lock.Shared())
		release(t, writer)
		release(t, p.take(name, lock.Shared()))
		p.refused(name)
		release(t, reader)
		equal(t, "keys", len(env.Keys()), 0)
	})
}

func TestAReleaseOvertakenByTheLastOneIsNoLoss(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		p, gate := gated(t, env, longTTL)
		writer := p.take(name)
		reader := p.reenter(writer, name, lock.Shared())
		gate.stop(1, name)
		released := make(chan error, 1)
		go func() { released <- writer.Release(t.Context()) }()
		awaitCount(t, "the downgrade", &gate.caught, 1)
		release(t, reader)
		gate.open()
		must(t, receive(t, released))
	})
}

func TestALossEndsEveryLeaseOfTheHold(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		p := start(t, env)
		outer := p.take(name, lock.FixedLease(2*time.Second))
		inner := p.reenter(outer, name)
		err := p.Do(inner.Context(), name, func(ctx context.Context, _ *lock.Lease) error {
			receive(t, ctx.Done())
			return nil
		}, lock.Reentrant())
		wantError(t, err, lock.ErrLost)
		awaitLoss(t, inner)
		awaitLoss(t, outer)
	})
}
