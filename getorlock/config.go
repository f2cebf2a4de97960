package getorlock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"reflect"
	"time"

	"github.com/redislua/redislua/internal/keyspace"
)

// Forever is the TTL that keeps an entry until it is invalidated or evicted.
const Forever time.Duration = math.MaxInt64

// Limits.
const (
	maxDuration  = 100 * 365 * 24 * time.Hour
	maxValue     = 32 << 20 // encoded bytes
	maxKeys      = 1 << 20  // in one call
	maxBatchSize = 10000
)

// Config configures a Cache. Name and a loader are required; every other zero value is a safe default.
type Config[K comparable, V any] struct {
	// Name sets this cache's keys apart. Processes that share it share the entries.
	Name string

	// Load reads one row, or returns ErrNotFound. Its context has the values of
	// the caller who started the load, but does not end with that caller.
	Load func(context.Context, K) (V, error)
	// LoadMany reads several rows and leaves out those that do not exist.
	// Either loader serves both Get and GetMany.
	LoadMany func(context.Context, []K) (map[K]V, error)
	// TicketsOnly allows a cache without a loader, which is read with GetOrLock.
	TicketsOnly bool
	// BatchSize is the most keys in one LoadMany call, up to 10,000. Default: 1,000.
	BatchSize int
	// LoadTimeout bounds a load, a ticket, and the wait for a free load slot. Default: 30 s.
	LoadTimeout time.Duration
	// MaxWait bounds each caller's wait for another process's load, with ErrBusy. Default: only the context does.
	MaxWait time.Duration

	// TTL is the longest that a value is fresh, or Forever. Default: 5 minutes.
	TTL time.Duration
	// NotFoundTTL is the same for a row that does not exist. Default: half of TTL, at most 30 s.
	NotFoundTTL time.Duration
	// Jitter is the largest share taken off each TTL at random, below 1. Default: 0.1.
	Jitter float64
	// NoJitter makes TTLs exact. It conflicts with Jitter.
	NoJitter bool

	// StaleWhile serves a value for this long past its TTL, while one process refreshes it. Default: off.
	StaleWhile time.Duration
	// StaleIfError serves a value for this long past its TTL, if it cannot be loaded. Default: off.
	StaleIfError time.Duration
	// RefreshAhead has a read refresh a value in the background when this much of
	// its TTL, or half of it, is left. Default: off.
	RefreshAhead time.Duration
	// SlideUpTo has reads renew a value's TTL until it is this old. It must exceed TTL. Default: off.
	SlideUpTo time.Duration

	// MaxLoads caps this cache's concurrent loader calls in this process. Default: 32.
	MaxLoads int
	// MaxQueue is how many more may wait for a slot before ErrOverloaded. Default: 10,000.
	MaxQueue int
	// LoadsPerSecond caps their rate. Default: no cap.
	LoadsPerSecond float64
	// NoBreaker turns off the database's breaker, which pauses loads for a second
	// after they have failed for 20 different keys in a row.
	NoBreaker bool
	// FailFast returns Redis's error instead of reading from the database.
	FailFast bool
	// Fallback answers a read that would fail with ErrOverloaded, or under
	// FailFast with Redis's error. Its value is not cached. Default: none.
	Fallback func(ctx context.Context, key K, cause error) (V, error)

	// Key spells a key; distinct keys need distinct spellings, of at most 16 KiB.
	// Default: strings as they are, integers in decimal, and MarshalText, except for a time.
	Key func(K) string
	// Validate refuses a key, with ErrInvalidKey, before Redis or the database sees it. Default: none.
	Validate func(K) error
	// Codec encodes values, to at most 32 MiB. Default: strings and byte slices as
	// they are, and JSON for any type that it can represent whole.
	Codec Codec[V]
	// Filter rules out, on a miss, ids that do not exist. Its items are the keys'
	// spellings. Every process that writes to the cache must have it. Default: none.
	Filter Filter
	// Local keeps the hottest values in this process as well. Default: off.
	Local LocalConfig
}

// LocalConfig configures the in-process tier. Setting Size or Bytes turns it on.
type LocalConfig struct {
	// Size bounds it by entries. It conflicts with Bytes.
	Size int
	// Bytes bounds it by the encoded size of its values, plus keys and overhead.
	Bytes int64
	// TTL is the longest that a copy is used. It never outlives the entry in Redis. Default: 1 minute.
	TTL time.Duration
	// Immutable promises that no caller changes a value, so that all can share one.
	// Otherwise a value with pointers, maps or slices is decoded for each caller.
	Immutable bool
	// ServeInOutage serves a copy up to this old while Redis is unavailable,
	// although another process may have written since. Default: off.
	ServeInOutage time.Duration
}

// Filter knows which ids exist. *bloomlua.Filter is one.
type Filter interface {
	// RuleOut tells for each item whether it certainly does not exist. With an
	// error, the items not ruled out are unknown.
	RuleOut(ctx context.Context, items []string) ([]bool, error)
	// Add is called after the items' rows are committed.
	Add(ctx context.Context, items ...string) error
	// Reserve adds an item before that, and keeps it through rebuilds until release is called.
	Reserve(ctx context.Context, item string) (release func(), err error)
	// Drop makes everything unknown. It is called only when adds have been lost.
	Drop(ctx context.Context) error
}

