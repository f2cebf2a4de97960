// Package measure drives a load from many callers and reduces what it saw to figures.
package measure

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redislua/redislua/bench/internal/server"
)

const (
	// stallTimeout is how long after its planned end a run is cancelled.
	stallTimeout = 30 * time.Second
	// expectedLatencies is reserved before the clock starts, shared among the callers.
	expectedLatencies = 1 << 17
)

var errStalled = errors.New("the callers did not finish")

// Op makes one call and checks its result.
type Op func(ctx context.Context, c *Caller) error

// Caller is one goroutine of a load.
type Caller struct {
	ID int // from 0
	N  int // calls completed so far in this run

	callers   int
	latencies []time.Duration
	_         [128]byte // keeps two callers' counters off one cache line
}

// Serial numbers the present call. No two calls of a run share a number, and the first call of each
// caller has the caller's ID.
func (c *Caller) Serial() int { return c.N*c.callers + c.ID }

// Observe records a latency, for an Op whose load sets OwnLatency.
func (c *Caller) Observe(d time.Duration) { c.latencies = append(c.latencies, d) }

// Load is a closed loop: each caller makes its next call when the last one returns.
type Load struct {
	Op      Op
	Callers int
	// Items is the number of keys or items in one call. The default is 1.
	Items int
	// MaxCalls, if set, ends the run early so that Caller.Serial stays below it. It is at least Callers.
	MaxCalls int
	// TimeEvery times only every n-th call, where reading the clock would rival the call. The default is 1.
	TimeEvery int
	// OwnLatency leaves it to Op to report latencies, through Caller.Observe.
	OwnLatency bool
	// CutOff leaves the calls still waiting at the end of the period out of the rate, though not out of
	// the latencies. Otherwise a lock's last waiters, asleep in their back-off, would count against it.
	CutOff bool
}

// Drive runs the load for the given period, and until every caller has completed a call.
// Each caller has its own cancellable context, as a request handler has. The first error ends the run.
func (l Load) Drive(ctx context.Context, period time.Duration) error {
	_, _, err := l.drive(ctx, period, l.newCallers())
	return err
}

// Measure is Drive, with an account of what the load cost this process and the server.
func (l Load) Measure(ctx context.Context, period time.Duration, s *server.Server) (Sample, error) {
	callers := l.newCallers()
	runtime.GC() // nobody pays for the garbage of whoever ran before
	usageBefore, err := s.Usage(ctx)
	if err != nil {
		return Sample{}, err
	}
	mallocsBefore := mallocs()
	elapsed, inPeriod, err := l.drive(ctx, period, callers)
	if err != nil {
		return Sample{}, err
	}
	allocs := mallocs() - mallocsBefore
	usage, err := s.Usage(ctx)
	if err != nil {
		return Sample{}, err
	}

	var calls int
	var latencies []time.Duration
	turns := make([]int, len(callers))
	for i, c := range callers {
		calls += c.N
		turns[i] = c.N
		latencies = append(latencies, c.latencies...)
	}
	slices.Sort(latencies)
	perCall := cmp.Or(l.Items, 1)
	items := float64(calls * perCall)
	rate := items / elapsed.Seconds()
	if l.CutOff {
		rate = float64(inPeriod.calls*perCall) / inPeriod.length.Seconds()
	}
	return Sample{
		Calls:      calls,
		Rate:       rate,
		P50:        Percentile(latencies, 50).Seconds(),
		P99:        Percentile(latencies, 99).Seconds(),
		Allocs:     float64(allocs) / items,
		ServerCPU:  (usage.CPU - usageBefore.CPU).Seconds() / items,
		Commands:   float64(usage.Commands-usageBefore.Commands) / items,
		TurnSpread: Spread(turns),
	}, nil
}

func mallocs() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.Mallocs
}

func (l Load) newCallers() []Caller {
	callers := make([]Caller, l.Callers)
	for i := range callers {
		callers[i] = Caller{ID: i, callers: l.Callers, latencies: make([]time.Duration, 0, expectedLatencies/l.Callers)}
	}
	return callers
}

// window is the part of a run before the callers were told to stop.
type window struct {
	length time.Duration
	calls  int
}

func (l Load) drive(ctx context.Context, period time.Duration, callers []Caller) (time.Duration, window, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	defer time.AfterFunc(period+stallTimeout, func() { fail(errStalled) }).Stop()
	var stop atomic.Bool
	defer context.AfterFunc(ctx, func() { stop.Store(true) })()

	gate := make(chan struct{})
	var ready, running sync.WaitGroup
	ready.Add(len(callers))
	for i := range callers {
		running.Go(func() {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			ready.Done()
			<-gate
			if err := l.loop(ctx, &callers[i], &stop); err != nil {
				fail(err)
			}
		})
	}
	ready.Wait()

	began := time.Now()
	stoppedAfter := make(chan time.Duration, 1)
	timer := time.AfterFunc(period, func() {
		stop.Store(true)
		stoppedAfter <- time.Since(began)
	})
	close(gate)
	running.Wait()
	elapsed := time.Since(began)

	inPeriod := window{length: elapsed}
	for i := range callers {
		inPeriod.calls += callers[i].N
	}
	if !timer.Stop() {
		inPeriod.length = <-stoppedAfter
		inPeriod.calls -= len(callers) // each caller's last call ended after the stop
	}
	return elapsed, inPeriod, context.Cause(ctx)
}

func (l Load) loop(ctx context.Context, c *Caller, stop *atomic.Bool) error {
	maxCalls := l.MaxCalls / l.Callers
	timeEvery := cmp.Or(l.TimeEvery, 1)
	for untilTimed := 0; ; untilTimed-- {
		var err error
		if untilTimed > 0 || l.OwnLatency {
			err = l.Op(ctx, c)
		} else {
			began := time.Now()
			err = l.Op(ctx, c)
			c.Observe(time.Since(began))
			untilTimed = timeEvery
		}
		c.N++
		if err != nil || c.N == maxCalls || stop.Load() {
			return err
		}
	}
}
