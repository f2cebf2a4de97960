package faultnet_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/redislua/redislua/internal/faultnet"
	"github.com/redislua/redislua/internal/testserver"
)

// silence is how long a test listens for something that must not come.
const silence = 100 * time.Millisecond

func TestMain(m *testing.M) { goleak.VerifyTestMain(thenShutdown{m}) }

type thenShutdown struct{ *testing.M }

func (m thenShutdown) Run() int {
	defer testserver.Shutdown()
	return m.M.Run()
}

type fixture struct {
	*faultnet.Link
	client *redis.Client // through the link, and without retries
	direct *redis.Client
}

// each runs fn on RESP2 in the clear, and on RESP3 over TLS.
func each(t *testing.T, fn func(*testing.T, fixture)) {
	for _, protocol := range []int{2, 3} {
		t.Run(fmt.Sprint("RESP", protocol), func(t *testing.T) {
			d, err := testserver.Start(t.Context(), testserver.Spec{TLS: protocol == 3})
			check(t, err)
			defer d.Stop()
			f := fixture{Link: faultnet.New(d.TLSConfig), direct: d.Nodes()[0].Client()}
			defer f.Close()
			f.client = redis.NewClient(&redis.Options{
				Addr: d.Addrs()[0], Dialer: f.Dial, Protocol: protocol,
				MaxRetries: -1, DialerRetries: 1, ContextTimeoutEnabled: true,
			})
			defer func() { _ = errors.Join(f.client.Close(), f.direct.Close()) }()
			check(t, f.client.Ping(t.Context()).Err())
			fn(t, f)
		})
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (f fixture) wantCounter(t *testing.T, want string) {
	t.Helper()
	if got := f.direct.Get(t.Context(), "n").Val(); got != want {
		t.Fatalf("the counter is %q, want %q", got, want)
	}
}

func TestDropReplyLosesOneReplyAfterTheRequestRan(t *testing.T) {
	each(t, func(t *testing.T, f fixture) {
		ctx := t.Context()
		script := redis.NewScript(`return redis.call('INCR', KEYS[1])`)
		drop := f.DropReply("EvAl")
		if err := script.EvalSha(ctx, f.client, []string{"n"}).Err(); !errors.Is(err, redis.ErrNoScript) || drop.Fired() {
			t.Fatalf("NOSCRIPT did not pass: %v", err)
		}
		if err := script.Eval(ctx, f.client, []string{"n"}).Err(); err == nil || !drop.Fired() {
			t.Fatalf("the reply was not lost: %v", err)
		}
		f.wantCounter(t, "1")
		check(t, script.Eval(ctx, f.client, []string{"n"}).Err())
	})
}

func TestDropRepliesLosesSomeAndRunsAll(t *testing.T) {
	each(t, func(t *testing.T, f fixture) {
		f.DropReplies(0.2, 1)
		failures := 0
		for range 50 {
			if f.client.Incr(t.Context(), "n").Err() != nil {
				failures++
			}
		}
		if failures == 0 || failures == 50 {
			t.Fatalf("%d of 50 calls failed", failures)
		}
		f.wantCounter(t, fmt.Sprint(f.Count("incr n")))
	})
}

func TestHeldRequestRunsAtRelease(t *testing.T) {
	each(t, func(t *testing.T, f fixture) {
		f.HoldRequest("incr")()
		release := f.HoldRequest("incr")
		if f.client.Incr(t.Context(), "n").Err() == nil || f.Held() != 1 {
			t.Fatal("the request was not held")
		}
		f.Cut()
		f.wantCounter(t, "")
		check(t, f.client.Set(t.Context(), "n", 10, 0).Err())
		release()
		f.wantCounter(t, "11")
	})
}

func TestBlackHoleSilencesOldAndNewConnections(t *testing.T) {
	each(t, func(t *testing.T, f fixture) {
		f.BlackHole()
		for range 2 {
			ctx, cancel := context.WithTimeout(t.Context(), silence)
			err := f.client.Incr(ctx, "n").Err()
			cancel()
			if !errors.Is(err, os.ErrDeadlineExceeded) && !errors.Is(err, context.DeadlineExceeded) {
				t.Fatalf("got %v, want a timeout", err)
			}
		}
		f.Heal()
		check(t, f.client.Incr(t.Context(), "n").Err())
		f.wantCounter(t, "1")
	})
}

func TestRefuseLastsUntilHeal(t *testing.T) {
	each(t, func(t *testing.T, f fixture) {
		f.Refuse()
		if err := f.client.Ping(t.Context()).Err(); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Fatalf("got %v, want a refusal", err)
		}
		f.Heal()
		check(t, f.client.Ping(t.Context()).Err())
	})
}

func TestPipelineIsOneDelayedRoundTrip(t *testing.T) {
	each(t, func(t *testing.T, f fixture) {
		ctx := t.Context()
		// go-redis opens a further connection for pipelines.
		_, err := f.client.Pipelined(ctx, func(p redis.Pipeliner) error { return p.Ping(ctx).Err() })
		check(t, err)
		f.Delay(silence)
		f.ResetCounts()
		began, pipeline := time.Now(), f.client.Pipeline()
		for range 100 {
			pipeline.Incr(ctx, "n")
		}
		_, err = pipeline.Exec(ctx)
		check(t, err)
		if took := time.Since(began); took < silence || took > 50*silence {
			t.Errorf("took %v with a delay of %v", took, silence)
		}
		if f.Writes() != 1 || f.Count("INCR") != 100 {
			t.Errorf("%d writes of %d INCRs, want 1 of 100", f.Writes(), f.Count("INCR"))
		}
	})
}

func TestSubscriptionFaultsSpareEverythingElse(t *testing.T) {
	each(t, func(t *testing.T, f fixture) {
		ctx := t.Context()
		f.DropMessages(true)
		sub := f.client.Subscribe(ctx, "c")
		defer func() { _ = sub.Close() }()
		next := func(want string) {
			t.Helper()
			if got, err := sub.Receive(ctx); err != nil || fmt.Sprint(got) != want {
				t.Fatalf("received %v, %v; want %s", got, err, want)
			}
		}
		next("subscribe: c")
		check(t, f.direct.Publish(ctx, "c", "lost").Err())
		check(t, sub.Ping(ctx, "alive"))
		next("Pong<alive>")
		f.DropMessages(false)
		check(t, f.direct.Publish(ctx, "c", "heard").Err())
		next("Message<c: heard>")

		before := f.client.ClientID(ctx).Val()
		f.CutSubscriptions()
		if _, err := sub.Receive(ctx); err == nil {
			t.Error("the subscription survived")
		}
		if after := f.client.ClientID(ctx).Val(); after != before {
			t.Error("an ordinary connection was cut")
		}
	})
}

func TestDialWantsAnIPAddress(t *testing.T) {
	link := faultnet.New(nil)
	defer link.Close()
	if _, err := link.Dial(t.Context(), "tcp", "not an address"); err == nil {
		t.Fatal("Dial accepted it")
	}
}
