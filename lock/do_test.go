package lock_test

import (
	"context"
	"testing"
	"time"

	"github.com/redislua/redislua/internal/redistest"
	"github.com/redislua/redislua/lock"
)

func wantPanic(t *testing.T, fn func() error) {
	t.Helper()
	defer func() { equal(t, "the panic", recover(), any(errWork)) }()
	t.Errorf("returned %v", fn())
}

func TestDoReleasesHoweverTheFunctionEnds(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		p := start(t, env)
		do := func(end func() error) error {
			return p.Do(t.Context(), name, func(context.Context, *lock.Lease) error {
				p.refused(name)
				return end()
			}, lock.WaitAtMost(0))
		}
		must(t, do(func() error { return nil }))
		equal(t, "the error", do(func() error { return errWork }), errWork)
		wantPanic(t, func() error { return do(func() error { panic(errWork) }) })
		equal(t, "keys", len(env.Keys()), 0)
	})
}

func TestDoKeepsTheLockUntilACancelledFunctionReturns(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		p := start(t, env)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		err := p.Do(ctx, name, func(ctx context.Context, _ *lock.Lease) error {
			cancel()
			p.refused(name)
			return ctx.Err()
		})
		wantOnly(t, err, context.Canceled, lock.ErrLost)
		equal(t, "keys", len(env.Keys()), 0)
	})
}

func TestDoCancelsTheFunctionWhenTheLeaseIsLost(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		p := start(t, env)
		for _, ctx := range []context.Context{t.Context(), context.Background()} {
			err := p.Do(ctx, name, func(ctx context.Context, _ *lock.Lease) error {
				receive(t, ctx.Done())
				wantError(t, context.Cause(ctx), lock.ErrLost)
				return errWork
			}, lock.FixedLease(time.Second))
			wantError(t, err, lock.ErrLost, errWork)
		}
	})
}

func TestDoReportsALossThatOnlyItsReleaseFinds(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		wantError(t, start(t, env).Do(t.Context(), name, func(context.Context, *lock.Lease) error {
			wipe(t, env, name)
			return nil
		}), lock.ErrLost)
	})
}

func TestDoReturnsTheFunctionsResultIfOnlyTheReleaseFails(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		p := linked(t, env, longTTL)
		must(t, p.Do(t.Context(), name, func(context.Context, *lock.Lease) error {
			p.link.Refuse()
			return nil
		}))
		p.link.Heal()
		awaitNoKeys(t, env)
	})
}
