package getorlock

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/event"
	"github.com/redislua/redislua/internal/core"
	"github.com/redislua/redislua/internal/engine"
	"github.com/redislua/redislua/internal/hub"
	"github.com/redislua/redislua/internal/mono"
)

const (
	slowPoll = 100 * time.Millisecond // while messages arrive
	fastPoll = 15 * time.Millisecond  // while they do not
	// writerPatience is how long readers wait for an Update before they read the database.
	writerPatience = 100 * time.Millisecond
)

// A step is what a flight does next.
type step uint8

const (
	landed step = iota
	loadIt
	askAgain
	await
)

// obtain takes each flight to its answer, or passes it to load. What it has won
// is loaded before it waits for the rest, so overlapping batches cannot deadlock.
func (c *Cache[K, V]) obtain(ctx context.Context, flights []*flight[K, V], load func(context.Context, []*flight[K, V])) {
	start := mono.Now()
	bell := doorbell{hub: c.core.Hub}
	defer bell.remove()
	for {
		listening := c.core.Hub.Live()
		won, waiting, soon := c.claim(ctx, flights, mono.Since(start))
		if len(waiting) == 0 {
			if bell.remove(); len(won) > 0 {
				load(ctx, won)
			}
			return
		}
		if len(won) > 0 && !c.core.Tasks.Go(func() { load(ctx, won) }) {
			failAll(won, redislua.ErrClosed)
		}
		flights = waiting
		if bell.ring == nil { // ask once more, in case the message has just been sent
			for _, f := range flights {
				bell.listen(f.redisKey)
			}
		} else if !soon {
			bell.wait(ctx, listening, patience(flights...))
		}
	}
}

// waitEnds is when MaxWait ends for a caller who begins to wait now.
func (c *Cache[K, V]) waitEnds() mono.Time {
	if c.config.MaxWait == 0 {
		return math.MaxInt64
	}
	return mono.Now() + c.config.MaxWait
}

// patience is the time until MaxWait ends for the first of the flights' callers.
func patience[K comparable, V any](flights ...*flight[K, V]) time.Duration {
	ends := mono.Time(math.MaxInt64)
	for _, f := range flights {
		ends = min(ends, mono.Time(f.waitEnds.Load()))
	}
	return ends - mono.Now()
}

// claim asks Redis once about each flight. With soon, some should be asked about again at once.
func (c *Cache[K, V]) claim(ctx context.Context, flights []*flight[K, V], waited time.Duration) (won, waiting []*flight[K, V], soon bool) {
	var one [1]engine.Call
	calls := slices.Grow(one[:0], len(flights))
	for _, f := range flights {
		if !f.direct {
			f.token = core.NewToken()
			calls = append(calls, engine.Call{Request: c.protocol.getOrLock(f.redisKey, f.token, f.replace, f.round)})
		}
	}
	from, asked := mono.Now(), c.clock.Add(1)
	c.core.Do(ctx, calls)

	for _, f := range flights {
		next := loadIt
		if !f.direct {
			next, calls = c.decide(ctx, f, &calls[0].Result, from, asked, waited), calls[1:]
		}
		switch {
		case next == landed:
		case next == loadIt && (f.leased() || !f.background):
			won = append(won, f)
		case next == askAgain:
			waiting, soon = append(waiting, f), true
		case f.background || !f.wanted():
			f.quit()
		case patience(f) <= 0:
			f.gaveUpAt = mono.Now()
			f.fail(fmt.Errorf("%w after %v", ErrBusy, c.config.MaxWait))
		default:
			waiting = append(waiting, f)
		}
	}
	return won, waiting, soon
}

// decide acts on one reply of get_or_lock.lua.
func (c *Cache[K, V]) decide(ctx context.Context, f *flight[K, V], got *engine.Result, from mono.Time, asked uint64, waited time.Duration) step {
	if got.Err != nil {
		return c.claimFailed(ctx, f, got)
	}
	status, detail := got.Reply.At(0).Int, got.Reply.At(1)
	if status != locked {
		c.warmUp()
	}
	switch status {
	case hit:
		e := parseEntry(detail.Str)
		found, ok := c.open(ctx, f.redisKey, &e, min(got.Now, e.freshUntil-1))
		if !ok {
			f.replace = e.written
			return askAgain
		}
		found.at = from
		f.answer = found
		f.land(asked)
		return landed
	case locked:
		if got.Resent { // the first request could yet bring the token back after an invalidation
			c.core.One(ctx, f.abandon(false))
			return askAgain
		}
		if detail.Int == 1 {
			c.meter.warn(ctx, event.Undecodable, f.redisKey, errors.New("getorlock: replaced a foreign value under the cache's key"))
		}
		if !f.background && c.coldStreak.Load() < coldAfter {
			c.coldStreak.Add(1)
		}
		f.leasedAt.Store(c.clock.Add(1))
		f.keep(f, from)
		return loadIt
	case loadedElsewhere:
		if f.round < 0 || detail.Int < f.round {
			f.round = detail.Int
		}
		return await
	case beingWritten:
		if waited < writerPatience && patience(f) > 0 {
			return await
		}
	case gaveUp:
		f.fail(ErrLoadFailed)
		return landed
	case newerVersion:
		c.meter.warn(ctx, event.Undecodable, f.redisKey, errors.New("getorlock: a newer version of redislua wrote the entry; reading from the database"))
	}
	return loadIt
}

func (c *Cache[K, V]) claimFailed(ctx context.Context, f *flight[K, V], got *engine.Result) step {
	if got.Resent {
		f.abandonLater()
	}
	if ctx.Err() != nil {
		f.fail(context.Cause(ctx))
		return landed
	}
	c.meter.bypassed(ctx, f.redisKey, got.Err)
	if f.answer.unstored = got.Err; c.config.FailFast {
		f.fail(got.Err)
		return landed
	}
	return loadIt
}

// A doorbell is one waiter's interest in some keys' wake-up messages.
type doorbell struct {
	hub  *hub.Hub
	ring chan string
	keys []string
}

func (d *doorbell) listen(redisKey string) {
	if d.ring == nil {
		d.ring = make(chan string, 1)
		d.hub.Connect()
	}
	d.keys = append(d.keys, redisKey)
	d.hub.Listen(redisKey, d.ring)
}

// wait returns at a message, or when it is time to poll.
func (d *doorbell) wait(ctx context.Context, listening bool, limit time.Duration) {
	poll := fastPoll
	if listening {
		poll = slowPoll
	}
	select {
	case <-d.ring:
	case <-time.After(min(poll, limit)):
	case <-ctx.Done():
	}
}

func (d *doorbell) remove() {
	for _, key := range d.keys {
		d.hub.Ignore(key, d.ring)
	}
	d.keys = nil
}
