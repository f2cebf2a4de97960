package redislua_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/driver/goredisdriver"
	"github.com/redislua/redislua/driver/rueidisdriver"
	"github.com/redislua/redislua/event"
	"github.com/redislua/redislua/internal/redistest"
	"github.com/redislua/redislua/internal/testserver"
	"github.com/redislua/redislua/internal/wire"
)

const incrSource = `return redis.call('INCRBY', KEYS[1], ARGV[1])`

var incr = redislua.NewScript("incr", incrSource)

func mustIncr(t *testing.T, r *redislua.Runner, key string) int64 {
	t.Helper()
	reply, err := r.Run(t.Context(), incr, []string{key}, "1")
	if err != nil {
		t.Error(err)
	}
	n, _ := reply.Int()
	return n
}

func timeout(d time.Duration) redistest.Option {
	return redistest.With(func(o *redislua.Options) { o.Timeout = d })
}

func TestRunManyCrossesSlotsAndRecoversEachForgottenScript(t *testing.T) {
	cluster := testserver.Spec{Topology: testserver.Cluster}
	redistest.EachOn(t, cluster, func(t *testing.T, env *redistest.Env) {
		r := env.Runner()
		var calls []redislua.Call
		for i := range 5000 {
			script := redislua.NewScript("incr", fmt.Sprint(incrSource, " --", i%3))
			calls = append(calls, redislua.Call{Script: script, Keys: []string{fmt.Sprint(env.Prefix, i)}, Args: []string{strconv.Itoa(i)}})
		}
		calls = append(calls,
			redislua.Call{Script: incr, Keys: []string{"a", "b"}, Args: []string{"1"}},
			redislua.Call{},
			redislua.Call{Script: redislua.NewScript("keyless", "return 1")},
		)
		for round := int64(1); round <= 2; round++ {
			env.OnPrimaries("SCRIPT", "FLUSH")
			results := r.RunMany(t.Context(), calls)
			for i, result := range results[:5000] {
				if n, _ := result.Reply.Int(); result.Err != nil || n != round*int64(i) {
					t.Fatalf("call %d gave %v, %v", i, result.Reply, result.Err)
				}
			}
			if odd := results[5000:]; !errors.Is(odd[0].Err, redislua.ErrCrossSlot) || odd[1].Err == nil || odd[2].Err != nil {
				t.Fatalf("got %v", odd)
			}
		}
	})
}

func TestKeysOfDifferentSlotsWorkOnASingleServer(t *testing.T) {
	redistest.EachOn(t, testserver.Spec{}, func(t *testing.T, env *redistest.Env) {
		reply, err := env.Runner().Run(t.Context(), redislua.NewScript("two", `return redis.call('EXISTS', unpack(KEYS))`), []string{"a", "b"})
		if err != nil || reply.String() != "0" {
			t.Fatal(reply, err)
		}
	})
}

func TestAKnownScriptGoesByItsDigest(t *testing.T) {
	redistest.Each(t, func(t *testing.T, env *redistest.Env) {
		link := env.Link()
		r := env.Runner(redistest.Via(link))
		mustIncr(t, r, env.Prefix)
		link.ResetCounts()
		mustIncr(t, r, env.Prefix)
		if link.Count("evalsha") != 1 || link.Count("INCRBY") != 0 {
			t.Fatalf("sent %d digests and %d sources", link.Count("evalsha"), link.Count("INCRBY"))
		}
	})
}

func TestConcurrentCallsShareRoundTrips(t *testing.T) {
	redistest.Each(t, func(t *testing.T, env *redistest.Env) {
		link := env.Link()
		var batches, calls atomic.Int64
		r := env.Runner(redistest.Via(link), redistest.With(func(o *redislua.Options) {
			o.OnEvent = func(_ context.Context, e event.Event) {
				if e.Kind == event.Batch {
					batches.Add(1)
					calls.Add(int64(e.Count))
				}
			}
		}))
		mustIncr(t, r, env.Prefix)
		link.Delay(100 * time.Millisecond)
		var seen sync.Map
		var callers sync.WaitGroup
		for range 500 {
			callers.Go(func() {
				if _, twice := seen.LoadOrStore(mustIncr(t, r, env.Prefix), true); twice {
					t.Error("two callers got the same reply")
				}
			})
		}
		callers.Wait()
		if calls.Load() < 501 || batches.Load() > 150 {
			t.Fatalf("%d calls took %d batches", calls.Load(), batches.Load())
		}
	})
}

