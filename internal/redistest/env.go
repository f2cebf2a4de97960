package redistest

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/driver/goredisdriver"
	"github.com/redislua/redislua/driver/rueidisdriver"
	"github.com/redislua/redislua/internal/faultnet"
	"github.com/redislua/redislua/internal/testserver"
)

// The values of Env.Client.
const (
	GoRedis = "goredis"
	Rueidis = "rueidis"
)

// runnerTimeout is far above the library's default, so that a loaded machine
// fails no test that is about something else.
const runnerTimeout = 5 * time.Second

func runnerOptions(prefix string) redislua.Options {
	return redislua.Options{Prefix: prefix, Timeout: runnerTimeout, Logger: slog.New(slog.DiscardHandler)}
}

// Env is one subtest's view of a deployment. Whatever its methods return is
// closed when the subtest ends, and any error fails the subtest.
type Env struct {
	// Prefix is unique to the subtest, and begins no other subtest's.
	Prefix string
	// Client is GoRedis or Rueidis.
	Client     string
	Deployment *testserver.Deployment
	// Admin is a go-redis client that goes through no link.
	Admin redis.UniversalClient

	t *testing.T
}

var envs atomic.Int64

func newEnv(t *testing.T, client string, d *testserver.Deployment) *Env {
	e := &Env{Prefix: fmt.Sprintf("test%06d", envs.Add(1)), Client: client, Deployment: d, t: t}
	e.Admin = e.GoRedis()
	return e
}

// Runner simulates one process: a Runner with the subtest's Prefix, on a Driver
// of its own. It logs nothing, and its Timeout is 5 s.
func (e *Env) Runner(opts ...Option) *redislua.Runner {
	e.t.Helper()
	options := runnerOptions(e.Prefix)
	for _, edit := range e.settings(opts).runner {
		edit(&options)
	}
	r, err := redislua.New(e.Driver(opts...), options)
	e.check(err)
	e.t.Cleanup(func() { _ = r.Close() })
	return r
}

// Driver returns a driver on a new client of the subtest's kind.
func (e *Env) Driver(opts ...Option) (d redislua.Driver) {
	e.t.Helper()
	if e.Client == Rueidis {
		d = rueidisdriver.New(e.Rueidis(opts...))
	} else {
		d = goredisdriver.New(e.GoRedis(opts...))
	}
	for _, edit := range e.settings(opts).edits {
		d = editingDriver{d, edit}
	}
	return d
}

// Link returns a new healthy link, for use with Via.
func (e *Env) Link() *faultnet.Link {
	link := faultnet.New(e.Deployment.TLSConfig)
	e.t.Cleanup(link.Close)
	return link
}

// Keys returns the keys on all primaries that begin with Prefix, sorted.
func (e *Env) Keys() []string {
	e.t.Helper()
	var keys []string
	for _, reply := range e.onPrimaries("KEYS", e.Prefix+"*") {
		found, err := reply.StringSlice()
		e.check(err)
		keys = append(keys, found...)
	}
	slices.Sort(keys)
	return keys
}

// OnPrimaries runs a command on every primary.
func (e *Env) OnPrimaries(args ...any) {
	e.t.Helper()
	e.onPrimaries(args...)
}

func (e *Env) onPrimaries(args ...any) []*redis.Cmd {
	e.t.Helper()
	// Not the test's context, which has ended by the time its cleanups run.
	ctx := context.Background()
	primaries, err := e.Deployment.Primaries(ctx)
	e.check(err)
	replies := make([]*redis.Cmd, len(primaries))
	for i, n := range primaries {
		replies[i] = n.Do(ctx, args...)
		if err := replies[i].Err(); err != nil {
			e.t.Fatalf("%v on %s: %v", args, n.Addr, err)
		}
	}
	return replies
}

func (e *Env) check(err error) {
	e.t.Helper()
	if err != nil {
		e.t.Fatal(err)
	}
}
