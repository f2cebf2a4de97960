package getorlock_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/bloomlua"
	"github.com/redislua/redislua/event"
	"github.com/redislua/redislua/getorlock"
	"github.com/redislua/redislua/internal/redistest"
)

var filterSize = bloomlua.Size{Capacity: 1000, FalsePositiveRate: 0.01}

func (w *world) guarded(keys []string, opts ...redistest.Option) (*cache, *bloomlua.Filter) {
	runner := w.Runner(opts...)
	filter, err := bloomlua.New(runner, "ids")
	must(w.t, err)
	must(w.t, filter.Build(w.ctx, filterSize, yielding(keys, nil)))
	return w.cacheOn(runner, config{Filter: filter}), filter
}

func TestAnAbsentIDCostsNoLoadAndLeavesNoKey(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		c, _ := w.guarded(w.insert(1000))
		before := len(w.Keys())
		flood := make([]string, 3000)
		for i := range flood {
			flood[i] = fmt.Sprint("random", i)
		}
		rows, err := c.GetMany(w.ctx, flood)
		must(t, err)
		equal(t, "the number of rows", len(rows), 0)
		through := len(flood) - int(c.Stats().FilterRejections)
		between(t, "the ids let through", through, 0, 60)
		between(t, "the new keys", len(w.Keys())-before, 0, through)
		w.loads.Store(0)
		equal(t, "the source", w.lookup(c, "nothing").Source, getorlock.FromFilter)
		w.loaded(0)
		w.gets(c, "row7", "row7")
	})
}

func TestAWriteAddsItsKeyToTheFilterEvenDuringARebuild(t *testing.T) {
	eachWrite(t, func(t *testing.T, w *world, write func(*cache)) {
		c, filter := w.guarded(nil)
		w.getFails(c, "k", getorlock.ErrNotFound)
		must(t, filter.Build(w.ctx, filterSize, func(yield func(string, error) bool) {
			yield("scanned before the commit", nil)
			write(c)
		}))
		must(t, w.Admin.Del(w.ctx, w.entry("k")).Err())
		w.gets(c, "k", "new")
	})
}

func TestAMissingFilterLetsMissesThroughAndIsNotAskedOnAHit(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		events, hook := newTally()
		c, filter := w.guarded(nil, hook)
		must(t, filter.Drop(w.ctx))
		w.gets(c, "k", "old")
		w.gets(c, "k", "old")
		equal(t, "the reports", events.of(event.FilterUnknown), 1)
	})
}

func TestAFilterThatHasMissedAddsIsDropped(t *testing.T) {
	eachAlone(t, func(t *testing.T, w *world) {
		c, _ := w.guarded(nil)
		is(t, c.Invalidate(w.endedContext(), append(tooMuchToOwe(), strings.Repeat("k", 16384))...), getorlock.ErrOwed)
		until(t, "the repayment", func() bool { return c.Stats().Owed == 0 })
		w.commit(strings.Repeat("k", 16384), "new")
		w.gets(c, strings.Repeat("k", 16384), "new")
	})
}

func TestARowIsNotHiddenWhenARebuildMissesItAndItsWriterDies(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		reader, filter := w.guarded(nil)
		doomed := w.Runner()
		itsFilter, err := bloomlua.New(doomed, "ids")
		must(t, err)
		_, err = w.cacheOn(doomed, config{Filter: itsFilter}).Update(w.ctx, "inserted", func(context.Context) (string, error) {
			must(t, filter.Build(w.ctx, filterSize, nil))
			w.commit("inserted", "new")
			return "new", doomed.Close()
		})
		is(t, err, redislua.ErrClosed)
		must(t, w.Admin.Del(w.ctx, w.entry("inserted")).Err()) // as when its lease lapses
		w.gets(reader, "inserted", "new")
	})
}

func TestAnUpdateLeavesNoReservation(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		c, _ := w.guarded(nil)
		_, err := c.Update(w.ctx, "k", func(context.Context) (string, error) { return "", errDatabase })
		is(t, err, errDatabase)
		_, err = c.Update(w.ctx, "k", w.writes("new"))
		must(t, err)
		until(t, "only the filter and the entry to be left", func() bool { return len(w.Keys()) == 2 })
	})
}
