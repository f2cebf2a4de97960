package redislua_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/internal/core"
	"github.com/redislua/redislua/internal/engine"
	"github.com/redislua/redislua/internal/redistest"
	"github.com/redislua/redislua/internal/testserver"
	"github.com/redislua/redislua/internal/wire"
)

// stuck is a driver that holds calls until it is released, whatever their
// deadline. It lets probes pass, so that the breaker does not end the calls.
type stuck struct {
	redislua.Driver
	keys     sync.Map // of the calls that it was given
	released chan struct{}
	release  func()
}

func (s *stuck) Send(ctx context.Context, addr string, commands []wire.Command) {
	for _, c := range commands {
		s.keys.Store(c.Key, true)
	}
	if commands[len(commands)-1].Key != "" {
		<-s.released
	}
	s.Driver.Send(ctx, addr, commands)
}

func (s *stuck) got(key string) bool {
	_, found := s.keys.Load(key)
	return found
}

func stuckRunner(t *testing.T, env *redistest.Env, timeout time.Duration) (*redislua.Runner, *stuck) {
	d := &stuck{Driver: env.Driver(), released: make(chan struct{})}
	d.release = sync.OnceFunc(func() { close(d.released) })
	r := must(redislua.New(d, redislua.Options{Timeout: timeout, Logger: slog.New(slog.DiscardHandler)}))
	t.Cleanup(func() {
		d.release()
		_ = r.Close()
	})
	return r, d
}

func TestACallerWhoLeavesAfterItsScriptWasSentIsToldTheOutcomeIsUnknown(t *testing.T) {
	redistest.Each(t, func(t *testing.T, env *redistest.Env) {
		r, d := stuckRunner(t, env, time.Minute)
		ctx, leave := context.WithCancel(t.Context())
		defer leave()
		outcome := make(chan error, 1)
		go func() {
			_, err := r.Run(ctx, incr, []string{env.Prefix}, "1")
			outcome <- err
		}()
		redistest.Eventually(t, time.Minute, "the call to be sent", func() bool { return d.got(env.Prefix) })
		leave()
		if err := <-outcome; !errors.Is(err, redislua.ErrOutcomeUnknown) || !errors.Is(err, context.Canceled) {
			t.Fatalf("got %v; want ErrOutcomeUnknown and the context's error", err)
		}
	})
}

func TestTheTimeoutHoldsOnAStuckDriverAndACallThatItEndsInTheQueueIsNotSent(t *testing.T) {
	redistest.EachOn(t, testserver.Spec{}, func(t *testing.T, env *redistest.Env) {
		r, d := stuckRunner(t, env, time.Millisecond)
		// A context with a deadline would outrank the timeout.
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		defer time.AfterFunc(20*time.Second, cancel).Stop()

		// Calls are sent until they occupy every worker, and then time out in the queue.
		var refused []string
		for i := 0; len(refused) < 10; i++ {
			key := fmt.Sprint(env.Prefix, ":", i)
			switch _, err := r.Run(ctx, incr, []string{key}, "1"); {
			case ctx.Err() != nil:
				t.Fatalf("call %d outlasted the timeout and gave %v", i, err)
			case errors.Is(err, redislua.ErrUnavailable):
				refused = append(refused, key)
			case !errors.Is(err, redislua.ErrOutcomeUnknown):
				t.Fatalf("call %d gave %v", i, err)
			}
		}
		d.release()
		redistest.Eventually(t, time.Minute, "the queue to drain", func() bool {
			patient, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			_, err := r.Run(patient, incr, []string{env.Prefix}, "1")
			return err == nil
		})
		for _, key := range refused {
			if d.got(key) {
				t.Fatalf("%s was sent, though its caller was told that trying again is safe", key)
			}
		}
	})
}

// Only the features' calls are merged, so this one goes in as theirs do.
func TestOneKeysErrorDoesNotFailTheCallsMergedWithIt(t *testing.T) {
	script := engine.NewScript("read", `
		local values = {}
		for i, key in ipairs(KEYS) do values[i] = redis.call('GET', key) end
		return values`, engine.Traits{Idempotent: true, Merge: 8})
	redistest.EachOn(t, testserver.Spec{}, func(t *testing.T, env *redistest.Env) {
		link := env.Link()
		r := env.Runner(redistest.Via(link), timeout(time.Minute))
		mustIncr(t, r, env.Prefix) // it learns that any keys may share a command
		must(env.Admin.MSet(t.Context(), "before", "before", "after", "after").Result())
		must(env.Admin.RPush(t.Context(), "list", "x").Result())

		var calls []engine.Call
		for _, key := range []string{"before", "list", "after"} {
			calls = append(calls, engine.Call{Request: engine.Request{Script: &script, Key: key}})
		}
		core.Of(r).Do(t.Context(), calls)
		if link.Count("before list after") == 0 {
			t.Fatal("the calls were not merged")
		}
		for _, call := range calls {
			_, refused := errors.AsType[redislua.ServerError](call.Err)
			if bad := call.Key == "list"; refused != bad || !bad && call.Reply.At(0).Str != call.Key {
				t.Errorf("%s gave %q, %v", call.Key, call.Reply.At(0).Str, call.Err)
			}
		}
	})
}
