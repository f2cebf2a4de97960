package redislua_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/getorlock"
	"github.com/redislua/redislua/internal/redistest"
	"github.com/redislua/redislua/internal/wire"
	"github.com/redislua/redislua/lock"
)

// skewed moves the server's clock, as TIME and the scripts read it, away from this process's.
type skewed struct {
	redislua.Driver
	seconds int64
}

func (s skewed) Send(ctx context.Context, addr string, commands []wire.Command) {
	for _, c := range commands {
		switch c.Args[0] {
		case "EVALSHA":
			c.Args[1] = strings.Repeat("0", 40) // so that the source is sent
		case "EVAL":
			c.Args[1] = strings.ReplaceAll(c.Args[1], "time[1]", "(time[1] + "+strconv.FormatInt(s.seconds, 10)+")")
		}
	}
	s.Driver.Send(ctx, addr, commands)
	for _, c := range commands {
		if c.Args[0] == "TIME" && c.Err == nil {
			c.Reply.Items[0].Str = strconv.FormatInt(must(strconv.ParseInt(c.Reply.Items[0].Str, 10, 64))+s.seconds, 10)
		}
	}
}

func TestAClientClockAnHourOffChangesNothing(t *testing.T) {
	redistest.Each(t, func(t *testing.T, env *redistest.Env) {
		for _, seconds := range []int64{-3600, 3600} {
			ctx, name := t.Context(), strconv.FormatInt(seconds, 10)
			r := must(redislua.New(skewed{env.Driver(), seconds}, redislua.Options{Prefix: env.Prefix, Timeout: time.Minute}))
			defer r.Close()
			var loads atomic.Int64
			cache := must(getorlock.New(r, getorlock.Config[string, int64]{
				Name: name, TTL: 10 * time.Minute, StaleWhile: 10 * time.Minute,
				Load: func(context.Context, string) (int64, error) { return loads.Add(1), nil },
			}))
			if err := errors.Join(cache.Set(ctx, "fresh", -1), cache.Set(ctx, "stale", -2, getorlock.WithTTL(time.Millisecond))); err != nil {
				t.Fatal(err)
			}
			time.Sleep(2 * time.Millisecond)
			fresh, stale := must(cache.Lookup(ctx, "fresh")), must(cache.Lookup(ctx, "stale"))
			if fresh.Value != -1 || fresh.Stale || fresh.Age > time.Minute || stale.Value != -2 || !stale.Stale {
				t.Errorf("with the server %d s ahead: %+v, %+v", seconds, fresh, stale)
			}
			redistest.Eventually(t, time.Minute, "the refresh", func() bool { return must(cache.Get(ctx, "stale")) == 1 })

			locker := must(lock.New(r, lock.Config{TTL: time.Minute}))
			lease := must(locker.Acquire(ctx, name))
			_, rival := locker.TryAcquire(ctx, name)
			skew := time.Until(time.UnixMicro(int64(lease.Fence()))).Round(time.Hour)
			if err := lease.Release(ctx); err != nil || !errors.Is(rival, lock.ErrNotAcquired) || skew != time.Duration(seconds)*time.Second {
				t.Errorf("with the server %v ahead: %v, %v", skew, rival, err)
			}
		}
	})
}
