package getorlock

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sony/gobreaker/v2"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/redislua/redislua/event"
	"github.com/redislua/redislua/internal/tasks"
)

const (
	breakAfter = 20 // keys
	breakFor   = time.Second
)

// A guard stands between the cache and the database.
type guard struct {
	meter    *meter
	slots    *semaphore.Weighted
	limiter  *rate.Limiter // nil without a rate
	ratePoll time.Duration
	queued   atomic.Int64
	maxQueue int64
	patience time.Duration

	breaker *gobreaker.TwoStepCircuitBreaker[struct{}] // nil if off
	refusal atomic.Pointer[error]                      // for when it is open
	mu      sync.Mutex
	failing map[string]bool // the keys that have failed since the last success
}

// errNoVerdict tells the breaker nothing about the database.
var errNoVerdict = errors.New("no verdict")

func newGuard[K comparable, V any](c *Config[K, V], m *meter) *guard {
	g := &guard{
		meter: m, slots: semaphore.NewWeighted(int64(c.MaxLoads)),
		maxQueue: int64(c.MaxQueue), patience: c.LoadTimeout, failing: map[string]bool{},
	}
	if c.LoadsPerSecond > 0 {
		burst := int(math.Ceil(c.LoadsPerSecond / 10))
		g.limiter = rate.NewLimiter(rate.Limit(c.LoadsPerSecond), burst)
		g.ratePoll = time.Duration(min(max(0.5/c.LoadsPerSecond, 0.001), 0.05) * float64(time.Second))
	}
	if !c.NoBreaker {
		g.breaker = gobreaker.NewTwoStepCircuitBreaker[struct{}](gobreaker.Settings{
			Timeout:       breakFor,
			ReadyToTrip:   func(counts gobreaker.Counts) bool { return counts.ConsecutiveFailures >= breakAfter },
			IsExcluded:    func(err error) bool { return errors.Is(err, errNoVerdict) },
			OnStateChange: g.announce,
		})
	}
	return g
}

func (g *guard) announce(_ string, from, to gobreaker.State) {
	switch {
	case from == gobreaker.StateClosed:
		g.meter.warn(context.Background(), event.LoaderBreakerOpened, "", *g.refusal.Load())
	case to == gobreaker.StateClosed:
		g.meter.emit(context.Background(), event.LoaderBreakerClosed, "")
	}
}

// A permit is the right to call the loader once.
type permit struct {
	guard   *guard
	verdict func(error) // nil if the breaker has no say

	slot   atomic.Bool
	over   atomic.Bool
	paused atomic.Int32 // how many of the loader's own reads are waiting for other loads
}

// permitKey finds, in a context, the permit of the load that it is part of.
type permitKey struct{ guard *guard }

func (g *guard) permitIn(ctx context.Context) *permit {
	p, _ := ctx.Value(permitKey{g}).(*permit)
	return p
}

// admit waits for a permit. It returns errUnwanted if nobody is left to load for.
func (g *guard) admit(ctx context.Context, wanted func() bool) (*permit, error) {
	p := &permit{guard: g}
	err := g.enter(ctx, p, wanted)
	// A load within a load may be what the breaker's one trial depends on.
	if err == nil && g.breaker != nil && g.permitIn(ctx) == nil {
		if p.verdict, err = g.breaker.Allow(); err != nil {
			err = *g.refusal.Load()
		}
	}
	if err == nil {
		return p, nil
	}
	if p.release(); ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if errors.Is(err, ErrOverloaded) {
		g.meter.overloads.Add(1)
		g.meter.warn(ctx, event.Overloaded, "", err)
	}
	return nil, err
}

// enter takes a slot, and then a share of the rate.
func (g *guard) enter(ctx context.Context, p *permit, wanted func() bool) error {
	p.slot.Store(g.slots.TryAcquire(1))
	if p.slot.Load() && wanted() && g.inRate() {
		return nil
	}
	defer g.queued.Add(-1)
	if g.queued.Add(1) > g.maxQueue {
		return fmt.Errorf("%w: %d loads are waiting already (Config.MaxQueue)", ErrOverloaded, g.maxQueue)
	}
	ctx, cancel := context.WithTimeout(ctx, g.patience)
	defer cancel()
	if !p.slot.Load() && g.slots.Acquire(ctx, 1) != nil {
		return fmt.Errorf("%w: no load slot came free in %v (Config.MaxLoads)", ErrOverloaded, g.patience)
	}
	p.slot.Store(true)
	// Nothing is reserved ahead: under overload, callers who have since left would use up the rate.
	for wanted() {
		if g.inRate() {
			return nil
		}
		if !tasks.Sleep(ctx, g.ratePoll) {
			return fmt.Errorf("%w: the rate allowed no load in %v (Config.LoadsPerSecond)", ErrOverloaded, g.patience)
		}
	}
	return errUnwanted
}

func (g *guard) inRate() bool { return g.limiter == nil || g.limiter.Allow() }

// release ends the permit. It may be called twice.
func (p *permit) release() {
	p.over.Store(true)
	p.freeSlot()
}

func (p *permit) freeSlot() {
	if p.slot.Swap(false) {
		p.guard.slots.Release(1)
	}
}

// pause frees the slot while the loader waits for another load, which may be queued for it.
func (p *permit) pause() {
	p.paused.Add(1)
	p.freeSlot()
}

// resume undoes pause.
func (p *permit) resume(ctx context.Context) {
	if p.paused.Add(-1) > 0 || p.over.Load() || p.guard.slots.Acquire(ctx, 1) != nil {
		return
	}
	if p.slot.Swap(true) {
		p.guard.slots.Release(1)
	}
	if p.over.Load() || p.paused.Load() > 0 {
		p.freeSlot()
	}
}

// report tells the breaker how the load went. Each key counts once, so that one
// bad row cannot stop the loads of all others.
func (p *permit) report(redisKey string, err error) {
	if p.verdict == nil {
		return
	}
	g := p.guard
	g.mu.Lock()
	switch {
	case err == nil || errors.Is(err, sql.ErrNoRows): // the database has answered
		if err = nil; len(g.failing) > 0 {
			clear(g.failing)
		}
	case len(g.failing) >= breakAfter:
	case g.failing[redisKey]:
		err = errNoVerdict
	default:
		g.failing[redisKey] = true
		g.refusal.Store(new(fmt.Errorf("%w: its breaker is open after loads of %d keys failed in a row, the last with: %s",
			ErrOverloaded, breakAfter, fmt.Sprint(err))))
	}
	g.mu.Unlock()
	p.verdict(err)
}
