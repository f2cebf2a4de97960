package drill

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/bloomlua"
	"github.com/redislua/redislua/getorlock"
	"github.com/redislua/redislua/internal/keyspace"
	"github.com/redislua/redislua/internal/redistest"
	"github.com/redislua/redislua/internal/testserver"
	"github.com/redislua/redislua/lock"
)

// timeout is the default of Options.Timeout, which defaultTimeout restores.
const timeout = time.Second

var defaultTimeout = redistest.With(func(o *redislua.Options) { o.Timeout = 0 })

// An app has every feature on one Runner, and no load.
type app struct {
	tally
	t      *testing.T
	env    *redistest.Env
	names  keyspace.Space
	table  *table
	runner *redislua.Runner
	cache  *getorlock.Cache[int, int]
	locker *lock.Locker
	filter *bloomlua.Filter
}

// eachOn runs a test on both drivers, in parallel with other tests.
func eachOn(t *testing.T, spec testserver.Spec, test func(*testing.T, *redistest.Env)) {
	t.Parallel()
	redistest.EachOn(t, spec, test)
}

func newApp(t *testing.T, env *redistest.Env, opts ...redistest.Option) *app {
	a := &app{t: t, env: env, names: must(keyspace.New(env.Prefix)), table: newTable()}
	r := env.Runner(append(opts, redistest.With(func(o *redislua.Options) { o.OnEvent = a.hook }))...)
	a.runner, a.locker, a.filter = r, must(lock.New(r, lock.Config{})), must(bloomlua.New(r, "ids"))
	a.cache = must(getorlock.New(r, getorlock.Config[int, int]{
		Name: "rows", Load: func(_ context.Context, id int) (int, error) { return a.table.version(id), nil },
	}))
	succeed(a.t, "building the filter", func() error { return a.filter.Ensure(a.t.Context(), filterSize, func(func(string, error) bool) {}) })
	succeed(a.t, "reaching every shard", a.ping)
	return a
}

func (a *app) ping() error { return ping(a.t.Context(), a.runner) }

func (a *app) entryKey(id int) string { return a.names.Entries("rows") + strconv.Itoa(id) }

func (a *app) primaryOf(key string) *testserver.Node {
	a.t.Helper()
	n, err := a.env.Deployment.PrimaryOf(a.t.Context(), key)
	check(a.t, err)
	return n
}

// writes are the calls that replicas must confirm, each on the given id.
func (a *app) writes(id int) map[string]func() error {
	ctx, name := a.t.Context(), strconv.Itoa(id)
	return map[string]func() error{
		"Acquire":    func() error { return a.locker.Do(ctx, name, func(context.Context, *lock.Lease) error { return nil }) },
		"Invalidate": func() error { return a.cache.Invalidate(ctx, id) },
		"Add":        func() error { return a.filter.Add(ctx, name) },
	}
}

// exercise uses every feature on the given id, and checks each answer.
func (a *app) exercise(id int) {
	a.t.Helper()
	ctx, name := a.t.Context(), strconv.Itoa(id)
	for how, write := range map[string]func() error{
		"Invalidate": func() error { a.table.commit(id); return a.cache.Invalidate(ctx, id) },
		"Set":        func() error { return a.cache.Set(ctx, id, a.table.commit(id)) },
		"Update": func() error {
			_, err := a.cache.Update(ctx, id, func(context.Context) (int, error) { return a.table.commit(id), nil })
			return err
		},
	} {
		check(a.t, write())
		if got, err := a.cache.GetMany(ctx, []int{id, id + 1}); err != nil || got[id] != a.table.version(id) {
			a.t.Fatalf("GetMany after %s = %v, %v; want version %d", how, got, err, a.table.version(id))
		}
		succeed(a.t, "a hit after "+how, func() error { return a.hit(id) })
	}

	check(a.t, a.locker.Do(ctx, name, func(context.Context, *lock.Lease) error {
		if _, err := a.locker.TryAcquire(ctx, name); !errors.Is(err, lock.ErrNotAcquired) {
			a.t.Errorf("TryAcquire of a held lock: %v", err)
		}
		return nil
	}))

	item := fmt.Sprint(id, "/", a.table.version(id))
	a.wantAnswer(item, bloomlua.Absent)
	check(a.t, a.filter.Add(ctx, item))
	a.wantAnswer(item, bloomlua.Maybe)
}

// hit fails the test on an old version, and returns an error unless the row came from Redis.
func (a *app) hit(id int) error {
	a.t.Helper()
	got, err := a.cache.Lookup(a.t.Context(), id)
	if err == nil && got.Value != a.table.version(id) {
		a.t.Fatalf("Lookup(%d) = %+v; want version %d", id, got, a.table.version(id))
	}
	if err == nil && got.Source != getorlock.FromRedis {
		err = fmt.Errorf("row %d came from the %s", id, got.Source)
	}
	return err
}

func (a *app) wantAnswer(item string, want bloomlua.Answer) {
	a.t.Helper()
	if got, err := a.filter.Check(a.t.Context(), item); got != want || err != nil {
		a.t.Fatalf("Check(%q) = %v, %v; want %v", item, got, err, want)
	}
}

func wantUnavailable(t *testing.T, what string, err error) {
	t.Helper()
	if !errors.Is(err, redislua.ErrUnavailable) || errors.Is(err, lock.ErrNotAcquired) {
		t.Errorf("%s: %v; want ErrUnavailable", what, err)
	}
}

// An outage is a way for a node to go away, and to come back.
type outage struct {
	begin func(*testserver.Node) error
	end   func(*testserver.Node, context.Context) error
}

var outages = map[string]outage{
	"dead":   {(*testserver.Node).Kill, (*testserver.Node).Restart},
	"frozen": {(*testserver.Node).Freeze, func(n *testserver.Node, _ context.Context) error { return n.Thaw() }},
}

func eachOutage(t *testing.T, spec testserver.Spec, test func(*testing.T, *redistest.Env, outage)) {
	t.Parallel()
	for name, o := range outages {
		t.Run(name, func(t *testing.T) {
			eachOn(t, spec, func(t *testing.T, env *redistest.Env) { test(t, env, o) })
		})
	}
}

// mentions reports whether a reply to INFO errorstats has counted an error with that code.
func mentions(errorstats, code string) bool {
	return strings.Contains(errorstats, "errorstat_"+code+":")
}
