// Package lock is a distributed lock on Redis: fair, fenced, and optionally
// shared, reentrant or segmented.
//
// A lock is held through a [Lease], which a watchdog renews. If the lease cannot
// be renewed, its context ends with [ErrLost] before the server lets anyone else
// have the lock. Waiters are served in order of arrival, across processes.
//
// No lock can stop a holder that is paused between checking its lease and
// acting. Where that matters, have the database check [Lease.Fence].
package lock
