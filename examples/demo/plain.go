package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redislua/redislua/examples/shop/store"
	"github.com/redislua/redislua/getorlock"
)

// plainCache is cache-aside as it is usually written, with some care: it caches
// "not found", as an empty string, and reads the database when Redis fails.
type plainCache struct {
	client *redis.Client
	db     *database
	prefix string
	ttl    time.Duration
}

func newPlainCache(_ context.Context, t *trial, client *redis.Client) (cache, error) {
	return &plainCache{client: client, db: t.db, prefix: t.Prefix + ":plain:" + t.name, ttl: t.ttl}, nil
}

func (c *plainCache) key(id int64) string { return fmt.Sprintf("%s:%d", c.prefix, id) }

func (c *plainCache) get(ctx context.Context, id int64) (p store.Product, err error) {
	encoded, err := c.client.Get(ctx, c.key(id)).Bytes()
	if err == nil {
		if len(encoded) == 0 {
			return p, getorlock.ErrNotFound
		}
		err = json.Unmarshal(encoded, &p)
		return p, err
	}
	redisIsUp := errors.Is(err, redis.Nil)
	rows, err := c.db.products(ctx, []int64{id})
	if err != nil {
		return p, err
	}
	if redisIsUp {
		_ = c.put(ctx, []int64{id}, rows) // the caller has its answer either way
	}
	p, found := rows[id]
	if !found {
		return p, getorlock.ErrNotFound
	}
	return p, nil
}

func (c *plainCache) warm(ctx context.Context, ids []int64) error {
	rows, err := c.db.products(ctx, ids)
	if err != nil {
		return err
	}
	return c.put(ctx, ids, rows)
}

func (c *plainCache) put(ctx context.Context, ids []int64, rows map[int64]store.Product) (err error) {
	pipeline := c.client.Pipeline()
	for _, id := range ids {
		var encoded []byte
		if p, found := rows[id]; found {
			if encoded, err = json.Marshal(p); err != nil {
				return err
			}
		}
		pipeline.Set(ctx, c.key(id), encoded, c.ttl)
	}
	_, err = pipeline.Exec(ctx)
	return err
}
