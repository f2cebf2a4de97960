package getorlock_test

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/event"
	"github.com/redislua/redislua/getorlock"
	"github.com/redislua/redislua/internal/faultnet"
)

func TestAFailingLoaderRunsAtMostThreeTimesForFourHundredCallers(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		fleet, links := make([]*cache, 8), make([]*faultnet.Link, 8)
		var loading [8]atomic.Bool
		for i := range fleet {
			fleet[i], links[i] = w.linked(config{Load: func(ctx context.Context, key string) (string, error) {
				loading[i].Store(true)
				defer loading[i].Store(false)
				return w.load(ctx, key)
			}}, longLeases...)
		}
		w.failing.Store(true)
		undisturbed(t, func() error {
			must(t, fleet[0].Invalidate(w.ctx, "k"))
			w.loads.Store(0)
			held := w.holdLoad()
			calls := w.crowd(50, fleet...)
			for i, link := range links {
				link.ResetCounts()
				until(t, "the process to load or poll", func() bool {
					// After a long stall, its callers may have stopped waiting.
					return w.loads.Load() > 1 || loading[i].Load() || link.Count(w.entry("k")+" "+longLease+" ") > 0
				})
			}
			held.open()
			for _, c := range calls {
				if _, err := c.wait(); !errors.Is(err, errDatabase) {
					is(t, err, getorlock.ErrLoadFailed)
				}
			}
			return w.loadsAtMost(3)
		})
		w.failing.Store(false)
		w.gets(fleet[0], "k", "old")
	})
}

func TestOneBrokenProcessDoesNotFailTheOthersCallers(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		held := newGate(t)
		broken := w.process(config{Load: func(ctx context.Context, _ string) (string, error) {
			held.pass(ctx)
			return "", errDatabase
		}})
		healthy, link := w.linked(config{})
		retries := w.start(func() (value string, err error) {
			for value == "" && w.ctx.Err() == nil {
				value, err = broken.Get(w.ctx, "k")
			}
			return value, err
		})
		held.reached()
		callers := w.crowd(10, healthy)
		w.awaited()
		link.Delay(50 * time.Millisecond) // the broken process is always the first to ask again
		held.open()
		for _, c := range append(callers, retries) {
			c.gives("old")
		}
	})
}

func TestALoaderThatPanicsOrExitsFreesItsLeaseAndItsCallers(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		for want, end := range map[string]func(){"boom": func() { panic("boom") }, "Goexit": runtime.Goexit} {
			held := newGate(t)
			c := w.process(config{MaxLoads: 1, Load: func(ctx context.Context, _ string) (string, error) {
				held.pass(ctx)
				end()
				return "", nil
			}})
			callers := w.crowd(10, c)
			held.open()
			for _, caller := range append(callers, w.goGet(c, "needs the slot")) {
				_, err := caller.wait()
				p, ok := errors.AsType[*getorlock.PanicError](err)
				if !ok || !strings.Contains(p.Value, want) || !strings.Contains(p.Stack, "loader_test.go") {
					t.Fatalf("the error is %v, want the panic and its stack", err)
				}
			}
			w.leaseIsFree()
		}
	})
}

func (w *world) leaseIsFree() {
	w.t.Helper()
	const lease = 16
	if s := w.stored("k"); s != "" && s[lease] != '-' && s[lease] != 'F' {
		w.t.Fatalf("the lease is still %c", s[lease])
	}
}

func TestAHungLoaderTimesOutAndItsResultIsDiscarded(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		held := newGate(t)
		c := w.process(config{LoadTimeout: 50 * time.Millisecond, MaxLoads: 1, Load: func(context.Context, string) (string, error) {
			held.pass(w.ctx)
			return "too late", nil
		}})
		w.getFails(c, "k", context.DeadlineExceeded)
		w.leaseIsFree()
		w.getFails(c, "other", getorlock.ErrOverloaded) // it still counts against MaxLoads
		held.open()
		w.gets(w.process(config{}), "k", "old")
	})
}

func TestCloseEndsALoadAndFreesItsLease(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		runner := w.Runner()
		c := w.cacheOn(runner, config{})
		_, get := w.heldGet(c)
		must(t, runner.Close())
		get.fails(redislua.ErrClosed)
		w.leaseIsFree()
		w.getFails(c, "k", redislua.ErrClosed)
		is(t, c.Invalidate(w.ctx, "k"), redislua.ErrClosed)
	})
}

func TestAValueThatCannotBeStoredIsStillReturned(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		events, hook := newTally()
		c, link := w.linked(config{}, hook)
		held, get := w.heldGet(c)
		link.Refuse()
		held.open()
		get.gives("old")
		equal(t, "the reports", events.of(event.StoreFailed), 1)
	})
}

func TestALoaderMayWaitForAKeyThatIsQueuedForItsSlot(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		held := newGate(t)
		var c *cache
		c = w.process(config{MaxLoads: 1, LoadTimeout: time.Hour, Load: func(ctx context.Context, key string) (string, error) {
			if key == "child" {
				held.pass(ctx)
				return c.Get(ctx, "k")
			}
			return w.load(ctx, key)
		}})
		child := w.goGet(c, "child")
		held.reached()
		parent := w.goGet(c, "k")
		until(t, "the parent's lease", func() bool { return w.stored("k") != "" })
		held.open()
		child.gives("old")
		parent.gives("old")
		w.getFails(c, "needs the slot", getorlock.ErrNotFound)
	})
}

func TestALoadMayReportNotFoundInABatchError(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		c := w.process(config{Load: func(_ context.Context, key string) (string, error) {
			return "", &getorlock.BatchError[string]{Failed: map[string]error{key: getorlock.ErrNotFound}}
		}})
		w.getFails(c, "k", getorlock.ErrNotFound)
		equal(t, "the loads", c.Stats().Loads, 1)
	})
}

func TestALoaderThatAsksForItsOwnKeyFailsAtOnce(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		var c *cache
		c = w.process(config{LoadTimeout: time.Hour, Load: func(ctx context.Context, key string) (string, error) {
			return c.Get(ctx, map[string]string{"a": "b", "b": "a"}[key])
		}})
		_, err := c.Get(w.ctx, "a")
		mentions(t, err, "wait for itself")
	})
}
