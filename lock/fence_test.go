package lock_test

import (
	"testing"
	"time"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/internal/redistest"
	"github.com/redislua/redislua/internal/testserver"
	"github.com/redislua/redislua/lock"
)

func TestFencesRiseAcrossReleaseExpiryFlushAndRestart(t *testing.T) {
	t.Parallel()
	redistest.EachAlone(t, func(t *testing.T, env *redistest.Env) {
		p := start(t, env)
		var last uint64
		rises := func(after string, lease *lock.Lease) *lock.Lease {
			t.Helper()
			if lease.Fence() <= last {
				t.Fatalf("after %s the fence went from %d to %d", after, last, lease.Fence())
			}
			last = lease.Fence()
			return lease
		}
		for range 50 {
			release(t, rises("a release", p.take(name)))
		}
		lease := rises("a release", p.take(name))
		next := p.queue(name)
		release(t, lease)
		release(t, rises("a hand-off", next.granted()))

		rises("a release", p.take(name, lock.FixedLease(time.Second)))
		awaitNoKeys(t, env)
		rises("expiry", p.take(name))

		env.OnPrimaries("FLUSHALL")
		rises("FLUSHALL", p.take(name))

		node, err := env.Deployment.PrimaryOf(t.Context(), keyOf(env, name))
		must(t, err)
		must(t, node.Restart(t.Context()))
		must(t, env.Deployment.WaitReady(t.Context()))
		rises("a restart", start(t, env).take(name))
	})
}

func TestAGrantThatReplicasDoNotConfirmIsUndone(t *testing.T) {
	t.Parallel()
	redistest.EachOn(t, testserver.Spec{Replicas: 1}, func(t *testing.T, env *redistest.Env) {
		p := on(t, env.Runner(redistest.With(func(o *redislua.Options) { o.Timeout = 3 * time.Second })), longTTL)
		lease := p.take(name)
		next := p.queue(name)
		must(t, env.Deployment.Nodes()[1].Freeze())
		free := p.begin("free")
		release(t, lease)
		free.failed(redislua.ErrUnavailable)
		next.failed(redislua.ErrUnavailable)
		awaitNoKeys(t, env)
	})
}
