package getorlock_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/redislua/redislua/event"
	"github.com/redislua/redislua/getorlock"
)

func TestAStaleValueIsServedWhileOneProcessRefreshesIt(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		c := config{TTL: time.Hour, StaleWhile: time.Hour}
		fleet := []*cache{w.process(c), w.process(c), w.process(c)}
		undisturbed(t, func() error {
			must(t, fleet[0].Set(w.ctx, "k", "stale"))
			w.age(time.Hour)
			w.loads.Store(0)
			held := w.holdLoad()
			for i := range 30 {
				got := w.lookup(fleet[i%3], "k")
				if got.Value != "stale" || !got.Stale {
					return fmt.Errorf("got %+v, want the stale value", got)
				}
				between(t, "the age", got.Age, time.Hour, 2*time.Hour)
			}
			held.open()
			until(t, "the refresh", func() bool { return w.lookup(fleet[0], "k").Value == "old" })
			return w.loadsAtMost(1)
		})
		between(t, "the stale serves", fleet[1].Stats().StaleServes, 10, 50)
	})
}

func TestAFailedRefreshKeepsTheStaleValueAndIsReported(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		events, hook := newTally()
		c := w.process(config{TTL: time.Hour, StaleWhile: time.Hour}, hook)
		w.gets(c, "k", "old")
		w.age(time.Hour)
		w.failing.Store(true)
		until(t, "a second try", func() bool { w.gets(c, "k", "old"); return events.of(event.RefreshFailed) > 1 })
	})
}

func TestStaleIfErrorServesOnlyWhenTheLoadFailsAndNeverAnInvalidatedValue(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		c := w.process(config{TTL: time.Hour, StaleIfError: time.Hour})
		must(t, c.Set(w.ctx, "k", "older"))
		w.age(time.Hour)
		w.gets(c, "k", "old")
		w.age(time.Hour)
		w.failing.Store(true)
		got := w.lookup(c, "k")
		equal(t, "the result", got, getorlock.Result[string]{Value: "old", Source: getorlock.FromRedis, Age: got.Age, Stale: true})

		held, get := w.heldGet(c)
		must(t, c.Invalidate(w.ctx, "k"))
		held.open()
		get.fails(errDatabase)
	})
}

func TestEarlyRefreshRenewsAKeyBeforeItExpires(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		c := w.process(config{TTL: time.Hour, NoJitter: true, RefreshAhead: 20 * time.Minute})
		must(t, c.Set(w.ctx, "k", "older"))
		w.age(30 * time.Minute)
		w.gets(c, "k", "older")
		w.loaded(0)
		w.age(15 * time.Minute)
		w.gets(c, "k", "older")
		until(t, "the refresh", func() bool { return w.ttl("k") > 30*time.Minute })
		w.gets(c, "k", "old")
		equal(t, "the misses", c.Stats().Misses, 0)
	})
}

func TestReadsSlideAnEntryUpToItsMaximumAgeWithoutWritingOnEachHit(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		c, link := w.linked(config{TTL: time.Hour, NoJitter: true, SlideUpTo: 2 * time.Hour})
		w.gets(c, "k", "old")
		for _, want := range []time.Duration{time.Hour, 40 * time.Minute} {
			w.age(40 * time.Minute)
			until(t, "the slide", func() bool { w.gets(c, "k", "old"); return w.ttl("k") > 25*time.Minute })
			between(t, "the TTL", w.ttl("k"), want-10*time.Minute, want)
		}
		link.ResetCounts()
		for range 20 {
			w.gets(c, "k", "old")
		}
		between(t, "the scripts", link.Count("eval"), 0, 2) // the last slide may have been on its way
		w.age(40 * time.Minute)
		equal(t, "the source at the maximum age", w.lookup(c, "k").Source, getorlock.FromLoader)
	})
}

func TestAnEntryLapsesAtItsTTL(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		c := w.process(config{TTL: 20 * time.Millisecond, SlideUpTo: time.Hour})
		w.gets(c, "k", "old")
		until(t, "the key to go", func() bool { return len(w.Keys()) == 0 })
	})
}

func TestByDefaultEverythingExpiresAndNotFoundSooner(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		c := w.process(config{})
		w.gets(c, "k", "old")
		w.getFails(c, "missing", getorlock.ErrNotFound)
		between(t, "not found's TTL", w.ttl("missing"), 1, 30*time.Second)
		between(t, "the TTL", w.ttl("k"), 3*time.Minute, 5*time.Minute)
		equal(t, "not found's source", w.lookup(c, "missing").Source, getorlock.FromRedis)
		equal(t, "the number of keys", len(w.Keys()), 2)
		equal(t, "the overhead", len(w.stored("k"))-len("old"), 32)
	})
}

func TestForeverKeepsAValueButNotItsAbsence(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		c := w.process(config{TTL: getorlock.Forever})
		w.gets(c, "k", "old")
		w.getFails(c, "missing", getorlock.ErrNotFound)
		equal(t, "the source", w.lookup(c, "k").Source, getorlock.FromRedis)
		equal(t, "the TTL", w.ttl("k"), -1)
		between(t, "not found's TTL", w.ttl("missing"), 1, 30*time.Second)
	})
}

func TestALoaderASetAndAnUpdateCanChooseATTL(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		const chosen = 10 * time.Hour
		choose := func(ctx context.Context, key string) (string, error) {
			return "v", getorlock.ChooseTTL(ctx, key, chosen)
		}
		c := w.process(config{Load: choose})
		w.gets(c, "loaded", "v")
		must(t, c.Set(w.ctx, "set", "v", getorlock.WithTTL(chosen)))
		_, err := c.Update(w.ctx, "updated", func(ctx context.Context) (string, error) { return choose(ctx, "updated") })
		must(t, err)
		for _, key := range []string{"loaded", "set", "updated"} {
			between(t, "the TTL of "+key, w.ttl(key), 8*time.Hour, chosen)
		}
		mentions(t, getorlock.ChooseTTL(w.ctx, "k", chosen), "context of a load")
		mentions(t, c.Set(w.ctx, "set", "v", getorlock.WithTTL(-1)), "WithTTL")
		equal(t, "the entry after a refused Set", w.stored("set"), "")
	})
}