func TestALostReplyRunsAScriptOnceUnlessItIsIdempotent(t *testing.T) {
	redistest.Each(t, func(t *testing.T, env *redistest.Env) {
		link := env.Link()
		r := env.Runner(redistest.Via(link))
		mustIncr(t, r, env.Prefix)

		link.DropReply(env.Prefix)
		_, err := r.Run(t.Context(), incr, []string{env.Prefix}, "1")
		if !errors.Is(err, redislua.ErrOutcomeUnknown) || errors.Is(err, redislua.ErrUnavailable) {
			t.Fatalf("got %v; want only ErrOutcomeUnknown", err)
		}
		if n := mustIncr(t, r, env.Prefix); n != 3 {
			t.Fatalf("three calls counted %d", n)
		}

		drop := link.DropReply(env.Prefix)
		reply, err := r.Run(t.Context(), redislua.NewScript("read", incrSource, redislua.Idempotent()), []string{env.Prefix}, "0")
		if !drop.Fired() || err != nil || reply.String() != "3" {
			t.Fatalf("got %v, %v", reply, err)
		}
	})
}

func TestAScriptsOwnErrorNeverRunsItAgain(t *testing.T) {
	script := redislua.NewScript("fail", `redis.call('INCR', KEYS[1]) return redis.error_reply(ARGV[1])`)
	redistest.Each(t, func(t *testing.T, env *redistest.Env) {
		r := env.Runner()
		for _, message := range []string{"NOSCRIPT for you", "TRYAGAIN later", "BUSY now", "MOVED to Paris", "ASK me", "LOADING dock"} {
			key := env.Prefix + message
			_, err := r.Run(t.Context(), script, []string{key}, message)
			refusal, _ := errors.AsType[redislua.ServerError](err)
			if string(refusal) != message || errors.Is(err, redislua.ErrUnavailable) || env.Admin.Get(t.Context(), key).Val() != "1" {
				t.Errorf("%q gave %v after %s runs", message, err, env.Admin.Get(t.Context(), key).Val())
			}
		}
	})
}

func TestCallsReturnOnTimeFromAFrozenServer(t *testing.T) {
	t.Parallel()
	redistest.EachOn(t, testserver.Spec{}, func(t *testing.T, env *redistest.Env) {
		t.Parallel()
		patient, hasty := env.Runner(timeout(time.Minute)), env.Runner(timeout(200*time.Millisecond))
		mustIncr(t, patient, env.Prefix)
		server := env.Deployment.Nodes()[0]
		if err := server.Freeze(); err != nil {
			t.Fatal(err)
		}
		defer func() { _ = server.Thaw() }()

		read := redislua.NewScript("read", incrSource, redislua.Idempotent())
		expect := func(ctx context.Context, r *redislua.Runner, s *redislua.Script, want error) {
			t.Helper()
			start := time.Now()
			// The clients' own timeouts are 5 s or more.
			if _, err := r.Run(ctx, s, []string{env.Prefix}, "0"); !errors.Is(err, want) || time.Since(start) > 3*time.Second {
				t.Errorf("got %v after %v; want %v", err, time.Since(start), want)
			}
		}
		soon, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		expect(soon, patient, read, context.DeadlineExceeded)
		cancelled, cancel := context.WithCancel(t.Context())
		time.AfterFunc(100*time.Millisecond, cancel)
		expect(cancelled, patient, incr, context.Canceled)
		expect(context.Background(), hasty, read, redislua.ErrUnavailable)
	})
}

func TestADeadlineOutranksTheTimeout(t *testing.T) {
	t.Parallel()
	one := redislua.NewScript("one", "return 1")
	redistest.Each(t, func(t *testing.T, env *redistest.Env) {
		link := env.Link()
		r := env.Runner(redistest.Via(link), timeout(time.Second))
		ctx, cancel := context.WithTimeout(t.Context(), math.MaxInt64)
		defer cancel()
		if _, err := r.Run(ctx, one, nil); err != nil {
			t.Fatal(err)
		}
		link.Delay(1200 * time.Millisecond)
		defer link.Heal()
		if _, err := r.Run(ctx, one, nil); err != nil {
			t.Fatal(err)
		}
	})
}