// resolve fills in the defaults and checks every field.
func (c *Config[K, V]) resolve() error {
	if err := cmp.Or(c.checkRanges(), c.checkConflicts()); err != nil {
		return fmt.Errorf("getorlock: Config.%w", err)
	}
	c.NotFoundTTL = cmp.Or(c.NotFoundTTL, max(min(c.ttl()/2, 30*time.Second), time.Millisecond))
	c.TTL = c.ttl()
	c.LoadTimeout = cmp.Or(c.LoadTimeout, 30*time.Second)
	c.BatchSize = cmp.Or(c.BatchSize, 1000)
	c.MaxLoads = cmp.Or(c.MaxLoads, 32)
	c.MaxQueue = cmp.Or(c.MaxQueue, 10000)
	c.Local.TTL = cmp.Or(c.Local.TTL, time.Minute)
	if !c.NoJitter {
		c.Jitter = cmp.Or(c.Jitter, 0.1)
	}
	return nil
}

func (c *Config[K, V]) ttl() time.Duration { return cmp.Or(c.TTL, 5*time.Minute) }

// staleness is how long a value is kept past its TTL.
func (c *Config[K, V]) staleness() time.Duration { return max(c.StaleWhile, c.StaleIfError) }

func (c *Config[K, V]) checkRanges() error {
	return cmp.Or(
		keyspace.CheckName("Name", c.Name),
		checkTTL("TTL", c.ttl()),
		checkTTL("NotFoundTTL", cmp.Or(c.NotFoundTTL, c.ttl())),
		checkDuration("LoadTimeout", c.LoadTimeout),
		checkDuration("MaxWait", c.MaxWait),
		checkDuration("StaleWhile", c.StaleWhile),
		checkDuration("StaleIfError", c.StaleIfError),
		checkDuration("RefreshAhead", c.RefreshAhead),
		checkDuration("SlideUpTo", c.SlideUpTo),
		checkDuration("Local.TTL", c.Local.TTL),
		checkDuration("Local.ServeInOutage", c.Local.ServeInOutage),
		checkNumber("Jitter", c.Jitter, 0.999),
		checkNumber("BatchSize", c.BatchSize, maxBatchSize),
		checkNumber("MaxLoads", c.MaxLoads, math.MaxInt),
		checkNumber("MaxQueue", c.MaxQueue, math.MaxInt),
		checkNumber("LoadsPerSecond", c.LoadsPerSecond, 1e9),
		checkNumber("Local.Size", c.Local.Size, math.MaxInt),
		checkNumber("Local.Bytes", c.Local.Bytes, math.MaxInt64),
	)
}

func (c *Config[K, V]) checkConflicts() error {
	loads := c.Load != nil || c.LoadMany != nil
	filter, problem := reflect.ValueOf(c.Filter), ""
	switch {
	case c.Name == "":
		problem = "Name is empty; name the cache after what it holds"
	case !loads && !c.TicketsOnly:
		problem = "Load and LoadMany are both nil; set one, or TicketsOnly"
	case loads && c.TicketsOnly:
		problem = "TicketsOnly conflicts with Load and LoadMany"
	case !loads && c.StaleWhile+c.StaleIfError+c.RefreshAhead > 0:
		problem = "TicketsOnly conflicts with StaleWhile, StaleIfError and RefreshAhead, which need a loader"
	case filter.Kind() == reflect.Pointer && filter.IsNil():
		problem = "Filter is a nil pointer; get one from bloomlua.New, or leave the field out"
	case c.NoJitter && c.Jitter != 0:
		problem = "NoJitter conflicts with Jitter"
	case c.SlideUpTo != 0 && c.SlideUpTo <= c.ttl():
		problem = "SlideUpTo must be longer than TTL"
	case c.Local.Size != 0 && c.Local.Bytes != 0:
		problem = "Local.Size conflicts with Local.Bytes; set one"
	case c.Local.Size == 0 && c.Local.Bytes == 0 && c.Local != LocalConfig{}:
		problem = "Local needs Size or Bytes"
	default:
		return nil
	}
	return errors.New(problem)
}

func checkTTL(field string, d time.Duration) error {
	if d != Forever && (d < time.Millisecond || d > maxDuration) {
		return fmt.Errorf("%s is %v; it must be between 1ms and 100 years, or Forever", field, d)
	}
	return nil
}

func checkDuration(field string, d time.Duration) error {
	if d != 0 && (d < time.Millisecond || d > maxDuration) {
		return fmt.Errorf("%s is %v; it must be 0 or between 1ms and 100 years", field, d)
	}
	return nil
}

func checkNumber[N int | int64 | float64](field string, n, limit N) error {
	if n >= 0 && n <= limit {
		return nil
	}
	return fmt.Errorf("%s is %v; it must be between 0 and %v", field, n, limit)
}
