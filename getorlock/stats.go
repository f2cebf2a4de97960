package getorlock

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2/stats"

	"github.com/redislua/redislua/event"
	"github.com/redislua/redislua/internal/report"
)

// Stats counts what a cache has done in this process, by keys unless it says otherwise.
type Stats struct {
	LocalHits uint64
	RedisHits uint64
	Misses    uint64
	// StaleServes are values served past their TTL, or from memory in an outage.
	StaleServes uint64

	Loads      uint64 // loader calls
	LoadErrors uint64 // loader calls
	LoadTime   time.Duration
	// RefusedFills are loads that a write overtook.
	RefusedFills uint64
	// Overloads are loader calls that were not made, to protect the database.
	Overloads uint64

	FilterRejections uint64
	// Bypasses are reads that Redis failed.
	Bypasses uint64
	// Owed is the number of invalidations that have yet to reach Redis.
	Owed int
}

// Stats returns the counts since New.
func (c *Cache[K, V]) Stats() Stats {
	m := c.meter
	return Stats{
		LocalHits: m.localHits.Snapshot().Hits, RedisHits: m.redisHits.Load(), Misses: m.misses.Load(),
		StaleServes: m.staleServes.Load(),
		Loads:       m.loads.Load(), LoadErrors: m.loadErrors.Load(), LoadTime: time.Duration(m.loadTime.Load()),
		RefusedFills: m.refusedFills.Load(), Overloads: m.overloads.Load(),
		FilterRejections: m.rejections.Load(), Bypasses: m.bypasses.Load(),
		Owed: c.writer.debts.count(),
	}
}

// A meter counts and reports one cache's events.
type meter struct {
	reporter *report.Reporter
	name     string
	prefix   prefix

	localHits *stats.Counter // striped, since every core may count at once
	loadTime  atomic.Int64

	redisHits, misses, staleServes, loads, loadErrors atomic.Uint64
	refusedFills, overloads, rejections, bypasses     atomic.Uint64
}

func newMeter(r *report.Reporter, name string, p prefix) *meter {
	return &meter{reporter: r, name: name, prefix: p, localHits: stats.NewCounter()}
}

func (m *meter) event(kind event.Kind, redisKey string, err error) event.Event {
	return event.Event{Kind: kind, Name: m.name, Key: m.prefix.id(redisKey), Err: err}
}

func (m *meter) emit(ctx context.Context, kind event.Kind, redisKey string) {
	if m.reporter.Hooked() {
		m.reporter.Emit(ctx, m.event(kind, redisKey, nil))
	}
}

func (m *meter) count(ctx context.Context, counter *atomic.Uint64, kind event.Kind, redisKey string) {
	counter.Add(1)
	m.emit(ctx, kind, redisKey)
}

func (m *meter) warn(ctx context.Context, kind event.Kind, redisKey string, err error) {
	m.reporter.Warn(ctx, m.event(kind, redisKey, err))
}

func (m *meter) bypassed(ctx context.Context, redisKey string, err error) {
	m.bypasses.Add(1)
	m.warn(ctx, event.Bypassed, redisKey, err)
}

func (m *meter) loaded(ctx context.Context, redisKey string, keys int, took time.Duration, err error) {
	m.loads.Add(1)
	m.loadTime.Add(int64(took))
	if err != nil {
		m.loadErrors.Add(1)
	}
	if m.reporter.Hooked() {
		e := m.event(event.Load, redisKey, err)
		if e.Count, e.Duration = keys, took; keys > 1 {
			e.Key = ""
		}
		m.reporter.Emit(ctx, e)
	}
}
