package suite

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/bench/internal/contender"
	"github.com/redislua/redislua/bench/internal/measure"
	"github.com/redislua/redislua/bench/internal/row"
	"github.com/redislua/redislua/getorlock"
	"github.com/redislua/redislua/lock"
)

const peerlessKeys = 1000

// ownCache is redislua's cache with all its calls, in front of a source.
type ownCache struct {
	*source[string]
	cache *getorlock.Cache[string, string]
}

func ownCacheRow(name string, data dataset[string], workload func(context.Context, *contender.Env, ownCache) (row.Workload, error)) row.Row {
	return newRow(name, contender.OnBothDrivers(contender.NewCache[string]),
		func(ctx context.Context, env *contender.Env, open opener[contender.CacheConfig[string], *getorlock.Cache[string, string]]) (row.Workload, error) {
			src := data.newSource()
			cache, err := open(src.config(0))
			if err != nil {
				return row.Workload{}, err
			}
			return workload(ctx, env, ownCache{source: src, cache: cache})
		})
}

// expectCached checks that the key is served, with the right value, without a load.
func (c ownCache) expectCached(ctx context.Context, key string) error {
	result, err := c.cache.Lookup(ctx, key)
	return errors.Join(c.check(key, result.Value, err), c.expectLoads(0))
}

func update(data dataset[string]) row.Row {
	return ownCacheRow("update/c1", data, func(_ context.Context, env *contender.Env, c ownCache) (row.Workload, error) {
		keys := newNames(env.Namespace, "key", peerlessKeys)
		op := func(ctx context.Context, caller *measure.Caller) error {
			key := keys.at(caller.N % peerlessKeys)
			got, err := c.cache.Update(ctx, key, func(context.Context) (string, error) { return c.value(key), nil })
			return c.check(key, got, err)
		}
		return row.Workload{
			Load:    measure.Load{Callers: 1, Op: op},
			Prepare: env.Server.Flush,
			Verify:  func(ctx context.Context, _ measure.Sample) error { return c.expectCached(ctx, keys.at(0)) },
		}, nil
	})
}

func lookup(data dataset[string]) row.Row {
	return ownCacheRow("lookup/c1", data, func(ctx context.Context, env *contender.Env, c ownCache) (row.Workload, error) {
		keys := newNames(env.Namespace, "key", peerlessKeys)
		op := func(ctx context.Context, caller *measure.Caller) error {
			return c.expectCached(ctx, keys.at(caller.N%peerlessKeys))
		}
		return row.Workload{Load: measure.Load{Callers: 1, Op: op}}, forEach(ctx, peerlessKeys, func(ctx context.Context, i int) error {
			return c.cache.Set(ctx, keys.at(i), c.value(keys.at(i)))
		})
	})
}

func warm(data dataset[string], length int) row.Row {
	return ownCacheRow("warm/"+batchOf(length).String(), data, func(_ context.Context, env *contender.Env, c ownCache) (row.Workload, error) {
		keys := newNames(env.Namespace, "key", freshNames)
		op := func(ctx context.Context, caller *measure.Caller) error {
			done := 0
			if err := c.cache.Warm(ctx, keys.sequence(caller.N*length, length), func(n int) { done = n }); err != nil {
				return err
			}
			return errors.Join(expectCount("keys reported warm", done, length), c.expectLoads(length))
		}
		return row.Workload{
			Load:    measure.Load{Callers: 1, Items: length, MaxCalls: freshNames / length, Op: op},
			Prepare: env.Server.Flush,
			Verify:  func(ctx context.Context, _ measure.Sample) error { return c.expectCached(ctx, keys.at(length-1)) },
		}, nil
	})
}

func acquireAll(length int) row.Row {
	return ownLockerRow("acquire-all/"+batchOf(length).String(), func(_ context.Context, env *contender.Env, locker *lock.Locker) (row.Workload, error) {
		first := func(c *measure.Caller) int { return c.N * length }
		load := batchOf(length).load(newNames(env.Namespace, "lock", peerlessKeys), first, func(ctx context.Context, batch []string) error {
			lease, err := locker.AcquireAll(ctx, batch)
			if err != nil {
				return err
			}
			return lease.Release(ctx)
		})
		return row.Workload{Load: load}, nil
	})
}

func once() row.Row {
	return ownLockerRow("once/c1", func(_ context.Context, env *contender.Env, locker *lock.Locker) (row.Workload, error) {
		ids := newNames(env.Namespace, "job", freshNames)
		runs := 0
		do := func(ctx context.Context, id []string) error {
			return locker.Once(ctx, id[0], time.Hour, func(context.Context) error {
				runs++
				return nil
			})
		}
		return row.Workload{
			Load: by(1).loadOnce(ids, do),
			Prepare: func(ctx context.Context) error {
				runs = 0
				return env.Server.Flush(ctx)
			},
			Verify: func(ctx context.Context, s measure.Sample) error {
				if err := do(ctx, []string{ids.at(0)}); !errors.Is(err, lock.ErrAlreadyDone) {
					return errors.Join(errors.New("a repeat was not refused"), err)
				}
				return expectCount("runs", runs, s.Calls)
			},
		}, nil
	})
}

// userScript counts on each of length keys: with Run for one key, and with RunMany for more.
func userScript(length int) row.Row {
	script := redislua.NewScript("count", `return redis.call('INCRBY', KEYS[1], ARGV[1])`)
	runners := contender.OnBothDrivers(func(_ *contender.Env, runner *redislua.Runner, _ struct{}) (*redislua.Runner, error) {
		return runner, nil
	})
	return newRow(fmt.Sprintf("script/%s", batchOf(length)), runners,
		func(_ context.Context, env *contender.Env, open opener[struct{}, *redislua.Runner]) (row.Workload, error) {
			runner, err := open(struct{}{})
			keys := newNames(env.Namespace, "counter", length)
			calls := make([]redislua.Call, length)
			for i := range calls {
				calls[i] = redislua.Call{Script: script, Keys: []string{keys.at(i)}, Args: []string{"1"}}
			}
			op := func(ctx context.Context, c *measure.Caller) error { return countUp(ctx, runner, calls, c.N+1) }
			return row.Workload{Load: measure.Load{Callers: 1, Items: length, Op: op}, Prepare: env.Server.Flush}, err
		})
}

func countUp(ctx context.Context, runner *redislua.Runner, calls []redislua.Call, want int) error {
	expect := func(reply redislua.Reply, err error) error {
		if err != nil {
			return err
		}
		count, err := reply.Int()
		return errors.Join(err, expectCount("counter", int(count), want))
	}
	if len(calls) == 1 {
		return expect(runner.Run(ctx, calls[0].Script, calls[0].Keys, calls[0].Args...))
	}
	results := runner.RunMany(ctx, calls)
	for _, result := range results {
		if err := expect(result.Reply, result.Err); err != nil {
			return err
		}
	}
	return expectCount("results", len(results), len(calls))
}
