package suite

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/redislua/redislua/bench/internal/contender"
	"github.com/redislua/redislua/bench/internal/measure"
	"github.com/redislua/redislua/bench/internal/row"
)

const (
	usualKeys = 10_000
	cacheTTL  = time.Hour
	// localTimeEvery keeps the clock, which costs about as much as a local hit, out of the rate.
	localTimeEvery = 101
	// localCommands is the most that the server may do for each local hit, which leaves room for heartbeats.
	localCommands = 0.01
)

// source is one contender's database: it serves a dataset, counts the loads, and checks what comes back.
type source[V any] struct {
	values []V
	equal  func(a, b V) bool
	loads  atomic.Int64
}

func (d dataset[V]) newSource() *source[V] { return &source[V]{values: d.values(), equal: d.equal} }

func (s *source[V]) config(localSize int) contender.CacheConfig[V] {
	return contender.CacheConfig[V]{TTL: cacheTTL, Load: s.load, LocalSize: localSize}
}

func (s *source[V]) value(key string) V { return s.values[indexOf(key)%distinctValues] }

func (s *source[V]) load(key string) V {
	s.loads.Add(1)
	return s.value(key)
}

func (s *source[V]) check(key string, got V, err error) error {
	if err == nil && !s.equal(got, s.value(key)) {
		return fmt.Errorf("wrong value for %s", key)
	}
	return err
}

// expectLoads checks the number of loads since it was last called.
func (s *source[V]) expectLoads(want int) error {
	return expectCount("loads", int(s.loads.Swap(0)), want)
}

// checkedCache is a contender's cache in front of a source.
type checkedCache[V any] struct {
	*source[V]
	cache contender.Cache[V]
	keys  names
}

func (c checkedCache[V]) get(ctx context.Context, key string) error {
	got, err := c.cache.Get(ctx, key)
	return c.check(key, got, err)
}

func (c checkedCache[V]) getBatch(ctx context.Context, keys []string) error {
	if len(keys) == 1 {
		return c.get(ctx, keys[0])
	}
	got, err := c.cache.GetMany(ctx, keys)
	for _, key := range keys {
		err = c.check(key, got[key], err)
	}
	return err
}

func (c checkedCache[V]) set(ctx context.Context, key string) error {
	return c.cache.Set(ctx, key, c.value(key))
}

func (c checkedCache[V]) setAll(ctx context.Context) error {
	return forEach(ctx, c.keys.count(), func(ctx context.Context, i int) error { return c.set(ctx, c.keys.at(i)) })
}

// readFirst reads the first n keys and checks how many of them had to be loaded.
func (c checkedCache[V]) readFirst(ctx context.Context, n, wantLoads int) error {
	if err := forEach(ctx, n, func(ctx context.Context, i int) error { return c.get(ctx, c.keys.at(i)) }); err != nil {
		return err
	}
	return c.expectLoads(wantLoads)
}

// cacheWork describes a cache row.
type cacheWork[V any] struct {
	data dataset[V]
	shape
	zipf bool
}

func on[V any](data dataset[V], s shape) cacheWork[V] { return cacheWork[V]{data: data, shape: s} }

func (w cacheWork[V]) skewed() cacheWork[V] {
	w.zipf = true
	return w
}

func (w cacheWork[V]) name(operation string) string {
	name := fmt.Sprintf("%s/%s/%s", operation, w.data.label, w.shape)
	if w.zipf {
		name += "/zipf"
	}
	return name
}

// newRow opens each contender's cache over the given number of keys. A localSize turns the local tiers on.
func (w cacheWork[V]) newRow(operation string, keys, localSize int,
	workload func(context.Context, *contender.Env, checkedCache[V]) (row.Workload, error),
) row.Row {
	contenders := contender.RedisCaches[V]()
	if localSize > 0 {
		contenders = contender.LocalCaches[V]()
	}
	return newRow(w.name(operation), contenders,
		func(ctx context.Context, env *contender.Env, open opener[contender.CacheConfig[V], contender.Cache[V]]) (row.Workload, error) {
			src := w.data.newSource()
			cache, err := open(src.config(localSize))
			if err != nil {
				return row.Workload{}, err
			}
			return workload(ctx, env, checkedCache[V]{source: src, cache: cache, keys: newNames(env.Namespace, "key", keys)})
		})
}

