package getorlock

import (
	"sync"
	"sync/atomic"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/internal/core"
	"github.com/redislua/redislua/internal/feature"
)

// Cache holds values of type V by keys of type K. Make one for each name and
// share it: it is safe for concurrent use, and lasts as long as its Runner.
type Cache[K comparable, V any] struct {
	config   Config[K, V]
	core     *core.Core
	keys     speller[K]
	coder    coder[V]
	protocol *protocol
	meter    *meter
	guard    *guard
	writer   *writer
	turns    turns
	local    *localTier[K, V] // nil if off

	// clock orders the arrivals of callers and the steps of loads.
	clock      atomic.Uint64
	coldStreak atomic.Int32 // reads in a row that found nothing
	refreshing atomic.Int32

	mu      sync.Mutex
	flights map[route]*flight[K, V]
	sliding map[string]bool
}

// New returns a cache.
func New[K comparable, V any](r *redislua.Runner, c Config[K, V]) (*Cache[K, V], error) {
	inside, err := feature.Core(r)
	if err != nil {
		return nil, err
	}
	if err := c.resolve(); err != nil {
		return nil, err
	}
	keys, err := newSpeller(prefix(inside.Keys.Entries(c.Name)), c.Key, c.Validate)
	if err != nil {
		return nil, err
	}
	coder, err := newCoder(c.Codec, c.Local.Immutable)
	if err != nil {
		return nil, err
	}

	cache := &Cache[K, V]{
		config: c, core: inside, keys: keys, coder: coder,
		protocol: newProtocol(inside, c.Name, c.staleness(), c.Jitter),
		meter:    newMeter(inside.Reporter, c.Name, keys.prefix),
		flights:  map[route]*flight[K, V]{},
		sliding:  map[string]bool{},
		turns:    turns{lines: map[string]*line{}},
	}
	cache.guard = newGuard(&c, cache.meter)
	cache.writer = newWriter(cache.protocol, cache.meter, c.Filter, keys.prefix, inside.Keys.Muted(c.Name))
	if c.Local.Size > 0 || c.Local.Bytes > 0 {
		if cache.local, err = newLocalTier(cache); err != nil {
			return nil, err
		}
	}
	return cache, nil
}
