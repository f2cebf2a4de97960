package lock_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/redislua/redislua/internal/redistest"
	"github.com/redislua/redislua/lock"
)

func TestAnyBytesAreAName(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		p := start(t, env)
		names := []string{"", " ", "a", "A", "a\x00", "\xff\xfe", "a\r\nb", "{a}", "{}", "}{", "*", "#state", ":@o:a", strings.Repeat("x", 16<<10)}
		var leases []*lock.Lease
		for _, name := range names {
			leases = append(leases, p.take(name))
		}
		for i, name := range names {
			next := p.queue(name)
			release(t, leases[i])
			release(t, next.granted())
		}
		equal(t, "keys", len(env.Keys()), 0)
	})
}

func wantMention(t *testing.T, err error, word string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), word) {
		t.Errorf("got error %v, want one that mentions %q", err, word)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func TestInvalidInputIsAnErrorThatNamesIt(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		p, ctx, long := start(t, env), t.Context(), strings.Repeat("x", 16<<10+1)
		try := func(opts ...lock.Option) error { return errorOf(p.Acquire(ctx, name, opts...)) }
		for word, errs := range map[string][]error{
			"Runner":     {errorOf(lock.New(nil, lock.Config{}))},
			"Config.TTL": {errorOf(lock.New(p.runner, lock.Config{TTL: -1})), errorOf(lock.New(p.runner, lock.Config{TTL: 10}))},
			"Option":     {try(nil)},
			"FixedLease": {try(lock.FixedLease(0)), try(lock.FixedLease(1<<63 - 1))},
			"HoldAtMost": {try(lock.HoldAtMost(0)), try(lock.HoldAtMost(-time.Second))},
			"WaitAtMost": {try(lock.WaitAtMost(-1))},
			"Segments": {
				try(lock.Segments(0)), try(lock.Segments(4097)), try(lock.Segments(2, 2)), try(lock.Segments(2, -1)),
				try(lock.Segments(2), lock.Shared()),
			},
			"name":       {errorOf(p.Acquire(ctx, long)), errorOf(p.Inspect(ctx, long)), errorOf(p.AcquireAll(ctx, []string{"a", long}))},
			"AcquireAll": {errorOf(p.AcquireAll(ctx, nil)), errorOf(p.AcquireAll(ctx, make([]string, 10001)))},
			"function":   {p.Do(ctx, name, nil), p.Once(ctx, name, time.Hour, nil)},
			"remember":   {p.Once(ctx, name, 0, succeed)},
			"Shared":     {p.Once(ctx, name, time.Hour, succeed, lock.Shared())},
		} {
			for _, err := range errs {
				wantMention(t, err, word)
			}
		}
		equal(t, "keys", len(env.Keys()), 0)
	})
}

func TestAnEndedContextAcquiresNothing(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		wantError(t, errorOf(start(t, env).Acquire(ctx, name)), lock.ErrNotAcquired, context.Canceled)
		equal(t, "keys", len(env.Keys()), 0)
	})
}

func TestALockOfANewerVersionIsLeftAlone(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		const state = "\x02 of some later layout"
		p, key := start(t, env), keyOf(env, name)
		lease := p.take(name)
		must(t, env.Admin.HSet(t.Context(), key, "#state", state).Err())
		wantMention(t, errorOf(p.Acquire(bounded(t), name)), "newer version")
		wantMention(t, errorOf(p.Inspect(t.Context(), name)), "newer version")
		wantMention(t, lease.Release(t.Context()), "newer version")
		equal(t, "the stored state", env.Admin.HGet(t.Context(), key, "#state").Val(), state)
	})
}
