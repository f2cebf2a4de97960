package lock_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/internal/redistest"
	"github.com/redislua/redislua/lock"
)

func TestTheDefaultTTLIsTenSeconds(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		p := on(t, env.Runner(), 0)
		began := time.Now()
		p.take(name)
		wantLeft(t, p.state(name).Holders[0], 10*time.Second, began)
	})
}

// wantLeft checks the time left of a hold that was granted or renewed since began.
func wantLeft(t *testing.T, holder lock.Party, ttl time.Duration, began time.Time) {
	t.Helper()
	if holder.Left > ttl || holder.Left < ttl-time.Since(began)-10*time.Millisecond {
		t.Fatalf("%v left of %v, after %v", holder.Left, ttl, time.Since(began))
	}
}

func TestRenewalLastsExactlyAsLongAsTheHold(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		const ttl = shortTTL
		p, key := linked(t, env, ttl), keyOf(env, name)
		lease := p.take(name)
		p.link.ResetCounts()
		began := time.Now()
		time.Sleep(ttl + ttl/6)
		must(t, context.Cause(lease.Context()))
		// One more for loading the script.
		if renewals := p.link.Count(key); renewals > int(time.Since(began)/(ttl/3))+2 {
			t.Fatalf("%d renewals in %v", renewals, time.Since(began))
		}
		start(t, env).refused(name)

		release(t, lease)
		p.link.ResetCounts()
		time.Sleep(ttl / 2)
		equal(t, "calls after the release", p.link.Count(key), 0)
	})
}

func TestALeaseThatWasHandedOverIsRenewedToItsTTL(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		a, b := start(t, env), linked(t, env, longTTL)
		first := a.take(name)
		next := b.queue(name)
		b.awaitSubscription()
		release(t, first)
		lease := next.granted()
		redistest.Eventually(t, patience, "a renewal", func() bool {
			holders := a.state(name).Holders
			return len(holders) == 1 && holders[0].Left > time.Minute
		})
		equal(t, "the fence", a.state(name).Holders[0].Fence, lease.Fence())
		release(t, lease)
	})
}

func TestRenewalRidesOutPassingErrors(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		const ttl = shortTTL
		env.OnPrimaries("ACL", "SETUSER", env.Prefix, "on", ">secret", "~*", "+@all")
		p := linked(t, env, ttl, redistest.User(env.Prefix, "secret"))
		lease := p.take(name)
		end := time.After(ttl)
		// The Runner re-sends after a broken connection, but leaves a refusal to the watchdog.
		env.OnPrimaries("ACL", "SETUSER", env.Prefix, "-@scripting")
		p.link.Cut()
		time.Sleep(ttl/3 + 300*time.Millisecond)
		env.OnPrimaries("ACL", "SETUSER", env.Prefix, "+@scripting")
		<-end
		must(t, context.Cause(lease.Context()))
		release(t, lease)
	})
}

func TestAHolderHearsAtItsNextRenewalThatTheServerLostIt(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		lease := on(t, env.Runner(), 3*time.Second).take(name)
		wipe(t, env, name)
		rival := start(t, env).take(name)
		awaitLoss(t, lease)
		release(t, rival)
	})
}

func TestCloseEndsLeasesAndWaits(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		p := start(t, env)
		lease := p.take(name)
		waiter := p.queue(name)
		must(t, p.runner.Close())
		wantError(t, context.Cause(lease.Context()), lock.ErrLost, redislua.ErrClosed)
		waiter.failed(redislua.ErrClosed)
		p.begin("other").failed(redislua.ErrClosed)
		wantError(t, lease.Release(t.Context()), lock.ErrLost)
		start(t, env).refused(name) // the holder may still be at work
	})
}

func TestAFixedLeaseIsNotRenewed(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		p := linked(t, env, longTTL)
		p.state(name) // connects
		began := time.Now()
		lease := p.take(name, lock.FixedLease(2*time.Second))
		p.link.ResetCounts()
		start(t, env).await(name)
		wantError(t, context.Cause(lease.Context()), lock.ErrLost)
		equal(t, "renewals", p.link.Count(keyOf(env, name)), 0)
		if held := time.Since(began); held < 1990*time.Millisecond {
			t.Fatalf("a rival got the lock after %v", held)
		}
	})
}

func TestAFixedLeaseIsTimedFromItsGrant(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		p := start(t, env)
		lease := p.take(name)
		next := p.queue(name, lock.FixedLease(time.Hour))
		began := time.Now()
		release(t, lease)
		next.granted()
		wantLeft(t, p.state(name).Holders[0], time.Hour, began)
	})
}

func TestHoldAtMostFreesTheLockOfAHolderThatHangs(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		const limit = shortTTL + time.Second
		began := time.Now()
		lease := on(t, env.Runner(), shortTTL).take(name, lock.HoldAtMost(limit))
		start(t, env).await(name)
		wantError(t, context.Cause(lease.Context()), lock.ErrLost)
		if held := time.Since(began); held < limit-10*time.Millisecond {
			t.Fatalf("a rival got the lock after %v", held)
		}
	})
}

func TestALeaseEndsByItselfWhileItsRenewalHangs(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		p, gate := gated(t, env, 2*time.Second)
		lease := p.take(name)
		gate.stop(1000, name)
		derived, cancel := context.WithCancel(lease.Context())
		defer cancel()
		receive(t, derived.Done())
		wantError(t, context.Cause(derived), lock.ErrLost)
	})
}

func TestACutOffHolderLosesItsLeaseBeforeARivalAcquires(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		const ttl = 2 * time.Second
		random, rival := rand.New(rand.NewPCG(1, 2)), start(t, env)
		var rounds errgroup.Group
		for round := range 8 {
			name, p := fmt.Sprint(name, round), linked(t, env, ttl)
			moment := time.Duration(random.Float64() * float64(ttl) * float64(round/2) / 4)
			var lease *lock.Lease
			if round%2 == 0 {
				lease = p.take(name)
			} else { // handed over by a message, and so at first for less than the TTL
				first := rival.take(name)
				next := p.queue(name)
				p.awaitSubscription()
				time.Sleep(50 * time.Millisecond) // for the last quick poll
				release(t, first)
				lease = next.granted()
			}
			ctx := bounded(t)
			rounds.Go(func() error {
				time.Sleep(moment)
				p.link.BlackHole()
				defer p.link.Refuse()
				_, err := rival.Acquire(ctx, name)
				if err == nil && lease.Context().Err() == nil {
					err = fmt.Errorf("round %d, cut off after %v: two holders", round, moment)
				}
				return err
			})
			defer awaitLoss(t, lease)
		}
		must(t, rounds.Wait())
	})
}
