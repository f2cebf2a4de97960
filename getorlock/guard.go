package getorlock

import (
	"context"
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
	queued   atomic.Int64
	maxQueue int64
	patience time.Duration

	breaker *gobreaker.TwoStepCircuitBreaker[struct{}] // nil if off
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
		g.meter.warn(context.Background(), event.LoaderBreakerOpened, "", errBreakerOpen)
	case to == gobreaker.StateClosed:
		g.meter.emit(context.Background(), event.LoaderBreakerClosed, "")
	}
}

var errBreakerOpen = fmt.Errorf("%w: its breaker is open after loads of %d keys failed in a row", ErrOverloaded, breakAfter)

// A permit is the right to call the loader once.
type permit struct {
	guard   *guard
	slot    bool
	verdict func(error)
}

// admit waits for a permit.
func (g *guard) admit(ctx context.Context) (*permit, error) {
	// A load within a load already has a slot, and might wait for ever for a second.
	p := &permit{guard: g, slot: ctx.Value(loadingKey{g}) == nil}
	if !p.slot {
		return p, nil
	}
	err := g.enter(ctx)
	if err == nil && g.breaker != nil {
		if p.verdict, err = g.breaker.Allow(); err != nil {
			p.release()
			err = errBreakerOpen
		}
	}
	if err != nil && ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if err != nil {
		g.meter.overloads.Add(1)
		g.meter.warn(ctx, event.Overloaded, "", err)
		return nil, err
	}
	return p, nil
}

func (g *guard) enter(ctx context.Context) error {
	free := g.slots.TryAcquire(1)
	if free && (g.limiter == nil || g.limiter.Allow()) {
		return nil
	}
	defer g.queued.Add(-1)
	ctx, cancel := context.WithTimeout(ctx, g.patience)
	defer cancel()

	var err error
	switch {
	case g.queued.Add(1) > g.maxQueue:
		err = fmt.Errorf("%w: %d loads are waiting already (Config.MaxQueue)", ErrOverloaded, g.maxQueue)
	case !free && g.slots.Acquire(ctx, 1) != nil:
		return fmt.Errorf("%w: no load slot came free in %v (Config.MaxLoads)", ErrOverloaded, g.patience)
	case g.limiter != nil && g.limiter.Wait(ctx) != nil:
		free, err = true, fmt.Errorf("%w: the rate allows no load in the next %v (Config.LoadsPerSecond)", ErrOverloaded, g.patience)
	}
	if err != nil && free {
		g.slots.Release(1)
	}
	return err
}

// release frees the slot, once.
func (p *permit) release() {
	if p.slot {
		p.slot = false
		p.guard.slots.Release(1)
	}
}

// cancel says that the loader was not called.
func (p *permit) cancel() {
	if p.verdict != nil {
		p.verdict(errNoVerdict)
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
	case err == nil:
		if len(g.failing) > 0 {
			clear(g.failing)
		}
	case len(g.failing) >= breakAfter:
	case g.failing[redisKey]:
		err = errNoVerdict
	default:
		g.failing[redisKey] = true
	}
	g.mu.Unlock()
	p.verdict(err)
}
