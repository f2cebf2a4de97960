package lock

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/event"
	"github.com/redislua/redislua/internal/core"
	"github.com/redislua/redislua/internal/engine"
	"github.com/redislua/redislua/internal/mono"
	"github.com/redislua/redislua/internal/tasks"
	"github.com/redislua/redislua/internal/watchdog"
)

// A hold is one grant of one lock, as the server knows it. Re-entry adds
// leases to a hold and does not involve the server.
type hold struct {
	core      *core.Core
	name, key string
	id        string
	request   *request

	fence      uint64
	segment    int
	handedOver bool          // taken from a message, not from a call
	remember   time.Duration // set by Once after a success
	watched    watchdog.Lease
	errand     errand // the final one

	mu     sync.Mutex
	leases []*Lease
	first  [1]*Lease
	shared bool
	loss   error
}

func newHold(c *core.Core, name, key string, r *request) *hold {
	h := &hold{core: c, name: name, key: key, id: uuid.NewString(), request: r, shared: r.shared}
	h.errand = errand{hold: h, script: unlockScript}
	h.leases = h.first[:0]
	return h
}

func (h *hold) begin(lease *Lease, terms watchdog.Terms) {
	h.leases, lease.holds = append(h.leases, lease), append(lease.holds, h)
	if !h.request.fixed {
		terms.TTL = h.request.ttl
	}
	if h.request.limited {
		terms.Limit = terms.From + h.request.limit
	}
	h.core.Watchdog.Watch(&h.watched, h, terms)
}

// reenter adds a lease to the hold. It reports false if the hold has ended.
func (h *hold) reenter(lease *Lease, r *request) (bool, error) {
	h.verify()
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case len(h.leases) == 0:
		return false, nil
	case h.loss != nil:
		return false, h.loss
	case r.once:
		return false, fmt.Errorf("%w, in a Once with the same id", ErrDeadlock)
	case !r.reentrant:
		return false, fmt.Errorf("%w; pass Reentrant, or a context that is not the lease's", ErrDeadlock)
	case h.shared && r.mode != sharedMode:
		return false, fmt.Errorf("%w as a reader, and cannot upgrade; release it first", ErrDeadlock)
	case r.segmented != h.request.segmented || r.segmented && (h.segment >= r.segments || slices.Contains(r.skip, h.segment)):
		return false, fmt.Errorf("%w, with other Segments", ErrDeadlock)
	}
	h.leases, lease.holds = append(h.leases, lease), append(lease.holds, h)
	return true, nil
}

// leave takes a lease off the hold, and returns what the server must be told, if anything.
func (h *hold) leave(lease *Lease) *errand {
	h.mu.Lock()
	h.leases = slices.DeleteFunc(h.leases, func(l *Lease) bool { return l == lease })
	last := len(h.leases) == 0
	downgrade := !last && !h.shared && !slices.ContainsFunc(h.leases, func(l *Lease) bool { return !l.shared })
	h.shared = h.shared || downgrade
	h.mu.Unlock()

	switch {
	case last:
		h.core.Watchdog.Forget(&h.watched)
		return &h.errand
	case downgrade:
		return &errand{hold: h, script: downgradeScript}
	default:
		return nil
	}
}

func (h *hold) over() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.leases) == 0
}

// verify ends the hold's leases before it returns, if their time is up.
func (h *hold) verify() {
	if h.watched.Overdue() {
		h.Lost(h.core.Watchdog.Expire(&h.watched))
	}
}

// Renewal implements watchdog.Holder.
func (h *hold) Renewal(ttl time.Duration) engine.Request {
	return engine.Request{
		Script: renewScript, Key: h.key, Confirm: true, Alone: h.request.heavy(),
		Args: []string{h.id, strconv.FormatUint(h.fence, 10), engine.Millis(ttl)},
	}
}

// Lost implements watchdog.Holder.
func (h *hold) Lost(cause error) {
	h.mu.Lock()
	first := h.loss == nil && len(h.leases) > 0
	if first {
		h.loss = fmt.Errorf("%w: %w", ErrLost, cause)
	}
	loss, leases := h.loss, slices.Clone(h.leases)
	h.mu.Unlock()
	// Outside the mutex: a context that is cancelled calls its parent, which may verify this hold.
	for _, l := range leases {
		l.end(loss)
	}
	if first {
		// The hook and the log must not delay the end of other leases.
		h.core.Tasks.Go(func() { h.report(loss) })
	}
}

// revoked is the loss of a hold that the server did not have at its release.
func (h *hold) revoked() error {
	loss := fmt.Errorf("%w: %w", ErrLost, watchdog.ErrRevoked)
	h.report(loss)
	return loss
}

func (h *hold) report(loss error) {
	h.core.Reporter.Warn(context.Background(), event.Event{Kind: event.LockLost, Name: h.request.kind(), Key: h.name, Err: loss})
}

// An errand is an unlock or a downgrade that has to reach the server.
type errand struct {
	hold   *hold
	script *engine.Script
	tried  bool // an attempt has failed, and may have got through
}

var forgetting = []string{"0"}

func (e *errand) request() engine.Request {
	h := e.hold
	r := engine.Request{Script: e.script, Key: h.key, Args: []string{h.id}, Alone: h.request.heavy()}
	switch {
	case h.remember > 0:
		r.Shared, r.Confirm = []string{engine.Millis(h.remember)}, true
	case e.script == unlockScript:
		r.Shared = forgetting
	}
	return r
}

// missed reports whether the answer shows that the hold had been lost.
func (e *errand) missed(result *engine.Result) bool {
	overtaken := e.script == downgradeScript && e.hold.over() // by the unlock
	return result.Reply.At(0).Int != held && !result.Resent && !e.tried && !overtaken
}

// pursue keeps trying in the background, for as long as that could make a
// difference. An unlock can overtake an acquire that is still on its way; it is
// then repeated, whatever it finds, until that call's time is up.
func (e *errand) pursue(overtaking bool) {
	c, request, start := e.hold.core, e.request(), mono.Now()
	c.Tasks.Go(func() {
		for pause := 10 * time.Millisecond; ; pause = min(4*pause, 250*time.Millisecond) {
			age := mono.Since(start)
			err := c.One(context.Background(), request).Err
			early := overtaking && err == nil && age < c.Timeout
			failed := errors.Is(err, redislua.ErrUnavailable) && age < max(e.hold.request.ttl, aliveFor)
			if !early && !failed || !tasks.Sleep(c.Tasks.Context(), pause) {
				return
			}
		}
	})
}
