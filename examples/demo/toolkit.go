package main

import (
	"context"

	"github.com/redis/go-redis/v9"

	"github.com/redislua/redislua/bloomlua"
	"github.com/redislua/redislua/examples/shop/store"
	"github.com/redislua/redislua/getorlock"
)

const (
	maxLoads       = 8 // for each instance
	jitter         = 0.5
	falsePositives = 0.01
)

// toolkitCache has no local tier and serves nothing stale, like plainCache.
type toolkitCache struct {
	products *getorlock.Cache[int64, store.Product]
}

func newToolkitCache(ctx context.Context, t *trial, client *redis.Client) (cache, error) {
	runner, err := t.runner(client)
	if err != nil {
		return nil, err
	}
	t.onClose(runner.Close)
	ids, err := bloomlua.New(runner, "product-ids")
	if err != nil {
		return nil, err
	}
	size := bloomlua.Size{Capacity: uint64(t.products), FalsePositiveRate: falsePositives}
	if err := ids.Ensure(ctx, size, t.db.store.AllIDs(ctx)); err != nil {
		return nil, err
	}
	products, err := getorlock.New(runner, getorlock.Config[int64, store.Product]{
		Name: t.name, LoadMany: t.db.products, TTL: t.ttl, Jitter: jitter, MaxLoads: maxLoads, Filter: ids,
	})
	return toolkitCache{products}, err
}

func (c toolkitCache) get(ctx context.Context, id int64) (store.Product, error) {
	return c.products.Get(ctx, id)
}

func (c toolkitCache) warm(ctx context.Context, ids []int64) error {
	_, err := c.products.GetMany(ctx, ids)
	return err
}
