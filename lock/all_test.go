package lock_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/redislua/redislua/internal/redistest"
	"github.com/redislua/redislua/lock"
)

func TestAcquireAllTakesAllOrNone(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		p, names := start(t, env), []string{"d", "a", "c", "b", "a"}
		blocker := p.take("c")
		_, err := p.AcquireAll(t.Context(), names, lock.WaitAtMost(0))
		wantError(t, err, lock.ErrNotAcquired)
		equal(t, "keys", len(env.Keys()), 1)

		ctx, cancel := context.WithCancel(t.Context())
		failed := make(chan error, 1)
		go func() {
			_, err := p.AcquireAll(ctx, names)
			failed <- err
		}()
		p.awaitQueue("c", 1)
		cancel()
		wantError(t, receive(t, failed), context.Canceled)
		release(t, blocker)
		awaitNoKeys(t, env)

		lease, err := p.AcquireAll(t.Context(), names)
		must(t, err)
		for _, name := range names {
			equal(t, "the fence of "+name, lease.FenceOf(name), p.state(name).Holders[0].Fence)
		}
		equal(t, "the fence of another name", lease.FenceOf("e"), 0)
		equal(t, "the caller's first name", names[0], "d")
		release(t, lease)
		equal(t, "keys", len(env.Keys()), 0)
	})
}

func TestAcquireAllInAnyOrderDoesNotDeadlock(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		group, ctx := errgroup.WithContext(bounded(t))
		for seed := range uint64(3) {
			p, random := start(t, env), rand.New(rand.NewPCG(seed, 0))
			group.Go(func() error {
				for range 15 {
					names := []string{"a", "b", "c", "d"}
					random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
					// A lease that is handed over lasts under a second at first, unless it is fixed.
					lease, err := p.AcquireAll(ctx, slices.Clip(names[:3]), lock.FixedLease(longTTL))
					if err == nil {
						err = lease.Release(ctx)
					}
					if err != nil {
						return err
					}
				}
				return nil
			})
		}
		must(t, group.Wait())
	})
}

func TestLosingOneNameLosesTheLease(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		p := on(t, env.Runner(), 3*time.Second)
		lease, err := p.AcquireAll(t.Context(), []string{"a", "b"})
		must(t, err)
		wipe(t, env, "b")
		awaitLoss(t, lease)
		wantError(t, lease.Release(t.Context()), lock.ErrLost)
		equal(t, "keys", len(env.Keys()), 0)
	})
}

func TestAcquireAllStopsWaitingWhenAnEarlierNameIsLost(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		p := start(t, env)
		p.take("b")
		_, err := p.AcquireAll(bounded(t), []string{"a", "b"}, lock.FixedLease(200*time.Millisecond))
		wantError(t, err, lock.ErrLost)
		p.awaitQueue("b", 0)
	})
}
