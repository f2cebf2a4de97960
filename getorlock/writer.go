package getorlock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/event"
	"github.com/redislua/redislua/internal/core"
	"github.com/redislua/redislua/internal/engine"
	"github.com/redislua/redislua/internal/mono"
)

// The key that tells local tiers of a writer who cannot publish lasts muteFor,
// and is set at most once in muteEvery.
const (
	muteFor   = 5 * time.Second
	muteEvery = time.Second
)

// A writer takes one cache's writes to the filter, to Redis and to the local
// tiers, and owes those that do not get there.
type writer struct {
	*protocol
	meter    *meter
	filter   Filter
	prefix   prefix
	mutedKey string
	mutedAt  atomic.Int64 // a mono.Time
	debts    debts
}

func newWriter(p *protocol, m *meter, filter Filter, entries prefix, mutedKey string) *writer {
	w := &writer{protocol: p, meter: m, filter: filter, prefix: entries, mutedKey: mutedKey}
	p.core.OnClose(w.close)
	return w
}

// admit adds the keys to the filter.
func (w *writer) admit(ctx context.Context, redisKeys ...string) error {
	if w.filter == nil {
		return nil
	}
	ids := make([]string, len(redisKeys))
	for i, key := range redisKeys {
		ids[i] = w.prefix.id(key)
	}
	return w.filter.Add(ctx, ids...)
}

// announce evicts the key from this process's local tiers, once a write script
// has answered. If the script could not publish, it has all others stand down.
func (w *writer) announce(ctx context.Context, redisKey string, got *engine.Result) error {
	w.core.Hub.Deliver(w.evict, redisKey)
	now := mono.Now()
	if last := mono.Time(w.mutedAt.Load()); got.Err != nil || got.Reply.At(1).Int == 1 || last != 0 && now-last < muteEvery {
		return got.Err
	}
	w.meter.warn(ctx, event.PublishRefused, redisKey, errors.New("the ACL forbids PUBLISH, so local tiers of this cache are off in every process"))
	err := w.core.One(ctx, engine.Request{
		Key: w.mutedKey, Command: []string{"SET", w.mutedKey, "1", "PX", engine.Millis(muteFor)}, Confirm: true,
	}).Err
	if err == nil {
		w.mutedAt.Store(int64(now))
	}
	return err
}

func (w *writer) set(ctx context.Context, redisKey string, r record) error {
	until := mono.Time(0)
	err := w.admit(ctx, redisKey)
	if err == nil {
		until, err = w.store(ctx, redisKey, r)
	}
	if err != nil {
		return w.owe(ctx, []string{redisKey}, until, err)
	}
	return nil
}

// store runs set.lua. After an error, a request may still take effect until the returned moment.
func (w *writer) store(ctx context.Context, redisKey string, r record) (mono.Time, error) {
	now, err := w.core.Now(ctx, redisKey)
	if err != nil {
		return 0, err
	}
	start, token, window := mono.Now(), core.NewToken(), w.core.Timeout
	// Rounded down, so that concurrent calls have the same one and can merge.
	notAfter := now + window.Milliseconds()
	notAfter -= notAfter % max(window.Milliseconds()/16, 1)
	got := w.core.One(ctx, w.protocol.set(redisKey, token, r, notAfter, "0"))
	doubtful := got.Resent
	if errors.Is(got.Err, redislua.ErrOutcomeUnknown) && ctx.Err() == nil {
		if got.Err = fmt.Errorf("%w: %s", redislua.ErrUnavailable, got.Err.Error()); mono.Since(start) < window/2 {
			got = w.core.One(ctx, w.protocol.set(redisKey, token, r, notAfter, "1"))
		}
	}
	if err = w.announce(ctx, redisKey, &got); err != nil && doubtful {
		return start + 2*window, err // twice, since now errs on the late side
	}
	return 0, err
}

func (w *writer) invalidate(ctx context.Context, redisKeys []string, holdOff time.Duration) error {
	until := mono.Time(0)
	if holdOff > 0 {
		until = mono.Now() + holdOff
	}
	failed, err := w.deliver(ctx, redisKeys, func(string) time.Duration { return holdOff })
	if err != nil {
		return w.owe(ctx, failed, until, err)
	}
	return nil
}

// deliver invalidates the keys, and returns those for which some step failed.
func (w *writer) deliver(ctx context.Context, redisKeys []string, holdOff func(string) time.Duration) (failed []string, err error) {
	var one [1]engine.Call
	for part := range slices.Chunk(redisKeys, readWindow) {
		start := mono.Now()
		unlisted := w.admit(ctx, part...)
		if unlisted != nil && mono.Since(start) > w.core.Timeout/2 { // do not wait for a second timeout
			failed, err = append(failed, part...), unlisted
			continue
		}
		calls := slices.Grow(one[:0], len(part))
		for _, key := range part {
			calls = append(calls, engine.Call{Request: w.protocol.invalidate(key, holdOff(key))})
		}
		w.core.Do(ctx, calls)
		for i, key := range part {
			if failure := cmp.Or(w.announce(ctx, key, &calls[i].Result), unlisted); failure != nil {
				failed, err = append(failed, key), failure
			}
		}
	}
	return failed, err
}

// end finishes an Update whose write function has returned or panicked. The
// record, if there is one, is its result.
func (w *writer) end(ctx context.Context, l *lease, r record) error {
	ctx = core.ForCleanUp(ctx)
	stood := l.letGo()
	got := engine.Result{Err: w.admit(ctx, l.entry)}
	if got.Err == nil && stood && r.kind != 0 {
		start := mono.Now()
		if got = w.core.One(ctx, l.fill(r)); got.Err != nil && mono.Since(start) < w.core.Timeout/2 {
			w.meter.warn(ctx, event.StoreFailed, l.entry, got.Err)
			got = w.core.One(ctx, l.abandon(false))
		}
	} else if got.Err == nil {
		got = w.core.One(ctx, l.abandon(false))
	}
	switch {
	case got.Err != nil:
		l.abandonLater()
		return w.owe(ctx, []string{l.entry}, 0, got.Err)
	case !stood || got.Reply.At(0).Int == refused:
		// Someone may have cached the row as it was before the commit.
		return w.invalidate(ctx, []string{l.entry}, 0)
	default:
		return nil
	}
}
