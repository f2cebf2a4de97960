package contender

import (
	"context"
	"time"

	"github.com/go-redis/cache/v9"
)

// goRedisCache keeps the library's own encoding: strings as they are, the rest as compressed MessagePack.
type goRedisCache[V any] struct {
	cache *cache.Cache
	ttl   time.Duration
	load  func(*cache.Item) (any, error)
	local bool
}

//nolint:unparam // every contender is opened through this signature
func openGoRedisCache[V any](_ context.Context, env *Env, config CacheConfig[V]) (Cache[V], error) {
	options := &cache.Options{Redis: env.goRedis()}
	if config.LocalSize > 0 {
		options.LocalCache = cache.NewTinyLFU(config.LocalSize, config.TTL)
	}
	return &goRedisCache[V]{
		cache: cache.New(options),
		ttl:   config.TTL,
		load:  func(item *cache.Item) (any, error) { return config.Load(item.Key), nil },
		local: config.LocalSize > 0,
	}, nil
}

func (c *goRedisCache[V]) Get(ctx context.Context, key string) (V, error) {
	var value V
	// A local hit is cheaper through Get, which needs no Item. Once deals with every other outcome.
	if c.local && c.cache.Get(ctx, key, &value) == nil {
		return value, nil
	}
	err := c.cache.Once(&cache.Item{Ctx: ctx, Key: key, Value: &value, TTL: c.ttl, Do: c.load})
	return value, err
}

func (c *goRedisCache[V]) GetMany(ctx context.Context, keys []string) (map[string]V, error) {
	return getEach(ctx, c, keys)
}

func (c *goRedisCache[V]) Set(ctx context.Context, key string, value V) error {
	return c.cache.Set(&cache.Item{Ctx: ctx, Key: key, Value: value, TTL: c.ttl})
}

func (c *goRedisCache[V]) Invalidate(ctx context.Context, keys ...string) error {
	return each(ctx, keys, c.cache.Delete)
}
