package getorlock

import (
	"context"
	"fmt"
	"math"
	"sync/atomic"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/internal/mono"
)

// A route is a key and the way to its value.
type route struct {
	redisKey string
	direct   bool // from the database, without Redis
}

// A flight is this process's one attempt at a key's value, shared by its callers.
//
// Anyone may wait for a flight, but takes its answer only if that was current at
// some moment after they arrived: a hit when it was asked for, a stored load
// when its fill was sent, and any other load when it began.
type flight[K comparable, V any] struct {
	cache *Cache[K, V]
	key   K
	route
	callers    atomic.Int32
	waitEnds   atomic.Int64 // a mono.Time: when the first of them has waited for MaxWait
	gaveUpAt   mono.Time    // if that is why it failed
	background bool

	replace, round int64 // arguments of get_or_lock.lua
	lease
	leasedAt atomic.Uint64 // by the cache's clock; 0 without a lease
	lost     func(error)   // for a ticket
	record   record

	done        chan struct{}
	answer      answer[V]
	currentAt   uint64
	kept        atomic.Bool // a caller has offered the answer to the local tier
	taken       atomic.Bool // a caller has answer.Value, so others need a copy
	unencodable bool        // and none can be made
}

// always is the currentAt of a failure, which every waiting caller shares.
const always = math.MaxUint64

func (c *Cache[K, V]) newFlight(key K, to route, replace int64) *flight[K, V] {
	f := &flight[K, V]{
		cache: c, key: key, route: to, replace: replace, round: -1, done: make(chan struct{}),
		lease: lease{protocol: c.protocol, entry: to.redisKey},
	}
	f.waitEnds.Store(int64(c.waitEnds()))
	return f
}

// board appends a flight for each read, and starts those that are new.
func (c *Cache[K, V]) board(ctx context.Context, reads []*read[K, V], waitEnds mono.Time, flights []*flight[K, V]) []*flight[K, V] {
	var started []*flight[K, V]
	c.mu.Lock()
	for _, r := range reads {
		f := c.flights[r.route]
		if r.private || f == nil || f.revokedFor(r) {
			f = c.newFlight(r.key, r.route, r.replace)
			if started = append(started, f); !r.private {
				c.flights[r.route] = f
			}
		}
		f.callers.Add(1)
		f.waitEnds.Store(min(f.waitEnds.Load(), int64(waitEnds)))
		flights = append(flights, f)
	}
	c.mu.Unlock()
	c.launch(ctx, started, func() {})
	return flights
}

// revokedFor reports whether the read looked for the flight's lease and did not
// find it, in which case waiting for that load would be wasted time.
func (f *flight[K, V]) revokedFor(r *read[K, V]) bool {
	leasedAt := f.leasedAt.Load()
	return leasedAt != 0 && leasedAt <= r.arrived && r.seen != f.token
}

// launch runs the flights together, detached from the caller, and then calls after.
func (c *Cache[K, V]) launch(ctx context.Context, flights []*flight[K, V], after func()) {
	if len(flights) == 0 {
		after()
		return
	}
	own := &detached{c.core.Tasks.Context(), ctx}
	if !c.core.Tasks.Go(func() { reserveStack(0); defer after(); c.obtain(own, flights, c.load) }) {
		failAll(flights, redislua.ErrClosed)
	}
}

// reserveStack grows a new goroutine's stack in one step, while there is nothing on it to move.
//
//go:noinline
func reserveStack(i int) byte {
	var frame [6 << 10]byte
	return frame[i]
}

// land gives the callers their answer.
func (f *flight[K, V]) land(currentAt uint64) {
	f.currentAt = currentAt
	f.unlist()
	close(f.done)
}

func (f *flight[K, V]) fail(err error) {
	f.answer.Result, f.answer.err = Result[V]{}, err
	f.land(always)
}

func failAll[K comparable, V any](flights []*flight[K, V], err error) {
	for _, f := range flights {
		f.fail(err)
	}
}

// quit ends the flight without an answer. Whoever has just joined it starts another.
func (f *flight[K, V]) quit() { f.land(0) }

func (f *flight[K, V]) unlist() {
	c := f.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.flights[f.route] == f {
		delete(c.flights, f.route)
	}
}

func (f *flight[K, V]) wanted() bool { return f.background || f.callers.Load() > 0 }

func (f *flight[K, V]) leased() bool { return f.leasedAt.Load() != 0 }

// Lost implements watchdog.Holder. The load goes on for those who came before it began.
func (f *flight[K, V]) Lost(cause error) {
	if f.unlist(); f.lost != nil {
		f.lost(fmt.Errorf("%w: %w", ErrRevoked, cause))
	}
}

// detached has the values of one context and the end of another.
type detached struct {
	context.Context
	values context.Context
}

func (d *detached) Value(key any) any {
	if value := d.Context.Value(key); value != nil {
		return value
	}
	return d.values.Value(key)
}
