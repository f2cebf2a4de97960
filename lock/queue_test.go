package lock_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/internal/redistest"
	"github.com/redislua/redislua/lock"
)

// serveInOrder queues waiters from the processes in turn, and sees each served in its turn.
func serveInOrder(t *testing.T, waiters int, processes ...*process) {
	t.Helper()
	lease := processes[0].take(name)
	queue := make([]*pending, waiters)
	for i := range queue {
		queue[i] = processes[i%len(processes)].queue(name)
	}
	for _, next := range queue {
		release(t, lease)
		lease = next.granted()
	}
	release(t, lease)
}

func TestWaitersAreServedInOrderAcrossProcesses(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		serveInOrder(t, 12, start(t, env, steady), start(t, env, steady), start(t, env, steady))
		equal(t, "keys", len(env.Keys()), 0)
	})
}

func TestWaitersPollWhenMessagesAreDropped(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		a, b := linked(t, env, longTTL, steady), linked(t, env, longTTL, steady)
		a.link.DropMessages(true)
		b.link.DropMessages(true)
		serveInOrder(t, 5, a, b)
	})
}

func TestWaitersPollWithoutPubSubRights(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		env.OnPrimaries("ACL", "SETUSER", env.Prefix, "on", ">secret", "~*", "+@all", "resetchannels")
		mute := redistest.User(env.Prefix, "secret")
		serveInOrder(t, 8, start(t, env, mute, steady), start(t, env, mute, steady))
	})
}

func TestAReleaseWakesOnlyTheNextWaiter(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		spy := env.Admin.PSubscribe(t.Context(), env.Prefix+"*")
		defer spy.Close()
		_, err := spy.Receive(t.Context())
		must(t, err)

		a, b := start(t, env, steady), start(t, env, steady)
		lease := a.take(name)
		for _, next := range []*pending{b.queue(name), a.queue(name), b.queue(name), b.queue(name)} {
			release(t, lease)
			lease = next.granted()
			topic := "#beat"
			for topic == "#beat" {
				topic, _, _ = strings.Cut(receive(t, spy.Channel()).Payload, " ")
			}
			equal(t, "the next message is for", topic, lease.Owner())
		}
	})
}

func TestTryAcquireNeitherQueuesNorPassesAWaiter(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		a, b := start(t, env, steady), start(t, env, steady)
		lease := a.take(name)
		b.refused(name)
		equal(t, "waiters", a.state(name).Waiting, 0)
		next := b.queue(name)
		release(t, lease)
		a.refused(name)
		next.granted()
	})
}

func TestAWaiterThatGivesUpLeavesTheQueue(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		a, b := start(t, env, steady), start(t, env, steady)
		lease := a.take(name)
		first, middle, last := b.queue(name), b.queue(name), b.queue(name)
		middle.giveUp()
		middle.failed(context.Canceled)
		a.awaitQueue(name, 2)
		release(t, lease)
		release(t, first.granted())
		release(t, last.granted())
		awaitNoKeys(t, env)
	})
}

func TestATimedOutWaitMatchesBothErrors(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		p := start(t, env)
		p.take(name)
		p.begin(name, lock.WaitAtMost(20*time.Millisecond)).failed(lock.ErrNotAcquired, context.DeadlineExceeded)

		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		_, err := p.Acquire(ctx, name)
		wantError(t, err, lock.ErrNotAcquired, context.DeadlineExceeded)
		p.awaitQueue(name, 0)
	})
}

func TestAGrantThatRacesWithGivingUpIsPassedOn(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		a := start(t, env)
		b, gate := gated(t, env, longTTL)
		lease := a.take(name)
		quitter := b.queue(name)
		next := a.queue(name)

		// The poll arrives only after the grant has been passed on, and finds the lock free.
		gate.stop(1, name)
		awaitCount(t, "a poll", &gate.caught, 1)
		release(t, lease)
		quitter.giveUp()
		quitter.failed(lock.ErrNotAcquired, context.Canceled)
		release(t, next.granted())
		gate.open()
		awaitNoKeys(t, env)
	})
}

func TestAnAcquireThatArrivesAfterItsCallerLeftIsUndone(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		p, gate := gated(t, env, longTTL)
		release(t, p.take(name)) // loads the scripts
		gate.stop(1, name)
		quitter := p.begin(name)
		awaitCount(t, "the acquire", &gate.caught, 1)
		quitter.giveUp()
		quitter.failed(context.Canceled)
		awaitCount(t, "the unlock", &gate.passed, 1)
		gate.open()
		awaitNoKeys(t, env)
	})
}

