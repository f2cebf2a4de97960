package lock_test

import (
	"context"
	"testing"
	"time"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/internal/redistest"
	"github.com/redislua/redislua/lock"
)

func TestReleaseCanBeRepeatedAndTakesACancelledContext(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		p := start(t, env)
		lease := p.take(name)
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		must(t, lease.Release(ctx))
		wantOnly(t, context.Cause(lease.Context()), context.Canceled, lock.ErrLost)
		equal(t, "keys", len(env.Keys()), 0)

		p.take(name)
		release(t, lease)
		p.refused(name)
	})
}

func TestReleaseLeavesAnotherOwnersLockAlone(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		p := start(t, env)
		lease := p.take(name)
		wipe(t, env, name)
		rival := p.take(name)
		for range 2 {
			wantOnly(t, lease.Release(t.Context()), lock.ErrLost, redislua.ErrUnavailable)
		}
		release(t, rival)
	})
}

func TestAReleaseWhoseReplyIsLostIsNoLoss(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		a, b := linked(t, env, longTTL), start(t, env)
		lease := a.take(name)
		next := b.queue(name)
		drop := a.link.DropReply(keyOf(env, name))
		release(t, lease)
		equal(t, "the reply was lost", drop.Fired(), true)
		release(t, next.granted())
	})
}

func TestAReleaseThatArrivesLateFreesNobodyElse(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		p := linked(t, env, longTTL)
		release(t, p.take(name)) // loads the scripts
		lease := p.take(name)
		deliver := p.link.HoldRequest(keyOf(env, name))
		release(t, lease)
		next := p.take(name)
		deliver()
		equal(t, "requests held", p.link.Held(), 1)
		release(t, next)
	})
}

func TestAReleaseThatCannotReachRedisSaysSoAndKeepsTrying(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		p := linked(t, env, longTTL)
		lease := p.take(name)
		p.link.Refuse()
		wantOnly(t, lease.Release(t.Context()), redislua.ErrUnavailable, lock.ErrLost)
		p.link.Heal()
		awaitNoKeys(t, env)
		redistest.Eventually(t, patience, "a repeat to succeed", func() bool { return lease.Release(t.Context()) == nil })
	})
}

func TestRenewalHandOffAndReleaseWorkAtMaxmemory(t *testing.T) {
	t.Parallel()
	redistest.EachAlone(t, func(t *testing.T, env *redistest.Env) {
		p := on(t, env.Runner(steady), shortTTL)
		lease := p.take(name)
		next := p.queue(name)
		env.OnPrimaries("CONFIG", "SET", "maxmemory-policy", "noeviction")
		env.OnPrimaries("CONFIG", "SET", "maxmemory", "1")
		p.begin("new").failed(redislua.ErrUnavailable)
		p.awaitRenewal(name, func() {})
		reader, err := lease.Downgrade(t.Context())
		must(t, err)
		release(t, reader)
		release(t, next.granted())
		equal(t, "keys", len(env.Keys()), 0)
	})
}

func TestADeadProcessLeavesNoKeys(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		p := linked(t, env, 2*time.Second)
		p.take(name, lock.Segments(1))
		p.queue(name)
		p.link.Refuse()
		if left := env.Admin.PTTL(t.Context(), keyOf(env, name)).Val(); left > 2*time.Second {
			t.Fatalf("the key lives for %v", left)
		}
		awaitNoKeys(t, env)
	})
}
