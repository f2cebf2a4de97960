package contender

import (
	"context"
	"time"
)

// Cache is a read-through cache of Vs.
type Cache[V any] interface {
	Get(ctx context.Context, key string) (V, error)
	GetMany(ctx context.Context, keys []string) (map[string]V, error)
	Set(ctx context.Context, key string, value V) error
	Invalidate(ctx context.Context, keys ...string) error
}

// CacheConfig is what every cache is given.
type CacheConfig[V any] struct {
	TTL  time.Duration
	Load func(key string) V
	// LocalSize is the number of entries in the local tier. Zero turns it off.
	LocalSize int
}

// RedisCaches returns every cache.
func RedisCaches[V any]() []Of[CacheConfig[V], Cache[V]] {
	return append(LocalCaches[V](), peer("go-zero", openZeroCache[V]))
}

// LocalCaches returns the caches that have a local tier in front of Redis.
func LocalCaches[V any]() []Of[CacheConfig[V], Cache[V]] {
	return append(LeasingCaches[V](), peer("go-redis/cache", openGoRedisCache[V]))
}

// LeasingCaches returns the caches that let only one of many processes load a cold key.
func LeasingCaches[V any]() []Of[CacheConfig[V], Cache[V]] {
	return append(OurCaches[V](), peer("rueidisaside", openAside[V]))
}

// getEach is GetMany for a cache that has no batch call.
func getEach[V any](ctx context.Context, c Cache[V], keys []string) (map[string]V, error) {
	values := make(map[string]V, len(keys))
	for _, key := range keys {
		value, err := c.Get(ctx, key)
		if err != nil {
			return nil, err
		}
		values[key] = value
	}
	return values, nil
}

// each stands in for a batch call that a peer lacks.
func each(ctx context.Context, keys []string, call func(context.Context, string) error) error {
	for _, key := range keys {
		if err := call(ctx, key); err != nil {
			return err
		}
	}
	return nil
}
