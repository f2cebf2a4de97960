// Package watchdog renews leases, and ends each one locally before the server
// could give it to anyone else. Locks, loads and filter builds all use it.
package watchdog

import (
	"container/heap"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redislua/redislua/internal/engine"
	"github.com/redislua/redislua/internal/mono"
	"github.com/redislua/redislua/internal/tasks"
	"github.com/redislua/redislua/internal/wire"
)

// Why a lease was lost.
var (
	ErrRevoked = errors.New("the server no longer has it")
	ErrExpired = errors.New("it was not renewed in time")
	ErrLimit   = errors.New("it reached its time limit")
)

const (
	retryPause = 100 * time.Millisecond
	gather     = 2 * time.Millisecond // renewals due within this go together
	// A lease that was granted for less than its TTL gets the rest once it has been held this long.
	briefHold = 20 * time.Millisecond
	batchSize = 1024
)

// Holder is the owner of a lease.
type Holder interface {
	// Renewal is the call that extends the lease to ttl from now. Its script
	// answers 1 first if the lease still stands.
	Renewal(ttl time.Duration) engine.Request
	// Lost is called at most once, and must not block.
	Lost(cause error)
}

// Terms describe a lease as granted.
type Terms struct {
	From    mono.Time     // a moment known to precede the grant
	Granted time.Duration // how long the server keeps it from then
	TTL     time.Duration // what each renewal asks for; 0 for no renewal
	Limit   mono.Time     // no renewal reaches past this, if it is set
}

// Lease is the watchdog's record of one lease. Holders embed its zero value.
type Lease struct {
	holder Holder
	ttl    time.Duration
	limit  mono.Time
	ends   atomic.Int64 // a mono.Time

	// Under Watchdog.mu.
	due     mono.Time // the next renewal, or the end
	place   int       // in the heap, counted from 1; 0 when not watched
	final   bool      // no further renewal will come
	failure error     // of the last renewal
}

// Watchdog has one timer for all leases.
type Watchdog struct {
	engine *engine.Engine
	tasks  *tasks.Group

	mu     sync.Mutex
	leases schedule
	timer  *time.Timer
	armed  mono.Time // when the timer fires; 0 if it is stopped
	closed bool
}

// New returns a Watchdog whose renewals run in the group.
func New(e *engine.Engine, group *tasks.Group) *Watchdog {
	w := &Watchdog{engine: e, tasks: group}
	w.timer = time.AfterFunc(time.Hour, w.tick)
	w.timer.Stop()
	return w
}

// Watch looks after l until Forget, or until it tells the holder of the loss.
func (w *Watchdog) Watch(l *Lease, holder Holder, t Terms) {
	l.holder, l.ttl, l.limit = holder, t.TTL, t.Limit
	w.mu.Lock()
	closed := w.closed
	if l.extend(t.From, t.Granted); t.Granted < t.TTL && !l.final {
		l.due = min(l.due, mono.Now()+briefHold)
	}
	if !closed {
		heap.Push(&w.leases, l)
		w.arm(l.due)
	}
	w.mu.Unlock()
	if closed {
		holder.Lost(wire.ErrClosed)
	}
}

// extend records that the server keeps the lease until at least from+granted.
// The last tenth is left for clock drift, a late timer and the holder's exit.
func (l *Lease) extend(from mono.Time, granted time.Duration) {
	ends := from + granted - granted/10
	l.ends.Store(int64(ends))
	l.final = l.ttl == 0 || l.limit != 0 && from+granted >= l.limit
	l.due, l.failure = from+granted/3, nil
	if l.final {
		l.due = ends
	}
}

// Forget stops looking after l, and reports whether the holder had not been told of a loss.
func (w *Watchdog) Forget(l *Lease) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if l.place == 0 {
		return false
	}
	heap.Remove(&w.leases, l.place-1)
	return true
}

// Expire forgets an overdue lease and returns why it ended. A process that was
// paused may run the holder's code before the timer's.
func (w *Watchdog) Expire(l *Lease) error {
	w.Forget(l)
	w.mu.Lock()
	defer w.mu.Unlock()
	return l.expiry()
}

