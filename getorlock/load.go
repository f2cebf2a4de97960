package getorlock

import (
	"context"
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

// loadingKey finds, in a context, the load of one cache's guard that it is part of.
type loadingKey struct{ guard *guard }

func (l *loading[K, V]) Value(key any) any {
	switch key {
	case choicesKey{}:
		return &l.choices
	case loadingKey{l.cache.guard}:
		return l
	}
	return l.Context.Value(key)
}

// load calls the loader for the flights and lands them, however the loader ends and even if it does not.
func (c *Cache[K, V]) load(ctx context.Context, flights []*flight[K, V]) {
	permit, err := c.guard.admit(ctx)
	if err != nil {
		c.conclude(ctx, flights, err)
		return
	}
	defer permit.release()
	if !slices.ContainsFunc(flights, (*flight[K, V]).wanted) {
		permit.cancel()
		c.conclude(ctx, flights, errUnwanted)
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
		if permit.release(); inTime() {
			l.finish(l.distribute(value, values, err))
		}
	}()
	if l.single() {
		value, err = c.config.Load(l, flights[0].key)
	} else {
		keys := make([]K, len(flights))
		for i, f := range flights {
			keys[i] = f.key
		}
		values, err = c.config.LoadMany(l, keys)
	}
	returned = true
}

var (
	errLoadTimeout = fmt.Errorf("getorlock: the load outlasted Config.LoadTimeout: %w", context.DeadlineExceeded)
	errUnwanted    = errors.New("every caller has left")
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
	if partial, ok := errors.AsType[*BatchError[K]](err); ok {
		// One that a nested GetMany gave says nothing about the rows that are left out.
		if l.single() || partial.nested {
			return err
		}
		failed = partial.Failed
	} else if err != nil && !errors.Is(err, ErrNotFound) {
		return err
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
