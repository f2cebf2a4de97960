package getorlock_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/event"
	"github.com/redislua/redislua/getorlock"
	"github.com/redislua/redislua/internal/faultnet"
	"github.com/redislua/redislua/internal/redistest"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so run more at once than there are cores. A -parallel flag still decides.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	redistest.Main(m)
}

// patience bounds every wait for something that must happen.
const patience = 60 * time.Second

var errDatabase = errors.New("the database is down")

type (
	config = getorlock.Config[string, string]
	cache  = getorlock.Cache[string, string]
)

// A world is a database of strings, and the processes that cache it.
type world struct {
	*redistest.Env
	t   *testing.T
	ctx context.Context

	mu    sync.Mutex
	rows  map[string]string
	gates []*gate

	loads   atomic.Int64
	failing atomic.Bool
}

type runEach func(*testing.T, func(*testing.T, *redistest.Env))

func each(t *testing.T, fn func(*testing.T, *world))      { inWorlds(t, redistest.Each, fn) }
func eachAlone(t *testing.T, fn func(*testing.T, *world)) { inWorlds(t, redistest.EachAlone, fn) }

func inWorlds(t *testing.T, run runEach, fn func(*testing.T, *world)) {
	t.Parallel()
	run(t, func(t *testing.T, env *redistest.Env) {
		t.Parallel()
		ctx, cancel := context.WithTimeout(t.Context(), 3*patience)
		defer cancel()
		fn(t, &world{Env: env, t: t, ctx: ctx, rows: map[string]string{"k": "old"}})
	})
}

const longLease = "10000" // milliseconds

// longLeases have the server keep a lease that long, since a stall can outlast the usual 2 s.
var longLeases = []redistest.Option{
	redistest.EditArg("get_or_lock", 1, longLease),
	redistest.EditArg("renew_lease", 1, longLease),
	redistest.EditArg("begin_write", 2, longLease),
}

// process starts a process with a cache of the database, and longLeases.
func (w *world) process(c config, opts ...redistest.Option) *cache {
	w.t.Helper()
	return w.cacheOn(w.Runner(append(opts, longLeases...)...), c)
}

// linked starts one behind a link of its own. It can die, so its leases are the usual ones.
func (w *world) linked(c config, opts ...redistest.Option) (*cache, *faultnet.Link) {
	w.t.Helper()
	link := w.Link()
	return w.cacheOn(w.Runner(append(opts, redistest.Via(link))...), c), link
}

// cutOff is a process that cannot reach Redis.
func (w *world) cutOff(c config) (*cache, *faultnet.Link) {
	w.t.Helper()
	cut, link := w.linked(c)
	link.Refuse()
	return cut, link
}

func (w *world) cacheOn(r *redislua.Runner, c config) *cache {
	w.t.Helper()
	if c.Load == nil && c.LoadMany == nil && !c.TicketsOnly {
		c.Load, c.LoadMany = w.load, w.loadMany
	}
	return newCache(w.t, r, c)
}

func newCache[K comparable, V any](t *testing.T, r *redislua.Runner, c getorlock.Config[K, V]) *getorlock.Cache[K, V] {
	t.Helper()
	if c.Name == "" {
		c.Name = "rows"
	}
	made, err := getorlock.New(r, c)
	must(t, err)
	return made
}

func (w *world) commit(key, value string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.rows[key] = value
}

func (w *world) remove(key string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.rows, key)
}

// insert commits n rows, each with its key as its value.
func (w *world) insert(n int) []string {
	keys := make([]string, n)
	for i := range keys {
		keys[i] = fmt.Sprint("row", i)
		w.commit(keys[i], keys[i])
	}
	return keys
}

// writes is a write function for Update of the key "k".
func (w *world) writes(value string) func(context.Context) (string, error) {
	return func(context.Context) (string, error) {
		w.commit("k", value)
		return value, nil
	}
}

func (w *world) load(ctx context.Context, key string) (string, error) {
	rows, err := w.loadMany(ctx, []string{key})
	value, found := rows[key]
	if err == nil && !found {
		err = getorlock.ErrNotFound
	}
	return value, err
}

func (w *world) loadMany(ctx context.Context, keys []string) (map[string]string, error) {
	w.loads.Add(1)
	rows := map[string]string{}
	var g *gate
	w.mu.Lock()
	for _, key := range keys {
		if value, found := w.rows[key]; found {
			rows[key] = value
		}
	}
	if len(w.gates) > 0 {
		g, w.gates = w.gates[0], w.gates[1:]
	}
	w.mu.Unlock()
	if g != nil {
		g.pass(ctx)
	}
	if w.failing.Load() {
		return nil, errDatabase
	}
	return rows, ctx.Err()
}

// A gate stops whoever passes it until it is opened.
type gate struct {
	t       *testing.T
	arrived atomic.Int64
	opened  chan struct{}
	open    func()
}

func newGate(t *testing.T) *gate {
	g := &gate{t: t, opened: make(chan struct{})}
	g.open = sync.OnceFunc(func() { close(g.opened) })
	t.Cleanup(g.open)
	return g
}

func (g *gate) pass(ctx context.Context) {
	g.arrived.Add(1)
	select {
	case <-g.opened:
	case <-ctx.Done():
	}
}

