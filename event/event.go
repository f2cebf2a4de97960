// Package event describes what a Runner reports to Options.OnEvent.
package event

import (
	"context"
	"time"
)

// Hook receives events on the goroutine where they happen, with the caller's
// context where there is a caller. It must be quick, safe for concurrent use,
// and must not call the Runner.
type Hook func(context.Context, Event)

// Event is something that happened.
type Event struct {
	Kind Kind
	// Name is the cache, filter or Cluster node concerned, or a lock's mode:
	// exclusive, shared, segment or once. It suits a metric's label.
	Name string
	// Key is the cache key or lock name, if the event concerns just one.
	// It does not suit a label.
	Key string
	// Count is the number of keys, items or calls concerned, at least 1.
	Count int
	// Duration is how long it took, for Batch, Load and LockWait.
	Duration time.Duration
	// Err is what went wrong, if anything did.
	Err error
}

// Kind says what happened.
type Kind string

// Events of the Runner.
const (
	Batch            Kind = "batch"             // a pipeline of Count calls came back
	BreakerOpened    Kind = "breaker.opened"    // a node is unavailable, and its calls fail at once
	BreakerClosed    Kind = "breaker.closed"    // the node is back
	SubscriptionLost Kind = "subscription.lost" // waiters poll, and local tiers are bypassed
)

// Events of a cache.
const (
	LocalHit            Kind = "cache.hit.local"       // served from this process's memory
	RedisHit            Kind = "cache.hit.redis"       // served from Redis
	Miss                Kind = "cache.miss"            // in neither tier
	StaleServed         Kind = "cache.stale"           // an expired value was served, as configured
	Load                Kind = "cache.load"            // a loader call for Count keys ended
	FillRefused         Kind = "cache.fill.refused"    // a write overtook a load, whose result was not stored
	StoreFailed         Kind = "cache.store.failed"    // a value was returned but could not be stored
	RefreshFailed       Kind = "cache.refresh.failed"  // a background refresh failed
	Undecodable         Kind = "cache.undecodable"     // an entry could not be read
	Bypassed            Kind = "cache.bypassed"        // Redis failed a read, which goes on without it
	Overloaded          Kind = "cache.overloaded"      // a load was refused to protect the database
	LoaderBreakerOpened Kind = "cache.breaker.opened"  // the database is failing, and loads pause
	LoaderBreakerClosed Kind = "cache.breaker.closed"  // the database is back
	InvalidationOwed    Kind = "cache.owed"            // a write did not reach Redis and is being retried
	PublishRefused      Kind = "cache.publish.refused" // the ACL kept a write from being announced
	FilterRejected      Kind = "cache.filter.rejected" // the filter ruled an id out
	FilterUnknown       Kind = "cache.filter.unknown"  // the filter could not answer, and the id was let through
)

// Events of locks and filters.
const (
	LockWait   Kind = "lock.wait"   // an acquire ended, after Duration
	LockLost   Kind = "lock.lost"   // a lease ended without being released
	FilterFull Kind = "filter.full" // a filter holds more items than it was sized for
)