// Overdue reports whether l's time is up.
func (l *Lease) Overdue() bool { return mono.Now() >= mono.Time(l.ends.Load()) }

func (l *Lease) expiry() error {
	switch {
	case l.final:
		return ErrLimit
	case l.failure != nil:
		return fmt.Errorf("%w: %s", ErrExpired, l.failure.Error())
	default:
		return ErrExpired
	}
}

func (w *Watchdog) arm(at mono.Time) {
	if w.armed == 0 || at < w.armed {
		w.armed = at
		w.timer.Reset(at - mono.Now())
	}
}

// tick never waits for the network, so a lease ends on time whatever its renewal is doing.
func (w *Watchdog) tick() {
	type loss struct {
		holder Holder
		cause  error
	}
	var lost []loss
	var due []*Lease

	w.mu.Lock()
	now := mono.Now()
	for len(w.leases) > 0 && w.leases[0].due <= now+gather {
		l := w.leases[0]
		if ends := mono.Time(l.ends.Load()); ends <= now+gather {
			heap.Pop(&w.leases)
			lost = append(lost, loss{l.holder, l.expiry()})
		} else {
			l.due = ends
			heap.Fix(&w.leases, 0)
			due = append(due, l)
		}
	}
	if w.armed = 0; len(w.leases) > 0 {
		w.arm(w.leases[0].due)
	}
	w.mu.Unlock()

	for _, l := range lost {
		l.holder.Lost(l.cause)
	}
	w.dispatch(due)
}

// dispatch renews each node's leases separately, so that a node that hangs costs only its own.
func (w *Watchdog) dispatch(due []*Lease) {
	type batch struct {
		leases []*Lease
		calls  []engine.Call
	}
	from := mono.Now()
	batches := map[engine.Node]*batch{}
	send := func(b *batch) { w.tasks.Go(func() { w.renew(b.leases, b.calls, from) }) }
	for _, l := range due {
		request := l.holder.Renewal(l.term(from))
		request.Lane = engine.Urgent
		node := w.engine.Owner(request.Key)
		b := batches[node]
		if b == nil {
			b = &batch{}
			batches[node] = b
		}
		b.leases, b.calls = append(b.leases, l), append(b.calls, engine.Call{Request: request})
		if len(b.leases) == batchSize {
			send(b)
			delete(batches, node)
		}
	}
	for _, b := range batches {
		send(b)
	}
}

// term is how long a renewal sent at the given moment asks for.
func (l *Lease) term(from mono.Time) time.Duration {
	if l.limit == 0 {
		return l.ttl
	}
	return min(l.ttl, l.limit-from)
}

func (w *Watchdog) renew(leases []*Lease, calls []engine.Call, from mono.Time) {
	// Give up early enough to try again on another connection.
	patience := w.engine.Timeout
	for _, l := range leases {
		patience = min(patience, max((mono.Time(l.ends.Load())-from)/2, briefHold))
	}
	ctx, cancel := context.WithTimeout(w.tasks.Context(), patience)
	defer cancel()
	w.engine.Do(ctx, calls)

	for i, l := range leases {
		if result := calls[i].Result; result.Err != nil || result.Reply.At(0).Int == 1 {
			w.reschedule(l, from, result.Err)
		} else if w.Forget(l) {
			l.holder.Lost(ErrRevoked)
		}
	}
}

func (w *Watchdog) reschedule(l *Lease, from mono.Time, failure error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if l.place == 0 || l.Overdue() {
		return
	}
	if failure == nil {
		l.extend(from, l.term(from))
	} else {
		l.due, l.failure = min(l.due, mono.Now()+min(retryPause, l.ttl/10)), failure
	}
	heap.Fix(&w.leases, l.place-1)
	w.arm(l.due)
}

// Close ends every lease.
func (w *Watchdog) Close() {
	w.mu.Lock()
	w.closed = true
	w.timer.Stop()
	leases := w.leases
	w.leases = nil
	for _, l := range leases {
		l.place = 0
	}
	w.mu.Unlock()
	for _, l := range leases {
		l.holder.Lost(wire.ErrClosed)
	}
}
