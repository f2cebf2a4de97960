package getorlock

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/event"
	"github.com/redislua/redislua/internal/engine"
	"github.com/redislua/redislua/internal/mono"
)

// Source is where a value came from.
type Source string

// The sources.
const (
	FromLocal    Source = "local"
	FromRedis    Source = "redis"
	FromLoader   Source = "loader"
	FromFilter   Source = "filter" // with ErrNotFound
	FromFallback Source = "fallback"
)

// Result is a value and its history.
type Result[V any] struct {
	Value  V
	Source Source
	// Age is the time since the value was stored, by the server's clock.
	Age time.Duration
	// Stale says that it is past its TTL, or a local copy served during an outage.
	Stale bool
}

// Get returns the key's value, loading it if need be, or ErrNotFound. The value
// is the caller's own to change.
func (c *Cache[K, V]) Get(ctx context.Context, key K) (V, error) {
	if c.local != nil {
		if kept, _ := c.local.get(ctx, key); kept != nil {
			value, err := c.local.value(kept)
			return value, noted(ctx, err)
		}
	}
	result, err := c.readOne(ctx, key)
	return result.Value, noted(ctx, err)
}

// Lookup is Get, and also tells the value's source, age and staleness.
func (c *Cache[K, V]) Lookup(ctx context.Context, key K) (Result[V], error) {
	if c.local != nil {
		if kept, now := c.local.get(ctx, key); kept != nil {
			result, err := c.local.result(kept, now)
			return result, noted(ctx, err)
		}
	}
	result, err := c.readOne(ctx, key)
	return result, noted(ctx, err)
}

// A read is one caller's way to one key's value.
type read[K comparable, V any] struct {
	key K
	route
	arrived uint64    // by the cache's clock
	stamp   stamp     // of the local tier
	began   mono.Time // if there is one

	private bool   // share no load, as inside the key's own Update
	blind   bool   // no GET was made
	empty   bool   // the GET found no entry at all
	seen    string // the token of the load that the GET found
	replace int64  // written of an entry that must not count as a hit

	result   Result[V]
	err      error
	unstored error // why the result is not in Redis
}

// coldAfter is the run of misses after which reads skip the GET, until one is not a miss.
const coldAfter = 64

func (c *Cache[K, V]) readOne(ctx context.Context, key K) (Result[V], error) {
	r := read[K, V]{key: key}
	if r.err = c.begin(&r); r.err != nil {
		return r.result, r.err
	}
	r.blind = c.coldStreak.Load() >= coldAfter && c.config.Filter == nil && c.config.StaleWhile == 0 && c.config.Local.ServeInOutage == 0
	if !r.direct && !r.blind {
		var chores upkeep[K]
		got := c.core.One(ctx, engine.Request{Key: r.redisKey})
		served := c.examine(ctx, &r, &got, &chores)
		if c.maintain(ctx, &chores); served {
			return r.result, r.err
		}
	}
	missed := r // only this path needs the heap
	reads := []*read[K, V]{&missed}
	c.fetch(ctx, c.sift(ctx, reads))
	c.rescue(ctx, reads)
	return missed.result, missed.err
}

// begin notes, before Redis is asked, all that decides later what the read may trust.
func (c *Cache[K, V]) begin(r *read[K, V]) (err error) {
	if r.redisKey, err = c.keys.redisKey(r.key); err != nil {
		return err
	}
	if c.local != nil {
		r.stamp, r.began = c.local.stamp(r.key), mono.Now()
	}
	r.arrived, r.direct = c.clock.Load(), c.writer.debts.owes(r.redisKey)
	return nil
}

// examine looks at the reply to a GET, and reports whether that settles the read.
func (c *Cache[K, V]) examine(ctx context.Context, r *read[K, V], got *engine.Result, chores *upkeep[K]) bool {
	if got.Err != nil && !wrongType(got.Err) {
		return c.withoutRedis(ctx, r, got.Err)
	}
	e := parseEntry(got.Reply.Str)
	fresh := e.fresh(got.Now)
	if !fresh && !e.within(c.config.StaleWhile.Milliseconds(), got.Now) {
		if r.empty = e.kind == 0; e.lease == leaseLoading {
			r.seen = e.token
		}
		return false
	}
	found, ok := c.open(ctx, r.redisKey, &e, got.Now)
	if !ok {
		r.replace = e.written
		return false
	}

	r.result, r.err, found.at = found.Result, found.err, r.began
	c.meter.count(ctx, &c.meter.redisHits, event.RedisHit, r.redisKey)
	c.warmUp()
	if !fresh {
		c.meter.count(ctx, &c.meter.staleServes, event.StaleServed, r.redisKey)
	}
	c.plan(chores, r.key, r.redisKey, &e, got.Now)
	c.keepLocally(r, &found)
	return true
}

func (c *Cache[K, V]) warmUp() {
	if c.coldStreak.Load() != 0 {
		c.coldStreak.Store(0)
	}
}

func wrongType(err error) bool {
	refusal, _ := errors.AsType[redislua.ServerError](err)
	return strings.HasPrefix(string(refusal), "WRONGTYPE")
}

// withoutRedis handles a failed GET, and reports whether the read is over.
func (c *Cache[K, V]) withoutRedis(ctx context.Context, r *read[K, V], err error) bool {
	if ctx.Err() != nil || errors.Is(err, redislua.ErrClosed) {
		r.err = err
		return true
	}
	c.meter.bypassed(ctx, r.redisKey, err)
	if kept := c.local.inOutage(r.key); kept != nil && errors.Is(err, redislua.ErrUnavailable) {
		c.meter.count(ctx, &c.meter.staleServes, event.StaleServed, r.redisKey)
		r.result, r.err = c.local.result(kept, mono.Now())
		r.result.Stale, r.unstored = true, err
		return true
	}
	if c.config.FailFast {
		r.err, r.unstored = err, err
		c.fallBack(ctx, r)
		return true
	}
	r.direct, r.unstored = true, err
	return false
}

// An answer is a value or an error, with what is needed to share and keep it.
type answer[V any] struct {
	Result[V]
	err      error
	payload  string
	keepFor  time.Duration // how long from `at` a local copy may stand in for the entry
	at       mono.Time     // before Redis was asked
	unstored error
}

// open decodes an entry. It reports, and refuses, one that cannot be decoded.
func (c *Cache[K, V]) open(ctx context.Context, redisKey string, e *entry, now int64) (a answer[V], ok bool) {
	a.Source, a.Stale, a.payload = FromRedis, now >= e.freshUntil, e.payload
	a.Age = time.Duration(max(min(now, e.freshUntil+c.config.staleness().Milliseconds())-e.written, 0)) * time.Millisecond
	if c.local != nil {
		a.keepFor = c.local.life(c.undisturbedUntil(e) - now)
	}
	if e.kind == kindNotFound {
		a.err = ErrNotFound
		return a, true
	}
	var err error
	if a.Value, err = c.coder.decode(e.payload); err != nil {
		c.meter.warn(ctx, event.Undecodable, redisKey, err)
	}
	return a, err == nil
}

func (c *Cache[K, V]) keepLocally(r *read[K, V], a *answer[V]) {
	if a.keepFor > 0 {
		c.local.put(r.key, r.redisKey, r.stamp, a)
	}
}
