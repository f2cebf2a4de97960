package getorlock

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

var (
	// ErrNotFound means that the row does not exist. A loader returns it to have that cached.
	ErrNotFound = errors.New("getorlock: not found")

	// ErrInvalidKey means that a key is too long or that Config.Validate refused it.
	ErrInvalidKey = errors.New("getorlock: invalid key")

	// ErrOverloaded means that a load was refused to protect the database: too
	// many were waiting, or the database's breaker is open.
	ErrOverloaded = errors.New("getorlock: the database is overloaded")

	// ErrLoadFailed means that the loads for which the caller waited failed in other processes.
	ErrLoadFailed = errors.New("getorlock: the load failed in other processes")

	// ErrBusy means that another process's load outlasted Config.MaxWait.
	ErrBusy = errors.New("getorlock: another process is still loading the key")

	// ErrRevoked means that a ticket or an Update has lost its lease.
	ErrRevoked = errors.New("getorlock: the lease was revoked")

	// ErrOwed means that a write did not reach Redis. The key's invalidation is
	// retried until it does; meanwhile this process reads it from the database,
	// but others may serve the old value. From Update it also means that the
	// write function succeeded. The cause is wrapped too.
	ErrOwed = errors.New("getorlock: the invalidation has not reached Redis yet")
)

// BatchError tells which keys of a batch failed. errors.Is looks at every cause.
// LoadMany may return one, together with the rows that it did load.
type BatchError[K comparable] struct {
	Failed map[K]error

	nested bool // it comes from GetMany or Warm
}

func (e *BatchError[K]) Error() string {
	for key, err := range e.Failed {
		return fmt.Sprintf("getorlock: %d keys failed, among them %v: %v", len(e.Failed), key, err)
	}
	return "getorlock: no keys failed"
}

func (e *BatchError[K]) Unwrap() []error { return slices.Collect(maps.Values(e.Failed)) }

// PanicError is a loader's panic, or its call of runtime.Goexit.
type PanicError struct {
	Value string
	Stack string
}

func (e *PanicError) Error() string {
	return fmt.Sprintf("getorlock: the loader panicked: %s\n\n%s", e.Value, e.Stack)
}

// OwedError is part of Runner.Close's error when invalidations have not reached
// Redis. Those entries may be served until their TTL ends. It matches ErrOwed.
type OwedError struct {
	Cache string
	Keys  []string // as spelled
	All   bool     // there were too many to list, so any entry may be affected

	cause error
}

func (e *OwedError) Error() string {
	more := ""
	if e.All {
		more = "more than "
	}
	return fmt.Sprintf("getorlock: cache %q still owes Redis %s%d invalidations: %v", e.Cache, more, len(e.Keys), e.cause)
}

func (e *OwedError) Unwrap() error { return errors.Join(ErrOwed, e.cause) }
