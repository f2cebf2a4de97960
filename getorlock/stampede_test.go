package getorlock_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/redislua/redislua/getorlock"
)

func (w *world) fleet(n int) []*cache {
	caches := make([]*cache, n)
	for i := range caches {
		caches[i] = w.process(config{})
	}
	return caches
}

func TestFourHundredCallersOnEightClientsCauseOneLoad(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		fleet := w.fleet(8)
		undisturbed(t, func() error {
			must(t, fleet[0].Invalidate(w.ctx, "k"))
			w.loads.Store(0)
			held := w.holdLoad()
			calls := w.crowd(50, fleet...)
			held.open()
			for _, c := range calls {
				c.gives("old")
			}
			return w.loadsAtMost(1)
		})
	})
}

func (w *world) loadsAtMost(limit int64) error {
	if loads := w.loads.Load(); loads > limit {
		return fmt.Errorf("%d loads, want at most %d", loads, limit)
	}
	return nil
}

func TestALeaseIsRenewedWhileTheLoaderRuns(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		a, b := w.cacheOn(w.Runner(), config{}), w.process(config{})
		undisturbed(t, func() error {
			must(t, a.Invalidate(w.ctx, "k"))
			w.loads.Store(0)
			held, first := w.heldGet(a)
			second := w.goGet(b, "k")
			time.Sleep(2500 * time.Millisecond) // longer than a lease
			held.open()
			first.gives("old")
			second.gives("old")
			return w.loadsAtMost(1)
		})
	})
}

func TestADeadProcessesLoadIsTakenOverWithinThreeSeconds(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		heir := w.process(config{})
		undisturbed(t, func() error {
			must(t, heir.Invalidate(w.ctx, "k"))
			doomed, link := w.linked(config{})
			held, _ := w.heldGet(doomed)
			defer held.open()
			link.Refuse()
			died := time.Now()
			w.gets(heir, "k", "old")
			took := time.Since(died)
			if t.Logf("taken over after %v", took); took > 3*time.Second {
				return fmt.Errorf("taken over after %v", took)
			}
			return nil
		})
	})
}

func TestAWaiterIsWokenByAMessage(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		loader, waiter := w.process(config{}), w.process(config{})
		// A waiter that has just asked does not poll again for 100 ms.
		until(t, "a wake-up that came before the next poll", func() bool {
			must(t, loader.Invalidate(w.ctx, "k"))
			held, first := w.heldGet(loader)
			subscribed := w.subscribers(w.Prefix+":@wake") > 0
			start := time.Now()
			second := w.goGet(waiter, "k")
			w.awaited()
			time.Sleep(10 * time.Millisecond)
			held.open()
			second.gives("old")
			took := time.Since(start)
			first.gives("old")
			return subscribed && took < 100*time.Millisecond
		})
	})
}

func (w *world) subscribers(channel string) (n int64) {
	for _, node := range w.Deployment.Nodes() {
		client := node.Client()
		n += client.PubSubNumSub(w.ctx, channel).Val()[channel]
		must(w.t, client.Close())
	}
	return n
}

func TestAWaiterWhoseMessagesAreLostPolls(t *testing.T) {
	each(t, func(_ *testing.T, w *world) {
		waiter, link := w.linked(config{})
		link.DropMessages(true)
		held, first := w.heldGet(w.process(config{}))
		asked := link.Count(w.entry("k"))
		second := w.goGet(waiter, "k")
		until(w.t, "polls", func() bool { return link.Count(w.entry("k")) > asked+4 })
		held.open()
		first.gives("old")
		second.gives("old")
		equal(w.t, "the waiter's loads", waiter.Stats().Loads, 0)
	})
}

func TestMaxWaitBoundsTheWaitForAnotherProcess(t *testing.T) {
	each(t, func(_ *testing.T, w *world) {
		impatient := w.process(config{MaxWait: 30 * time.Millisecond})
		held, first := w.heldGet(w.process(config{}))
		w.getFails(impatient, "k", getorlock.ErrBusy)
		held.open()
		first.gives("old")
	})
}

func TestACancelledCallerAffectsOnlyItself(t *testing.T) {
	type tenant struct{}
	each(t, func(t *testing.T, w *world) {
		c := w.process(config{Load: func(ctx context.Context, key string) (string, error) {
			value, err := w.load(ctx, key)
			return fmt.Sprint(value, ctx.Value(tenant{})), err
		}})
		ctx, cancel := context.WithCancel(context.WithValue(w.ctx, tenant{}, " for acme"))
		held := w.holdLoad()
		first := w.start(func() (string, error) { return c.Get(ctx, "k") })
		held.reached()
		others := w.crowd(20, c)
		cancel()
		first.fails(context.Canceled)
		held.open()
		for _, other := range others {
			other.gives("old for acme")
		}
		equal(t, "the failed loads", c.Stats().LoadErrors, 0)
	})
}

func TestAHitIsOneGetAndAMissAfterManyMissesNeedsNone(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		c, link := w.linked(config{})
		keys := w.insert(100)
		for _, key := range keys {
			w.gets(c, key, key)
		}
		equal(t, "the GETs of the last miss", link.Count("get "+w.entry("row99")), 0)
		w.gets(c, "row0", "row0")
		link.ResetCounts()
		w.gets(c, "row1", "row1")
		equal(t, "the GETs of a hit", link.Count("get "+w.entry("row1")), 1)
		equal(t, "the scripts of a hit", link.Count("eval"), 0)
		stats := c.Stats()
		equal(t, "Stats", stats, getorlock.Stats{RedisHits: 2, Misses: 100, Loads: 100, LoadTime: stats.LoadTime})
		between(t, "Stats.LoadTime", stats.LoadTime, 1, patience)
	})
}
