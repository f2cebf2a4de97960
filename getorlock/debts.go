package getorlock

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/event"
	"github.com/redislua/redislua/internal/engine"
	"github.com/redislua/redislua/internal/keyspace"
	"github.com/redislua/redislua/internal/mono"
	"github.com/redislua/redislua/internal/tasks"
)

const (
	maxDebts     = 100000
	maxDebtBytes = 32 << 20 // of keys
	repayPause   = 100 * time.Millisecond
)

// debts are the invalidations that have not reached Redis. When there are too
// many to list, the debt becomes the whole cache.
type debts struct {
	open atomic.Bool // something is owed, and being repaid

	mu     sync.Mutex
	serial uint64
	keys   map[string]debt
	bytes  int
	all    debt // owed if its serial is not 0
}

type debt struct {
	serial uint64    // tells a debt from a later one for the same key
	until  mono.Time // the end of its hold-off
}

func (d *debts) owes(redisKey string) bool {
	if !d.open.Load() {
		return false
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.all.serial != 0 || d.keys[redisKey].serial != 0
}

func (d *debts) count() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.all.serial != 0 {
		return maxDebts + len(d.keys)
	}
	return len(d.keys)
}

// add reports whether nothing was being repaid, and whether the list has overflowed.
func (d *debts) add(redisKeys []string, until mono.Time) (first, overflowed bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.serial++
	if d.keys == nil {
		d.keys = map[string]debt{}
	}
	for _, key := range redisKeys {
		known, listed := d.keys[key]
		if !listed && (len(d.keys) >= maxDebts || d.bytes+len(key) > maxDebtBytes) {
			d.all, overflowed = debt{d.serial, max(d.all.until, until)}, true
			continue
		}
		if d.keys[key] = (debt{d.serial, max(known.until, until)}); !listed {
			d.bytes += len(key)
		}
	}
	return !d.open.Swap(true), overflowed
}

// due returns some listed debts, and the unlisted one. If there are none, repaying is over.
func (d *debts) due() (some map[string]debt, all debt) {
	d.mu.Lock()
	defer d.mu.Unlock()
	some = map[string]debt{}
	for key, owed := range d.keys {
		if some[key] = owed; len(some) == readWindow {
			break
		}
	}
	if len(some) == 0 && d.all.serial == 0 {
		d.keys = nil
		d.open.Store(false)
	}
	return some, d.all
}

// strike removes those of the debts that have not been renewed meanwhile.
func (d *debts) strike(paid map[string]debt, all debt) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for key, owed := range paid {
		if d.keys[key] == owed {
			delete(d.keys, key)
			d.bytes -= len(key)
		}
	}
	if d.all == all {
		d.all = debt{}
	}
}

// owe records that the keys' invalidations failed, and returns the caller's error.
func (w *writer) owe(ctx context.Context, redisKeys []string, until mono.Time, cause error) error {
	if w.core.Closed() {
		cause = redislua.ErrClosed
	}
	first, overflowed := w.debts.add(redisKeys, until)
	for _, key := range redisKeys {
		w.core.Hub.Deliver(w.evict, key)
	}
	if overflowed {
		w.core.Hub.Deliver(w.evict, everything)
	}
	if w.core.Closed() {
		return fmt.Errorf("getorlock: the invalidation may not have reached Redis: %w", cause)
	}
	if first {
		w.core.Tasks.Go(func() { _ = w.repay(w.core.Tasks.Context()) }) // close takes over what is left
	}
	e := w.meter.event(event.InvalidationOwed, "", cause)
	e.Count = len(redisKeys)
	w.core.Reporter.Warn(ctx, e)
	return fmt.Errorf("%w: %w", ErrOwed, cause)
}

// repay goes on until nothing is owed or ctx ends, and then returns the last failure.
func (w *writer) repay(ctx context.Context) (failure error) {
	for {
		paid, all := w.debts.due()
		if len(paid) == 0 && all.serial == 0 {
			return nil
		}
		start := mono.Now()
		failed, err := w.deliver(ctx, slices.Collect(maps.Keys(paid)), func(key string) time.Duration {
			return max(paid[key].until-start, 0)
		})
		for _, key := range failed {
			delete(paid, key)
		}
		// Keys that have no entry get no hold-off from a purge, so it counts only after the last one.
		if all.serial == 0 || len(paid)+len(failed) > 0 || start < all.until {
			all = debt{}
		} else if err = w.purge(ctx); err != nil {
			all = debt{}
		}
		w.debts.strike(paid, all)
		if ctx.Err() == nil || failure == nil {
			failure = err
		}
		if len(paid) == 0 && all.serial == 0 && !tasks.Sleep(ctx, repayPause) {
			return failure
		}
	}
}

// purge invalidates every entry of the cache. The filter has missed adds, so it is dropped.
func (w *writer) purge(ctx context.Context) error {
	if w.filter != nil {
		if err := w.filter.Drop(ctx); err != nil {
			return err
		}
	}
	nodes, err := w.core.Primaries(ctx)
	if err != nil {
		return err
	}
	for _, node := range nodes {
		for cursor := "0"; ; {
			page := w.core.One(ctx, engine.Request{
				Node: node, Command: []string{"SCAN", cursor, "MATCH", keyspace.Pattern(string(w.prefix)), "COUNT", "1000"},
			})
			if page.Err != nil {
				return page.Err
			}
			var keys []string
			for _, key := range page.Reply.At(1).Items {
				keys = append(keys, key.Str)
			}
			if _, err := w.deliver(ctx, keys, func(string) time.Duration { return 0 }); err != nil {
				return err
			}
			if cursor = page.Reply.At(0).Str; cursor == "0" {
				break
			}
		}
	}
	return nil
}

// close makes a last attempt, and tells what is still owed.
func (w *writer) close() error {
	if !w.debts.open.Load() {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), w.core.Timeout)
	defer cancel()
	failure := w.repay(ctx)
	left, all := w.debts.due()
	if len(left) == 0 && all.serial == 0 {
		return nil
	}
	owed := &OwedError{Cache: w.meter.name, All: all.serial != 0, cause: failure}
	w.debts.mu.Lock()
	defer w.debts.mu.Unlock()
	for _, key := range slices.Sorted(maps.Keys(w.debts.keys)) {
		owed.Keys = append(owed.Keys, w.prefix.id(key))
	}
	return owed
}
