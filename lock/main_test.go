package lock_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/internal/faultnet"
	"github.com/redislua/redislua/internal/redistest"
	"github.com/redislua/redislua/internal/wire"
	"github.com/redislua/redislua/lock"
)

const (
	name     = "stock"
	patience = 20 * time.Second // for anything that must happen
	longTTL  = 5 * time.Minute  // neither runs out nor is renewed during a test
	shortTTL = 12 * time.Second // is renewed during a test, and survives a stall of over 6 s
)

func TestMain(m *testing.M) {
	// The parallel tests mostly wait, so more of them fit than there are cores.
	if err := flag.Set("test.parallel", "6"); err != nil {
		log.Fatal(err)
	}
	redistest.Main(m)
}

// each runs fn on both drivers, in parallel with other tests.
func each(t *testing.T, fn func(*testing.T, *redistest.Env)) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, env *redistest.Env) {
		t.Parallel()
		fn(t, env)
	})
}

// A process is a Locker with a Runner and a client of its own.
type process struct {
	*lock.Locker
	t      *testing.T
	runner *redislua.Runner
	link   *faultnet.Link // if it was made by linked
}

func on(t *testing.T, runner *redislua.Runner, ttl time.Duration) *process {
	t.Helper()
	locker, err := lock.New(runner, lock.Config{TTL: ttl})
	must(t, err)
	return &process{Locker: locker, t: t, runner: runner}
}

func start(t *testing.T, env *redistest.Env, opts ...redistest.Option) *process {
	return on(t, env.Runner(opts...), longTTL)
}

func linked(t *testing.T, env *redistest.Env, ttl time.Duration, opts ...redistest.Option) *process {
	link := env.Link()
	p := on(t, env.Runner(append(opts, redistest.Via(link))...), ttl)
	p.link = link
	return p
}

func keyOf(env *redistest.Env, name string) string { return env.Prefix + ":@l:" + name }

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

// take acquires a lock that must be free.
func (p *process) take(name string, opts ...lock.Option) *lock.Lease {
	p.t.Helper()
	lease, err := p.TryAcquire(p.t.Context(), name, opts...)
	must(p.t, err)
	return lease
}

// await acquires a lock that must come free.
func (p *process) await(name string, opts ...lock.Option) *lock.Lease {
	p.t.Helper()
	lease, err := p.Acquire(bounded(p.t), name, opts...)
	must(p.t, err)
	return lease
}

func (p *process) refused(name string, opts ...lock.Option) {
	p.t.Helper()
	_, err := p.TryAcquire(p.t.Context(), name, opts...)
	wantError(p.t, err, lock.ErrNotAcquired)
}

func (p *process) state(name string) lock.State {
	p.t.Helper()
	state, err := p.Inspect(p.t.Context(), name)
	must(p.t, err)
	return state
}

func (p *process) awaitQueue(name string, length int) {
	p.t.Helper()
	redistest.Eventually(p.t, patience, "the queue's length", func() bool { return p.state(name).Waiting == length })
}

// awaitRenewal returns once the newest holder has more time left than it had, and calls meanwhile as it waits.
func (p *process) awaitRenewal(name string, meanwhile func()) {
	p.t.Helper()
	left := longTTL
	redistest.Eventually(p.t, patience, "a renewal", func() bool {
		meanwhile()
		before, holders := left, p.state(name).Holders
		if len(holders) == 0 {
			p.t.Fatal("the hold has lapsed")
		}
		left = holders[0].Left
		return left > before
	})
}

// awaitSubscription needs a waiter in the process: heartbeats start with the first.
func (p *process) awaitSubscription() {
	p.t.Helper()
	redistest.Eventually(p.t, patience, "a heartbeat", func() bool { return p.link.Count("#beat") > 0 })
}

type outcome struct {
	lease *lock.Lease
	err   error
}

// A pending is an acquire that runs in the background.
type pending struct {
	t      *testing.T
	done   chan outcome
	giveUp context.CancelFunc
}

func (p *process) begin(name string, opts ...lock.Option) *pending {
	ctx, cancel := context.WithCancel(p.t.Context())
	w := &pending{p.t, make(chan outcome, 1), cancel}
	go func() {
		lease, err := p.Acquire(ctx, name, opts...)
		w.done <- outcome{lease, err}
	}()
	return w
}

