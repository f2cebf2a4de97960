package getorlock

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// SetOption changes one Set or Fill.
type SetOption func(*setOptions)

type setOptions struct{ ttl time.Duration }

// WithTTL gives the entry a TTL of its own, or Forever. It is jittered and does not slide.
func WithTTL(ttl time.Duration) SetOption {
	return func(o *setOptions) { o.ttl = ttl }
}

// recordWith encodes a value under the options.
func (c *Cache[K, V]) recordWith(value V, missing bool, opts []SetOption) (record, error) {
	if len(opts) == 0 {
		return c.record(value, missing, 0)
	}
	var o setOptions
	for _, opt := range opts {
		if opt == nil {
			return record{}, errors.New("getorlock: a SetOption is nil")
		}
		opt(&o)
	}
	if err := checkTTL("WithTTL", o.ttl); err != nil {
		return record{}, fmt.Errorf("getorlock: %w", err)
	}
	return c.record(value, missing, o.ttl)
}

type choicesKey struct{}

// ttlChoices are the TTLs that a loader or a write function has chosen.
type ttlChoices[K comparable] struct {
	mu   sync.Mutex
	ttls map[K]time.Duration
}

func (t *ttlChoices[K]) of(key K) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.ttls[key]
}

// ChooseTTL sets the TTL of one entry, from inside a loader or Update's write
// function, given their context. It is jittered and does not slide.
func ChooseTTL[K comparable](ctx context.Context, key K, ttl time.Duration) error {
	choices, ok := ctx.Value(choicesKey{}).(*ttlChoices[K])
	if !ok {
		return fmt.Errorf("getorlock: ChooseTTL needs the context of a load or an Update whose keys are of type %T", key)
	}
	if err := checkTTL("the TTL", ttl); err != nil {
		return fmt.Errorf("getorlock: %w", err)
	}
	choices.mu.Lock()
	defer choices.mu.Unlock()
	if choices.ttls == nil {
		choices.ttls = map[K]time.Duration{}
	}
	choices.ttls[key] = ttl
	return nil
}
