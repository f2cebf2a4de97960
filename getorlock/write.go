package getorlock

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Set stores a value and revokes any load in progress. Call it after the commit.
//
// When several writers can change one row, their Sets may arrive in another
// order than their commits: use Update or Invalidate then. Where storing would
// not be safe (during an Update or a hold-off, or after a lost request) or not
// possible (at maxmemory), Set only invalidates. A value that cannot be encoded
// is an error, and also invalidates.
func (c *Cache[K, V]) Set(ctx context.Context, key K, value V, opts ...SetOption) error {
	redisKey, err := c.keys.redisKey(key)
	if err != nil {
		return err
	}
	r, err := c.recordWith(value, false, opts)
	if err != nil {
		return errors.Join(err, c.writer.invalidate(ctx, []string{redisKey}, 0))
	}
	return c.writer.set(ctx, redisKey, r)
}

// Invalidate removes the keys' entries and revokes any load in progress. Call it
// after the commit. If it fails with ErrOwed, even because ctx has ended, it is
// retried in the background. An invalid key does not keep the others from being invalidated.
func (c *Cache[K, V]) Invalidate(ctx context.Context, keys ...K) error {
	return c.InvalidateFor(ctx, 0, keys...)
}

// InvalidateFor is Invalidate, and then stores nothing for the keys during
// holdOff, so that an old row read from a lagging database replica is not
// cached. The hold-off is kept in Redis, and outlives the caller.
func (c *Cache[K, V]) InvalidateFor(ctx context.Context, holdOff time.Duration, keys ...K) error {
	if len(keys) > maxKeys {
		return tooManyKeys(len(keys))
	}
	if err := checkDuration("the hold-off", holdOff); err != nil {
		return fmt.Errorf("getorlock: %w", err)
	}
	var invalid error
	redisKeys := make([]string, 0, len(keys))
	for _, key := range keys {
		if redisKey, err := c.keys.redisKey(key); err == nil {
			redisKeys = append(redisKeys, redisKey)
		} else {
			invalid = err
		}
	}
	return errors.Join(invalid, c.writer.invalidate(ctx, redisKeys, holdOff))
}
