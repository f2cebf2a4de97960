package getorlock_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/event"
	"github.com/redislua/redislua/getorlock"
	"github.com/redislua/redislua/internal/redistest"
)

func TestWithoutRedisCallersShareLoadsAndServiceResumes(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		c, link := w.cutOff(config{})
		held, first := w.heldGet(c)
		callers := w.crowd(50, c)
		second := w.holdLoad()
		held.open()
		second.reached()
		time.Sleep(50 * time.Millisecond)
		second.open()
		for _, caller := range append(callers, first) {
			caller.gives("old")
		}
		between(t, "the loads", w.loads.Load(), 2, 25)
		equal(t, "the bypasses", c.Stats().Bypasses, 51)
		link.Heal()
		until(t, "a hit", func() bool { return w.lookup(c, "k").Source == getorlock.FromRedis })
	})
}

func TestLoadsBeyondTheCapQueueAndBeyondTheQueueAreRefused(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		limits := config{MaxLoads: 2, MaxQueue: 3, LoadTimeout: time.Hour}
		cut, _ := w.cutOff(limits)
		for _, c := range []*cache{cut, w.process(limits)} {
			w.loads.Store(0)
			gates := []*gate{w.holdLoad(), w.holdLoad()}
			var calls []*call
			for _, key := range w.insert(10) {
				calls = append(calls, w.goGet(c, key))
			}
			until(t, "the refusals", func() bool { return c.Stats().Overloads == 5 && w.loads.Load() == 2 })
			gates[0].open()
			gates[1].open()
			for _, call := range calls {
				if _, err := call.wait(); err != nil {
					is(t, err, getorlock.ErrOverloaded)
				}
			}
			w.loaded(5)
		}
	})
}

func TestLoadsKeepToTheRate(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		c, _ := w.cutOff(config{Load: w.load, LoadsPerSecond: 20})
		start := time.Now()
		rows, err := c.GetMany(w.ctx, w.insert(8))
		must(t, err)
		equal(t, "the number of rows", len(rows), 8)
		between(t, "the time", time.Since(start), 299*time.Millisecond, patience) // two come at once
	})
}

func TestCallersWhoHaveLeftDoNotUseUpTheRate(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		c := w.process(config{LoadsPerSecond: 2, MaxLoads: 1, LoadTimeout: time.Hour})
		held, first := w.heldGet(c)
		ctx, cancel := context.WithCancel(w.ctx)
		var leavers []*call
		for _, key := range w.insert(200) { // more than the rate allows within patience
			leavers = append(leavers, w.start(func() (string, error) { return c.Get(ctx, key) }))
		}
		until(t, "their leases", func() bool { return len(w.Keys()) > 200 })
		cancel()
		for _, leaver := range leavers {
			leaver.fails(context.Canceled)
		}
		held.open()
		first.gives("old")
		w.getFails(c, "wanted", getorlock.ErrNotFound)
		w.loaded(2)
	})
}

func TestFailFastAndFallbackSpareTheDatabase(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		failing, _ := w.cutOff(config{FailFast: true})
		w.getFails(failing, "k", redislua.ErrUnavailable)
		falling, _ := w.cutOff(config{FailFast: true, Fallback: func(_ context.Context, key string, cause error) (string, error) {
			return fmt.Sprint(key, errors.Is(cause, redislua.ErrUnavailable)), nil
		}})
		equal(t, "the result", w.lookup(falling, "k"), getorlock.Result[string]{Value: "ktrue", Source: getorlock.FromFallback})
		w.loaded(0)
	})
}

func TestAFailingDatabaseOpensItsBreakerWhileStaleValuesAndFallbacksServe(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		events, hook := newTally()
		c := w.process(config{TTL: time.Hour, StaleIfError: time.Hour, Fallback: func(context.Context, string, error) (string, error) {
			return "fallback", nil
		}}, hook)
		w.gets(c, "k", "old")
		w.age(time.Hour)
		w.failing.Store(true)
		for range 30 {
			w.getFails(c, "row0", errDatabase)
		}
		equal(t, "the openings for one bad row", events.of(event.LoaderBreakerOpened), 0)
		for _, key := range w.insert(20) {
			w.getFails(c, key, errDatabase)
		}
		equal(t, "the openings", events.of(event.LoaderBreakerOpened), 1)
		w.gets(c, "k", "old")
		until(t, "the fallback", func() bool { value, _ := c.Get(w.ctx, "row1"); return value == "fallback" })
		w.failing.Store(false)
		until(t, "loads to resume", func() bool { return w.lookup(c, "row1").Value == "row1" })
		equal(t, "the closings", events.of(event.LoaderBreakerClosed), 1)
	})
}