func TestALongWaitKeepsItsPlace(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		const tick = 100 * time.Millisecond
		a, b, rival := linked(t, env, longTTL, steady), linked(t, env, longTTL, steady), start(t, env)
		lease := a.take(name)
		queue := []*pending{b.queue(name), b.queue(name), a.queue(name), b.queue(name)}
		heard := map[*process]time.Duration{}
		// This clock counts ticks, and so stands still while the machine stalls.
		for now := tick; now < steadyFor+5*tick; now += tick {
			time.Sleep(tick)
			rival.refused(name) // it would drop waiters that count as dead
			equal(t, "waiters", rival.state(name).Waiting, len(queue))
			for _, p := range []*process{a, b} {
				if p.link.Count(keyOf(env, name)) > 0 {
					p.link.ResetCounts()
					heard[p] = now
				} else if silence := now - heard[p]; silence >= time.Second-2*tick {
					t.Fatalf("a process with waiters was silent for %v, and counts as dead after a second", silence)
				}
			}
		}
		for _, next := range queue {
			release(t, lease)
			lease = next.granted()
		}
	})
}

func TestAWaiterHasASecondToClaimItsGrantHoweverShortItsLease(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		a := start(t, env)
		b, gate := gated(t, env, longTTL)
		lease := a.take(name)
		began := time.Now()
		b.queue(name, lock.FixedLease(50*time.Millisecond))
		gate.stop(1000, name)
		awaitCount(t, "a poll", &gate.caught, 1)
		release(t, lease)
		for _, holder := range a.state(name).Holders { // none, if this test stalled for that long
			wantLeft(t, holder, time.Second, began)
		}
	})
}

func TestTheWaitsContextDoesNotBoundTheLease(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		type key struct{}
		p := start(t, env)
		ctx, cancel := context.WithTimeout(context.WithValue(t.Context(), key{}, "kept"), patience)
		lease, err := p.Acquire(ctx, name, lock.WaitAtMost(time.Millisecond))
		must(t, err)
		cancel()
		p.refused(name)
		must(t, lease.Context().Err())
		equal(t, "the context's value", lease.Context().Value(key{}), any("kept"))
	})
}

// crowd leaves the lock held, with n waiters of a process that has just died.
func crowd(t *testing.T, env *redistest.Env, holder *process, n int) *lock.Lease {
	lease, doomed := holder.take(name), linked(t, env, 3*time.Second)
	for range n {
		doomed.begin(name)
	}
	holder.awaitQueue(name, n)
	doomed.link.Refuse()
	return lease
}

func TestADeadProcessesWaitersCostOneDelayInAll(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		p := start(t, env)
		lease := crowd(t, env, p, 500)
		next := p.begin(name)
		release(t, lease)
		release(t, next.granted()) // at a second each, they would take far longer than this waits
		awaitNoKeys(t, env)
	})
}

func TestTryAcquireGetsPastAnyNumberOfDeadWaiters(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		p := start(t, env)
		lease := crowd(t, env, p, 500)
		redistest.Eventually(t, patience, "the waiters to count as dead", func() bool { return len(p.state(name).Waiters) == 0 })
		release(t, lease)
		p.take(name)
	})
}

func TestAnOutageFailsEveryWaiterClosed(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		a := start(t, env)
		b := linked(t, env, longTTL)
		a.take(name)
		queue := make([]*pending, 300)
		for i := range queue {
			queue[i] = b.begin(name)
		}
		a.awaitQueue(name, len(queue))
		b.link.Refuse()
		began := time.Now()
		for _, w := range queue {
			wantOnly(t, receive(t, w.done).err, redislua.ErrUnavailable, lock.ErrNotAcquired)
			if time.Since(began) > patience {
				t.Fatal("the waiters hear of the outage one poll at a time")
			}
		}
		_, err := b.TryAcquire(t.Context(), "free")
		wantOnly(t, err, redislua.ErrUnavailable, lock.ErrNotAcquired)
	})
}

func TestWaitersQueueAgainWhenTheServerForgetsThem(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		p := start(t, env)
		p.take(name)
		queue := []*pending{p.queue(name, lock.Shared()), p.queue(name, lock.Shared()), p.queue(name, lock.Shared())}
		wipe(t, env, name)
		for _, w := range queue {
			w.granted()
		}
	})
}

func TestAnAcquireWhoseReplyIsLostCountsOnce(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		a, b := start(t, env), linked(t, env, longTTL)
		drop := b.link.DropReply(keyOf(env, name))
		lease := b.take(name)
		equal(t, "the reply was lost", drop.Fired(), true)
		equal(t, "holders", len(a.state(name).Holders), 1)

		drop = b.link.DropReply(keyOf(env, name))
		next := b.begin(name)
		redistest.Eventually(t, patience, "the reply to be lost", drop.Fired)
		equal(t, "waiters", a.state(name).Waiting, 1)
		release(t, lease)
		release(t, next.granted())
		awaitNoKeys(t, env)
	})
}
