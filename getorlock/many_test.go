package getorlock_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/getorlock"
	"github.com/redislua/redislua/internal/redistest"
)

func TestGetManyLoadsWhatIsMissingInOneCallAndThenOnlyReads(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		c, link := w.linked(config{})
		keys := append(w.insert(20), "row3", "missing", "row3")
		w.gets(c, "row0", "row0")
		for range 2 {
			link.ResetCounts()
			rows, err := c.GetMany(w.ctx, keys)
			must(t, err)
			equal(t, "the number of rows", len(rows), 20)
			equal(t, "a row", rows["row3"], "row3")
			w.loaded(2)
		}
		equal(t, "the scripts when warm", link.Count("eval"), 0)
		until(t, "a warm batch in one round trip to each node", func() bool {
			link.ResetCounts()
			_, err := c.GetMany(w.ctx, keys)
			return err == nil && link.Writes() <= len(w.Deployment.Nodes())
		})
		rows, err := c.GetMany(w.ctx, nil)
		must(t, err)
		equal(t, "the rows of no keys", len(rows), 0)
	})
}

func TestEitherLoaderServesBothCalls(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		for _, c := range []config{{Name: "one", Load: w.load}, {Name: "many", LoadMany: w.loadMany}} {
			cached := w.process(c)
			w.gets(cached, "k", "old")
			w.getFails(cached, "missing", getorlock.ErrNotFound)
			rows, err := cached.GetMany(w.ctx, append(w.insert(40), "also missing"))
			must(t, err)
			equal(t, "the number of rows", len(rows), 40)
		}
	})
}

func TestOverlappingBatchesDoNotDeadlock(t *testing.T) {
	each(t, func(_ *testing.T, w *world) {
		keys := w.insert(200)
		var batches []*call
		for i, c := range w.fleet(4) {
			mine := slices.Concat(keys[50*i:], keys[:50*i])
			if i%2 == 1 {
				slices.Reverse(mine)
			}
			for _, part := range [][]string{mine[:120], mine[80:]} {
				batches = append(batches, w.start(func() (string, error) {
					rows, err := c.GetMany(w.ctx, part)
					return strconv.Itoa(len(rows)), err
				}))
			}
		}
		for _, batch := range batches {
			batch.gives("120")
		}
	})
}

func TestABatchLoadsWhatItWonWhileItWaitsForTheRest(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		c, keys := w.process(config{}), append(w.insert(1), "k")
		held, first := w.heldGet(w.process(config{}))
		batch := w.start(func() (string, error) { rows, err := c.GetMany(w.ctx, keys); return rows["k"], err })
		until(t, "the other key", func() bool { return strings.HasSuffix(w.stored("row0"), "row0") })
		held.open()
		first.gives("old")
		batch.gives("old")
	})
}

func TestAPartialFailureReturnsTheRestAndNamesTheFailedKeys(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		c := w.process(config{LoadMany: func(context.Context, []string) (map[string]string, error) {
			return map[string]string{"good": "1"}, &getorlock.BatchError[string]{Failed: map[string]error{"bad": errDatabase}}
		}})
		long := strings.Repeat("x", 16<<10+1)
		rows, err := c.GetMany(w.ctx, []string{"good", "bad", "missing", long})
		is(t, err, errDatabase)
		failed, _ := errors.AsType[*getorlock.BatchError[string]](err)
		equal(t, "the failed keys", len(failed.Failed), 2)
		is(t, failed.Failed[long], getorlock.ErrInvalidKey)
		equal(t, "the rows", fmt.Sprint(rows), "map[good:1]")
	})
}

func TestNotFoundForAWholeBatchHidesNoRow(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		careless := w.process(config{LoadMany: func(context.Context, []string) (map[string]string, error) {
			return nil, getorlock.ErrNotFound
		}})
		_, err := careless.GetMany(w.ctx, []string{"missing", "k"})
		mentions(t, err, "LoadMany")
		w.gets(w.process(config{}), "k", "old")
	})
}

// It is not parallel, since it would starve the other tests.
func TestGetManyTakesAHundredThousandKeysInShortScripts(t *testing.T) {
	redistest.EachAlone(t, func(t *testing.T, env *redistest.Env) {
		var largest atomic.Int64
		c := newCache(t, env.Runner(redistest.With(func(o *redislua.Options) { o.Timeout = patience })), getorlock.Config[int, string]{
			LoadTimeout: 3 * patience,
			LoadMany: func(_ context.Context, ids []int) (map[int]string, error) {
				if n := int64(len(ids)); n > largest.Load() {
					largest.Store(n)
				}
				rows := make(map[int]string, len(ids))
				for _, id := range ids {
					rows[id] = strconv.Itoa(id)
				}
				return rows, nil
			},
		})
		ids := make([]int, 100000)
		for i := range ids {
			ids[i] = i
		}
		env.OnPrimaries("CONFIG", "SET", "slowlog-log-slower-than", "100")
		env.OnPrimaries("CONFIG", "SET", "slowlog-max-len", "4000")
		rows, err := c.GetMany(t.Context(), ids)
		must(t, err)
		equal(t, "the number of rows", len(rows), len(ids))
		equal(t, "the last row", rows[99999], "99999")
		between(t, "the largest load", largest.Load(), 1, 1000)

		client := env.Deployment.Nodes()[0].Client()
		defer client.Close()
		slow, err := client.SlowLogGet(t.Context(), 4000).Result()
		must(t, err)
		took := []time.Duration{0}
		for _, command := range slow {
			took = append(took, command.Duration)
		}
		slices.Sort(took)
		t.Logf("of %d commands over 100 µs, the median took %v and the longest %v", len(slow), took[len(took)/2], took[len(took)-1])
		between(t, "the median command", took[len(took)/2], 0, 100*time.Millisecond)
	})
}

func yielding(keys []string, last error) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for _, key := range keys {
			if !yield(key, nil) {
				return
			}
		}
		if last != nil {
			yield("", last)
		}
	}
}

func TestWarmLoadsInBatchesWithProgressAndJitter(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		c, keys := w.process(config{BatchSize: 40, TTL: 100 * time.Hour}), w.insert(100)
		var progress []int
		must(t, c.Warm(w.ctx, yielding(keys, nil), func(done int) { progress = append(progress, done) }))
		equal(t, "the progress", fmt.Sprint(progress), "[40 80 100]")
		must(t, c.Warm(w.ctx, yielding(keys, nil), nil))
		w.loaded(3)
		var ttls []time.Duration
		for _, key := range keys {
			ttls = append(ttls, w.ttl(key))
		}
		between(t, "the shortest TTL", slices.Min(ttls), 89*time.Hour, 94*time.Hour)
		between(t, "the longest TTL", slices.Max(ttls), 96*time.Hour, 100*time.Hour)
	})
}

func TestWarmCannotOverwriteANewerWrite(t *testing.T) {
	eachWrite(t, func(_ *testing.T, w *world, write func(*cache)) {
		c, held := w.process(config{}), w.holdLoad()
		warming := w.start(func() (string, error) { return "", c.Warm(w.ctx, yielding([]string{"k", "other"}, nil), nil) })
		held.reached()
		write(c)
		held.open()
		warming.gives("")
		w.gets(c, "k", "new")
	})
}

func TestWarmStopsAtAnErrorAndSparesTheDatabaseWithoutRedis(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		is(t, w.process(config{}).Warm(w.ctx, yielding(nil, errDatabase), nil), errDatabase)
		cut, _ := w.cutOff(config{})
		is(t, cut.Warm(w.ctx, yielding([]string{"k"}, nil), nil), redislua.ErrUnavailable)
		w.loaded(0)
	})
}