// queue returns once the server has one more waiter.
func (p *process) queue(name string, opts ...lock.Option) *pending {
	p.t.Helper()
	before := p.state(name).Waiting
	w := p.begin(name, opts...)
	p.awaitQueue(name, before+1)
	return w
}

func (w *pending) granted() *lock.Lease {
	w.t.Helper()
	o := receive(w.t, w.done)
	must(w.t, o.err)
	return o.lease
}

func (w *pending) failed(want ...error) {
	w.t.Helper()
	wantError(w.t, receive(w.t, w.done).err, want...)
}

func receive[T any](t *testing.T, c <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-c:
	case <-time.After(patience):
		t.Fatalf("nothing happened for %v", patience)
	}
	return v
}

func release(t *testing.T, leases ...*lock.Lease) {
	t.Helper()
	for _, lease := range leases {
		must(t, lease.Release(t.Context()))
	}
}

func awaitLoss(t *testing.T, lease *lock.Lease) {
	t.Helper()
	receive(t, lease.Context().Done())
	wantError(t, context.Cause(lease.Context()), lock.ErrLost)
}

func awaitNoKeys(t *testing.T, env *redistest.Env) {
	t.Helper()
	redistest.Eventually(t, patience, "the keys to go", func() bool { return len(env.Keys()) == 0 })
}

// wipe makes the server forget a lock, as eviction would.
func wipe(t *testing.T, env *redistest.Env, name string) {
	t.Helper()
	must(t, env.Admin.Del(t.Context(), keyOf(env, name)).Err())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, want ...error) {
	t.Helper()
	for _, target := range want {
		if !errors.Is(err, target) {
			t.Fatalf("got error %v, want one that matches %q", err, target)
		}
	}
}

func wantOnly(t *testing.T, err, want, not error) {
	t.Helper()
	if wantError(t, err, want); errors.Is(err, not) {
		t.Fatalf("the error %q also matches %q", err, not)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// A waiter loses its place when its process is silent for a second, as it is
// when the machine stalls. Tests of the queue's order use the option steady,
// which changes that one constant of acquire.lua to steadyFor.
const steadyFor = 4 * time.Second

var steady = redistest.EditSource("acquire", "ALIVE_MS = 1000", fmt.Sprint("ALIVE_MS = ", steadyFor.Milliseconds()))

// A gate is a driver that can keep batches waiting, to force an order of events.
type gate struct {
	redislua.Driver
	match  atomic.Pointer[string]
	toStop atomic.Int64 // how many more matching batches wait
	caught atomic.Int64
	passed atomic.Int64   // matching batches that have been answered
	late   sync.WaitGroup // the batches that were caught
	opened chan struct{}
	end    context.Context
}

func gated(t *testing.T, env *redistest.Env, ttl time.Duration) (*process, *gate) {
	g := &gate{Driver: env.Driver(), opened: make(chan struct{}), end: t.Context()}
	runner, err := redislua.New(g, redislua.Options{Prefix: env.Prefix, Timeout: patience, Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	t.Cleanup(func() { must(t, runner.Close()) })
	return on(t, runner, ttl), g
}

// stop keeps the next n batches that mention match waiting, until open.
func (g *gate) stop(n int64, match string) {
	g.toStop.Store(n)
	g.match.Store(&match)
}

// open returns once the batches that were caught have been answered.
func (g *gate) open() {
	close(g.opened)
	g.late.Wait()
}

func (g *gate) Send(ctx context.Context, addr string, commands []wire.Command) {
	match := g.match.Load()
	if match != nil && slices.ContainsFunc(commands, func(c wire.Command) bool { return strings.Contains(c.Key, *match) }) {
		defer g.passed.Add(1)
		if g.toStop.Add(-1) >= 0 {
			g.late.Add(1)
			defer g.late.Done()
			g.caught.Add(1)
			select {
			case <-g.opened:
			case <-g.end.Done():
			}
		}
	}
	g.Driver.Send(ctx, addr, commands)
}

func awaitCount(t *testing.T, what string, count *atomic.Int64, least int64) {
	t.Helper()
	redistest.Eventually(t, patience, what, func() bool { return count.Load() >= least })
}