// gated holds a driver's batches back until it is opened.
type gated struct {
	redislua.Driver
	waiting atomic.Int32
	open    chan struct{}
}

func (g *gated) Send(ctx context.Context, addr string, commands []wire.Command) {
	g.waiting.Add(1)
	<-g.open
	g.Driver.Send(ctx, addr, commands)
}

func TestQueuedCallsAreBoundedAndNotSentOnceTheirCallersLeave(t *testing.T) {
	redistest.EachOn(t, testserver.Spec{}, func(t *testing.T, env *redistest.Env) {
		gate := &gated{Driver: env.Driver(), open: make(chan struct{})}
		r, err := redislua.New(gate, redislua.Options{Timeout: time.Minute})
		if err != nil {
			t.Fatal(err)
		}
		defer r.Close()

		// Occupy every worker, so that what follows has to queue.
		var callers sync.WaitGroup
		redistest.Eventually(t, time.Minute, "all workers to be busy", func() bool {
			callers.Go(func() { mustIncr(t, r, "busy") })
			return gate.waiting.Load() == 8
		})
		ctx, leave := context.WithCancel(t.Context())
		var leavers sync.WaitGroup
		for range 33 {
			calls := make([]redislua.Call, 2000)
			for i := range calls {
				calls[i] = redislua.Call{Script: incr, Keys: []string{"left"}, Args: []string{"1"}}
			}
			leavers.Go(func() {
				for _, result := range r.RunMany(ctx, calls) {
					if result.Err == nil || errors.Is(result.Err, redislua.ErrOutcomeUnknown) {
						t.Errorf("a call that was never sent gave %v", result.Err)
						return
					}
				}
			})
		}
		redistest.Eventually(t, time.Minute, "the queue to overflow", func() bool {
			brief, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
			defer cancel()
			_, err := r.Run(brief, incr, []string{"left"}, "1")
			return errors.Is(err, redislua.ErrUnavailable)
		})
		leave()
		leavers.Wait()
		close(gate.open)
		callers.Wait()
		redistest.Eventually(t, time.Minute, "the queue to drain", func() bool {
			_, err := r.Run(t.Context(), incr, []string{"busy"}, "1")
			return err == nil
		})
		if n := mustIncr(t, r, "left"); n != 1 {
			t.Fatalf("%d abandoned calls were sent", n-1)
		}
	})
}

// swallowing is a driver whose batches hang, as on connections that died silently, while it has an appetite.
type swallowing struct {
	redislua.Driver
	appetite atomic.Int32
	end      <-chan struct{}
}

func (s *swallowing) Send(ctx context.Context, addr string, commands []wire.Command) {
	if s.appetite.Add(-1) < 0 {
		s.Driver.Send(ctx, addr, commands)
		return
	}
	select {
	case <-ctx.Done():
	case <-s.end:
	}
	wire.Fail(commands, errors.New("swallowed"))
}

func TestBatchesThatHangForLongDeadlinesDoNotBlockLaterCalls(t *testing.T) {
	t.Parallel()
	redistest.EachOn(t, testserver.Spec{}, func(t *testing.T, env *redistest.Env) {
		d := &swallowing{Driver: env.Driver(), end: t.Context().Done()}
		r := must(redislua.New(d, redislua.Options{Timeout: 200 * time.Millisecond, Logger: slog.New(slog.DiscardHandler)}))
		t.Cleanup(func() { _ = r.Close() })
		d.appetite.Store(12)
		redistest.Eventually(t, time.Minute, "a call to get through", func() bool {
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			defer time.AfterFunc(100*time.Millisecond, cancel).Stop()
			_, err := r.Run(ctx, incr, []string{env.Prefix}, "1")
			return err == nil
		})
	})
}

func TestAFrozenShardFailsOnlyItsOwnCallsOfALongRunMany(t *testing.T) {
	t.Parallel()
	redistest.EachOn(t, testserver.Spec{Topology: testserver.Cluster}, func(t *testing.T, env *redistest.Env) {
		t.Parallel()
		r, calls := env.Runner(), make([]redislua.Call, 3000)
		for i := range calls {
			calls[i] = redislua.Call{Script: incr, Keys: []string{"{a}", "{b}"}[i%2:][:1], Args: []string{"1"}}
		}
		r.RunMany(t.Context(), calls[:2])
		frozen := must(env.Deployment.PrimaryOf(t.Context(), "{a}"))
		if err := frozen.Freeze(); err != nil {
			t.Fatal(err)
		}
		defer func() { _ = frozen.Thaw() }()
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		for i, result := range r.RunMany(ctx, calls) {
			if healthy := i%2 == 1; healthy != (result.Err == nil) {
				t.Fatalf("call %d gave %v", i, result.Err)
			}
		}
	})
}

