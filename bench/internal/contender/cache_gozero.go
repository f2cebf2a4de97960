package contender

import (
	"context"
	"database/sql"

	"github.com/zeromicro/go-zero/core/stores/cache"
	"github.com/zeromicro/go-zero/core/syncx"
)

// zeroCache is go-zero's cache node, which stores JSON and has no local tier.
type zeroCache[V any] struct {
	cache cache.Cache
	load  func(key string) V
}

func openZeroCache[V any](_ context.Context, env *Env, config CacheConfig[V]) (Cache[V], error) {
	store, err := env.goZero()
	if err != nil {
		return nil, err
	}
	// cache.NewStat would add a logging goroutine that never ends.
	node := cache.NewNode(store, syncx.NewSingleFlight(), new(cache.Stat), sql.ErrNoRows, cache.WithExpiry(config.TTL))
	return &zeroCache[V]{cache: node, load: config.Load}, nil
}

func (c *zeroCache[V]) Get(ctx context.Context, key string) (V, error) {
	var value V
	err := c.cache.TakeCtx(ctx, &value, key, func(any) error {
		value = c.load(key)
		return nil
	})
	return value, err
}

func (c *zeroCache[V]) GetMany(ctx context.Context, keys []string) (map[string]V, error) {
	return getEach(ctx, c, keys)
}

func (c *zeroCache[V]) Set(ctx context.Context, key string, value V) error {
	return c.cache.SetCtx(ctx, key, value)
}

func (c *zeroCache[V]) Invalidate(ctx context.Context, keys ...string) error {
	return c.cache.DelCtx(ctx, keys...)
}
