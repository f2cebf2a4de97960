package getorlock

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/redislua/redislua/internal/engine"
)

const (
	readWindow = 2048 // keys per round trip
	// How many loader calls one GetMany makes at once.
	parallelBatches = 4
	parallelLoads   = 16
)

// GetMany returns the values of up to 1,048,576 keys, leaving out rows that do
// not exist. When warm it takes one round trip for each 2,048 keys. It loads the
// keys whose leases it wins, and waits for the others.
//
// If some keys fail, it returns the rest together with a *BatchError[K].
func (c *Cache[K, V]) GetMany(ctx context.Context, keys []K) (map[K]V, error) {
	if len(keys) > maxKeys {
		return nil, tooManyKeys(len(keys))
	}
	values := make(map[K]V, len(keys))
	var failures BatchError[K]
	collect := func(r *read[K, V]) {
		if r.err == nil {
			values[r.key] = r.result.Value
		} else {
			failures.add(r.key, r.err)
		}
	}
	missed := c.scan(ctx, keys, c.local, collect)
	c.fetchAll(ctx, c.sift(ctx, missed))
	c.rescue(ctx, missed)
	for _, r := range missed {
		collect(r)
	}
	return values, failures.orNil()
}

func tooManyKeys(n int) error {
	return fmt.Errorf("getorlock: %d keys in one call; the limit is %d", n, maxKeys)
}

func (e *BatchError[K]) add(key K, err error) {
	if err == nil || errors.Is(err, ErrNotFound) {
		return
	}
	if e.Failed == nil {
		e.Failed, e.nested = map[K]error{}, true
	}
	e.Failed[key] = err
}

func (e *BatchError[K]) orNil() error {
	if e.Failed == nil {
		return nil
	}
	return e
}

// scan looks each distinct key up in the given local tier, if any, and in Redis.
// It passes on the reads that this settles, and returns the others.
func (c *Cache[K, V]) scan(ctx context.Context, keys []K, local *localTier[K, V], settled func(*read[K, V])) (missed []*read[K, V]) {
	seen := make(map[K]struct{}, len(keys))
	reads := make([]read[K, V], 0, min(len(keys), readWindow))
	calls := make([]engine.Call, 0, cap(reads))
	miss := func(r read[K, V]) { missed = append(missed, &r) }
	var chores upkeep[K]

	for window := range slices.Chunk(keys, readWindow) {
		reads, calls = reads[:0], calls[:0]
		for _, key := range window {
			before := len(seen)
			if seen[key] = struct{}{}; len(seen) == before {
				continue
			}
			reads = append(reads, read[K, V]{key: key})
			r := &reads[len(reads)-1]
			if kept, _ := local.get(ctx, key); kept != nil {
				r.result.Value, r.err = local.value(kept)
				settled(r)
			} else if r.err = c.begin(r); r.err != nil {
				settled(r)
			} else if r.direct {
				miss(*r)
			} else {
				calls = append(calls, engine.Call{Request: engine.Request{Key: r.redisKey}})
				continue
			}
			reads = reads[:len(reads)-1]
		}
		c.core.Do(ctx, calls)
		for i := range reads {
			if r := &reads[i]; c.examine(ctx, r, &calls[i].Result, &chores) {
				settled(r)
			} else {
				miss(*r)
			}
		}
	}
	c.maintain(ctx, &chores)
	return missed
}

// fetchAll fetches any number of reads, a loader call's worth at a time.
func (c *Cache[K, V]) fetchAll(ctx context.Context, reads []*read[K, V]) {
	if len(reads) <= c.loadSize() {
		c.fetch(ctx, reads)
		return
	}
	parallel := parallelBatches
	if c.loadSize() == 1 {
		parallel = parallelLoads
	}
	var group errgroup.Group
	group.SetLimit(min(parallel, c.config.MaxLoads))
	for part := range slices.Chunk(reads, c.loadSize()) {
		group.Go(func() error {
			c.fetch(ctx, part)
			return nil
		})
	}
	_ = group.Wait() // each read has its own error
}

// Warm loads the keys that are not cached yet, Config.BatchSize at a time, under
// the same leases as Get, so it cannot overwrite a newer write. After each batch
// it tells progress, which may be nil, how many keys it has been through.
//
// It stops at the iterator's error, or with a *BatchError[K] at the first batch
// in which a key could not be loaded or stored.
func (c *Cache[K, V]) Warm(ctx context.Context, keys iter.Seq2[K, error], progress func(done int)) error {
	if keys == nil {
		return nil
	}
	batch, done := make([]K, 0, c.config.BatchSize), 0
	flush := func() error {
		if err := c.warm(ctx, batch); err != nil {
			return err
		}
		if done += len(batch); progress != nil && len(batch) > 0 {
			progress(done)
		}
		batch = batch[:0]
		return nil
	}
	for key, err := range keys {
		if err != nil {
			return fmt.Errorf("getorlock: reading the keys to warm: %w", err)
		}
		if batch = append(batch, key); len(batch) == cap(batch) {
			if err := flush(); err != nil {
				return err
			}
		}
	}
	return flush()
}

func (c *Cache[K, V]) warm(ctx context.Context, keys []K) error {
	var failures BatchError[K]
	collect := func(r *read[K, V]) {
		failures.add(r.key, r.err)
		failures.add(r.key, r.unstored)
	}
	missed := c.scan(ctx, keys, nil, collect)
	// Without Redis there is nothing to warm, so spare the database.
	c.fetchAll(ctx, slices.DeleteFunc(slices.Clone(missed), func(r *read[K, V]) bool { return r.direct }))
	for _, r := range missed {
		collect(r)
	}
	return failures.orNil()
}
