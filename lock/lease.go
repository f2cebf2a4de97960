package lock

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/redislua/redislua/internal/core"
	"github.com/redislua/redislua/internal/engine"
)

// Lease is one successful acquire. It is safe for concurrent use.
type Lease struct {
	ctx    leaseContext
	cancel context.CancelCauseFunc
	work   atomic.Pointer[context.CancelCauseFunc] // of the context that Do's function runs under
	shared bool
	outer  *Lease  // the lease whose context this one was acquired with
	holds  []*hold // sorted by name
	first  [1]*hold

	mu       sync.Mutex // held during Release
	released bool
	owed     []*errand // what the server has yet to be told
	loss     error
}

func newLease(ctx context.Context, shared bool) *Lease {
	l := &Lease{shared: shared}
	l.outer, _ = ctx.Value(leaseKey{}).(*Lease)
	l.holds = l.first[:0]
	l.ctx.lease = l
	l.ctx.Context, l.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	return l
}

// Context ends at Release, or earlier with the cause ErrLost. It carries the
// holder's identity, for Reentrant.
func (l *Lease) Context() context.Context { return &l.ctx }

// Fence is higher than that of every earlier grant of the lock, provided that
// the server's clock does not step back. After AcquireAll, use FenceOf.
func (l *Lease) Fence() uint64 { return l.holds[0].fence }

// FenceOf is the Fence of one of the lease's names, or 0 for any other name.
func (l *Lease) FenceOf(name string) uint64 {
	i, found := slices.BinarySearchFunc(l.holds, name, func(h *hold, name string) int { return strings.Compare(h.name, name) })
	if !found {
		return 0
	}
	return l.holds[i].fence
}

// Segment is the segment granted under the Segments option, and otherwise 0.
func (l *Lease) Segment() int { return l.holds[0].segment }

// Owner is the uuid under which Inspect lists the holder.
func (l *Lease) Owner() string { return l.holds[0].id }

// Release ends the lease and frees the lock, if it is still this lease's. It
// works with a context that has already ended, and can be repeated.
//
// It returns ErrLost if the lease had been lost. If the server cannot be reached
// it returns redislua.ErrUnavailable, and keeps trying in the background.
func (l *Lease) Release(ctx context.Context) error {
	if err := l.release(core.ForCleanUp(ctx)); err != nil {
		return fmt.Errorf("release %q: %w", l.holds[0].name, err)
	}
	return nil
}

func (l *Lease) release(ctx context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	first := !l.released
	if first {
		l.released, l.loss = true, l.lost()
		l.end(nil)
		for _, h := range l.holds {
			if e := h.leave(l); e != nil {
				l.owed = append(l.owed, e)
			}
		}
	}
	failure := l.settle(ctx)
	if first && failure != nil {
		for _, e := range l.owed {
			e.pursue(false)
		}
	}
	if l.loss != nil {
		return l.loss
	}
	return failure
}

// settle sends what is owed, and keeps what did not get through.
func (l *Lease) settle(ctx context.Context) (failure error) {
	if len(l.owed) == 0 {
		return nil
	}
	var one [1]engine.Call
	calls := one[:0]
	for _, e := range l.owed {
		calls = append(calls, engine.Call{Request: e.request()})
	}
	l.holds[0].core.Do(ctx, calls)

	owed := l.owed[:0]
	for i, e := range l.owed {
		switch result := &calls[i].Result; {
		case result.Err != nil:
			e.tried, failure, owed = true, result.Err, append(owed, e)
		case l.loss == nil && e.missed(result):
			l.loss = e.hold.revoked()
		}
	}
	l.owed = owed
	return failure
}

// discard gives back what a failed acquire had taken, in the background if need be.
func (l *Lease) discard(ctx context.Context) { _ = l.release(ctx) }

// Downgrade trades an exclusive lease for a shared one, with no moment between
// at which a writer could enter. It releases l. If Redis cannot be told, the
// caller is left with neither lease.
func (l *Lease) Downgrade(ctx context.Context) (*Lease, error) {
	reader := newLease(&l.ctx, true)
	for _, h := range l.holds {
		entered, err := h.reenter(reader, &request{mode: sharedMode, reentrant: true})
		if err == nil && (!entered || l.ctx.Err() != nil) {
			err = errors.Join(errors.New("lock: the lease has ended"), l.lost())
		}
		if err != nil {
			reader.discard(ctx)
			return nil, fmt.Errorf("downgrade %q: %w", h.name, err)
		}
	}
	if err := l.Release(ctx); err != nil {
		reader.discard(ctx)
		return nil, err
	}
	return reader, nil
}

// run calls fn and then releases the lease.
func (l *Lease) run(ctx context.Context, fn func(context.Context, *Lease) error) (err error) {
	defer func() {
		released := l.Release(ctx)
		if errors.Is(released, ErrLost) {
			err = errors.Join(err, released)
		} else if released != nil && l.holds[0].remember > 0 {
			err = fmt.Errorf("lock: the function succeeded, but that is not yet remembered: %w", released)
		}
	}()
	if ctx.Done() == nil {
		return fn(&l.ctx, l)
	}
	both, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	l.work.Store(&cancel)
	if loss := l.lost(); loss != nil {
		cancel(loss)
	}
	return fn(&leaseContext{both, l}, l)
}

// end cancels the lease's contexts, directly: a goroutine might run too late.
func (l *Lease) end(cause error) {
	l.cancel(cause)
	if cancel := l.work.Load(); cancel != nil {
		(*cancel)(cause)
	}
}

// lost returns the loss that ended the lease, if one did.
func (l *Lease) lost() error {
	if cause := context.Cause(&l.ctx); errors.Is(cause, ErrLost) {
		return cause
	}
	return nil
}

// find returns the hold on key among this lease and those around it.
func (l *Lease) find(c *core.Core, key string) *hold {
	for ; l != nil; l = l.outer {
		for _, h := range l.holds {
			if h.core == c && h.key == key && !h.over() {
				return h
			}
		}
	}
	return nil
}
