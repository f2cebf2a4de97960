package getorlock

import (
	"context"
	"math"
	"slices"

	"github.com/redislua/redislua/internal/engine"
)

// upkeep is the background work that some hits call for.
type upkeep[K comparable] struct {
	refresh []aging[K]
	slide   []string
}

type aging[K comparable] struct {
	key      K
	redisKey string
	written  int64
}

// refreshAt is when a read starts to refresh the entry, by the server's clock.
func (c *Cache[K, V]) refreshAt(e *entry) int64 {
	return e.freshUntil - min(c.config.RefreshAhead.Milliseconds(), (e.freshUntil-e.written)/2)
}

// slideAt is when a read starts to slide the entry: once a quarter of its TTL
// has passed, so that most hits write nothing.
func (c *Cache[K, V]) slideAt(e *entry) int64 {
	if e.kind != kindValue || e.freshUntil >= e.written+c.config.SlideUpTo.Milliseconds() {
		return math.MaxInt64
	}
	return e.freshUntil - int64(float64(c.config.TTL.Milliseconds())*(1-c.config.Jitter)*0.75)
}

// undisturbedUntil is the time until which reads of the entry need not reach Redis.
func (c *Cache[K, V]) undisturbedUntil(e *entry) int64 { return min(c.refreshAt(e), c.slideAt(e)) }

// plan notes what a hit calls for.
func (c *Cache[K, V]) plan(chores *upkeep[K], key K, redisKey string, e *entry, now int64) {
	switch {
	case now >= c.refreshAt(e):
		if now >= e.leaseUntil { // otherwise someone is at it, or has just failed
			chores.refresh = append(chores.refresh, aging[K]{key, redisKey, e.written})
		}
	case now >= c.slideAt(e):
		chores.slide = append(chores.slide, redisKey)
	}
}

// maintain starts the work that is not under way yet.
func (c *Cache[K, V]) maintain(ctx context.Context, chores *upkeep[K]) {
	if len(chores.slide) > 0 {
		c.slide(chores.slide)
	}
	if len(chores.refresh) > 0 {
		for part := range slices.Chunk(chores.refresh, c.loadSize()) {
			c.refresh(ctx, part)
		}
	}
}

// loadSize is the most keys that one loader call takes.
func (c *Cache[K, V]) loadSize() int {
	if c.config.LoadMany == nil {
		return 1
	}
	return c.config.BatchSize
}

func (c *Cache[K, V]) refresh(ctx context.Context, due []aging[K]) {
	// Callers who have nothing to show come first; a later read starts what is skipped here.
	finished := func() { c.refreshing.Add(-1) }
	if int(c.refreshing.Add(1)-1)/8 >= c.config.MaxLoads {
		finished()
		return
	}
	var flights []*flight[K, V]
	c.mu.Lock()
	for _, a := range due {
		if to := (route{redisKey: a.redisKey}); c.flights[to] == nil {
			f := c.newFlight(a.key, to, a.written)
			f.background, c.flights[to] = true, f
			flights = append(flights, f)
		}
	}
	c.mu.Unlock()
	c.launch(ctx, flights, finished)
}

func (c *Cache[K, V]) slide(redisKeys []string) {
	var calls []engine.Call
	c.mu.Lock()
	for _, key := range redisKeys {
		if !c.sliding[key] {
			c.sliding[key] = true
			calls = append(calls, engine.Call{Request: c.protocol.slide(key, c.config.TTL, c.config.SlideUpTo)})
		}
	}
	c.mu.Unlock()
	if len(calls) == 0 {
		return
	}
	c.core.Tasks.Go(func() {
		c.core.Do(c.core.Tasks.Context(), calls) // after a failure, the next read tries again
		c.mu.Lock()
		defer c.mu.Unlock()
		for i := range calls {
			delete(c.sliding, calls[i].Key)
		}
	})
}