func (g *gate) reached() {
	g.t.Helper()
	until(g.t, "the gate to be reached", func() bool { return g.arrived.Load() > 0 })
}

// holdLoad stops the next load after it has read its rows.
func (w *world) holdLoad() *gate {
	g := newGate(w.t)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.gates = append(w.gates, g)
	return g
}

// heldGet starts a Get of "k", and returns once its load has read the row.
func (w *world) heldGet(c *cache) (*gate, *call) {
	w.t.Helper()
	g := w.holdLoad()
	get := w.goGet(c, "k")
	g.reached()
	return g, get
}

// A call is a function running in the background.
type call struct {
	t     *testing.T
	done  chan struct{}
	value string
	err   error
}

func (w *world) start(fn func() (string, error)) *call {
	c := &call{t: w.t, done: make(chan struct{})}
	go func() {
		defer close(c.done)
		c.value, c.err = fn()
	}()
	return c
}

func (w *world) goGet(c *cache, key string) *call {
	return w.start(func() (string, error) { return c.Get(w.ctx, key) })
}

// crowd starts n Gets of "k" on each cache, and returns once all have missed.
func (w *world) crowd(n int, caches ...*cache) (calls []*call) {
	w.t.Helper()
	for _, c := range caches {
		before := c.Stats().Misses
		for range n {
			calls = append(calls, w.goGet(c, "k"))
		}
		until(w.t, "the callers to miss", func() bool { return c.Stats().Misses >= before+uint64(n) })
	}
	return calls
}

func (c *call) wait() (string, error) {
	c.t.Helper()
	select {
	case <-c.done:
	case <-time.After(patience):
		c.t.Fatal("the call did not return")
	}
	return c.value, c.err
}

func (c *call) gives(want string) {
	c.t.Helper()
	got, err := c.wait()
	must(c.t, err)
	equal(c.t, "the value", got, want)
}

func (c *call) fails(want error) {
	c.t.Helper()
	_, err := c.wait()
	is(c.t, err, want)
}

func (w *world) gets(c *cache, key, want string) {
	w.t.Helper()
	w.goGet(c, key).gives(want)
}

func (w *world) getFails(c *cache, key string, want error) {
	w.t.Helper()
	w.goGet(c, key).fails(want)
}

func (w *world) lookup(c *cache, key string) getorlock.Result[string] {
	w.t.Helper()
	result, err := c.Lookup(w.ctx, key)
	if !errors.Is(err, getorlock.ErrNotFound) {
		must(w.t, err)
	}
	return result
}

func (w *world) loaded(want int64) {
	w.t.Helper()
	equal(w.t, "the number of loads", w.loads.Load(), want)
}

// entry is the Redis key of a key of the cache "rows".
func (w *world) entry(key string) string { return w.Prefix + ":@c:rows:" + key }

func (w *world) stored(key string) string { return w.Admin.Get(w.ctx, w.entry(key)).Val() }

func (w *world) ttl(key string) time.Duration { return w.Admin.PTTL(w.ctx, w.entry(key)).Val() }

// awaited returns once some process has found the lease of "k" taken.
func (w *world) awaited() {
	w.t.Helper()
	const marks = 17
	until(w.t, "a waiter", func() bool { s := w.stored("k"); return len(s) > marks && s[marks]%2 == 1 })
}

// age makes the entry of "k" older, as the passing of time would.
func (w *world) age(by time.Duration) {
	w.t.Helper()
	const script = `
		local written, fresh_until = struct.unpack('>I6I6', redis.call('GETRANGE', KEYS[1], 4, 15))
		redis.call('SETRANGE', KEYS[1], 4, struct.pack('>I6I6', written - ARGV[1], fresh_until - ARGV[1]))
		return redis.call('PEXPIRE', KEYS[1], redis.call('PTTL', KEYS[1]) - ARGV[1])`
	must(w.t, w.Admin.Eval(w.ctx, script, []string{w.entry("k")}, by.Milliseconds()).Err())
}

// tally counts a Runner's events.
type tally struct {
	mu    sync.Mutex
	kinds map[event.Kind]int
}

func newTally() (*tally, redistest.Option) {
	seen := &tally{kinds: map[event.Kind]int{}}
	return seen, redistest.With(func(o *redislua.Options) {
		o.OnEvent = func(_ context.Context, e event.Event) {
			seen.mu.Lock()
			defer seen.mu.Unlock()
			seen.kinds[e.Kind]++
		}
	})
}

func (s *tally) of(kind event.Kind) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.kinds[kind]
}

func until(t *testing.T, what string, cond func() bool) {
	t.Helper()
	redistest.Eventually(t, patience, what, cond)
}

// undisturbed runs an experiment that a long pause of this process can spoil,
// and fails if it goes wrong each time.
func undisturbed(t *testing.T, experiment func() error) {
	t.Helper()
	var err error
	for range 5 {
		if err = experiment(); err == nil {
			return
		}
	}
	t.Fatal(err)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func is(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("the error is %v, want %v", err, want)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %v, want %v", what, got, want)
	}
}

func between[T ~int | ~int64 | ~uint64](t testing.TB, what string, got, low, high T) {
	t.Helper()
	if got < low || got > high {
		t.Fatalf("%s is %v, want %v to %v", what, got, low, high)
	}
}
