package lock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/internal/core"
	"github.com/redislua/redislua/internal/engine"
	"github.com/redislua/redislua/internal/feature"
	"github.com/redislua/redislua/internal/watchdog"
)

var (
	acquireScript   = feature.Script("acquire")
	unlockScript    = feature.Script("unlock")
	renewScript     = feature.Script("renew")
	downgradeScript = feature.Script("downgrade")
	inspectScript   = feature.Script("inspect")
)

// Locker acquires locks by name. Any bytes are a name, up to 16 KiB. It is safe
// for concurrent use, and stops with its Runner.
type Locker struct {
	core  *core.Core
	plain request // that of a call without options

	mu    sync.Mutex
	rooms map[string]*room // by key
}

// New returns a Locker. Lockers share their locks if their Runners' prefixes are equal.
func New(r *redislua.Runner, c Config) (*Locker, error) {
	inside, err := feature.Core(r)
	if err != nil {
		return nil, err
	}
	ttl := cmp.Or(c.TTL, 10*time.Second)
	if err := checkLease("Config.TTL", ttl); err != nil {
		return nil, err
	}
	return &Locker{
		core:  inside,
		plain: request{ttl: ttl, mode: exclusiveMode, millis: engine.Millis(ttl)},
		rooms: map[string]*room{},
	}, nil
}

// Acquire waits for its turn and returns a lease, which must be released. The
// context bounds only the wait; the lease's context has its values.
func (l *Locker) Acquire(ctx context.Context, name string, opts ...Option) (*Lease, error) {
	r, err := l.request(opts)
	if err != nil {
		return nil, err
	}
	return l.acquire(ctx, []string{name}, r)
}

// TryAcquire is Acquire without waiting. It does not pass those who wait.
func (l *Locker) TryAcquire(ctx context.Context, name string, opts ...Option) (*Lease, error) {
	return l.Acquire(ctx, name, append(slices.Clip(opts), WaitAtMost(0))...)
}

// AcquireAll acquires all the names, up to 10,000, or none. It takes them one
// by one in sorted order, so that overlapping calls cannot deadlock. The lease
// is lost if any one of them is.
func (l *Locker) AcquireAll(ctx context.Context, names []string, opts ...Option) (*Lease, error) {
	if len(names) == 0 || len(names) > maxNames {
		return nil, fmt.Errorf("lock: AcquireAll got %d names; it takes between 1 and %d", len(names), maxNames)
	}
	r, err := l.request(opts)
	if err != nil {
		return nil, err
	}
	return l.acquire(ctx, slices.Compact(slices.Sorted(slices.Values(names))), r)
}

// Do runs fn under the lock, and releases it however fn ends. The context that
// fn gets ends with ctx or with the lease. If the lease was lost while fn ran,
// the error matches ErrLost as well as fn's own. If only the release fails, Do
// still returns fn's result, and the release is retried in the background.
func (l *Locker) Do(ctx context.Context, name string, fn func(context.Context, *Lease) error, opts ...Option) error {
	if fn == nil {
		return errNoFunction
	}
	lease, err := l.Acquire(ctx, name, opts...)
	if err != nil {
		return err
	}
	return lease.run(ctx, fn)
}

// Once runs fn under a lock unless it has succeeded for that id within the last
// remember, in any process; then it returns ErrAlreadyDone. Concurrent callers
// wait for the outcome.
//
// Only a success that reached Redis is remembered. If fn fails, or its process
// dies before that, the next caller runs it again; so fn's effects should be
// one transaction that tolerates a repeat. Ids are separate from lock names.
func (l *Locker) Once(ctx context.Context, id string, remember time.Duration, fn func(context.Context) error, opts ...Option) error {
	r, err := l.request(append(slices.Clip(opts), func(r *request) { r.once = true }))
	switch {
	case err != nil:
		return err
	case fn == nil:
		return errNoFunction
	case id == "":
		return errors.New("lock: Once's id is empty, so unrelated calls would count as repeats; give each job its own")
	case remember < time.Millisecond || remember > maxLease:
		return fmt.Errorf("lock: Once's remember is %v; it must be between 1ms and ten years", remember)
	case r.mode != exclusiveMode || r.reentrant:
		return errors.New("lock: Once does not take Shared, Segments or Reentrant")
	}
	lease, err := l.acquire(ctx, []string{id}, r)
	if err != nil {
		return err
	}
	return lease.run(ctx, func(ctx context.Context, _ *Lease) error {
		err := fn(ctx)
		if err == nil {
			lease.holds[0].remember = remember
		}
		return err
	})
}

var errNoFunction = errors.New("lock: the function is nil")

func (l *Locker) acquire(ctx context.Context, names []string, r *request) (*Lease, error) {
	for _, name := range names {
		if err := checkName(name); err != nil {
			return nil, err
		}
	}
	var expired <-chan time.Time
	if r.patience > 0 {
		expired = time.After(r.patience)
	}
	for {
		lease := newLease(ctx, r.shared)
		err := l.takeAll(ctx, lease, names, r, expired)
		if err == nil {
			return lease, nil
		}
		lease.discard(ctx)
		// A hand-over is short at first. If a pause has used it up, the caller can wait for another.
		if len(names) > 1 || !errors.Is(err, watchdog.ErrExpired) || len(lease.holds) == 0 || !lease.holds[0].handedOver {
			return nil, err
		}
	}
}

func (l *Locker) takeAll(ctx context.Context, lease *Lease, names []string, r *request, expired <-chan time.Time) error {
	for i, name := range names {
		err := l.take(ctx, lease, name, r, expired)
		if err == nil && i == len(names)-1 {
			err = lease.lost()
		}
		if err != nil {
			return fmt.Errorf("acquire %q: %w", name, err)
		}
	}
	return nil
}

// take adds one lock to the lease.
func (l *Locker) take(ctx context.Context, lease *Lease, name string, r *request, expired <-chan time.Time) error {
	if l.core.Closed() {
		return redislua.ErrClosed
	}
	if err := ctx.Err(); err != nil {
		return fmt.Errorf("%w: %w", ErrNotAcquired, err)
	}
	key := l.core.Keys.Lock(name)
	if r.once {
		key = l.core.Keys.Once(name)
	}
	if h := lease.outer.find(l.core, key); h != nil {
		if entered, err := h.reenter(lease, r); entered || err != nil {
			return err
		}
	}
	h := newHold(l.core, name, key, r)
	w := waiter{locker: l, hold: h, lease: lease, expired: expired}
	terms, err := w.acquire(ctx)
	if err == nil {
		h.begin(lease, terms)
	}
	return err
}