func TestAWriteThatMissedRedisIsOwedUntilItGetsThere(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		other := w.process(config{})
		c, link := w.linked(config{Local: getorlock.LocalConfig{Size: 10, ServeInOutage: time.Hour}})
		for _, write := range []func() error{
			func() error { return c.Invalidate(w.ctx, "k") },
			func() error { return c.Set(w.ctx, "k", "old") },
		} {
			must(t, c.Set(w.ctx, "k", "older"))
			w.keptLocally(c, "k")
			link.Refuse()
			err := write()
			is(t, err, getorlock.ErrOwed)
			is(t, err, redislua.ErrUnavailable)
			equal(t, "the debts", c.Stats().Owed, 1)
			w.gets(c, "k", "old")
			link.Heal()
			w.gets(c, "k", "old")
			until(t, "the repayment", func() bool { return c.Stats().Owed == 0 })
			w.gets(other, "k", "old")
			until(t, "any hold-off to end", func() bool { return w.lookup(other, "k").Source == getorlock.FromRedis })
		}
	})
}

// endedContext makes a write fail at once.
func (w *world) endedContext() context.Context {
	ctx, cancel := context.WithCancel(w.ctx)
	cancel()
	return ctx
}

func TestAnOwedKeyIsNotServedFromRedis(t *testing.T) {
	eachAlone(t, func(t *testing.T, w *world) {
		w.OnPrimaries("ACL", "SETUSER", "reader", "on", ">secret", "~*", "&*", "+@all", "-@scripting")
		must(t, w.process(config{}).Set(w.ctx, "k", "older"))
		c := w.process(config{}, redistest.User("reader", "secret"))
		is(t, c.Invalidate(w.ctx, "k"), getorlock.ErrOwed)
		w.gets(c, "k", "old")
		rows, err := c.GetMany(w.ctx, []string{"k"})
		must(t, err)
		equal(t, "the row", rows["k"], "old")
	})
}

// tooMuchToOwe returns over 32 MiB of keys. Their hash tags spare a Cluster's
// client from hashing all of that, which takes seconds under the race detector.
func tooMuchToOwe() []string {
	keys, padding := make([]string, 2100), strings.Repeat("0", 16378)
	for i := range keys {
		keys[i] = fmt.Sprintf("{%04d}%s", i, padding)
	}
	return keys
}

func TestWhenTooMuchIsOwedTheWholeCacheIsInvalidated(t *testing.T) {
	eachAlone(t, func(t *testing.T, w *world) {
		c, other := w.process(config{}), w.process(config{Name: "rows*"})
		must(t, c.Set(w.ctx, "k", "older"))
		must(t, other.Set(w.ctx, "k", "kept"))
		is(t, c.Invalidate(w.endedContext(), tooMuchToOwe()...), getorlock.ErrOwed)
		w.gets(c, "k", "old")
		until(t, "the repayment", func() bool { return c.Stats().Owed == 0 })
		w.gets(c, "k", "old")
		w.gets(other, "k", "kept")
	})
}

func TestCloseRepaysWhatItCanAndReportsTheRest(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		healthy := w.Runner()
		c := w.cacheOn(healthy, config{})
		w.gets(c, "k", "old")
		is(t, c.Invalidate(w.endedContext(), "k"), getorlock.ErrOwed)
		must(t, healthy.Close())
		equal(t, "the entry", w.stored("k"), "")

		link := w.Link()
		cut := w.Runner(redistest.Via(link), redistest.With(func(o *redislua.Options) { o.Timeout = 200 * time.Millisecond }))
		link.Refuse()
		is(t, w.cacheOn(cut, config{}).Invalidate(w.ctx, "b", "a"), getorlock.ErrOwed)
		err := cut.Close()
		is(t, err, getorlock.ErrOwed)
		owed, _ := errors.AsType[*getorlock.OwedError](err)
		equal(t, "what is owed", fmt.Sprint(owed.Cache, owed.Keys, owed.All), "rows[a b] false")
	})
}
