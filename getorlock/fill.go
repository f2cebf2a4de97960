package getorlock

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/redislua/redislua/event"
	"github.com/redislua/redislua/internal/engine"
	"github.com/redislua/redislua/internal/mono"
)

// prepare makes the record that stores the flight's answer, if that can be stored.
func (c *Cache[K, V]) prepare(ctx context.Context, f *flight[K, V], ttl time.Duration) {
	a := &f.answer
	if a.err != nil && !errors.Is(a.err, ErrNotFound) || !f.leased() && c.coder.shareable {
		return
	}
	var err error
	if f.record, err = c.record(a.Value, a.err != nil, ttl); err != nil {
		f.unencodable, a.unstored = true, err
		c.meter.warn(ctx, event.StoreFailed, f.redisKey, err)
	}
	a.payload = f.record.payload
}

// record encodes a value or its absence. A ttl of 0 is the cache's.
func (c *Cache[K, V]) record(value V, missing bool, ttl time.Duration) (record, error) {
	if missing {
		if ttl == 0 {
			ttl = c.config.NotFoundTTL
		}
		return c.protocol.record(kindNotFound, ttl, ""), nil
	}
	payload, err := c.coder.encode(value)
	switch {
	case err != nil:
		return record{}, err
	case ttl == 0:
		return c.protocol.record(kindValue, c.config.TTL, payload), nil
	default:
		return c.protocol.record(kindPinned, ttl, payload), nil
	}
}

// conclude fills or abandons each flight's lease, and lands it. An error is every flight's.
func (c *Cache[K, V]) conclude(ctx context.Context, flights []*flight[K, V], err error) {
	var one [1]engine.Call
	calls := slices.Grow(one[:0], len(flights))
	for _, f := range flights {
		if err != nil {
			f.answer.err = err
		}
		if f.leased() {
			f.letGo()
			calls = append(calls, engine.Call{Request: f.ending()})
		}
	}
	from, sent := mono.Now(), c.clock.Add(1)
	c.core.Do(context.Background(), calls)

	for _, f := range flights {
		if f.leased() {
			if f.record.kind != 0 {
				c.filled(ctx, f, &calls[0].Result, from, sent)
			}
			calls = calls[1:]
		}
		switch err := f.answer.err; {
		case errors.Is(err, errUnwanted):
			f.quit()
		case f.failed():
			if f.background && !c.core.Closed() {
				c.meter.warn(ctx, event.RefreshFailed, f.redisKey, err)
			}
			f.fail(err)
		default:
			f.land(f.currentAt)
		}
	}
}

func (f *flight[K, V]) failed() bool {
	return f.answer.err != nil && !errors.Is(f.answer.err, ErrNotFound) && !errors.Is(f.answer.err, errUnwanted)
}

func (f *flight[K, V]) ending() engine.Request {
	if f.record.kind != 0 {
		return f.fill(f.record)
	}
	return f.abandon(f.failed())
}

// filled acts on the reply to a fill.
func (c *Cache[K, V]) filled(ctx context.Context, f *flight[K, V], got *engine.Result, from mono.Time, sent uint64) {
	switch {
	case got.Err != nil:
		f.answer.unstored = got.Err
		f.abandonLater()
		c.meter.warn(ctx, event.StoreFailed, f.redisKey, got.Err)
	case got.Reply.At(0).Int != stored:
		c.meter.count(ctx, &c.meter.refusedFills, event.FillRefused, f.redisKey)
	default:
		f.currentAt = sent
		if c.local != nil {
			f.answer.at = from
			f.answer.keepFor = c.local.life(c.undisturbedUntil(&entry{kind: f.record.kind, freshUntil: f.record.life()}))
		}
	}
}
