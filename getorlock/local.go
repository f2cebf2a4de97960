package getorlock

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/redislua/redislua/event"
	"github.com/redislua/redislua/internal/engine"
	"github.com/redislua/redislua/internal/mono"
	"github.com/redislua/redislua/internal/tasks"
)

const (
	// maxLag is how long the tier is used after it last knew that it had heard of every write.
	maxLag       = 2 * time.Second
	mutePoll     = 400 * time.Millisecond
	stripes      = 4096
	copyOverhead = 192 // bytes
	// everything, in place of a key, evicts all.
	everything = ""
)

// A localTier holds copies of entries, by the hash of their key.
type localTier[K comparable, V any] struct {
	cache  *Cache[K, V]
	config LocalConfig
	copies *otter.Cache[uint64, *localCopy[K, V]]

	epoch     atomic.Uint64 // counts flushes; a copy of an earlier epoch is void
	evictions [stripes]atomic.Uint64
	unmutedAt atomic.Int64 // the mono.Time at which every writer could last publish
}

type localCopy[K comparable, V any] struct {
	key      K
	value    V      // if it can be shared
	payload  string // otherwise
	missing  bool
	epoch    uint64
	until    mono.Time
	made     mono.Time
	age      time.Duration // when it was made
	redisKey string
	size     uint32
}

// A stamp is taken before Redis is read, and no longer matches once the key has been evicted.
type stamp struct{ hash, epoch, evictions uint64 }

func newLocalTier[K comparable, V any](c *Cache[K, V]) (*localTier[K, V], error) {
	options := &otter.Options[uint64, *localCopy[K, V]]{MaximumSize: c.config.Local.Size}
	if c.config.Local.Bytes > 0 {
		options.MaximumWeight = uint64(c.config.Local.Bytes)
		options.Weigher = func(_ uint64, kept *localCopy[K, V]) uint32 { return kept.size }
	}
	copies, err := otter.New(options)
	if err != nil {
		return nil, fmt.Errorf("getorlock: Config.Local: %w", err)
	}
	t := &localTier[K, V]{cache: c, config: c.config.Local, copies: copies}
	c.core.Hub.Watch(c.protocol.evict, t)
	c.core.Tasks.Go(t.watchWriters)
	return t, nil
}

// get returns a copy that may be served, and the time. The tier may be nil.
func (t *localTier[K, V]) get(ctx context.Context, key K) (*localCopy[K, V], mono.Time) {
	if t == nil {
		return nil, 0
	}
	// In this order: a flush precedes the news that the tier is coherent again.
	coherent := min(t.cache.core.Hub.HeardUntil(), mono.Time(t.unmutedAt.Load()))
	kept := t.find(key)
	if kept == nil {
		return nil, 0
	}
	now := mono.Now()
	if now >= kept.until || coherent == 0 || now-coherent >= maxLag {
		return nil, 0
	}
	m := t.cache.meter
	m.localHits.RecordHits(1)
	m.emit(ctx, event.LocalHit, kept.redisKey)
	return kept, now
}

func (t *localTier[K, V]) find(key K) *localCopy[K, V] {
	kept, ok := t.copies.GetIfPresent(t.cache.keys.hash(key))
	if !ok || kept.key != key || kept.epoch != t.epoch.Load() {
		return nil
	}
	return kept
}

// inOutage returns a copy that may be served although Redis cannot be reached. The tier may be nil.
func (t *localTier[K, V]) inOutage(key K) *localCopy[K, V] {
	if t == nil {
		return nil
	}
	if kept := t.find(key); kept != nil && mono.Since(kept.made) < t.config.ServeInOutage {
		return kept
	}
	return nil
}

func (t *localTier[K, V]) value(kept *localCopy[K, V]) (V, error) {
	switch {
	case kept.missing:
		return kept.value, ErrNotFound
	case t.cache.coder.shareable:
		return kept.value, nil
	default:
		return t.cache.coder.decode(kept.payload)
	}
}

func (t *localTier[K, V]) result(kept *localCopy[K, V], now mono.Time) (Result[V], error) {
	value, err := t.value(kept)
	return Result[V]{Value: value, Source: FromLocal, Age: kept.age + now - kept.made}, err
}

func (t *localTier[K, V]) stamp(key K) stamp { return t.stampOf(t.cache.keys.hash(key)) }

func (t *localTier[K, V]) stampOf(hash uint64) stamp {
	return stamp{hash, t.epoch.Load(), t.evictions[hash%stripes].Load()}
}

// life is how long to keep a copy of an entry that needs no attention for so many milliseconds.
func (t *localTier[K, V]) life(millis int64) time.Duration {
	const rounding = 1
	return time.Duration(max(min(millis-rounding, t.config.TTL.Milliseconds()), 0)) * time.Millisecond
}

// put keeps a copy, unless the key has been evicted since the stamp was taken.
func (t *localTier[K, V]) put(key K, redisKey string, before stamp, a *answer[V]) {
	kept := &localCopy[K, V]{
		key: key, redisKey: redisKey, missing: a.err != nil, epoch: before.epoch,
		made: a.at, until: a.at + a.keepFor, age: a.Age,
		size: uint32(min(len(a.payload)+2*len(redisKey)+copyOverhead, math.MaxInt32)),
	}
	if t.cache.coder.shareable {
		kept.value = a.Value
	} else {
		kept.payload = a.payload
	}
	t.copies.Compute(before.hash, func(old *localCopy[K, V], _ bool) (*localCopy[K, V], otter.ComputeOp) {
		if t.stampOf(before.hash) != before {
			return old, otter.CancelOp
		}
		return kept, otter.WriteOp
	})
}

// Message implements hub.Watcher.
func (t *localTier[K, V]) Message(redisKey string) {
	if redisKey == everything {
		t.Gap()
		return
	}
	hash := t.cache.keys.hashOf(redisKey)
	t.evictions[hash%stripes].Add(1)
	t.copies.Invalidate(hash)
}

// Gap implements hub.Watcher.
func (t *localTier[K, V]) Gap() { t.epoch.Add(1) }

// watchWriters looks out for a writer who cannot publish, until the Runner closes.
func (t *localTier[K, V]) watchWriters() {
	c := t.cache.core
	defer t.copies.StopAllGoroutines()
	defer t.unmutedAt.Store(0)
	for life := c.Tasks.Context(); life.Err() == nil; tasks.Sleep(life, mutePoll) {
		asked := mono.Now()
		got := c.One(life, engine.Request{Key: t.cache.writer.mutedKey, Lane: engine.Urgent})
		switch last := mono.Time(t.unmutedAt.Load()); {
		case got.Err != nil:
		case got.Reply.Str != "":
			t.unmutedAt.Store(0)
			t.cache.meter.warn(life, event.PublishRefused, "", errors.New("a writer may not PUBLISH, so the local tier is off"))
		default:
			if last == 0 || mono.Since(last) >= maxLag {
				t.Gap()
			}
			t.unmutedAt.Store(int64(asked))
		}
	}
}
