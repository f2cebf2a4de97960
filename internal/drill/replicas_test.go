package drill

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/internal/redistest"
	"github.com/redislua/redislua/internal/testserver"
	"github.com/redislua/redislua/lock"
)

var replicated = testserver.Spec{Replicas: 1}

func lastNode(env *redistest.Env) *testserver.Node {
	nodes := env.Deployment.Nodes()
	return nodes[len(nodes)-1]
}

func TestAWriteFailsUnlessTheReplicaConfirmsIt(t *testing.T) {
	eachOn(t, replicated, func(t *testing.T, env *redistest.Env) {
		link := env.Link()
		a := newApp(t, env, defaultTimeout, redistest.Via(link))
		for what, write := range a.writes(1) {
			succeed(t, what, write)
		}
		check(t, lastNode(env).Freeze())

		// A replay finds its work done, and must be confirmed all the same. It goes
		// first, while no failed invalidation is being retried.
		for _, what := range []string{"Acquire", "Add", "Invalidate"} {
			for drop := link.DropReply("evalsha"); !drop.Fired(); {
				wantUnavailable(t, what+" with its reply lost", a.writes(2)[what]())
			}
		}
		for what, write := range a.writes(3) {
			wantUnavailable(t, what, write())
		}

		start, stalls := time.Now(), watchStalls(t)
		succeed(t, "undoing the acquire", func() error {
			state, err := a.locker.Inspect(t.Context(), "3")
			if len(state.Holders) > 0 {
				return fmt.Errorf("still held: %+v", state)
			}
			return err
		})
		stalls.bound(t, "undoing the acquire", since(start), timeout)

		check(t, lastNode(env).Thaw())
		for what, write := range a.writes(4) {
			succeed(t, what, write)
		}
	})
}

func TestALeaseEndsUnlessTheReplicaConfirmsItsRenewal(t *testing.T) {
	eachOn(t, replicated, func(t *testing.T, env *redistest.Env) {
		locker := must(lock.New(env.Runner(defaultTimeout), lock.Config{TTL: shortTTL}))
		var lease *lock.Lease
		succeed(t, "Acquire", func() (err error) {
			lease, err = locker.Acquire(t.Context(), "door")
			return err
		})
		check(t, lastNode(env).Freeze())
		time.Sleep(shortTTL)
		if lease.Context().Err() == nil {
			t.Error("the lease outlived what the replica knows of it")
		}
	})
}

func TestReadsDoNotQueueBehindWAIT(t *testing.T) {
	eachOn(t, replicated, func(t *testing.T, env *redistest.Env) {
		// Each WAIT lasts half of this Timeout, far longer than any stall.
		const wait = 20 * time.Second
		link := env.Link()
		a := newApp(t, env, redistest.Via(link), redistest.With(func(o *redislua.Options) { o.Timeout = 2 * wait }))
		a.exercise(1)
		check(t, lastNode(env).Freeze())
		link.ResetCounts()

		// Writers keep coming until they take every connection that writers may have.
		var writers sync.WaitGroup
		for id := range 30 {
			writers.Go(func() { _ = a.cache.Invalidate(t.Context(), 100+id) })
			time.Sleep(25 * time.Millisecond)
		}
		redistest.Eventually(t, patience, "a WAIT", func() bool { return link.Count("wait 1") > 0 })
		start := time.Now()
		check(t, a.hit(1))
		if took := time.Since(start); took > wait/4 {
			t.Errorf("a hit took %v", took)
		}
		check(t, lastNode(env).Thaw())
		writers.Wait()
	})
}

func TestWAITIsSentOncePerBatchAndOnlyWithReplicas(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		spec  testserver.Spec
		waits int
	}{
		"no replica": {testserver.Spec{}, 0},
		"a replica":  {replicated, 1},
		"cluster":    {steadyCluster, 3},
	} {
		t.Run(name, func(t *testing.T) {
			eachOn(t, c.spec, func(t *testing.T, env *redistest.Env) {
				link := env.Link()
				a := newApp(t, env, redistest.Via(link))
				ids := sequence(0, 100)
				check(t, a.cache.Invalidate(t.Context(), ids...))
				link.ResetCounts()
				check(t, a.cache.Invalidate(t.Context(), ids...))
				if got := link.Count("wait "); got != c.waits {
					t.Errorf("100 invalidations sent %d WAITs; want %d", got, c.waits)
				}
			})
		})
	}
}

func TestTheNumberOfReplicasCanBeSet(t *testing.T) {
	eachOn(t, testserver.Spec{Replicas: 2}, func(t *testing.T, env *redistest.Env) {
		link := env.Link()
		all := newApp(t, env, defaultTimeout)
		one := newApp(t, env, redistest.With(func(o *redislua.Options) { o.Replicas = 1 }))
		none := newApp(t, env, redistest.Via(link), redistest.With(func(o *redislua.Options) { o.NoReplicaWait = true }))
		strict := newApp(t, env, defaultTimeout, redistest.With(func(o *redislua.Options) { o.Replicas = 1 }))

		check(t, lastNode(env).Freeze())
		wantUnavailable(t, "by default, with one of two replicas", all.writes(1)["Add"]())
		one.exercise(2)

		// Replicas that are gone are waited for only if their number is set.
		for _, replica := range env.Deployment.Nodes()[1:] {
			check(t, replica.Kill())
		}
		none.exercise(4)
		if n := link.Count("wait "); n > 0 {
			t.Errorf("NoReplicaWait sent %d WAITs", n)
		}
		succeed(t, "by default, with no replica online", all.writes(6)["Add"])
		wantUnavailable(t, "with Replicas set and none online", strict.writes(7)["Add"]())
	})
}

func TestAPrimaryAcknowledgesNothingJustAfterItsReplicaWasPromoted(t *testing.T) {
	eachOn(t, replicated, func(t *testing.T, env *redistest.Env) {
		// Sentinel takes this long to tell clients. The count of replicas is at most a second old.
		const unannounced = 2500 * time.Millisecond
		add := newApp(t, env, defaultTimeout).writes(1)["Add"]
		var start time.Time
		succeed(t, "Add", func() error {
			start = time.Now()
			return add()
		})
		check(t, lastNode(env).Do(t.Context(), "REPLICAOF", "NO", "ONE").Err())
		succeed(t, "Add, once the replica is given up", add)
		if took := time.Since(start); took < unannounced {
			t.Errorf("a write was acknowledged %v after the promotion", took)
		}
	})
}
