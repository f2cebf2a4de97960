package lock

import (
	"errors"
	"fmt"
)

var (
	// ErrNotAcquired means that others hold the lock. If a wait ended with its
	// context, the error matches the context's too. When Redis cannot be reached,
	// the error is redislua.ErrUnavailable instead.
	ErrNotAcquired = errors.New("lock: not acquired")

	// ErrLost means that a lease ended before it was released, so that someone
	// else may have held the lock since.
	ErrLost = errors.New("lock: the lease was lost")

	// ErrDeadlock means that the caller would wait for a lock that it holds
	// itself, according to its context. It also matches ErrNotAcquired.
	ErrDeadlock = fmt.Errorf("%w: the caller already holds it", ErrNotAcquired)

	// ErrAlreadyDone is Once's answer when the function has succeeded before.
	ErrAlreadyDone = errors.New("lock: already done")
)
