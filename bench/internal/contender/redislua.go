package contender

import (
	"context"
	"errors"
	"iter"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/bloomlua"
	"github.com/redislua/redislua/driver/goredisdriver"
	"github.com/redislua/redislua/driver/rueidisdriver"
	"github.com/redislua/redislua/getorlock"
	"github.com/redislua/redislua/lock"
)

// OnBothDrivers returns redislua on each driver, offering what build makes from a Runner with default options.
func OnBothDrivers[C, T any](build func(*Env, *redislua.Runner, C) (T, error)) []Of[C, T] {
	on := func(client string, connect func(*Env) (redislua.Driver, error)) Of[C, T] {
		open := func(_ context.Context, env *Env, config C) (T, error) {
			var none T
			driver, err := connect(env)
			if err != nil {
				return none, err
			}
			runner, err := redislua.New(driver, redislua.Options{})
			if err != nil {
				return none, err
			}
			env.OnClose(runner.Close)
			return build(env, runner, config)
		}
		return Of[C, T]{Identity: Identity{Name: "redislua/" + client, Ours: true}, Open: open}
	}
	return []Of[C, T]{on("go-redis", goRedisDriver), on("rueidis", rueidisDriver)}
}

func goRedisDriver(env *Env) (redislua.Driver, error) {
	return goredisdriver.New(env.goRedis()), nil
}

func rueidisDriver(env *Env) (redislua.Driver, error) {
	client, err := env.rueidis()
	if err != nil {
		return nil, err
	}
	return rueidisdriver.New(client), nil
}

// NewCache opens redislua's cache. It has a batch loader as well, as a service that calls GetMany would.
func NewCache[V any](env *Env, runner *redislua.Runner, config CacheConfig[V]) (*getorlock.Cache[string, V], error) {
	return getorlock.New(runner, getorlock.Config[string, V]{
		Name:  env.Namespace,
		TTL:   config.TTL,
		Local: getorlock.LocalConfig{Size: config.LocalSize},
		Load:  func(_ context.Context, key string) (V, error) { return config.Load(key), nil },
		LoadMany: func(_ context.Context, keys []string) (map[string]V, error) {
			values := make(map[string]V, len(keys))
			for _, key := range keys {
				values[key] = config.Load(key)
			}
			return values, nil
		},
	})
}

// OurCaches returns redislua's cache on each driver.
func OurCaches[V any]() []Of[CacheConfig[V], Cache[V]] {
	return OnBothDrivers(func(env *Env, runner *redislua.Runner, config CacheConfig[V]) (Cache[V], error) {
		cache, err := NewCache(env, runner, config)
		return Caching(cache), err
	})
}

// Caching makes a Cache of redislua's.
func Caching[V any](cache *getorlock.Cache[string, V]) Cache[V] { return ourCache[V]{cache} }

type ourCache[V any] struct{ *getorlock.Cache[string, V] }

func (c ourCache[V]) Set(ctx context.Context, key string, value V) error {
	return c.Cache.Set(ctx, key, value)
}

// NewLocker opens redislua's locks, which need no settings.
func NewLocker(_ *Env, runner *redislua.Runner, _ LockConfig) (*lock.Locker, error) {
	return lock.New(runner, lock.Config{})
}

// OurLocks returns redislua's lock on each driver.
func OurLocks(options ...lock.Option) []Of[LockConfig, Lock] {
	return OnBothDrivers(func(env *Env, runner *redislua.Runner, config LockConfig) (Lock, error) {
		locker, err := NewLocker(env, runner, config)
		return Holding(locker, options...), err
	})
}

// Holding makes a Lock of a Locker.
func Holding(locker *lock.Locker, options ...lock.Option) Lock {
	return func(ctx context.Context, name string, work func()) error {
		lease, err := locker.Acquire(ctx, name, options...)
		if err != nil {
			return err
		}
		work()
		return lease.Release(ctx)
	}
}

// OurFilters returns redislua's filter on each driver.
func OurFilters() []Of[FilterConfig, Filter] {
	return OnBothDrivers(NewFilter)
}

// NewFilter opens redislua's filter.
func NewFilter(env *Env, runner *redislua.Runner, config FilterConfig) (Filter, error) {
	filter, err := bloomlua.New(runner, env.Namespace+"filter")
	size := bloomlua.Size{Capacity: config.Capacity, FalsePositiveRate: config.FalsePositiveRate}
	return ourFilter{Filter: filter, size: size}, err
}

var errUnknown = errors.New("the filter answered Unknown")

type ourFilter struct {
	*bloomlua.Filter
	size bloomlua.Size
}

func (f ourFilter) Build(ctx context.Context, items iter.Seq2[string, error]) error {
	return f.Filter.Build(ctx, f.size, items)
}

func (f ourFilter) Check(ctx context.Context, item string) (bool, error) {
	answer, err := f.Filter.Check(ctx, item)
	if err == nil && answer == bloomlua.Unknown {
		err = errUnknown
	}
	return answer == bloomlua.Maybe, err
}

func (f ourFilter) CheckMany(ctx context.Context, items []string) ([]bool, error) {
	answers, err := f.Filter.CheckMany(ctx, items)
	if err != nil {
		return nil, err
	}
	found := make([]bool, len(answers))
	for i, answer := range answers {
		if answer == bloomlua.Unknown {
			return nil, errUnknown
		}
		found[i] = answer == bloomlua.Maybe
	}
	return found, nil
}
