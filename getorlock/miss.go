package getorlock

import (
	"context"
	"errors"
	"slices"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/event"
	"github.com/redislua/redislua/internal/engine"
)

// sift counts the misses, settles those that the filter rules out, and returns the rest.
func (c *Cache[K, V]) sift(ctx context.Context, reads []*read[K, V]) []*read[K, V] {
	var asked []*read[K, V]
	var ids []string
	for _, r := range reads {
		if !r.blind {
			c.meter.count(ctx, &c.meter.misses, event.Miss, r.redisKey)
		}
		if r.private = c.writing(ctx, r.redisKey); r.private {
			r.direct = true
		} else if r.empty && c.config.Filter != nil {
			asked, ids = append(asked, r), append(ids, c.keys.prefix.id(r.redisKey))
		}
	}
	if len(asked) == 0 {
		return reads
	}
	absent, err := c.config.Filter.RuleOut(ctx, ids)
	if err != nil && ctx.Err() == nil {
		c.meter.warn(ctx, event.FilterUnknown, "", err)
	}
	for i, r := range asked {
		if i < len(absent) && absent[i] {
			r.result.Source, r.err = FromFilter, ErrNotFound
			c.meter.count(ctx, &c.meter.rejections, event.FilterRejected, r.redisKey)
		}
	}
	return slices.DeleteFunc(slices.Clone(reads), func(r *read[K, V]) bool { return r.err != nil })
}

// fetch settles each read with the answer of a flight that it may trust.
func (c *Cache[K, V]) fetch(ctx context.Context, reads []*read[K, V]) {
	if outer := c.guard.permitIn(ctx); outer != nil && len(reads) > 0 {
		reads = slices.DeleteFunc(slices.Clone(reads), func(r *read[K, V]) bool {
			if ctx.Value(loadingKey{c.protocol, r.redisKey}) != nil {
				r.err = errOwnKey
			}
			return r.err != nil
		})
		outer.pause()
		defer outer.resume(ctx)
	}
	var one [1]*flight[K, V]
	for waitEnds := c.waitEnds(); len(reads) > 0; {
		if err := c.usable(ctx); err != nil {
			for _, r := range reads {
				r.err = err
			}
			return
		}
		flights := c.board(ctx, reads, waitEnds, one[:0])
		var again []*read[K, V]
		for i, r := range reads {
			f := flights[i]
			select {
			case <-f.done:
				if f.gaveUpAt != 0 && f.gaveUpAt < waitEnds || !c.accept(ctx, r, f) {
					again = append(again, r)
				}
			case <-ctx.Done():
				r.err = ctx.Err()
			}
			f.callers.Add(-1)
		}
		reads = again
	}
}

func (c *Cache[K, V]) usable(ctx context.Context) error {
	switch {
	case c.core.Closed():
		return redislua.ErrClosed
	case c.config.TicketsOnly:
		return errors.New("getorlock: the cache has no loader; use GetOrLock")
	default:
		return ctx.Err()
	}
}

// accept gives the read the flight's answer, unless that may be older than the read.
func (c *Cache[K, V]) accept(ctx context.Context, r *read[K, V], f *flight[K, V]) bool {
	if r.arrived >= f.currentAt {
		return false
	}
	a := f.answer
	if a.err == nil && !c.coder.shareable && f.taken.Swap(true) {
		if f.unencodable { // each caller needs a load of its own, and need not take turns for it
			r.private, r.direct = true, true
			return false
		}
		a.Value, a.err = c.coder.decode(a.payload)
	}
	r.result, r.err = a.Result, a.err
	if a.unstored != nil {
		r.unstored = a.unstored
	}
	if r.blind && a.Source == FromRedis {
		c.meter.count(ctx, &c.meter.redisHits, event.RedisHit, r.redisKey)
	} else if r.blind {
		c.meter.count(ctx, &c.meter.misses, event.Miss, r.redisKey)
	}
	if a.keepFor > 0 && (a.err == nil || errors.Is(a.err, ErrNotFound)) && !f.kept.Swap(true) {
		c.keepLocally(r, &a)
	}
	return true
}

// rescue gives failed reads a stale value or the fallback, where that is configured.
func (c *Cache[K, V]) rescue(ctx context.Context, reads []*read[K, V]) {
	if c.config.StaleIfError == 0 && c.config.Fallback == nil || ctx.Err() != nil {
		return
	}
	failed := slices.DeleteFunc(slices.Clone(reads), func(r *read[K, V]) bool {
		return r.err == nil || errors.Is(r.err, ErrNotFound)
	})
	if c.config.StaleIfError > 0 {
		c.serveStale(ctx, failed)
	}
	for _, r := range failed {
		if errors.Is(r.err, ErrOverloaded) || r.unstored != nil && errors.Is(r.err, r.unstored) {
			c.fallBack(ctx, r)
		}
	}
}

// serveStale reads the entries again, since a value seen before the load may have been invalidated since.
func (c *Cache[K, V]) serveStale(ctx context.Context, failed []*read[K, V]) {
	failed = slices.DeleteFunc(slices.Clone(failed), func(r *read[K, V]) bool { return r.direct || r.empty })
	calls := make([]engine.Call, len(failed))
	for i, r := range failed {
		calls[i].Key = r.redisKey
	}
	c.core.Do(ctx, calls)
	for i, r := range failed {
		got := calls[i].Result
		e := parseEntry(got.Reply.Str)
		if got.Err != nil || !e.within(c.config.StaleIfError.Milliseconds(), got.Now) {
			continue
		}
		if found, ok := c.open(ctx, r.redisKey, &e, got.Now); ok {
			r.result, r.err = found.Result, nil
			c.meter.count(ctx, &c.meter.staleServes, event.StaleServed, r.redisKey)
		}
	}
}

func (c *Cache[K, V]) fallBack(ctx context.Context, r *read[K, V]) {
	if c.config.Fallback != nil {
		r.result.Source = FromFallback
		r.result.Value, r.err = c.config.Fallback(ctx, r.key, r.err)
	}
}
