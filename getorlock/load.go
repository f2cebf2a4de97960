package getorlock

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"

	"github.com/redislua/redislua/internal/mono"
)

// A loading is one call of the loader, and the context that it gets.
type loading[K comparable, V any] struct {
	context.Context
	cache   *Cache[K, V]
	flights []*flight[K, V]
	began   uint64 // by the cache's clock
	start   mono.Time
	permit  *permit
	choices ttlChoices[K]
}

func (l *loading[K, V]) Value(key any) any {
	switch key {
	case choicesKey{}:
		return &l.choices
	case permitKey{l.cache.guard}:
		return l.permit
	}
	if key, ok := key.(loadingKey); ok && key.protocol == l.cache.protocol && l.awaits(key.redisKey) {
		return l
	}
	return l.Context.Value(key)
}

// An entryID names one entry of one cache.
type entryID struct {
	protocol *protocol
	redisKey string
}

// loadingKey finds, in a context, the unfinished load of one entry that it is part of.
type loadingKey entryID

func (l *loading[K, V]) awaits(redisKey string) bool {
	return l.Err() == nil && slices.ContainsFunc(l.flights, func(f *flight[K, V]) bool { return f.redisKey == redisKey })
}

// load calls the loader for the flights and lands them, however the loader ends and even if it does not.
func (c *Cache[K, V]) load(ctx context.Context, flights []*flight[K, V]) {
	permit, err := c.guard.admit(ctx, func() bool { return slices.ContainsFunc(flights, (*flight[K, V]).wanted) })
	if err != nil {
		c.conclude(ctx, flights, err)
		return
	}

	bounded, cancel := context.WithTimeoutCause(ctx, c.config.LoadTimeout, errLoadTimeout)
	defer cancel()
	l := &loading[K, V]{Context: bounded, cache: c, flights: flights, began: c.clock.Add(1), start: mono.Now(), permit: permit}
	inTime := context.AfterFunc(bounded, func() { l.finish(context.Cause(bounded)) })

	var value V
	var values map[K]V
	returned := false
	defer func() {
		if !returned {
			err = panicError(recover())
		}
		if permit.release(); bounded.Err() == nil && inTime() {
			l.finish(l.distribute(value, values, err))
		} else {
			<-flights[0].done // so that Close waits for the leases to be freed
		}
	}()
	if l.single() {
		value, err = c.config.Load(l, flights[0].key)
	} else {
		values, err = l.many()
	}
	returned = true
}

func (l *loading[K, V]) many() (map[K]V, error) {
	c, keys := l.cache, make([]K, len(l.flights))
	for i, f := range l.flights {
		keys[i] = f.key
	}
	values, err := c.config.LoadMany(l, slices.Clone(keys))
	if partial, ok := errors.AsType[*BatchError[K]](err); ok && !partial.nested {
		err = &BatchError[K]{Failed: asAsked(&c.keys, keys, partial.Failed)}
	}
	return asAsked(&c.keys, keys, values), err
}

var (
	errLoadTimeout = fmt.Errorf("getorlock: the load outlasted Config.LoadTimeout: %w", context.DeadlineExceeded)
	errUnwanted    = errors.New("every caller has left")
	errOwnKey      = errors.New("getorlock: a loader asked for a key that it is loading, and would wait for itself")
	errWhichRows   = errors.New("getorlock: LoadMany returned ErrNotFound for several keys; leave out the rows that do not exist instead")
)

func panicError(recovered any) error {
	if recovered == nil {
		recovered = "runtime.Goexit was called"
	}
	return &PanicError{Value: fmt.Sprint(recovered), Stack: string(debug.Stack())}
}

func (l *loading[K, V]) single() bool { return len(l.flights) == 1 && l.cache.config.Load != nil }

// distribute gives each flight its part of the loader's result, and returns the error that concerns them all.
func (l *loading[K, V]) distribute(value V, values map[K]V, err error) error {
	var failed map[K]error
	switch partial, ok := errors.AsType[*BatchError[K]](err); {
	case err == nil:
	case ok && !l.single() && !partial.nested: // a nested GetMany's says nothing about the rows left out
		failed = partial.Failed
	case !errors.Is(err, ErrNotFound) && errors.Is(err, sql.ErrNoRows):
		return fmt.Errorf("%w; have the loader return getorlock.ErrNotFound, so that this is cached", err)
	case !errors.Is(err, ErrNotFound):
		return err
	case len(l.flights) > 1:
		return errWhichRows
	}
	for _, f := range l.flights {
		found := err == nil
		if !l.single() {
			value, found = values[f.key]
		}
		if f.answer.err = failed[f.key]; f.answer.err == nil && !found {
			f.answer.err = ErrNotFound
		}
		if f.answer.Source = FromLoader; f.answer.err == nil {
			f.answer.Value = value
		}
	}
	return nil
}

func (l *loading[K, V]) finish(err error) {
	c, first := l.cache, l.flights[0].redisKey
	l.permit.report(first, err)
	c.meter.loaded(l, first, len(l.flights), mono.Since(l.start), err)
	if err != nil {
		c.conclude(l, l.flights, err)
		return
	}
	for _, f := range l.flights {
		f.currentAt = l.began
		c.prepare(l, f, l.choices.of(f.key))
	}
	c.conclude(l, l.flights, nil)
}
