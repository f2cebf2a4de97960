package lock

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/event"
	"github.com/redislua/redislua/internal/engine"
	"github.com/redislua/redislua/internal/mono"
	"github.com/redislua/redislua/internal/watchdog"
)

// aliveFor is how long the server believes in a process's waiters after one of them has called.
const aliveFor = time.Second

// Replies of acquire.lua, besides the one that says to wait.
const (
	held = 1
	busy = 3
	done = 4
)

// A waiter is one attempt to get a hold.
type waiter struct {
	locker  *Locker
	hold    *hold
	lease   *Lease
	expired <-chan time.Time

	seat       *seat
	replicated bool
	claimed    bool // a call has answered that the lock is held
}

// acquire returns the terms of the grant. After an error the server is left with neither a hold nor a place.
func (w *waiter) acquire(ctx context.Context) (terms watchdog.Terms, err error) {
	c, h := w.locker.core, w.hold
	start := mono.Now()
	terms, err = w.await(ctx)
	if w.seat != nil {
		c.Hub.Ignore(h.id, w.seat.signals)
		w.locker.stand(w.seat, false)
	}
	if c.Reporter.Hooked() {
		c.Reporter.Emit(ctx, event.Event{Kind: event.LockWait, Name: h.request.kind(), Key: h.name, Duration: mono.Since(start), Err: err})
	}
	return terms, err
}

func (w *waiter) await(ctx context.Context) (watchdog.Terms, error) {
	h := w.hold
	for {
		from, listening := mono.Now(), w.locker.core.Hub.Live()
		result := w.locker.core.One(ctx, w.request(from))
		if result.Err != nil {
			return watchdog.Terms{}, w.failed(result)
		}
		w.replicated = result.Replicated
		reply := result.Reply
		switch reply.At(0).Int {
		case held:
			if mono.Since(from) > h.request.ttl/2 && !w.claimed {
				w.claimed = true // so little of the grant is left that it is worth one more call
				continue
			}
			h.fence, h.segment = uint64(reply.At(1).Int), int(reply.At(2).Int)
			w.locker.stand(w.seat, h.request.mode != exclusiveMode)
			return watchdog.Terms{From: from, Granted: h.request.ttl}, nil
		case busy:
			if reply.At(1).Int == 1 {
				continue
			}
			return watchdog.Terms{}, ErrNotAcquired
		case done:
			w.locker.stand(w.seat, true)
			return watchdog.Terms{}, ErrAlreadyDone
		}

		if w.seat == nil {
			w.seat = &seat{signals: make(chan string, 2), passable: len(h.request.skip) > 0}
			w.locker.core.Hub.Listen(h.id, w.seat.signals)
		}
		change := time.Duration(reply.At(2).Int) * time.Millisecond
		w.locker.sit(h.key, w.seat, reply.At(1).Int, pollAfter(listening, change))
		details, err := w.pause(ctx)
		if err != nil {
			h.errand.pursue(false)
			return watchdog.Terms{}, err
		}
		if terms, ok := w.accept(details); ok {
			return terms, nil
		}
	}
}

func (w *waiter) seated() bool { return w.seat != nil && w.seat.room != nil }

// failed undoes whatever this call or an earlier one may have got, and returns the caller's error.
func (w *waiter) failed(result engine.Result) error {
	err, queued := result.Err, w.seated()
	if result.Resent || result.Reply.Items != nil || queued || w.claimed {
		w.hold.errand.pursue(result.Resent)
	}
	switch {
	case errors.Is(err, redislua.ErrUnavailable):
		w.locker.stand(w.seat, true)
	case queued && (errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)):
		err = fmt.Errorf("%w: %w", ErrNotAcquired, err)
	}
	return err
}

func (w *waiter) request(now mono.Time) engine.Request {
	h, r := w.hold, w.hold.request
	args := []string{w.locker.core.Hub.Inbox(), r.millis, r.mode, "", h.id}
	if r.waits() {
		// Rounded down, so that concurrent calls have the same stamp and can merge.
		args[3] = strconv.FormatInt(int64(now.Truncate(16*time.Millisecond)), 32)
	}
	request := engine.Request{Script: acquireScript, Key: h.key, Shared: args[:4], Args: args[4:], Confirm: true, Alone: r.heavy()}
	if w.seated() {
		request.Lane = engine.Urgent
	}
	return request
}

// pause waits for a signal.
func (w *waiter) pause(ctx context.Context) (details string, err error) {
	select {
	case details = <-w.seat.signals:
	case <-ctx.Done():
		err = fmt.Errorf("%w: %w", ErrNotAcquired, ctx.Err())
	case <-w.expired:
		err = fmt.Errorf("%w within %v: %w", ErrNotAcquired, w.hold.request.patience, context.DeadlineExceeded)
	case <-w.lease.ctx.Context.Done(): // a lock taken earlier in the same call was lost
		err = w.lease.lost()
	case <-w.locker.core.Tasks.Context().Done():
		err = redislua.ErrClosed
	}
	return details, err
}

// accept takes a grant from its message, which saves a round trip. It declines,
// so that the grant is claimed by a call, if replicas must confirm it, if the
// lease is to be timed from the grant, or if little of it is left.
func (w *waiter) accept(details string) (watchdog.Terms, bool) {
	h, r := w.hold, w.hold.request
	fence, segment, from, ok := parseGrant(details)
	terms := watchdog.Terms{From: from, Granted: min(r.ttl, aliveFor)}
	if age := mono.Since(from); !ok || w.replicated || r.fixed || r.limited || age < 0 || age > terms.Granted/3 {
		return terms, false
	}
	h.fence, h.segment, h.handedOver = fence, segment, true
	return terms, true
}

func parseGrant(details string) (fence uint64, segment int, from mono.Time, ok bool) {
	words := strings.Split(details, " ")
	if len(words) != 3 {
		return 0, 0, 0, false
	}
	fence, badFence := strconv.ParseUint(words[0], 10, 64)
	segment, badSegment := strconv.Atoi(words[1])
	stamp, badStamp := strconv.ParseInt(words[2], 32, 64)
	return fence, segment, mono.Time(stamp), errors.Join(badFence, badSegment, badStamp) == nil && segment >= 0 && segment < maxSegments
}
