package getorlock

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/redislua/redislua/event"
	"github.com/redislua/redislua/internal/core"
	"github.com/redislua/redislua/internal/engine"
)

// GetOrLock is the bare protocol, for callers who load the value themselves. It
// returns the cached value, or ErrNotFound, or a ticket. With a ticket, read the
// row and then call Fill, FillNotFound or Abandon; other callers wait until then.
//
// StaleWhile, StaleIfError and MaxLoads do not apply. During an Update, a hold-off
// or an outage, the ticket carries no lease and its Fill returns ErrRevoked.
func (c *Cache[K, V]) GetOrLock(ctx context.Context, key K) (V, *Ticket[V], error) {
	var zero V
	r := &read[K, V]{key: key}
	if err := c.begin(r); err != nil {
		return zero, nil, err
	}
	if !r.direct {
		var chores upkeep[K]
		got := c.core.One(ctx, engine.Request{Key: r.redisKey})
		if e := parseEntry(got.Reply.Str); e.hasValue() && !e.fresh(got.Now) {
			r.replace = e.written
		} else if c.examine(ctx, r, &got, &chores) {
			c.maintain(ctx, &chores)
			return r.result.Value, nil, noted(ctx, r.err)
		}
	}
	if len(c.sift(ctx, []*read[K, V]{r})) == 0 {
		return zero, nil, noted(ctx, r.err)
	}

	f := c.newFlight(key, r.route, r.replace)
	f.callers.Add(1)
	t := &Ticket[V]{lease: &f.lease, record: c.recordWith, meter: c.meter}
	t.ctx, t.cancel = context.WithCancelCause(&detached{c.core.Tasks.Context(), ctx})
	f.lost = t.cancel
	won := false
	c.obtain(ctx, []*flight[K, V]{f}, func(context.Context, []*flight[K, V]) { won = true })
	if !won {
		t.cancel(nil)
		return f.answer.Value, nil, noted(ctx, f.answer.err)
	}

	t.leased = f.leased()
	t.ctx, t.stop = context.WithTimeoutCause(t.ctx, c.config.LoadTimeout, errLoadTimeout)
	context.AfterFunc(t.ctx, func() {
		if !t.used.Swap(true) && t.leased {
			t.lease.letGo()
			t.lease.abandonLater()
		}
	})
	return zero, t, nil
}

// Ticket is the right to fill one entry. Its lease is renewed until it is used,
// for at most Config.LoadTimeout.
type Ticket[V any] struct {
	lease  *lease
	leased bool
	record func(V, bool, []SetOption) (record, error)
	meter  *meter

	ctx    context.Context
	cancel context.CancelCauseFunc
	stop   context.CancelFunc
	used   atomic.Bool
}

// Context ends when the ticket is used, runs out, or is found to be revoked.
func (t *Ticket[V]) Context() context.Context { return t.ctx }

// Fill stores the value. It returns ErrRevoked, and stores nothing, if the key
// was written since the ticket was given; the value is still right for this caller.
func (t *Ticket[V]) Fill(ctx context.Context, value V, opts ...SetOption) error {
	return t.fill(ctx, value, false, opts)
}

// FillNotFound is Fill for a row that does not exist.
func (t *Ticket[V]) FillNotFound(ctx context.Context, opts ...SetOption) error {
	var zero V
	return t.fill(ctx, zero, true, opts)
}

func (t *Ticket[V]) fill(ctx context.Context, value V, missing bool, opts []SetOption) error {
	r, err := t.record(value, missing, opts)
	if err != nil {
		return errors.Join(err, t.Abandon(ctx))
	}
	status, err := t.use(ctx, t.lease.fill(r))
	if err != nil || status == stored {
		return err
	}
	t.meter.count(ctx, &t.meter.refusedFills, event.FillRefused, t.lease.entry)
	return ErrRevoked
}

// Abandon lets another caller load the key. It does nothing after a fill, or on
// a nil ticket, so it can be deferred.
func (t *Ticket[V]) Abandon(ctx context.Context) error {
	if t == nil {
		return nil
	}
	_, err := t.use(ctx, t.lease.abandon(false))
	return err
}

func (t *Ticket[V]) use(ctx context.Context, ending engine.Request) (status int64, err error) {
	first := !t.used.Swap(true)
	defer t.cancel(nil)
	defer t.stop()
	if !first || !t.leased {
		return refused, nil
	}
	t.lease.letGo()
	result := t.lease.protocol.core.One(core.ForCleanUp(ctx), ending)
	if result.Err != nil {
		t.lease.abandonLater()
		return refused, fmt.Errorf("getorlock: ending the ticket: %w", result.Err)
	}
	return result.Reply.At(0).Int, nil
}
