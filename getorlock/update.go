package getorlock

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/event"
	"github.com/redislua/redislua/internal/core"
	"github.com/redislua/redislua/internal/mono"
)

// Update runs write, which changes the row in the database and returns it as
// committed, and stores the result. If write deletes the row it returns
// ErrNotFound, which is stored and returned. One that is wrapped, or may come
// from a read inside write, is only returned.
//
// The old value is dropped before write runs, so it is not served again even if
// write fails or the process dies. Writers of one key take turns, and readers do
// not fill meanwhile. If the lease is lost, write's context ends with ErrRevoked.
//
// If Redis cannot be reached, Update fails before write runs. If Redis fails
// after write has succeeded, Update returns write's results together with ErrOwed.
//
// With a Filter, the key is reserved in it before write runs, whatever write returns.
func (c *Cache[K, V]) Update(ctx context.Context, key K, write func(context.Context) (V, error)) (value V, err error) {
	redisKey, err := c.keys.redisKey(key)
	switch {
	case err != nil:
		return value, err
	case write == nil:
		return value, errors.New("getorlock: Update's write function is nil")
	case c.writing(ctx, redisKey):
		return value, errors.New("getorlock: an Update inside an Update of the same key would wait for itself")
	}
	u := &updating[K]{lease: lease{protocol: c.protocol, entry: redisKey, write: true}}
	u.Context, u.cancel = context.WithCancelCause(ctx)
	defer u.cancel(nil)
	leave, err := c.turns.enter(ctx, redisKey)
	if err != nil {
		return value, notBegun(err)
	}
	defer leave()
	if c.config.Filter != nil {
		// The row must not be hidden if the process dies between the commit and the add that follows it.
		release, err := c.config.Filter.Reserve(ctx, c.keys.prefix.id(redisKey))
		if err != nil {
			return value, notBegun(err)
		}
		defer release()
	}
	if err := c.beginWrite(ctx, u); err != nil {
		return value, notBegun(err)
	}

	var result record
	defer func() {
		owed := c.writer.end(ctx, &u.lease, result)
		if committed := err == nil || errors.Is(err, ErrNotFound); committed && owed != nil {
			err = errors.Join(err, owed)
		}
	}()
	value, err = write(u)
	if deleted := err == ErrNotFound && !u.missed.Load(); err == nil || deleted { //nolint:errorlint // a wrapped one may be about another row
		var unencodable error
		if result, unencodable = c.record(value, err != nil, u.choices.of(key)); unencodable != nil {
			c.meter.warn(ctx, event.StoreFailed, redisKey, unencodable)
		}
	}
	return value, noted(ctx, err)
}

// missedKey finds, in a context, the innermost Update's mark that it has been given an ErrNotFound.
type missedKey struct{}

// noted returns the error of a call, having told the Update around it if that is ErrNotFound.
func noted(ctx context.Context, err error) error {
	if err != nil && errors.Is(err, ErrNotFound) {
		if missed, ok := ctx.Value(missedKey{}).(*atomic.Bool); ok {
			missed.Store(true)
		}
	}
	return err
}

func notBegun(err error) error { return fmt.Errorf("getorlock: the update was not begun: %w", err) }

// An updating is one Update, and the context that its write function gets.
type updating[K comparable] struct {
	context.Context
	cancel context.CancelCauseFunc
	lease
	choices ttlChoices[K]
	missed  atomic.Bool
}

// updatingKey finds, in a context, the Update of one entry.
type updatingKey entryID

func (u *updating[K]) Value(key any) any {
	switch key {
	case choicesKey{}:
		return &u.choices
	case missedKey{}:
		return &u.missed
	case updatingKey{u.protocol, u.entry}:
		return u
	}
	return u.Context.Value(key)
}

// Lost implements watchdog.Holder.
func (u *updating[K]) Lost(cause error) { u.cancel(fmt.Errorf("%w: %w", ErrRevoked, cause)) }

// writing reports whether ctx is inside an Update of the entry.
func (c *Cache[K, V]) writing(ctx context.Context, redisKey string) bool {
	return c.turns.busy.Load() > 0 && ctx.Value(updatingKey{c.protocol, redisKey}) != nil
}

// maxSlowGrants is how often an Update asks for a lease that arrives half spent.
const maxSlowGrants = 3

// beginWrite waits for the key's write lease.
func (c *Cache[K, V]) beginWrite(ctx context.Context, u *updating[K]) error {
	bell := doorbell{hub: c.core.Hub}
	defer bell.remove()
	for slowGrants := 0; slowGrants < maxSlowGrants; {
		from, listening := mono.Now(), c.core.Hub.Live()
		u.token = core.NewToken()
		got := c.core.One(ctx, c.protocol.beginWrite(u.entry, u.token))
		granted := got.Reply.At(0).Int == locked
		if err := c.writer.announce(ctx, u.entry, &got); err != nil {
			if granted || got.Resent {
				u.abandonLater()
			}
			return err
		}
		switch {
		case granted && mono.Since(from) > leaseTTL/2: // little of it is left
			slowGrants++
			fallthrough
		case granted && got.Resent: // see decide
			c.core.One(ctx, u.abandon(false))
		case granted:
			u.keep(u, from)
			return nil
		case bell.ring == nil:
			bell.listen(u.entry)
		default:
			bell.wait(ctx, listening, time.Hour)
		}
	}
	return fmt.Errorf("%w: it answers too slowly to keep a lease of %v", redislua.ErrUnavailable, leaseTTL)
}