func TestARefusedConnectionIsUnavailableAndNotUnknown(t *testing.T) {
	redistest.EachOn(t, testserver.Spec{}, func(t *testing.T, env *redistest.Env) {
		link := env.Link()
		r := env.Runner(redistest.Via(link), timeout(2*time.Second))
		link.Refuse()
		if _, err := r.Run(t.Context(), incr, []string{env.Prefix}, "1"); !errors.Is(err, redislua.ErrUnavailable) {
			t.Fatalf("got %v", err)
		}
		link.Heal()
		redistest.Eventually(t, 20*time.Second, "service to resume", func() bool {
			_, err := r.Run(t.Context(), incr, []string{env.Prefix}, "1")
			return err == nil
		})
	})
}

func TestCloseEndsTheRunnerAndLeavesTheClientOpen(t *testing.T) {
	redistest.Each(t, func(t *testing.T, env *redistest.Env) {
		d := env.Driver()
		for want := int64(1); want <= 2; want++ {
			r, err := redislua.New(d, redislua.Options{Timeout: time.Minute})
			if err != nil {
				t.Fatal(err)
			}
			if n := mustIncr(t, r, env.Prefix); n != want {
				t.Fatalf("counted %d", n)
			}
			if err := errors.Join(r.Close(), r.Close()); err != nil {
				t.Fatal(err)
			}
			if _, err := r.Run(t.Context(), incr, []string{env.Prefix}, "1"); !errors.Is(err, redislua.ErrClosed) {
				t.Fatalf("got %v", err)
			}
		}
	})
}

func TestNewNamesWhatIsWrong(t *testing.T) {
	client := redis.NewClient(&redis.Options{Addr: "unused.sock", Network: "unix"})
	defer client.Close()
	ring := redis.NewRing(&redis.RingOptions{})
	defer ring.Close()
	good := goredisdriver.New(client)
	for _, c := range []struct {
		driver  redislua.Driver
		options redislua.Options
		want    string
	}{
		{nil, redislua.Options{}, "Driver"},
		{goredisdriver.New(nil), redislua.Options{}, "client is nil"},
		{goredisdriver.New((*redis.Client)(nil)), redislua.Options{}, "client is nil"},
		{rueidisdriver.New(nil), redislua.Options{}, "client is nil"},
		{goredisdriver.New(ring), redislua.Options{}, "two holders"},
		{good, redislua.Options{Prefix: "a:@c"}, "Options.Prefix"},
		{good, redislua.Options{Prefix: "a{}"}, "Options.Prefix"},
		{good, redislua.Options{Timeout: -1}, "Options.Timeout"},
		{good, redislua.Options{Timeout: 5}, "Options.Timeout"},
		{good, redislua.Options{Replicas: -1}, "Options.Replicas"},
		{good, redislua.Options{Replicas: 1, NoReplicaWait: true}, "Options.NoReplicaWait"},
	} {
		if _, err := redislua.New(c.driver, c.options); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v; want an error about %s", err, c.want)
		}
	}
}

func TestReplyConvertsOrSaysWhatItIs(t *testing.T) {
	redistest.Each(t, func(t *testing.T, env *redistest.Env) {
		reply, err := env.Runner().Run(t.Context(), redislua.NewScript("pairs", `return {'n', '12', 'f', '0.5', 3, false}`), nil)
		if err != nil {
			t.Fatal(err)
		}
		pairs, _ := reply.Map()
		n, _ := pairs["n"].Int()
		f, _ := pairs["f"].Float()
		if n != 12 || f != 0.5 || !pairs["3"].IsNil() {
			t.Errorf("got %v", pairs)
		}
		_, notInt := pairs["f"].Int()
		_, notText := reply.Text()
		_, notArray := pairs["3"].Array()
		if got := fmt.Sprint(errors.Join(notInt, notText, notArray)); strings.Count(got, "redislua: the reply is") != 3 {
			t.Errorf("got %s", got)
		}
	})
}
