package suite

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/redislua/redislua/bench/internal/contender"
	"github.com/redislua/redislua/bench/internal/measure"
	"github.com/redislua/redislua/bench/internal/row"
)

const (
	usualCapacity = 1_000_000
	usualRate     = 0.01
	// members is how many items the check rows add, since go-zero would take minutes to fill a filter.
	// A sparse filter is to its advantage: its script stops at the first zero bit.
	members   = 2048
	strangers = 1 << 17
	// loopSample is how many items of a build a peer is timed on.
	loopSample = 2000
	// spotChecks is how many items are looked for after a build.
	spotChecks = 200
	// falsePositiveShare is far above any rate that the rows ask for, so only a broken filter exceeds it.
	falsePositiveShare = 0.1
)

type filterOpener = opener[contender.FilterConfig, contender.Filter]

// filterWork describes a filter row.
type filterWork struct {
	contender.FilterConfig
	shape
}

func filter(s shape) filterWork {
	return filterWork{FilterConfig: contender.FilterConfig{Capacity: usualCapacity, FalsePositiveRate: usualRate}, shape: s}
}

func (w filterWork) holding(capacity int) filterWork {
	w.Capacity = uint64(capacity)
	return w
}

func (w filterWork) erring(rate float64) filterWork {
	w.FalsePositiveRate = rate
	return w
}

func (w filterWork) newRow(operation string, workload func(context.Context, *contender.Env, contender.Filter) (row.Workload, error)) row.Row {
	name := fmt.Sprintf("filter-%s/%s", operation, w.shape)
	if w.FalsePositiveRate != usualRate {
		name += fmt.Sprintf("/rate%g", w.FalsePositiveRate)
	}
	return newRow(name, contender.Filters(), func(ctx context.Context, env *contender.Env, open filterOpener) (row.Workload, error) {
		f, err := open(w.FilterConfig)
		if err != nil {
			return row.Workload{}, err
		}
		return workload(ctx, env, f)
	})
}

// check asks about members and strangers in turn.
func (w filterWork) check() row.Row {
	return w.newRow("check", func(ctx context.Context, env *contender.Env, f contender.Filter) (row.Workload, error) {
		in, out := newNames(env.Namespace, "member", members), newNames(env.Namespace, "stranger", strangers)
		table := newPicks(strangers, false)
		buffers := batches(w.callers, w.batch)
		var falsePositives atomic.Int64
		op := func(ctx context.Context, c *measure.Caller) error {
			items, first := buffers[c.ID], table.next(c)
			isMember := func(i int) bool { return (first+i)%2 == 0 }
			for i := range items {
				if items[i] = out.at((first + i) % strangers); isMember(i) {
					items[i] = in.at((first + i) / 2 % members)
				}
			}
			return checkEach(ctx, f, items, func(i int, found bool) error {
				if found && !isMember(i) {
					falsePositives.Add(1)
				}
				return expectFound(items[i], found || !isMember(i))
			})
		}
		verify := func(_ context.Context, s measure.Sample) error {
			return expectFewFalsePositives(int(falsePositives.Swap(0)), s.Calls*w.batch/2)
		}
		if err := f.Build(ctx, in.sequence(0, members)); err != nil {
			return row.Workload{}, err
		}
		// The first check is made alone: a crowd that met NOSCRIPT together would trip go-zero's breaker.
		return row.Workload{Load: measure.Load{Callers: w.callers, Items: w.batch, Op: op}, Verify: verify},
			expectMembers(ctx, f, []string{in.at(0)})
	})
}

// add puts new items in a filter that starts each round all but empty.
func (w filterWork) add() row.Row {
	return w.newRow("add", func(_ context.Context, env *contender.Env, f contender.Filter) (row.Workload, error) {
		items := newNames(env.Namespace, "item", int(w.Capacity))
		return row.Workload{
			Load: w.loadOnce(items, func(ctx context.Context, batch []string) error { return f.Add(ctx, batch...) }),
			Prepare: func(ctx context.Context) error {
				if err := env.Server.Flush(ctx); err != nil {
					return err
				}
				return f.Build(ctx, items.sequence(items.count()-1, 1))
			},
			Verify: func(ctx context.Context, _ measure.Sample) error {
				return expectMembers(ctx, f, items.fill(make([]string, min(w.callers*w.batch, spotChecks)), 0))
			},
		}, nil
	})
}

// build fills a filter to its capacity, once in each round. A peer that can only add item by item
// is timed on the start of that loop.
func (w filterWork) build() row.Row {
	building := func(count int) row.Row {
		return w.newRow("build", func(_ context.Context, env *contender.Env, f contender.Filter) (row.Workload, error) {
			items := newNames(env.Namespace, "item", count)
			op := func(ctx context.Context, _ *measure.Caller) error { return f.Build(ctx, items.sequence(0, count)) }
			return row.Workload{
				Load:    measure.Load{Callers: 1, Items: count, MaxCalls: 1, Op: op},
				Prepare: env.Server.Flush,
				Verify:  func(ctx context.Context, _ measure.Sample) error { return spotCheck(ctx, f, items) },
			}, nil
		})
	}
	r := building(int(w.Capacity))
	for i, entrant := range building(loopSample).Entrants {
		if !entrant.Ours {
			r.Entrants[i] = entrant
		}
	}
	return r
}

// spotCheck looks for items from all over a built filter, and for some that it was never given.
func spotCheck(ctx context.Context, f contender.Filter, items names) error {
	spots := make([]string, spotChecks)
	for i := range spots {
		spots[i] = items.at((i+1)*items.count()/spotChecks - 1)
	}
	if err := expectMembers(ctx, f, spots); err != nil {
		return err
	}
	found, err := f.CheckMany(ctx, newNames("", "stranger", spotChecks).fill(spots, 0))
	if err != nil {
		return err
	}
	return expectFewFalsePositives(len(slices.DeleteFunc(found, func(hit bool) bool { return !hit })), spotChecks)
}

// checkEach uses the single call for one item and the batch call for more, and passes on each answer.
func checkEach(ctx context.Context, f contender.Filter, items []string, answer func(i int, found bool) error) error {
	if len(items) == 1 {
		found, err := f.Check(ctx, items[0])
		if err != nil {
			return err
		}
		return answer(0, found)
	}
	answers, err := f.CheckMany(ctx, items)
	if err != nil {
		return err
	}
	for i, found := range answers {
		if err := answer(i, found); err != nil {
			return err
		}
	}
	return expectCount("answers", len(answers), len(items))
}

func expectMembers(ctx context.Context, f contender.Filter, items []string) error {
	return checkEach(ctx, f, items, func(i int, found bool) error { return expectFound(items[i], found) })
}

func expectFound(item string, found bool) error {
	if !found {
		return fmt.Errorf("the filter denies its member %s", item)
	}
	return nil
}

func expectFewFalsePositives(got, checked int) error {
	if float64(got) > falsePositiveShare*float64(checked) {
		return fmt.Errorf("%d false positives in about %d checks", got, checked)
	}
	return nil
}
