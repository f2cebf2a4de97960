package drill

import (
	"errors"
	"testing"
	"time"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/bloomlua"
	"github.com/redislua/redislua/event"
	"github.com/redislua/redislua/getorlock"
	"github.com/redislua/redislua/internal/redistest"
	"github.com/redislua/redislua/internal/testserver"
)

func TestAnOpenBreakerSavesTheTimeoutAndClosesByItself(t *testing.T) {
	eachOutage(t, testserver.Spec{}, func(t *testing.T, env *redistest.Env, o outage) {
		ctx, stalls, a := t.Context(), watchStalls(t), newApp(t, env, defaultTimeout)
		server := env.Deployment.Nodes()[0]
		degraded := func() {
			t.Helper()
			_, err := a.locker.Acquire(ctx, "door")
			wantUnavailable(t, "Acquire", err)
			answer, err := a.filter.Check(ctx, "never added")
			if wantUnavailable(t, "Check", err); answer != bloomlua.Unknown {
				t.Errorf("Check = %v; want Unknown", answer)
			}
			if got, err := a.cache.Lookup(ctx, 1); err != nil || got.Source != getorlock.FromLoader {
				t.Errorf("Lookup = %+v, %v; want the loader's row", got, err)
			}
		}

		check(t, o.begin(server))
		degraded()
		redistest.Eventually(t, patience, "the breaker to open", func() bool {
			return a.count(event.BreakerOpened) > a.count(event.BreakerClosed)
		})
		start := time.Now()
		for range 10 {
			degraded()
		}
		stalls.bound(t, "30 calls with the breaker open", since(start), timeout/2)

		closed := a.count(event.BreakerClosed)
		check(t, o.end(server, ctx))
		start = time.Now()
		redistest.Eventually(t, patience, "the breaker to close", func() bool { return a.count(event.BreakerClosed) > closed })
		succeed(t, "taking a lock", a.writes(1)["Acquire"])
		stalls.bound(t, "recovery", since(start), recoveryBound)
	})
}

func TestTheBreakerStaysClosedWhileTheServerAnswers(t *testing.T) {
	eachOn(t, testserver.Spec{}, func(t *testing.T, env *redistest.Env) {
		ctx, link := t.Context(), env.Link()
		a := newApp(t, env, redistest.Via(link))
		faulty := redislua.NewScript("faulty", "return redis.call('NO-SUCH-COMMAND')")
		for range 20 {
			env.OnPrimaries("SCRIPT", "FLUSH")
			check(t, a.ping())

			drop := link.DropReply(a.names.Lock("1"))
			check(t, a.writes(1)["Acquire"]())
			if !drop.Fired() {
				t.Fatal("no reply was lost")
			}

			_, err := a.runner.Run(ctx, faulty, nil)
			if _, refused := errors.AsType[redislua.ServerError](err); !refused || errors.Is(err, redislua.ErrUnavailable) {
				t.Fatalf("a faulty script: %v; want only a ServerError", err)
			}
		}
		env.OnPrimaries("CONFIG", "SET", "maxmemory", 1)
		for range 20 {
			wantUnavailable(t, "Acquire at maxmemory", a.writes(1)["Acquire"]())
			check(t, a.ping())
		}
		if n := a.count(event.BreakerOpened); n > 0 {
			t.Errorf("the breaker opened %d times", n)
		}
	})
}
