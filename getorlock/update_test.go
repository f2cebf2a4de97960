package getorlock_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/getorlock"
)

// heldUpdate starts an Update of "k" that commits "new" and then stops.
func (w *world) heldUpdate(c *cache) (*gate, *call) {
	held := newGate(w.t)
	update := w.start(func() (string, error) {
		return c.Update(w.ctx, "k", func(ctx context.Context) (string, error) {
			w.commit("k", "new")
			held.pass(ctx)
			return "new", context.Cause(ctx)
		})
	})
	held.reached()
	return held, update
}

func TestUpdateStoresItsResultOrItsDeletion(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		c := w.process(config{})
		_, err := c.Update(w.ctx, "k", w.writes("new"))
		must(t, err)
		w.gets(c, "k", "new")
		_, err = c.Update(w.ctx, "k", func(context.Context) (string, error) { return "", getorlock.ErrNotFound })
		is(t, err, getorlock.ErrNotFound)
		w.getFails(c, "k", getorlock.ErrNotFound)
		w.loaded(0)
	})
}

func TestWritersOfOneKeyTakeTurns(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		var count atomic.Int64
		increment := func(ctx context.Context) (string, error) {
			n := count.Load() + 1
			time.Sleep(time.Millisecond)
			count.Store(n)
			return w.writes(fmt.Sprint(n))(ctx)
		}
		var updates []*call
		fleet := w.fleet(3)
		for i := range 30 {
			updates = append(updates, w.start(func() (string, error) { return fleet[i%3].Update(w.ctx, "k", increment) }))
		}
		for _, update := range updates {
			_, err := update.wait()
			must(t, err)
		}
		w.gets(fleet[0], "k", "30")
	})
}

func TestReadersDoNotFillDuringAnUpdate(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		reader := w.process(config{})
		w.gets(reader, "k", "old")
		held, update := w.heldUpdate(w.process(config{}))
		for range 2 {
			equal(t, "the result", w.lookup(reader, "k"), getorlock.Result[string]{Value: "new", Source: getorlock.FromLoader})
		}
		held.open()
		update.gives("new")
		equal(t, "the source", w.lookup(reader, "k").Source, getorlock.FromRedis)
	})
}

func TestAWriteDuringAnUpdateKeepsItsResultFromBeingStored(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		c := w.process(config{})
		held, update := w.heldUpdate(c)
		w.commit("k", "newer")
		must(t, c.Set(w.ctx, "k", "newer"))
		held.open()
		update.gives("new")
		w.gets(c, "k", "newer")
	})
}

func TestTheOldValueIsGoneAfterAWriteThatFailsOrPanics(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		c := w.process(config{})
		w.gets(c, "k", "old")
		_, err := c.Update(w.ctx, "k", func(context.Context) (string, error) { w.commit("k", "new"); return "junk", errDatabase })
		is(t, err, errDatabase)
		w.gets(c, "k", "new")
		func() {
			defer func() { equal(t, "the panic", fmt.Sprint(recover()), "boom") }()
			_, _ = c.Update(w.ctx, "k", func(context.Context) (string, error) { w.commit("k", "newer"); panic("boom") })
		}()
		w.leaseIsFree()
		w.gets(c, "k", "newer")
	})
}

func TestTheOldValueIsGoneWhenTheWriterDiesAfterItsCommit(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		reader := w.process(config{StaleWhile: time.Hour})
		w.gets(reader, "k", "old")
		doomed, link := w.linked(config{})
		_, update := w.heldUpdate(doomed)
		link.Refuse()
		w.gets(reader, "k", "new")
		update.fails(getorlock.ErrRevoked)
		equal(t, "the invalidations owed", doomed.Stats().Owed, 1)
		until(t, "caching to resume", func() bool { return w.lookup(reader, "k").Source == getorlock.FromRedis })
	})
}

func TestAnUpdateThatLostItsLeaseInvalidatesWhatWasCachedMeanwhile(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		c, reader := w.process(config{}), w.process(config{})
		_, err := c.Update(w.ctx, "k", func(ctx context.Context) (string, error) {
			must(t, w.Admin.Del(w.ctx, w.entry("k")).Err())
			w.gets(reader, "k", "old")
			return w.writes("new")(ctx)
		})
		must(t, err)
		w.gets(reader, "k", "new")
	})
}

func TestUpdateFailsBeforeTheWriteWithoutRedis(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		cut, _ := w.cutOff(config{})
		_, err := cut.Update(w.ctx, "k", w.writes("new"))
		is(t, err, redislua.ErrUnavailable)
		w.gets(cut, "k", "old")
	})
}

func TestUpdateGivesUpOnALinkTooSlowForItsLease(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		c, link := w.practised()
		link.Delay(1010 * time.Millisecond)
		_, err := c.Update(w.ctx, "k", w.writes("new"))
		is(t, err, redislua.ErrUnavailable)
		link.Heal()
	})
}

func TestInsideAnUpdateTheKeyCanBeReadButNotUpdated(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		c := w.process(config{})
		updated, err := c.Update(w.ctx, "k", func(ctx context.Context) (string, error) {
			_, err := c.Update(ctx, "k", w.writes("nested"))
			mentions(t, err, "wait for itself")
			value, err := c.Get(ctx, "k")
			return value + "er", err
		})
		must(t, err)
		equal(t, "the result", updated, "older")
	})
}

func TestWritesWorkAtMaxmemory(t *testing.T) {
	eachAlone(t, func(t *testing.T, w *world) {
		c := w.process(config{})
		for _, key := range []string{"k", "set", "invalidated", "kept"} {
			must(t, c.Set(w.ctx, key, "old"))
			w.commit(key, "new")
		}
		w.OnPrimaries("CONFIG", "SET", "maxmemory", "1")
		must(t, c.Set(w.ctx, "set", "new"))
		must(t, c.Invalidate(w.ctx, "invalidated"))
		_, err := c.Update(w.ctx, "k", w.writes("new"))
		must(t, err)
		for _, key := range []string{"k", "set", "invalidated"} {
			w.gets(c, key, "new")
		}
		w.gets(c, "kept", "old")
	})
}
