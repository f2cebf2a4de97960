package getorlock_test

import (
	"testing"
	"time"

	"github.com/redislua/redislua/getorlock"
)

// eachWrite runs fn with each way of changing "k" to "new" through a cache.
func eachWrite(t *testing.T, fn func(t *testing.T, w *world, write func(*cache))) {
	t.Parallel()
	for name, write := range map[string]func(*world, *cache) error{
		"Invalidate": func(w *world, c *cache) error { w.commit("k", "new"); return c.Invalidate(w.ctx, "k") },
		"Set":        func(w *world, c *cache) error { w.commit("k", "new"); return c.Set(w.ctx, "k", "new") },
		"Update":     func(w *world, c *cache) error { _, err := c.Update(w.ctx, "k", w.writes("new")); return err },
	} {
		t.Run(name, func(t *testing.T) {
			each(t, func(t *testing.T, w *world) {
				fn(t, w, func(c *cache) { must(t, write(w, c)) })
			})
		})
	}
}

func TestALateFillIsRefused(t *testing.T) {
	eachWrite(t, func(t *testing.T, w *world, write func(*cache)) {
		reader := w.process(config{})
		held, first := w.heldGet(reader)
		write(w.process(config{}))
		held.open()
		first.gives("old")
		w.gets(reader, "k", "new")
		equal(t, "the refused fills", reader.Stats().RefusedFills, 1)
	})
}

func TestAReaderAfterAWriteDoesNotWaitForTheRevokedLoad(t *testing.T) {
	eachWrite(t, func(_ *testing.T, w *world, write func(*cache)) {
		reader := w.process(config{})
		held, first := w.heldGet(reader)
		write(w.process(config{}))
		w.gets(reader, "k", "new")
		held.open()
		first.gives("old")
		w.gets(reader, "k", "new")
	})
}

func TestALateBatchFillIsRefusedForTheWrittenKeyOnly(t *testing.T) {
	eachWrite(t, func(t *testing.T, w *world, write func(*cache)) {
		reader, keys := w.process(config{}), append(w.insert(1), "k")
		held := w.holdLoad()
		batch := w.start(func() (string, error) { rows, err := reader.GetMany(w.ctx, keys); return rows["k"], err })
		held.reached()
		write(w.process(config{}))
		held.open()
		batch.gives("old")
		w.gets(reader, "k", "new")
		equal(t, "the other key's source", w.lookup(reader, "row0").Source, getorlock.FromRedis)
	})
}

func TestALateRefreshIsRefused(t *testing.T) {
	eachWrite(t, func(t *testing.T, w *world, write func(*cache)) {
		reader := w.process(config{TTL: time.Hour, StaleWhile: time.Hour})
		w.gets(reader, "k", "old")
		w.age(time.Hour)
		held, stale := w.heldGet(reader)
		stale.gives("old")
		write(w.process(config{}))
		held.open()
		until(t, "the refresh to be refused", func() bool { return reader.Stats().RefusedFills == 1 })
		w.gets(reader, "k", "new")
	})
}

func TestALateNotFoundIsRefused(t *testing.T) {
	eachWrite(t, func(_ *testing.T, w *world, write func(*cache)) {
		reader := w.process(config{})
		w.remove("k")
		held, first := w.heldGet(reader)
		write(w.process(config{}))
		held.open()
		first.fails(getorlock.ErrNotFound)
		w.gets(reader, "k", "new")
	})
}

func TestAWriteReplacesACachedNotFound(t *testing.T) {
	eachWrite(t, func(_ *testing.T, w *world, write func(*cache)) {
		c := w.process(config{})
		w.remove("k")
		w.getFails(c, "k", getorlock.ErrNotFound)
		write(c)
		w.gets(c, "k", "new")
	})
}

// During a hold-off a load has no lease, so nothing in Redis shows that it is out of date.
func TestACallerDoesNotShareALoadThatBeganBeforeItArrived(t *testing.T) {
	eachWrite(t, func(t *testing.T, w *world, write func(*cache)) {
		reader, writer := w.process(config{}), w.process(config{})
		must(t, writer.InvalidateFor(w.ctx, time.Hour, "k"))
		held, first := w.heldGet(reader)
		write(writer)
		later := w.crowd(10, reader)
		held.open()
		first.gives("old")
		for _, c := range later {
			c.gives("new")
		}
	})
}

func TestAHoldOffOutlivesItsCallerAndStoresNothing(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		writer, reader := w.Runner(), w.process(config{})
		must(t, w.cacheOn(writer, config{}).InvalidateFor(w.ctx, time.Hour, "k"))
		must(t, writer.Close())
		must(t, reader.Invalidate(w.ctx, "k"))
		must(t, reader.Set(w.ctx, "k", "old"))
		w.gets(reader, "k", "old") // from a lagging replica
		w.commit("k", "new")
		w.gets(reader, "k", "new")
		between(t, "the hold-off's TTL", w.ttl("k"), 50*time.Minute, time.Hour)
	})
}

func TestCachingResumesAfterAHoldOff(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		c := w.process(config{})
		must(t, c.InvalidateFor(w.ctx, 50*time.Millisecond, "k"))
		until(t, "a hit", func() bool { return w.lookup(c, "k").Source == getorlock.FromRedis })
	})
}

func TestAnInvalidationLeavesNoKey(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		c := w.process(config{})
		w.gets(c, "k", "old")
		must(t, c.Invalidate(w.ctx, "k", "never cached"))
		must(t, c.Invalidate(w.ctx))
		equal(t, "the number of keys", len(w.Keys()), 0)
	})
}