// hit reads keys that are in Redis.
func (w cacheWork[V]) hit() row.Row {
	return w.newRow("hit", w.data.keys, 0, func(ctx context.Context, _ *contender.Env, c checkedCache[V]) (row.Workload, error) {
		return row.Workload{
			Load:   w.load(c.keys, newPicks(w.data.keys, w.zipf).next, c.getBatch),
			Verify: func(context.Context, measure.Sample) error { return c.expectLoads(0) },
		}, c.setAll(ctx)
	})
}

// localHit reads keys that are in the local tier.
func (w cacheWork[V]) localHit() row.Row {
	keys := w.data.keys
	return w.newRow("local-hit", keys, 2*keys, func(ctx context.Context, _ *contender.Env, c checkedCache[V]) (row.Workload, error) {
		table := newPicks(keys, w.zipf)
		return row.Workload{
			Load: measure.Load{Callers: w.callers, TimeEvery: localTimeEvery, Op: func(ctx context.Context, caller *measure.Caller) error {
				return c.get(ctx, c.keys.at(table.next(caller)))
			}},
			// A local tier may drop a copy for its age while the other contenders run.
			Prepare: func(ctx context.Context) error { return c.readFirst(ctx, keys, 0) },
			Verify: func(_ context.Context, s measure.Sample) error {
				if s.Commands*float64(s.Calls) > localCommands*float64(max(s.Calls, keys)) {
					return fmt.Errorf("%.3f Redis commands for each local hit", s.Commands)
				}
				return c.expectLoads(0)
			},
		}, c.readFirst(ctx, keys, keys)
	})
}

// miss reads keys that must be loaded and stored.
func (w cacheWork[V]) miss() row.Row {
	return w.newRow("miss", freshNames, 0, func(_ context.Context, env *contender.Env, c checkedCache[V]) (row.Workload, error) {
		return row.Workload{
			Load:    w.loadOnce(c.keys, c.getBatch),
			Prepare: env.Server.Flush,
			Verify: func(ctx context.Context, s measure.Sample) error {
				return errors.Join(c.expectLoads(s.Calls*w.batch), c.readFirst(ctx, w.callers*w.batch, 0))
			},
		}, nil
	})
}

// set writes values, on a server emptied before each round so that the writes can be verified.
func (w cacheWork[V]) set() row.Row {
	return w.newRow("set", w.data.keys, 0, func(_ context.Context, env *contender.Env, c checkedCache[V]) (row.Workload, error) {
		table := newPicks(w.data.keys, w.zipf)
		return row.Workload{
			Load:    w.load(c.keys, table.next, func(ctx context.Context, keys []string) error { return c.set(ctx, keys[0]) }),
			Prepare: env.Server.Flush,
			Verify: func(ctx context.Context, _ measure.Sample) error {
				err := forEach(ctx, w.callers, func(ctx context.Context, id int) error {
					return c.get(ctx, c.keys.at(table.next(&measure.Caller{ID: id})))
				})
				return errors.Join(err, c.expectLoads(0))
			},
		}, nil
	})
}

// invalidate removes keys that are in Redis. A round ends early when none is left.
func (w cacheWork[V]) invalidate() row.Row {
	keys := w.data.keys
	if w.shape == by(1) {
		keys /= 4 // as many as one caller can reach in a round
	}
	return w.newRow("invalidate", keys, 0, func(_ context.Context, _ *contender.Env, c checkedCache[V]) (row.Workload, error) {
		return row.Workload{
			Load:    w.loadOnce(c.keys, func(ctx context.Context, keys []string) error { return c.cache.Invalidate(ctx, keys...) }),
			Prepare: c.setAll,
			Verify: func(ctx context.Context, _ measure.Sample) error {
				return c.readFirst(ctx, w.callers*w.batch, w.callers*w.batch)
			},
		}, nil
	})
}
