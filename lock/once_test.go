package lock_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/internal/redistest"
	"github.com/redislua/redislua/lock"
)

var errWork = errors.New("the work failed")

func succeed(context.Context) error { return nil }

func TestOnceRunsOnceAcrossProcesses(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		const callers = 30
		processes := []*process{start(t, env), start(t, env), start(t, env)}
		var runs atomic.Int64
		results := make(chan error, callers)
		for i := range callers {
			go func() {
				results <- processes[i%3].Once(t.Context(), name, time.Hour, func(context.Context) error {
					runs.Add(1)
					time.Sleep(100 * time.Millisecond)
					return nil
				})
			}()
		}
		succeeded := 0
		for range callers {
			if err := receive(t, results); err == nil {
				succeeded++
			} else {
				wantError(t, err, lock.ErrAlreadyDone)
			}
		}
		equal(t, "runs", runs.Load(), 1)
		equal(t, "callers told of success", succeeded, 1)

		late := start(t, env)
		wantError(t, late.Once(t.Context(), name, time.Hour, succeed), lock.ErrAlreadyDone)
		must(t, late.Once(t.Context(), "other", time.Hour, succeed))
		late.take(name) // ids are not lock names
	})
}

func TestOnceForgetsAfterItsPeriod(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		p := start(t, env)
		must(t, p.Once(t.Context(), name, 100*time.Millisecond, succeed))
		awaitNoKeys(t, env)
		must(t, p.Once(t.Context(), name, time.Hour, succeed))
	})
}

func TestOnceRunsAgainAfterAFailureOrAPanic(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		p := start(t, env)
		wantError(t, p.Once(t.Context(), name, time.Hour, func(context.Context) error { return errWork }), errWork)
		wantPanic(t, func() error {
			return p.Once(bounded(t), name, time.Hour, func(context.Context) error { panic(errWork) })
		})
		must(t, p.Once(bounded(t), name, time.Hour, succeed))
	})
}

func TestOnceRunsAgainIfItsSuccessNeverReachedRedis(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		dying := linked(t, env, 2*time.Second)
		err := dying.Once(t.Context(), name, time.Hour, func(context.Context) error {
			dying.link.Refuse()
			return nil
		})
		wantError(t, err, redislua.ErrUnavailable)
		must(t, start(t, env).Once(bounded(t), name, time.Hour, succeed))
	})
}

func TestOnceRemembersASuccessDespiteALostReplyOrLease(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		p := linked(t, env, longTTL)
		must(t, p.Once(t.Context(), "reply", time.Hour, func(context.Context) error {
			p.link.DropReply(":@o:reply")
			return nil
		}))
		wantError(t, p.Once(t.Context(), "lease", time.Hour, func(ctx context.Context) error {
			return env.Admin.Del(ctx, env.Prefix+":@o:lease").Err()
		}), lock.ErrLost)
		for _, id := range []string{"reply", "lease"} {
			wantError(t, p.Once(t.Context(), id, time.Hour, succeed), lock.ErrAlreadyDone)
		}
	})
}
