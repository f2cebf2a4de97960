package lock

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redislua/redislua/internal/engine"
	"github.com/redislua/redislua/internal/keyspace"
)

// Limits.
const (
	minLease    = 50 * time.Millisecond
	maxLease    = 10 * 365 * 24 * time.Hour
	maxSegments = 4096
	maxNames    = 10000
)

// Config configures a Locker. The zero value is safe.
type Config struct {
	// TTL is how long a lock outlives a holder that has died. The watchdog
	// renews it every third of that. At least 50 ms. Default: 10 s.
	TTL time.Duration
}

// Option changes one acquire.
type Option func(*request)

// Shared takes the read side: shared holders run together, and exclude all others.
// A waiting writer holds back readers that arrive after it.
func Shared() Option { return func(r *request) { r.shared = true } }

// Reentrant allows the call to succeed at once when its context comes from a
// lease on the same lock. The lock is then held until every lease is released,
// on the terms of the first.
func Reentrant() Option { return func(r *request) { r.reentrant = true } }

// Segments takes any free one of the segments 0 to n-1, except those to skip;
// Lease.Segment tells which. That makes the lock a semaphore for n holders.
// At most 4096.
func Segments(n int, skip ...int) Option {
	return func(r *request) { r.segmented, r.segments, r.skip = true, n, skip }
}

// WaitAtMost limits the wait, and nothing else. With 0, the call does not wait.
func WaitAtMost(d time.Duration) Option {
	return func(r *request) { r.bounded, r.patience = true, d }
}

// FixedLease holds the lock for d without renewal. The lease's context ends with
// ErrLost after nine tenths of that.
func FixedLease(d time.Duration) Option {
	return func(r *request) { r.fixed, r.ttl = true, d }
}

// HoldAtMost stops renewing so that the lock is free d after it was granted,
// even if the holder hangs. The lease's context ends with ErrLost before that.
func HoldAtMost(d time.Duration) Option {
	return func(r *request) { r.limited, r.limit = true, d }
}

// A request is the options of one acquire.
type request struct {
	ttl, limit, patience time.Duration
	segments             int
	skip                 []int

	shared, reentrant, segmented, fixed, limited, bounded, once bool

	mode, millis string // as acquire.lua takes them
}

const (
	exclusiveMode = "x"
	sharedMode    = "s"
)

func (l *Locker) request(opts []Option) (*request, error) {
	if len(opts) == 0 {
		return &l.plain, nil
	}
	r := l.plain
	for _, opt := range opts {
		if opt == nil {
			return nil, errors.New("lock: an Option is nil")
		}
		opt(&r)
	}
	err := checkLease("FixedLease", r.ttl)
	if r.limited {
		err = cmp.Or(err, checkLease("HoldAtMost", r.limit))
		r.ttl = min(r.ttl, r.limit)
	}
	switch {
	case err != nil:
	case r.patience < 0:
		err = fmt.Errorf("lock: WaitAtMost is %v; it must not be negative", r.patience)
	case r.shared && r.segmented:
		err = errors.New("lock: Shared and Segments conflict; use one")
	case r.shared:
		r.mode = sharedMode
	case r.segmented:
		r.mode, err = segmentMode(r.segments, r.skip)
	}
	r.millis = engine.Millis(r.ttl)
	return &r, err
}

func (r *request) waits() bool { return !r.bounded || r.patience > 0 }

// kind names the mode for events.
func (r *request) kind() string {
	switch {
	case r.once:
		return "once"
	case r.shared:
		return "shared"
	case r.segmented:
		return "segment"
	default:
		return "exclusive"
	}
}

// heavy reports whether the lock's scripts take too long to be merged.
func (r *request) heavy() bool { return r.segments > 64 }

func checkName(name string) error { return keyspace.CheckName("lock: the name", name) }

func checkLease(field string, d time.Duration) error {
	if d < minLease || d > maxLease {
		return fmt.Errorf("lock: %s is %v; it must be between %v and ten years", field, d, minLease)
	}
	return nil
}

func segmentMode(n int, skip []int) (string, error) {
	if n < 1 || n > maxSegments {
		return "", fmt.Errorf("lock: Segments is %d; it must be between 1 and %d", n, maxSegments)
	}
	words := []string{strconv.Itoa(n)}
	for _, segment := range slices.Compact(slices.Sorted(slices.Values(skip))) {
		if segment < 0 || segment >= n {
			return "", fmt.Errorf("lock: Segments cannot skip %d; segments go from 0 to %d", segment, n-1)
		}
		words = append(words, strconv.Itoa(segment))
	}
	if len(words) > n {
		return "", fmt.Errorf("%w: Segments skips all %d segments", ErrNotAcquired, n)
	}
	return strings.Join(words, ","), nil
}
